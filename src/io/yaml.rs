//! The one reader for the YAML and JSON files that users give. It bounds the time and memory that a
//! file can cost, and its errors quote no value, since a file may hold credentials.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_saphyr::{
    DuplicateKeyPolicy, Error as ParseError, ExternalMessageSource, Options, UserMessageFormatter,
    budget::BudgetBreach, granit_parser::ErrorKind,
};

const MAX_MEBIBYTES: usize = 32;
const MAX_DEPTH: usize = 64;
/// Keys, scalars, lists and mappings. Ordinary manifests reach the limit on size first.
const MAX_NODES: usize = 5_000_000;
/// In each document. They count towards the file's nodes too.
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
            .map_err(|error| Error::Syntax(describe(&error)))
    }

    /// The only document, if there is one. Where `T` wants text, `no` and `007` are text.
    pub fn document<T: DeserializeOwned>(&self) -> Result<Option<T>, Error> {
        let mut documents = self.parse(options())?;
        match documents.len() {
            0 | 1 => Ok(documents.pop()),
            count => Err(Error::SeveralDocuments(count)),
        }
    }

    /// Every document. Of a key that is written twice the last counts, as in a kubeconfig.
    pub fn documents_with_repeated_keys<T: DeserializeOwned>(&self) -> Result<Vec<T>, Error> {
        let mut options = options();
        options.duplicate_keys = DuplicateKeyPolicy::LastWins;
        self.parse(options)
    }

    fn parse<T: DeserializeOwned>(&self, options: Options) -> Result<Vec<T>, Error> {
        serde_saphyr::from_str_multiple_with_options(&self.0, options.clone()).map_err(|error| {
            let cause = describe(&error);
            let is_syntax = matches!(error, ParseError::ExternalMessage { .. });
            if !is_syntax
                && exceeded_limit(&error).is_none()
                && let Some(field) = self.faulty_field::<T>(options)
            {
                return Error::Field { field, cause };
            }
            Error::Syntax(cause)
        })
    }

    /// A second pass, since the parser lends its deserializer only for a single document.
    fn faulty_field<T: DeserializeOwned>(&self, options: Options) -> Option<String> {
        let mut track = serde_path_to_error::Track::new();
        serde_saphyr::with_deserializer_from_str_with_options(&self.0, options, |document| {
            T::deserialize(serde_path_to_error::Deserializer::new(document, &mut track))
        })
        .err()?;
        let path = track.path();
        (path.iter().len() > 0).then(|| path.to_string())
    }
}

/// The parser's other limits are lifted: they refuse valid files, and these few bound the rest.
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
