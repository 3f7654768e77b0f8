//! The backends to which a route sends requests.

use crate::policy::RouteKind;

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Backend {
    pub service: String,
    /// A number or a name, as a route refers to it.
    pub port: Option<String>,
    /// `None` stands for the policy's own namespace.
    pub namespace: Option<String>,
    pub role: BackendRole,
}

/// How a route reaches a backend, which decides what the proxy's series call the backend.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, serde::Deserialize)]
pub enum BackendRole {
    /// A Service that the route names.
    #[default]
    Direct,
    /// An object of the proxy's that divides requests among other backends.
    Balancer,
    /// A balancer that cannot be read, so that its Services have to be guessed.
    Unread,
    /// A route that the route hands requests on to.
    ChildRoute,
    /// A Service behind a balancer.
    Balanced,
    /// A Service that gets what no route takes.
    CatchAll,
    /// Something that is set up outside Kubernetes, under the proxy's own name for it.
    OtherProvider,
    /// An object in another namespace, whose series have similar names and must not be read. An
    /// Ingress is given as `NAME/SERVICE`, once for each of its Services.
    Foreign(RouteKind),
    /// A balancer in another namespace, whose series must not be read either.
    ForeignBalancer,
}

impl Backend {
    pub fn is_foreign(&self) -> bool {
        matches!(
            self.role,
            BackendRole::Foreign(_) | BackendRole::ForeignBalancer
        )
    }

    /// Whether the backend only passes requests on to other backends.
    pub fn is_on_the_way(&self) -> bool {
        use BackendRole::{Balancer, ChildRoute, Unread};
        matches!(self.role, Balancer | Unread | ChildRoute)
    }

    pub fn is_named_after(&self, workload: &str) -> bool {
        !self.is_on_the_way() && self.service.starts_with(workload)
    }
}
