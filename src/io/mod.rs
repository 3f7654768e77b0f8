//! Input and output that several folders share: YAML files, and the TLS settings of HTTP clients.

pub mod proxy;
pub mod tls;
pub mod yaml;
