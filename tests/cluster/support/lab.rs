//! What `tests/lab/run` hands over.

use std::net::{IpAddr, SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use tokio::task::JoinHandle;

pub(super) fn variable(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| {
        panic!("{name} is not set: run `make test`, or put `tests/lab/run` before the command")
    })
}

pub fn prometheus_url() -> String {
    variable("PROMETHEUS_URL")
}

/// The address at which pods reach a server of the test's.
pub fn host_ip() -> IpAddr {
    variable("LAB_HOST_IP").parse().expect("LAB_HOST_IP")
}

/// Holds the logs, and is kept when a run fails.
pub fn lab_dir() -> PathBuf {
    variable("LAB_DIR").into()
}

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

pub fn secs(seconds: impl Into<f64>) -> Duration {
    Duration::from_secs_f64(seconds.into())
}

/// A port for a child process to listen on. It lies below the ephemeral range, so that no
/// outgoing connection takes it first.
pub fn free_port() -> u16 {
    static TAKEN: AtomicU32 = AtomicU32::new(0);
    loop {
        let offset = std::process::id() * 500 + TAKEN.fetch_add(1, Ordering::Relaxed);
        let port = 12_000 + (offset % 20_000) as u16;
        if TcpListener::bind(("0.0.0.0", port)).is_ok() {
            return port;
        }
    }
}

/// Serves `router` on [`host_ip`] until the task is aborted or the test ends.
pub async fn serve(router: axum::Router) -> (SocketAddr, JoinHandle<()>) {
    let listener = tokio::net::TcpListener::bind((host_ip(), 0)).await.unwrap();
    let address = listener.local_addr().unwrap();
    let task = tokio::spawn(async { axum::serve(listener, router).await.unwrap() });
    (address, task)
}

#[allow(deprecated, reason = "ring is the provider that the operator uses")]
pub(super) fn install_tls_provider() {
    // This fails only if another test has installed the provider already.
    let _ = rustls::crypto::ring::default_provider().install_default();
}
