//! Asks for the proxies' raw counters.
//!
//! PromQL's rates miss the first interval of a new series, such as the first rejections, and
//! cannot say which scrapes they cover. So raw samples are fetched, to be subtracted by the operator.

mod fetch;
mod origin;
mod spelling;

pub use fetch::{FetchedScrapes, ScrapeMarker, span};
pub use spelling::Spelling;
