//! What is really in force at the ingress.

use serde_json::json;

use super::{
    PROXIES_WITH_ROUTES,
    context::Context,
    gitops::gitops_warning,
    layout::{DesiredObject, Layout},
    named_routes::are_separate,
    overlay,
    providers::Providers,
    pruning::last_editor,
    route_settings,
    wanted_limits::WantedLimits,
};
use crate::{
    cluster::Object,
    decide::{IngressState, LimiterState, Revert},
    policy::{
        Limit, Priority, Problem, Reason, RouteLimits, UnixTime,
        limit_undo::{HeldObject, Role, Stage},
        marks::is_group_name,
    },
};

/// Compares the cluster with the last limit that was written. Fails if no limit can be applied at
/// all. `are_routes_apart` says whether the metrics tell the routes apart, if that is known.
pub fn inspect(
    providers: &Providers,
    context: &Context,
    are_routes_apart: Option<bool>,
    now: UnixTime,
) -> Result<IngressState, Problem> {
    if let Some(withdrawal) = context.undo.withdrawal_in_force(context.generation(), now) {
        let message = format!(
            "unstarve withdrew the limit, and does not try it again before {:.0}, because of this fault: {}",
            withdrawal.retry_at.0,
            providers.explain(withdrawal)
        );
        return Err(Problem::new(Reason::LimitTakenBack, message));
    }
    let last_written = last_written_limit(providers, context);
    let limits = WantedLimits {
        limit: last_written,
        route_limits: None,
        now,
    };
    let layout = providers.layout(context, limits)?;
    let is_in_force = layout.refusal.is_none() && is_in_place(context, &layout);
    let mut completed = context
        .undo
        .objects
        .iter()
        .filter(|o| o.stage == Stage::InPlace);
    let ingress = context.policy.spec.ingress.as_ref();
    let provider = ingress.map(|ingress| providers.get(ingress.provider));
    let mut state = IngressState {
        limiter: LimiterState {
            in_force: last_written.filter(|_| is_in_force),
            ..layout.limiter
        },
        revert: completed.find_map(|held| find_revert(providers, context, &layout, held)),
        advice_if_ineffective: provider.and_then(|provider| provider.advice_if_ineffective()),
        attachment_lag: provider.and_then(|provider| Some(provider.attachable()?.lag())),
        refusal: layout.refusal.clone(),
        problem: layout.problem.clone(),
        ..IngressState::default()
    };
    if state.limiter.in_force.is_some() {
        state.route_limits = route_limits(context, &layout);
    }
    add_routes(providers, context, &layout, are_routes_apart, &mut state);
    if provider.is_some_and(|provider| provider.attachable().is_some()) {
        state.notes.extend(gitops_note(providers, context));
    }
    Ok(state)
}

/// Warns before any episode that a GitOps tool would remove the limit from one of the routes.
fn gitops_note(providers: &Providers, context: &Context) -> Option<String> {
    let spec = &context.policy.spec;
    let ingress = spec
        .ingress
        .as_ref()
        .filter(|_| spec.rate_limit.is_some())?;
    ingress.target_refs.iter().find_map(|target| {
        let route = providers.route(context, target).ok()??;
        gitops_warning(route.kind.kind, &json!(route.object.metadata))
    })
}

