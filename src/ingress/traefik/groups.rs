//! A Middleware for each group of routes that has a limit of its own.

use std::collections::BTreeSet;

use super::{
    objects::{MIDDLEWARE, MiddlewareSpec},
    references,
};
use crate::{
    ingress::{
        context::Context,
        layout::{DesiredObject, Layout, RouteCounters},
        named_routes::NamedRoute,
        other_workloads,
        routes::{self, INGRESS, Route},
        wanted_limits::WantedLimits,
    },
    policy::{Problem, RouteKind, limit_undo::Role},
};

/// Records in `layout` which routes can be given a limit of their own, if the references go on
/// `points`.
pub fn divide(points: &[Route], named: &[NamedRoute], layout: &mut Layout) {
    for point in points {
        let own: Vec<_> = named.iter().filter(|route| route.is_in(point)).collect();
        for route in &own {
            let group = match route.kind {
                RouteKind::Ingress => route.owner(),
                RouteKind::GrpcRoute => continue,
                _ => route.name.clone(),
            };
            let counters = route.matches;
            (layout.groups).insert(route.name.clone(), RouteCounters { group, counters });
        }
        layout.notes.extend(grouping_note(point, &own));
    }
}

fn grouping_note(point: &Route, own: &[&NamedRoute]) -> Option<String> {
    let (first, owner) = (own.first()?, own.first()?.owner());
    if first.kind == RouteKind::GrpcRoute {
        return Some(format!(
            "Traefik's routers count a rejected gRPC call as a success, so the rules of {owner} \
             all get the same limit: use Envoy Gateway to limit them separately"
        ));
    }
    if point.kind != INGRESS {
        return None;
    }
    let priority = |route: &NamedRoute| {
        route
            .settings
            .as_ref()
            .map(|settings| settings.priority)
            .unwrap_or_default()
    };
    if let Some(other) = own.iter().find(|route| priority(route) != priority(first)) {
        return Some(format!(
            "{:.100} and {:.100} differ in priority, but the paths of {owner} share one limit: \
             move one of them to an Ingress of its own",
            first.name, other.name
        ));
    }
    let measured: u32 = own.iter().map(|route| route.matches).sum();
    (routes::paths(&point.object).count() > measured as usize).then(|| {
        format!(
            "{owner} also leads to other Services, whose paths get the same limit: move those paths to \
             an Ingress of their own"
        )
    })
}

/// Adds the groups' Middlewares to `layout`, and each route's reference to its group's Middleware
/// or to the common one.
pub fn add_objects(
    context: &Context,
    points: &[Route],
    named: &[NamedRoute],
    limits: WantedLimits,
    layout: &mut Layout,
) -> Result<(), Problem> {
    let objects = limits.group_objects(context, &MIDDLEWARE, named, layout)?;
    for group_object in &objects {
        let spec = MiddlewareSpec::new(group_object.limit);
        layout.objects.push(DesiredObject {
            group: Some(group_object.group.clone()),
            ..DesiredObject::created(
                MIDDLEWARE,
                group_object.name.clone(),
                &spec,
                group_object.limit,
            )
        });
    }
    for point @ Route { kind, object } in points.iter().filter(|_| limits.limit.is_some()) {
        let (attached, mut moved) = (references::own_middlewares(kind, object), Vec::new());
        for route in named.iter().filter(|route| route.is_in(point)) {
            let group = layout.groups.get(&route.name).map(|counted| &counted.group);
            let mut limiting = objects.iter().filter(|candidate| candidate.limit.is_some());
            let Some(own) = limiting.find(|candidate| Some(&candidate.group) == group) else {
                continue;
            };
            match limits.may_refer_to(
                context,
                &MIDDLEWARE,
                &own.name,
                attached.contains(&own.name),
            )? {
                true => moved.push((route.index, &own.name)),
                false => layout.is_provisional = true,
            }
        }
        let mut refers_to = BTreeSet::new();
        let spared = other_workloads::rules(context, point);
        let mut middleware_of = |rule: Option<usize>| {
            if rule.is_some_and(|index| spared.contains_key(&index)) {
                return None;
            }
            let own = moved
                .iter()
                .find(|(index, _)| rule.is_none_or(|rule| rule == *index));
            let name = own.map_or(context.own_name, |(_, name)| name).to_owned();
            refers_to.insert(name.clone());
            Some(name)
        };
        let safe_naming = layout.attachments[0].safe_naming;
        let wanted = references::view_with_references(
            kind,
            object,
            context.own_name,
            &mut middleware_of,
            safe_naming,
        )?;
        layout.objects.push(DesiredObject {
            refers_to,
            ..DesiredObject::existing(*kind, object, Role::Attached, wanted)
        });
    }
    Ok(())
}
