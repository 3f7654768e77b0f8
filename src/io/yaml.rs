//! Reads and writes YAML. The reader, which also takes JSON, bounds the time and memory that a file
//! can cost. Its errors quote no value, because a file may hold credentials.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;
use serde_saphyr::{
    Error as ParseError, ExternalMessageSource, Options, UserMessageFormatter,
    budget::BudgetBreach, granit_parser::ErrorKind,
};

const MAX_MEBIBYTES: usize = 32;
const MAX_DEPTH: usize = 64;
/// A node is a key, a scalar, a list or a mapping. Ordinary manifests reach the limit on size first.
const MAX_NODES: usize = 5_000_000;
/// The nodes that aliases may repeat in one document. They also count towards `MAX_NODES`.
const MAX_ALIASED_NODES: usize = 1_000_000;
const MAX_EXPANDED_MEBIBYTES: usize = 64;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot be opened")]
    Open(#[source] io::Error),
    #[error("cannot be read")]
    Read(#[source] io::Error),
    #[error("is larger than the limit of {MAX_MEBIBYTES} MiB")]
    TooLarge,
    #[error("is not text: save it as UTF-8, or as UTF-16 with a byte-order mark")]
    Encoding,
    #[error("cannot be read as YAML: {0}")]
    Syntax(String),
    #[error("{field}: {cause}")]
    Field { field: String, cause: String },
    #[error("holds {0} YAML documents, where one is expected")]
    SeveralDocuments(usize),
}

impl From<&ParseError> for Error {
    fn from(error: &ParseError) -> Self {
        Self::Syntax(describe(error.without_snippet()))
    }
}

/// Parses a file that is compiled into the program. An invalid one is a bug, and panics.
pub fn built_in<T: DeserializeOwned>(text: &str) -> T {
    serde_saphyr::from_str_with_options(text, options()).expect("a built-in file is valid")
}

/// Writes one document. Text that kubectl would take for another type, such as `on`, is quoted.
pub fn to_string(value: &impl Serialize) -> Result<String, serde_saphyr::SerializeError> {
    let unfolded = serde_saphyr::ser_options! { folded_wrap_chars: usize::MAX };
    serde_saphyr::to_string_with_options(value, unfolded)
}

/// A file's text. Every way of parsing it skips empty documents.
pub struct Yaml(String);

impl Yaml {
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        Self::read(File::open(path).map_err(Error::Open)?)
    }

    pub fn read(reader: impl Read) -> Result<Self, Error> {
        let most = MAX_MEBIBYTES << 20;
        let mut bytes = Vec::new();
        (reader.take(most as u64 + 1).read_to_end(&mut bytes)).map_err(Error::Read)?;
        if bytes.len() > most {
            return Err(Error::TooLarge);
        }
        let decoder = DecodeReaderBytesBuilder::new()
            .utf8_passthru(true)
            .strip_bom(true)
            .build(bytes.as_slice());
        let text = io::read_to_string(decoder).ok();
        let text = text.filter(|text| !text.contains('\0'));
        text.map(Self).ok_or(Error::Encoding)
    }

    /// The documents as kubectl would send them to the API server, for which `010` is 8.
    pub fn manifests(&self) -> Result<Vec<Value>, Error> {
        let mut options = options();
        options.legacy_octal_numbers = true;
        serde_saphyr::from_str_multiple_with_options(&self.0, options)
            .map_err(|error| Error::from(&error))
    }

    /// The only document, if there is one. Where `T` wants text, `no` and `007` are text.
    pub fn document<T: DeserializeOwned>(&self) -> Result<Option<T>, Error> {
        let mut documents = self.documents()?;
        match documents.len() {
            0 | 1 => Ok(documents.pop()),
            count => Err(Error::SeveralDocuments(count)),
        }
    }

    fn documents<T: DeserializeOwned>(&self) -> Result<Vec<T>, Error> {
        serde_saphyr::from_str_multiple_with_options(&self.0, options()).map_err(|error| {
            let cause = describe(&error);
            let is_syntax = matches!(error, ParseError::ExternalMessage { .. });
            if !is_syntax
                && exceeded_limit(&error).is_none()
                && let Some(field) = self.faulty_field::<T>()
            {
                return Error::Field { field, cause };
            }
            Error::Syntax(cause)
        })
    }

    /// Parses the text again to find the path of the field that `T` refuses. The first pass cannot
    /// track paths, because the parser lends its deserializer only for a single document.
    fn faulty_field<T: DeserializeOwned>(&self) -> Option<String> {
        let mut track = serde_path_to_error::Track::new();
        serde_saphyr::with_deserializer_from_str_with_options(&self.0, options(), |document| {
            T::deserialize(serde_path_to_error::Deserializer::new(document, &mut track))
        })
        .err()?;
        let path = track.path();
        (path.iter().len() > 0).then(|| path.to_string())
    }
}

/// Limits depth, nodes and expanded size. The parser's other limits would refuse valid files, and
/// these three already bound the cost.
fn options() -> Options {
    let mut options = serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            max_nodes: MAX_NODES,
            max_total_scalar_bytes: MAX_EXPANDED_MEBIBYTES << 20,
            max_events: usize::MAX,
            max_documents: usize::MAX,
            max_aliases: usize::MAX,
            max_anchors: usize::MAX,
            max_merge_keys: usize::MAX,
            max_recorded_anchor_events: MAX_NODES,
            enforce_alias_anchor_ratio: false,
        },
        emit_comments: false,
        with_snippet: false,
    };
    options.alias_limits.max_total_replayed_events = MAX_ALIASED_NODES;
    options
}

fn describe(error: &ParseError) -> String {
    match (exceeded_limit(error), error.location()) {
        (Some(limit), Some(location)) => format!("{limit}, at line {}", location.line()),
        (Some(limit), None) => limit,
        (None, _) => error.render_with_formatter(&UserMessageFormatter),
    }
}

fn exceeded_limit(error: &ParseError) -> Option<String> {
    let too_deep = || format!("it is nested deeper than the limit of {MAX_DEPTH} levels");
    match error {
        ParseError::AliasError { error, .. } => exceeded_limit(error),
        ParseError::AliasReplayLimitExceeded { .. } => Some(format!(
            "its aliases repeat more than the limit of {MAX_ALIASED_NODES} values"
        )),
        ParseError::ExternalMessage { source, .. } => match &**source {
            ExternalMessageSource::Parser(error) => {
                matches!(error.kind(), ErrorKind::RecursionLimitExceeded).then(too_deep)
            }
            _ => None,
        },
        ParseError::Budget { breach, .. } => match breach {
            BudgetBreach::Depth { .. } => Some(too_deep()),
            BudgetBreach::Nodes { .. } | BudgetBreach::RecordedAnchorEvents { .. } => Some(
                format!("it holds more than the limit of {MAX_NODES} values"),
            ),
            BudgetBreach::ScalarBytes { .. } | BudgetBreach::RecordedAnchorBytes { .. } => Some(
                format!("its aliases expand it beyond the limit of {MAX_EXPANDED_MEBIBYTES} MiB"),
            ),
            _ => None,
        },
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_that_yaml_1_1_reads_as_another_type_is_quoted() {
        for text in [
            "yes",
            "No",
            "on",
            "y",
            "1e3",
            "0o7",
            "010",
            "1_000",
            "1:30",
            "~",
            "2001-02-03",
        ] {
            let written = to_string(&serde_json::json!({text: text})).unwrap();
            assert_eq!(written, format!("\"{text}\": \"{text}\"\n"));
        }
    }
}
