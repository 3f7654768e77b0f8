//! The tool that gives each runtime's stacks.

use super::{dotnet, jvm, tally::Wait};
use crate::policy::Runtime;

#[derive(Clone, Copy)]
pub struct Tool {
    pub name: &'static str,
    /// Never the policy's to choose: the same tools hand out heap dumps and environments.
    pub path: &'static str,
    /// What to check if it does not answer.
    pub needs: &'static str,
    pub waits: fn(&[u8]) -> serde_json::Result<Vec<Wait>>,
}

impl Tool {
    pub fn of(runtime: Runtime) -> Option<Self> {
        match runtime {
            Runtime::DotNet => Some(Self {
                name: "dotnet-monitor",
                path: "/stacks",
                needs: "dotnet-monitor needs plain HTTP, Listen mode, a default process and \
                        InProcessFeatures:CallStacks:Enabled",
                waits: dotnet::waits,
            }),
            Runtime::Tomcat | Runtime::Jetty => Some(Self {
                name: "Spring Boot's actuator",
                path: "/actuator/threaddump",
                needs: "Spring Boot needs management.server.port, and threaddump in \
                        management.endpoints.web.exposure.include",
                waits: jvm::waits,
            }),
            _ => None,
        }
    }
}
