//! Traffic at the ingress, from the proxies' raw counters, whichever source gave them.

mod buckets;
mod division;
mod label_index;
mod rates;
mod routes;
mod scrapes;
mod shares;
mod target;

pub use rates::{TrafficDetail, TrafficRates};
pub use routes::{RouteSelector, narrowing};
pub use scrapes::{Scrapes, millis};
pub use target::normalize;
