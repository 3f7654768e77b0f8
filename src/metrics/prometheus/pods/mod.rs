//! Signals of each pod, for many policies in one query.

mod batch;
mod common_families;
mod copies;
mod family;
mod naming;
mod rows;
mod table;

pub use batch::Batch;
pub use common_families::{CONTAINER, SCRAPE};
pub use family::{Extras, PodSelection};
pub use naming::Naming;
pub use table::{PodRow, PodTable};
