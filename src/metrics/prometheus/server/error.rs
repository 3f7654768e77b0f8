//! Why a query failed, in words that fit a condition.

use std::error::Error;
use std::sync::Arc;

use crate::policy::Reason;

/// `Unavailable` and `Unauthorized` concern the whole source. `Query` concerns only one query.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum QueryError {
    #[error("{0}")]
    Unavailable(Arc<str>),
    #[error("{0}")]
    Unauthorized(Arc<str>),
    #[error("{0}")]
    Query(Arc<str>),
}

impl QueryError {
    pub fn query(message: impl Into<Arc<str>>) -> Self {
        Self::Query(message.into())
    }

    pub fn reason(&self) -> Reason {
        match self {
            Self::Unavailable(_) => Reason::SourceUnavailable,
            Self::Unauthorized(_) => Reason::SourceUnauthorized,
            Self::Query(_) => Reason::QueryFailed,
        }
    }
}

/// The message of the innermost error. The outer errors only repeat the URL.
pub fn root_cause(error: &dyn Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

/// Shortens text from a server or a user to one line that fits in a condition.
pub fn shorten(text: &str) -> String {
    const MOST: usize = 400;
    let words = text
        .split_whitespace()
        .flat_map(|word| word.chars().chain([' ']));
    let mut line: String = words.filter(|c| !c.is_control()).take(MOST).collect();
    if line.pop().is_some_and(|last| last != ' ') {
        line.push('…');
    }
    line
}
