//! Signals of each pod, for many policies in one query.

mod batch;
mod copies;
mod family;
mod naming;
mod rows;
mod table;

pub use batch::Batch;
pub use family::{Extras, PodSelection};
pub use naming::Naming;
pub use table::{PodRow, PodTable};