/// Adds the routes that the configuration separates and the metrics tell apart, or a note on why not.
fn add_routes(
    providers: &Providers,
    context: &Context,
    layout: &Layout,
    are_apart: Option<bool>,
    state: &mut IngressState,
) {
    let Some(ingress) = &context.policy.spec.ingress else {
        return;
    };
    // The operator's own sidecars report their routes.
    if providers.get(ingress.provider).series().is_none() {
        return;
    }
    let Some(routes) = providers.named_routes(context) else {
        state.notes.extend((!ingress.routes.is_empty()).then(|| {
            format!(
                "{:?} neither measures nor limits single routes, so ingress.routes has no effect: \
             remove it, or name {PROXIES_WITH_ROUTES} that is in front of the workload",
                ingress.provider
            )
        }));
        return;
    };
    state.problem = (state.problem.take()).or_else(|| route_settings::unknown(ingress, &routes));
    state.notes = route_settings::notes(ingress, &routes);
    if !are_separate(&routes) {
        return;
    }
    if are_apart.unwrap_or(context.undo.by_route) {
        let states = routes
            .iter()
            .map(|route| route_settings::state(route, layout));
        state.routes = states.collect();
        state.notes.extend_from_slice(&layout.notes);
        if context.has_max_rate()
            && state
                .routes
                .iter()
                .any(|route| route.priority != Priority::Normal)
        {
            let note = "rateLimit.maxRequestsPerSecond must hold whatever the mix of routes, so their priorities have no effect: remove either that field or the priorities";
            state.notes.push(note.into());
        }
    } else if are_apart.is_some() {
        state.notes.push(format!(
            "the proxy's metrics do not tell the {} routes apart, so they are measured and limited \
             as one: {}",
            routes.len(),
            providers.get(ingress.provider).advice_if_routes_are_alike()
        ));
    }
}

/// The limit that the operator last wrote. An object on which the user's own limit is tighter is
/// annotated with that lower number, so the highest number is taken.
fn last_written_limit(providers: &Providers, context: &Context) -> Option<Limit> {
    let holders = context.undo.objects.iter();
    let holders = holders.filter(|held| held.role != Role::Attached && !is_group_name(&held.name));
    let objects =
        holders.filter_map(|held| context.get(&providers.kind(&held.kind)?, &held.name).ok()?);
    let limits = objects.filter_map(|object| overlay::annotated_limit(&object));
    limits.max_by_key(|limit| limit.per_counter)
}

/// Whether some object holds the common limit and, if routes must refer to it, some route does.
fn is_in_place(context: &Context, layout: &Layout) -> bool {
    let objects = layout
        .objects
        .iter()
        .filter(|desired| desired.group.is_none());
    let (routes, holders): (Vec<_>, Vec<_>) =
        objects.partition(|desired| desired.role == Role::Attached);
    let any_in_place = |objects: &[&DesiredObject]| {
        objects
            .iter()
            .any(|desired| object_if_as_desired(context, desired).is_some())
    };
    any_in_place(&holders) && (routes.is_empty() || any_in_place(&routes))
}

/// The limits of the groups whose object is as desired and, if routes must refer to it, is referred
/// to.
fn route_limits(context: &Context, layout: &Layout) -> RouteLimits {
    let routes = layout
        .objects
        .iter()
        .filter(|desired| desired.role == Role::Attached);
    let in_place = routes
        .clone()
        .filter(|desired| object_if_as_desired(context, desired).is_some());
    let referred: Vec<_> = in_place.flat_map(|route| &route.refers_to).collect();
    let number = |desired: &DesiredObject| {
        let (group, object) = (
            desired.group.clone()?,
            object_if_as_desired(context, desired)?,
        );
        let is_used = routes.clone().next().is_none() || referred.contains(&&desired.name);
        Some((
            group,
            overlay::annotated_limit(&object)
                .filter(|_| is_used)?
                .per_counter,
        ))
    };
    layout.objects.iter().filter_map(number).collect()
}

fn object_if_as_desired(context: &Context, desired: &DesiredObject) -> Option<Object> {
    let object = context.get(&desired.kind, &desired.name).ok()??;
    desired.patch_for(&object).is_none().then_some(object)
}

/// Finds out whether somebody else has undone the operator's change to one object.
fn find_revert(
    providers: &Providers,
    context: &Context,
    layout: &Layout,
    held: &HeldObject,
) -> Option<Revert> {
    let kind = providers.kind(&held.kind)?;
    let object = context.get(&kind, &held.name).ok()??;
    let is_reverted = match held.role {
        Role::Attached => providers.detach(&kind, &object, context.own_name).is_none(),
        Role::Patched => !overlay::is_intact(&object),
        Role::Created => {
            let desired = layout.objects.iter().find(|p| p.key() == held.key())?;
            last_editor(&object).is_some() && desired.patch_for(&object).is_some()
        }
    };
    is_reverted.then(|| Revert {
        manager: last_editor(&object).unwrap_or("unknown").to_owned(),
        version: object.metadata.resource_version.clone(),
    })
}
