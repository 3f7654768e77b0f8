//! Input and output that several folders share: YAML files, and the settings of HTTP clients.

pub mod tls;
pub mod yaml;

use std::net::IpAddr;

pub const USER_AGENT: &str = concat!("unstarve/", env!("CARGO_PKG_VERSION"));

/// Whether the host of a URL is this machine, which a forward proxy could not reach.
pub fn is_loopback(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host == "localhost" || address.is_ok_and(|address| address.to_canonical().is_loopback())
}
