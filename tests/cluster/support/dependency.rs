//! A server behind the sample service, which can be made slow or short of connections.

use std::net::SocketAddr;
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::routing::get;
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};

use super::{Namespace, Script, secs, serve};

#[derive(Clone)]
pub struct Dependency {
    address: SocketAddr,
    delay: Arc<Mutex<Duration>>,
    pool: Arc<Semaphore>,
}

impl Dependency {
    /// Each call takes `delay`. Beyond `connections` calls at once, the rest wait their turn.
    pub async fn start(delay: Duration, connections: Option<usize>) -> Self {
        let delay = Arc::new(Mutex::new(delay));
        let pool = Arc::new(Semaphore::new(
            connections.unwrap_or(Semaphore::MAX_PERMITS),
        ));
        let (current, connections) = (delay.clone(), pool.clone());
        let answer = async move || {
            let _connection = connections.acquire().await;
            let delay = *current.lock().unwrap();
            sleep(delay).await;
        };
        let (address, _) = serve(axum::Router::new().fallback(get(answer))).await;
        Self {
            address,
            delay,
            pool,
        }
    }

    /// Times the wait for a connection, and serves it as the script's `queueWait` until the test ends.
    /// A server that stands in for pods is not one that the operator may probe.
    pub async fn report_wait(&self, ns: &Namespace) {
        let (script, pool) = (Script::start(ns).await, self.pool.clone());
        tokio::spawn(async move {
            loop {
                let sent = Instant::now();
                let mut turn = pin!(pool.acquire());
                while timeout(secs(0.25), &mut turn).await.is_err() {
                    script.raise("queueWait", sent.elapsed().as_secs_f64());
                }
                script.set("queueWait", sent.elapsed().as_secs_f64());
                sleep(secs(0.25)).await;
            }
        });
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The value for the service's `DEPENDENCY`.
    pub fn url(&self) -> String {
        format!("http://{}/", self.address)
    }

    pub fn set_delay(&self, delay: Duration) {
        *self.delay.lock().unwrap() = delay;
    }
}
