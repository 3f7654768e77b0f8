//! Asks a runtime's own tool for its threads' stacks, and keeps only where the pool's threads wait.

mod permits;
#[cfg(test)]
mod tests;

use std::{sync::Arc, time::Duration};

use futures::future::join_all;
use reqwest::StatusCode;
use tokio::{task::spawn_blocking, time::timeout};

use self::permits::Permits;
use super::direct::{
    address,
    client::{Client, FetchError, Owner},
};
use crate::policy::{BlockedFrame, PodEndpoint, Port, Runtime};
use crate::runtimes::{self, BlockedThread};

/// The time allowed for a whole capture. It is short because an eviction waits for the capture.
const DEADLINE: Duration = Duration::from_secs(5);
/// A JVM with 200 busy threads sends about 3 MiB.
const MOST_BYTES: usize = 16 << 20;

pub struct StackRequest {
    pub namespace: Arc<str>,
    pub runtime: Runtime,
    pub port: Port,
    pub pods: Vec<(String, Arc<PodEndpoint>)>,
}

#[derive(Debug, PartialEq)]
pub struct Capture {
    /// The frames in which most threads are blocked, the commonest first.
    pub blocked_in: Vec<BlockedFrame>,
    /// Which pods the stacks came from, or why there are none. It never quotes a response.
    pub origin: String,
}

#[derive(Default)]
pub struct StackReader {
    client: Client,
    permits: Permits,
}

impl StackReader {
    pub async fn capture(&self, request: StackRequest) -> Capture {
        let request = &request;
        let reads = request.pods.iter().map(|(name, pod)| async move {
            let late = format!("no answer within {} s", DEADLINE.as_secs());
            let threads = timeout(DEADLINE, self.read(request, pod)).await;
            (name.as_str(), threads.unwrap_or(Err(late)))
        });
        let (mut threads, mut answered, mut origin) = (Vec::new(), Vec::new(), Vec::new());
        for (name, result) in join_all(reads).await {
            match result {
                Ok(found) => {
                    threads.extend(found);
                    answered.push(name);
                }
                Err(cause) => origin.push(format!("none from {name}: {cause}")),
            }
        }
        if !answered.is_empty() {
            let remark = match threads.is_empty() {
                true => ", where no thread of the pool was at work",
                false => "",
            };
            origin.insert(0, format!("from {}{remark}", answered.join(" and ")));
        }
        Capture {
            blocked_in: runtimes::commonest_frames(threads),
            origin: origin.join("; "),
        }
    }

    async fn read(
        &self,
        request: &StackRequest,
        pod: &PodEndpoint,
    ) -> Result<Vec<BlockedThread>, String> {
        let format = runtimes::stack_format(request.runtime)
            .ok_or("unstarve cannot read stacks from this runtime")?;
        let port = &request.port;
        let undeclared = || format!("stacks.port is {port}, which the pod does not declare");
        let port = pod.declared(port).ok_or_else(undeclared)?;
        let path = (format.path)(pod, port);
        let url = address::of_tenant(pod, port, &path, None)?;
        let namespace = request.namespace.clone();
        let owner = Owner::Tenant { namespace };
        let failure = |error| {
            let hint = match error {
                FetchError::Status(StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) => {
                    "unstarve sends no credentials, so this one path must need none"
                }
                _ => format.needs,
            };
            format!("{path} on port {port} {error}; {hint}")
        };

        self.client.turn(&owner).await;
        let opening = self.client.open(&url, &owner, "application/json");
        let mut response = opening.await.map_err(failure)?;
        // The permit is taken only now, so that a pod that never answers holds up no other pod.
        let permit = self.permits.take(&request.namespace).await;
        let mut body = Vec::new();
        while let Some(chunk) = (response.chunk().await).map_err(|error| failure(error.into()))? {
            if body.len() + chunk.len() > MOST_BYTES {
                return Err(format!("the answer is over {} MiB", MOST_BYTES >> 20));
            }
            body.extend_from_slice(&chunk);
        }
        let parsing = spawn_blocking(move || {
            let _permit = permit;
            (format.parse)(&body).ok()
        });
        let unreadable = || format!("the answer is not the JSON of {}", format.tool);
        parsing.await.ok().flatten().ok_or_else(unreadable)
    }
}
