//! PodProxy: stock HAProxy as a sidecar, which the operator reads and steers over the pod network.
//! No object holds its limit.

pub mod sidecar;
#[cfg(test)]
mod tests;

use kube::ResourceExt;
use serde::Deserialize;

use super::{
    context::Context,
    discovery::{Discovery, Sidecar},
    layout::Layout,
    named_routes::NamedRoute,
    provider::Provider,
    routes::{Route, SERVICE},
    wanted_limits::WantedLimits,
};
use crate::{
    cluster::Kind,
    decide::LimiterState,
    metrics::{Backend, IngressPreset},
    policy::{Problem, Reason},
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PodProxy {}

impl Provider for PodProxy {
    fn series(&self) -> Option<&'static IngressPreset> {
        None
    }

    fn discovery(&self) -> &'static Discovery {
        &Discovery {
            sidecar: Some(Sidecar {
                container: sidecar::CONTAINER,
                is_injected: |_, template| {
                    let containers = template["spec"]["initContainers"].as_array();
                    (containers.into_iter().flatten())
                        .any(|container| container["name"] == sidecar::CONTAINER)
                },
                may_see_requests: |port| port["targetPort"].is_string(),
            }),
            is_enabled_by_default: true,
            ..Discovery::NONE
        }
    }

    fn kinds(&self) -> &'static [Kind] {
        &[SERVICE]
    }

    fn layout(
        &self,
        context: &Context,
        routes: &[Route],
        _: &[NamedRoute],
        _: WantedLimits,
    ) -> Result<Layout, Problem> {
        if let Some(problem) = missing_sidecar(context) {
            return Err(problem);
        }
        Ok(Layout {
            limiter: LimiterState::SIDECAR,
            problem: routes.iter().find_map(|service| bypass(context, service)),
            ..Layout::default()
        })
    }

    fn why_no_series(&self, context: &Context, _: &[Backend], _: bool) -> Option<Problem> {
        missing_sidecar(context)
    }
}

/// For each running pod, the name of the port that its sidecar has taken over.
fn taken_ports<'a>(context: &Context<'a>) -> impl Iterator<Item = Option<&'a str>> {
    let endpoints = context.pods.iter().filter_map(|pod| pod.endpoint.as_ref());
    endpoints.map(|endpoint| endpoint.sidecar_port_name.as_deref())
}

fn missing_sidecar(context: &Context) -> Option<Problem> {
    let is_missing =
        taken_ports(context).next().is_some() && taken_ports(context).all(|port| port.is_none());
    let target = &context.policy.spec.target_ref;
    let message = format!(
        "No pod has the sidecar. Add it with `unstarve sidecar {}/{} -n {} | kubectl apply -f -`",
        target.kind.to_lowercase(),
        target.name,
        context.namespace()
    );
    is_missing.then(|| Problem::new(Reason::RouteUnsuitable, message))
}

/// The problem of a Service that sends its traffic straight to the application.
fn bypass(context: &Context, service: &Route) -> Option<Problem> {
    let taken = taken_ports(context).flatten().next()?;
    let mut ports = service.object.data["ports"].as_array()?.iter();
    let message = format!(
        "Service {} sends its traffic past the sidecar, so that traffic is neither measured nor limited. \
         Set its targetPort to the name {taken}",
        service.object.name_any()
    );
    (!ports.any(|port| port["targetPort"] == taken))
        .then(|| Problem::new(Reason::RouteUnsuitable, message))
}
