//! HAProxy's configuration, which is the same for every workload.
//!
//! It reads these environment variables:
//!
//! - `POD_IP` and `APPLICATION_PORT` say where the application listens.
//! - `OPERATOR` is an address, or a fully qualified name, from whose addresses orders are accepted.
//! - `LISTEN` is the address to listen on. It is `0.0.0.0` unless set, and must be `::` where a
//!   Service has the IPv6 family.

use std::collections::BTreeMap;

use crate::policy::sidecar::QUEUE_TIMEOUTS;
pub use crate::policy::sidecar::{
    APPLICATION_PORT_NAME, CONTAINER, CONTROL_PORT, CONTROL_PORT_NAME, TRAFFIC_PORT,
};

/// Where the container must have the [`files`].
pub const CONFIG_FOLDER: &str = "/etc/unstarve-proxy";

/// The configuration by file name. HAProxy reads a folder's `.cfg` files in the order of their names.
pub fn files() -> BTreeMap<&'static str, String> {
    let limit = include_str!("limit.cfg").to_owned() + &backends();
    BTreeMap::from([
        ("1-process.cfg", include_str!("process.cfg").into()),
        ("2-limit.cfg", limit),
        ("control.lua", include_str!("control.lua").into()),
    ])
}

/// For HTTP/1 and for HTTP/2, a backend with no limit and one for each time-out of the queue.
fn backends() -> String {
    let mut text = String::new();
    for (version, protocol) in [(1, ""), (2, " proto h2")] {
        let server = format!("server application \"${{POD_IP}}:${{APPLICATION_PORT}}\"{protocol}");
        text += &format!("backend direct-{version} from application\n  {server}\n");
        for timeout in QUEUE_TIMEOUTS {
            text += &format!(
                "backend queue-{timeout}-{version} from application\n  timeout queue {timeout}ms\n  {server}\n"
            );
        }
    }
    text
}
