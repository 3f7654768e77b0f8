//! Traffic at the ingress, from the proxies' raw counters, whichever source gave them.

mod buckets;
mod division;
mod rates;
mod routes;
mod scrapes;
mod shares;

pub use rates::{TrafficDetail, TrafficRates};
pub use routes::{RouteSelector, narrowing, normalize};
pub use scrapes::{Scrapes, millis};
