//! The replies to a policy's queries, and why one may have no samples.

use std::sync::Arc;

use crate::metrics::prometheus::{custom, pods::PodTable, server::QueryError};
use crate::metrics::traffic::TrafficRates;

/// `None` until the first reply.
pub type QueryResult<T> = Option<Result<Arc<T>, QueryError>>;

/// Each list is in the order in which [`PolicyQueries`] asks.
#[derive(Default)]
pub struct Answers {
    pub traffic: Vec<QueryResult<TrafficRates>>,
    pub pods: Vec<QueryResult<PodTable>>,
    pub custom: Vec<QueryResult<custom::CustomAnswer>>,
}

/// Why a signal has no samples.
#[derive(Clone)]
pub enum Gap {
    Pending,
    Failed(QueryError),
    Empty(Arc<str>),
}

impl Gap {
    /// Why none of several replies had data: a failure if there was one, else a reply that is still
    /// to come, else `why`.
    pub fn among<'a, T: 'a>(
        replies: impl IntoIterator<Item = &'a QueryResult<T>>,
        why: &str,
    ) -> Self {
        let mut pending = false;
        for reply in replies {
            match reply {
                Some(Err(error)) => return Self::Failed(error.clone()),
                Some(Ok(_)) => {}
                None => pending = true,
            }
        }
        if pending {
            Self::Pending
        } else {
            Self::Empty(why.into())
        }
    }
}

pub fn answer<T>(reply: &QueryResult<T>) -> Option<&T> {
    reply.as_ref()?.as_deref().ok()
}
