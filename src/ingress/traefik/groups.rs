//! A Middleware for each group of routes that has a number of its own.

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

/// Notes which routes can be given a number, with the references in `points`.
pub fn divide(points: &[Route], named: &[NamedRoute], layout: &mut Layout) {
    for point in points {
        let own: Vec<_> = named.iter().filter(|it| it.is_in(point)).collect();
        for route in &own {
            let group = match route.kind {
                RouteKind::Ingress => route.owner(),
                RouteKind::GrpcRoute => continue,
                _ => route.name.clone(),
            };
            let counters = route.matches;
            (layout.groups).insert(route.name.clone(), RouteCounters { group, counters });
        }
        layout.notes.extend(shortcoming(point, &own));
    }
}

fn shortcoming(point: &Route, own: &[&NamedRoute]) -> Option<String> {
    let (first, owner) = (own.first()?, own.first()?.owner());
    if first.kind == RouteKind::GrpcRoute {
        return Some(format!(
            "Traefik's routers count a rejected gRPC call as a success, so the rules of {owner} \
             all get the same number: Envoy Gateway limits them apart"
        ));
    }
    if point.kind != INGRESS {
        return None;
    }
    let priority = |route: &NamedRoute| {
        route
            .settings
            .as_ref()
            .map(|it| it.priority)
            .unwrap_or_default()
    };
    if let Some(other) = own.iter().find(|it| priority(it) != priority(first)) {
        return Some(format!(
            "{:.100} and {:.100} differ in priority, but the paths of {owner} share one number: \
             move one of them to an Ingress of its own",
            first.name, other.name
        ));
    }
    let measured: u32 = own.iter().map(|route| route.matches).sum();
    (routes::paths(&point.object).count() > measured as usize).then(|| {
        format!(
            "{owner} also leads to other Services, whose paths get the same number: move those to \
             an Ingress of their own"
        )
    })
}

/// Adds the groups' Middlewares, and the references to them or to the common one.
pub fn add_objects(
    context: &Context,
    points: &[Route],
    named: &[NamedRoute],
    limits: WantedLimits,
    layout: &mut Layout,
) -> Result<(), Problem> {
    let objects = limits.group_objects(context, &MIDDLEWARE, named, layout)?;
    for it in &objects {
        let spec = MiddlewareSpec::new(it.limit);
        layout.objects.push(DesiredObject {
            group: Some(it.group.clone()),
            ..DesiredObject::created(MIDDLEWARE, it.name.clone(), &spec, it.limit)
        });
    }
    for point @ Route { kind, object } in points.iter().filter(|_| limits.limit.is_some()) {
        let (attached, mut moved) = (references::ours(kind, object), Vec::new());
        for route in named.iter().filter(|it| it.is_in(point)) {
            let group = layout.groups.get(&route.name).map(|it| &it.group);
            let mut limiting = objects.iter().filter(|it| it.limit.is_some());
            let Some(own) = limiting.find(|it| Some(&it.group) == group) else {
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
                .find(|(index, _)| rule.is_none_or(|it| it == *index));
            let name = own.map_or(context.own_name, |(_, name)| name).to_owned();
            refers_to.insert(name.clone());
            Some(name)
        };
        let safe_naming = layout.attachments[0].safe_naming;
        let wanted = references::with(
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
