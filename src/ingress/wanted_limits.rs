//! The limits that a layout is asked to enforce.

use std::collections::BTreeMap;

use super::{context::Context, layout::Layout, named_routes::NamedRoute, overlay};
use crate::{
    cluster::Kind,
    policy::{Limit, Problem, RouteLimits, UnixTime, marks::group_name},
};

/// How many of a policy's groups of routes may have an object of their own.
const MOST_GROUPS: usize = 16;

#[derive(Clone, Copy)]
pub struct WantedLimits<'a> {
    /// The common limit. With `None`, the layout only prepares for a limit.
    pub limit: Option<Limit>,
    /// The limits of single groups. With `None`, each group keeps the limit that the cluster has
    /// now.
    pub route_limits: Option<&'a RouteLimits>,
    pub now: UnixTime,
}

/// The object that holds one group's limit.
pub struct GroupObject {
    pub group: String,
    pub name: String,
    /// `None` while the object is only prepared for a limit.
    pub limit: Option<Limit>,
    pub exists: bool,
}

impl WantedLimits<'_> {
    /// An object for each of the layout's groups that has a limit, or that has settings in the
    /// policy and so may soon need one. If there are too many groups, the layout gets a note.
    pub fn group_objects(
        &self,
        context: &Context,
        kind: &Kind,
        routes: &[NamedRoute],
        layout: &mut Layout,
    ) -> Result<Vec<GroupObject>, Problem> {
        let mut groups = BTreeMap::<&str, bool>::new();
        for route in routes {
            if let Some(counted) = layout.groups.get(&route.name) {
                *groups.entry(&counted.group).or_default() |= route.settings.is_some();
            }
        }
        let mut found = Vec::new();
        for (&group, &has_settings) in &groups {
            let name = group_name(context.own_name, group);
            let object = context.get(kind, &name)?;
            let limit = self.limit.and_then(|common| match self.route_limits {
                Some(numbers) => Some(Limit {
                    per_counter: (*numbers.get(group)?).max(1),
                    ..common
                }),
                None => overlay::annotated_limit(object.as_ref()?)
                    .filter(|limit| limit.kind == common.kind),
            });
            if limit.is_some() || (has_settings && groups.len() > 1) {
                let (group, exists) = (group.to_owned(), object.is_some());
                let object = GroupObject {
                    group,
                    name,
                    limit,
                    exists,
                };
                found.push(((!exists, !has_settings), object));
            }
        }
        if groups.len() > MOST_GROUPS {
            layout.notes.push(format!(
                "at most {MOST_GROUPS} routes get a limit of their own, and the others share one limit: list the routes that matter most in ingress.routes"
            ));
        }
        found.sort_by_key(|(rank, _)| *rank);
        Ok(found
            .into_iter()
            .take(MOST_GROUPS)
            .map(|(_, object)| object)
            .collect())
    }

    /// Whether a route is to refer to a group's object now.
    pub fn may_refer_to(
        &self,
        context: &Context,
        kind: &Kind,
        name: &str,
        is_attached: bool,
    ) -> Result<bool, Problem> {
        match self.route_limits {
            Some(_) => context.may_refer_to(kind, name, is_attached, self.now),
            None => Ok(is_attached),
        }
    }
}
