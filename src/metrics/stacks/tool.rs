//! The tool that gives each runtime's stacks.

use super::{dotnet, jvm, tally::Wait};
use crate::policy::{PodEndpoint, Runtime};

#[derive(Clone, Copy)]
pub struct Tool {
    pub name: &'static str,
    /// Never the policy's to choose: the same tools hand out heap dumps and environments.
    pub path: fn(&PodEndpoint, u16) -> String,
    /// What to check if it does not answer.
    pub needs: &'static str,
    pub waits: fn(&[u8]) -> serde_json::Result<Vec<Wait>>,
}

impl Tool {
    pub fn of(runtime: Runtime) -> Option<Self> {
        match runtime {
            Runtime::DotNet => Some(Self {
                name: "dotnet-monitor",
                path: |_, _| "/stacks".into(),
                needs: "dotnet-monitor needs plain HTTP, Listen mode, a default process and \
                        InProcessFeatures:CallStacks:Enabled",
                waits: dotnet::waits,
            }),
            Runtime::Tomcat | Runtime::Jetty => Some(Self {
                name: "Spring Boot's actuator",
                path: |pod, port| {
                    format!(
                        "{}/threaddump",
                        actuator_base(pod, port).unwrap_or("/actuator")
                    )
                },
                needs: "Spring Boot needs management.server.port, threaddump in \
                        management.endpoints.web.exposure.include, and for a base path of its own \
                        the pod's annotation prometheus.io/path",
                waits: jvm::waits,
            }),
            _ => None,
        }
    }
}

/// The actuator's base path, if the pod's annotations say that its metrics page is on `port`.
fn actuator_base(pod: &PodEndpoint, port: u16) -> Option<&str> {
    const LONGEST: usize = 200;
    let annotations = &pod.annotations;
    let is_same_port =
        (annotations.port.as_deref()).is_none_or(|text| text.trim().parse() == Ok(port));
    let base = annotations
        .path
        .as_deref()?
        .trim_end_matches('/')
        .strip_suffix("/prometheus")?;
    let is_plain = base
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "/-_".contains(c));
    (is_same_port && is_plain && base.len() <= LONGEST).then_some(base)
}
