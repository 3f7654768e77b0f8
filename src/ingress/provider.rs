//! What has to be written to support a proxy.

use kube::core::DynamicObject;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{
    context::Context,
    discovery::Discovery,
    layout::{DesiredObject, Layout},
    named_routes::NamedRoute,
    routes::Route,
    wanted_limits::WantedLimits,
};
use crate::{
    cluster::{Kind, Objects},
    decide::AttachmentLag,
    metrics::{Backend, IngressPreset, ProxyPods},
    policy::{
        LimitKind, Problem, Signal,
        limit_undo::{Attachment, Symptom},
    },
};

/// Reads a provider from its section of the configuration.
pub fn configure<P: Provider + DeserializeOwned + 'static>(
    settings: Value,
) -> Result<Box<dyn Provider>, String> {
    let provider: P = serde_path_to_error::deserialize(settings).map_err(|e| e.to_string())?;
    Ok(Box::new(provider))
}

/// A kind of proxy. The type that implements this is read from its section of the configuration.
pub trait Provider: Send + Sync {
    /// The series that show a route's traffic. `None` for the operator's own sidecar, which reports its
    /// traffic and its routes when it is given its orders.
    fn series(&self) -> Option<&'static IngressPreset>;

    /// How `suggest` recognises this provider in a cluster.
    fn discovery(&self) -> &'static Discovery;

    /// Receives the configured `pods`, for a provider that reads its proxies' settings from them.
    fn set_pods(&mut self, _: Option<ProxyPods>) {}

    /// Fails unless the pods in one of the provider's usual namespaces may be taken for its proxies.
    /// A namespace that the admin has named is not checked.
    fn check_usual_namespace(&self, _: &dyn Objects, _namespace: &str) -> Result<(), Problem> {
        Ok(())
    }

    /// The kinds that `ingress.targetRefs` may name, and those that a limit is written to.
    fn kinds(&self) -> &'static [Kind];

    /// The layout that enforces `limits` on `routes`. `named` holds their paths and rules if those
    /// are limited separately, and is otherwise empty.
    fn layout(
        &self,
        context: &Context,
        routes: &[Route],
        named: &[NamedRoute],
        limits: WantedLimits,
    ) -> Result<Layout, Problem>;

    /// The paths and rules of `routes`. `None` for a proxy that has no notion of them.
    fn named_routes(&self, _: &Context, _routes: &[Route]) -> Option<Vec<NamedRoute>> {
        None
    }

    /// What the user can do so that the proxy's series tell routes apart.
    fn advice_if_routes_are_alike(&self) -> &'static str {
        "let Prometheus keep the labels that name the routes"
    }

    /// The Services behind a route, for a proxy that labels its series by them.
    fn backends(&self, _: &Context, _: &Route) -> Vec<Backend> {
        Vec::new()
    }

    /// The objects of other namespaces whose series could be taken for those of `backends`.
    fn foreign_objects(&self, _: &Context, _backends: &[Backend]) -> Vec<Backend> {
        Vec::new()
    }

    /// A cause, particular to this proxy, for which routes that exist have no series.
    fn why_no_series(
        &self,
        _: &Context,
        _: &[Backend],
        _has_no_ready_pod: bool,
    ) -> Option<Problem> {
        None
    }

    /// The signals that the proxy's series get wrong under a limit of that kind.
    fn misleading_signals(&self, _: LimitKind) -> &'static [Signal] {
        &[]
    }

    /// What the user should check if a limit has no effect. `None` if the proxy's series cannot
    /// show that.
    fn advice_if_ineffective(&self) -> Option<&'static str> {
        None
    }

    fn attachable(&self) -> Option<&dyn Attachable> {
        None
    }
}

/// A limit that lives in an object to which routes refer. The routes break if the object is
/// missing.
pub trait Attachable {
    fn kind(&self) -> Kind;

    fn lag(&self) -> AttachmentLag;

    /// A limit object of that name that lets every request through.
    fn unlimited(&self, name: &str) -> DesiredObject;

    /// The names of the operator's objects that `route` refers to.
    fn referred_to(&self, kind: &Kind, route: &DynamicObject) -> Vec<String>;

    /// The merge patch that removes from `route` every reference to `name` or to its groups' objects.
    fn detach(&self, kind: &Kind, route: &DynamicObject, name: &str) -> Option<Value>;

    /// The message for a route that has vanished from the proxy after the limit was attached.
    fn explain(&self, symptom: Symptom, attachment: Attachment) -> String;
}
