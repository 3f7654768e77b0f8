//! What the value of a label is matched against.

use std::sync::OnceLock;

use regex::{Captures, Regex};
use serde::Deserialize;

/// A regex that must match the whole of a value, as in PromQL.
#[derive(Deserialize)]
#[serde(try_from = "String")]
pub struct Anchored(Regex);

impl TryFrom<String> for Anchored {
    type Error = regex::Error;

    fn try_from(regex: String) -> Result<Self, Self::Error> {
        Regex::new(&format!("^(?:{regex})$")).map(Self)
    }
}

impl Anchored {
    pub fn is_match(&self, value: &str) -> bool {
        self.0.is_match(value)
    }

    pub fn captures<'a>(&self, value: &'a str) -> Option<Captures<'a>> {
        self.0.captures(value)
    }
}

/// A regex with variables: a route's `$namespace` and `$name`, and a `$backend` with its `$port`
/// and its namespace, `$home`. Only plain text may stand between the variables, so that no regex
/// has to be compiled for each policy.
#[derive(Deserialize)]
#[serde(from = "String")]
pub struct Pattern {
    pub text: String,
    with_port: OnceLock<PatternParts>,
    any_port: OnceLock<PatternParts>,
}

pub struct PatternParts {
    pub head: Option<Anchored>,
    /// The text from the first variable to the last. It includes what comes before them if that is
    /// plain text.
    pub middle: String,
    pub tail: Anchored,
}

impl From<String> for Pattern {
    fn from(text: String) -> Self {
        Self {
            text,
            with_port: OnceLock::new(),
            any_port: OnceLock::new(),
        }
    }
}

impl Pattern {
    /// Splits the pattern at its variables. `any_port` is what `$port` matches if the port is not
    /// known, and must be the same at every call.
    pub fn parts(&self, port_is_known: bool, any_port: &str) -> &PatternParts {
        if port_is_known {
            self.with_port.get_or_init(|| PatternParts::of(&self.text))
        } else {
            (self.any_port).get_or_init(|| PatternParts::of(&self.text.replace("$port", any_port)))
        }
    }
}

impl PatternParts {
    fn of(text: &str) -> Self {
        let compile = |regex: &str| Anchored::try_from(regex.to_owned()).expect("a valid preset");
        let (Some(first), Some(last)) = (text.find('$'), text.rfind('$')) else {
            let (head, middle, tail) = (None, String::new(), compile(text));
            return Self { head, middle, tail };
        };
        let plain = |c: char| c.is_ascii_alphanumeric() || "-_/".contains(c);
        let start = if text[..first].chars().all(plain) {
            0
        } else {
            first
        };
        let end = text.len()
            - text[last + 1..]
                .trim_start_matches(char::is_lowercase)
                .len();
        Self {
            head: (start > 0).then(|| compile(&text[..start])),
            middle: text[start..end].into(),
            tail: compile(&text[end..]),
        }
    }
}
