//! All providers, as the `providers` section of the configuration sets them up.

use std::{collections::BTreeMap, sync::LazyLock};

use kube::core::DynamicObject;
use serde::{Deserialize, Deserializer, de::Error};
use serde_json::Value;

use super::{
    build_provider,
    context::Context,
    discovery::Discovery,
    json::OtherFields,
    layout::Layout,
    named_routes::{self, NamedRoute, are_separate},
    other_workloads,
    provider::{Attachable, Provider},
    proxies::ProxyLocation,
    routes::{INGRESS, Route},
    wanted_limits::WantedLimits,
};
use crate::{
    cluster::{Cluster, Kind},
    metrics::{Backend, IngressPreset, Proxies, RouteLabel, Subject},
    policy::{Ingress, Limit, Problem, ProviderName, Reason, RouteRef, limit_undo::Withdrawal},
};

/// A provider with default settings, for what does not depend on the configuration.
pub fn default_provider(name: ProviderName) -> &'static dyn Provider {
    static DEFAULTS: LazyLock<Providers> = LazyLock::new(Providers::default);
    DEFAULTS.get(name)
}

pub fn series(name: ProviderName) -> Option<&'static IngressPreset> {
    default_provider(name).series()
}

pub fn discovery(name: ProviderName) -> &'static Discovery {
    default_provider(name).discovery()
}

/// The provider's key under `providers`, in the configuration and in the chart's values.
pub fn config_key(name: ProviderName) -> String {
    let name = format!("{name:?}");
    name[..1].to_lowercase() + &name[1..]
}

pub struct Providers(BTreeMap<ProviderName, Entry>);

struct Entry {
    key: String,
    is_enabled: bool,
    location: ProxyLocation,
    provider: Box<dyn Provider>,
}

#[derive(Default, Deserialize)]
struct Section {
    enabled: Option<bool>,
    #[serde(flatten)]
    own: OtherFields,
}

impl Providers {
    fn configured(mut sections: BTreeMap<String, Section>) -> Result<Self, String> {
        let mut entries = BTreeMap::new();
        for name in ProviderName::ALL {
            let key = config_key(name);
            let mut section = sections.remove(&key).unwrap_or_default();
            let in_section = |cause| format!("{key}: {cause}");
            let location = serde_path_to_error::deserialize(Value::from(section.own.clone()));
            let location: ProxyLocation =
                location.map_err(|error| in_section(error.to_string()))?;
            section.own.remove("metricsUrls");
            section.own.remove("pods");
            let mut provider = build_provider(name, section.own.into()).map_err(in_section)?;
            provider.set_pods(location.pods.clone());
            let entry = Entry {
                key,
                is_enabled: section.enabled.unwrap_or(true),
                location,
                provider,
            };
            entries.insert(name, entry);
        }
        match sections.keys().next() {
            None => Ok(Self(entries)),
            Some(unknown) => {
                let keys = ProviderName::ALL.map(config_key);
                Err(format!(
                    "unknown field `{unknown}`, expected one of {}",
                    keys.join(", ")
                ))
            }
        }
    }

    pub fn get(&self, name: ProviderName) -> &dyn Provider {
        &*self.0[&name].provider
    }

    pub fn proxies(&self, name: ProviderName, cluster: &Cluster) -> Proxies {
        let entry = &self.0[&name];
        let page = entry.provider.series().map(|series| &series.page);
        match (entry.is_enabled, page) {
            (true, None) => Proxies::Steered,
            (true, Some(Some(page))) => {
                entry
                    .location
                    .find(&entry.key, page, &*entry.provider, cluster)
            }
            _ => Proxies::Missing(self.describe_proxies(name).into()),
        }
    }

    /// Says where the provider's proxies are looked for, or why they are not.
    pub fn describe_proxies(&self, name: ProviderName) -> String {
        let entry = &self.0[&name];
        let page = entry.provider.series().map(|series| &series.page);
        match (entry.is_enabled, page) {
            (true, None) => "The sidecar in each pod, which `unstarve sidecar` adds".into(),
            (true, Some(Some(page))) => entry.location.describe(&entry.key, page),
            (true, Some(None)) => "this proxy is read only through a Prometheus".into(),
            (false, _) => switched_off(&entry.key),
        }
    }

    /// Finds a kind by the name that policies and undo records use.
    pub fn kind(&self, name: &str) -> Option<Kind> {
        let mut kinds = self.0.values().flat_map(|entry| entry.provider.kinds());
        kinds.find(|kind| kind.kind == name).copied()
    }

    /// The kinds of all enabled providers, without duplicates.
    pub fn enabled_kinds(&self) -> Vec<Kind> {
        let enabled = self.0.values().filter(|entry| entry.is_enabled);
        let mut kinds: Vec<_> = enabled
            .flat_map(|entry| entry.provider.kinds())
            .copied()
            .collect();
        kinds.sort_by_key(|kind| kind.kind);
        kinds.dedup();
        kinds
    }

    pub fn attachables(&self) -> impl Iterator<Item = &dyn Attachable> {
        self.0
            .values()
            .filter_map(|entry| entry.provider.attachable())
    }

    /// The merge patch that removes every reference to `name` from `route`, if there is one.
    pub fn detach(&self, kind: &Kind, route: &DynamicObject, name: &str) -> Option<Value> {
        self.attachables()
            .find_map(|limit| limit.detach(kind, route, name))
    }

    /// Why the limit was taken back.
    pub fn explain(&self, withdrawal: &Withdrawal) -> String {
        match withdrawal.breakage.zip(self.attachables().next()) {
            Some(((symptom, attachment), limit)) => limit.explain(symptom, attachment),
            None => withdrawal.cause.clone(),
        }
    }

    /// The Services behind the policy's routes, where those are known, and the objects of other
    /// namespaces that could be taken for them.
    pub fn backends(&self, context: &Context) -> Vec<Backend> {
        let mut found = Vec::new();
        if let Some(ingress) = &context.policy.spec.ingress
            && self.0[&ingress.provider].is_enabled
        {
            let routes = ingress.target_refs.iter();
            for route in routes.filter_map(|target| self.route(context, target).ok()?) {
                found.extend(self.get(ingress.provider).backends(context, &route));
            }
            found.extend(self.get(ingress.provider).foreign_objects(context, &found));
        }
        found.sort();
        found.dedup();
        found
    }

    /// The paths and rules that lead to the workload. `None` where nothing is known of them.
    pub(super) fn named_routes(&self, context: &Context) -> Option<Vec<NamedRoute>> {
        Some(self.own_and_other_routes(context)?.0)
    }

    /// The paths and rules that lead to the workload, and the rules of the same objects that lead
    /// to other workloads.
    fn own_and_other_routes(
        &self,
        context: &Context,
    ) -> Option<(Vec<NamedRoute>, Vec<NamedRoute>)> {
        let ingress = context.policy.spec.ingress.as_ref()?;
        let (routes, _) = self.targets(context, ingress).ok()?;
        let mut own = self.get(ingress.provider).named_routes(context, &routes)?;
        let mut others = Vec::new();
        // An Ingress's series are found by their Services, so those of other workloads never count.
        for route in routes.iter().filter(|route| route.kind != INGRESS) {
            let rules = other_workloads::rules(context, route);
            others.extend(own.extract_if(.., |rule| {
                rule.is_in(route) && rules.contains_key(&rule.index)
            }));
        }
        Some((named_routes::assign_names(own, &ingress.routes), others))
    }

    /// The workload's routes, if they are several and not too many.
    pub(super) fn separate_routes(&self, context: &Context) -> Vec<NamedRoute> {
        let routes = self.named_routes(context);
        routes
            .filter(|routes| are_separate(routes))
            .unwrap_or_default()
    }

    /// The labels under which the proxy reports the routes. Rules of other workloads get no name,
    /// which keeps their series from being read.
    pub fn route_labels(&self, context: &Context) -> Vec<RouteLabel> {
        let (own, others) = self.own_and_other_routes(context).unwrap_or_default();
        let separate = own.iter().filter(|_| are_separate(&own));
        separate
            .chain(&others)
            .flat_map(NamedRoute::labels)
            .collect()
    }

    /// Why the policy's routes have no series, if the cluster shows a cause.
    pub fn why_no_series(&self, context: &Context, subject: &Subject) -> Option<Problem> {
        let ingress = context.policy.spec.ingress.as_ref()?;
        let (_, missing) = self.targets(context, ingress).ok()?;
        let provider = self.get(ingress.provider);
        missing.or_else(|| {
            provider.why_no_series(context, &subject.backends, subject.has_no_ready_pod)
        })
    }

    /// The layout that enforces a limit, or that stands ready for one.
    pub fn layout(&self, context: &Context, limits: WantedLimits) -> Result<Layout, Problem> {
        let Some(ingress) = &context.policy.spec.ingress else {
            return Ok(Layout::default());
        };
        let (routes, missing) = self.targets(context, ingress)?;
        if routes.is_empty() {
            let unnamed = || {
                Problem::new(
                    Reason::RouteNotFound,
                    "ingress.targetRefs is empty: name the workload's Service or route there",
                )
            };
            return Err(missing.unwrap_or_else(unnamed));
        }
        // To most proxies 0 means "reject everything".
        let limit = limits.limit.map(|limit| Limit {
            per_counter: limit.per_counter.max(1),
            ..limit
        });
        let mut layout = match context.policy.spec.rate_limit {
            Some(_) => {
                let (named, limits) = (
                    self.separate_routes(context),
                    WantedLimits { limit, ..limits },
                );
                self.get(ingress.provider)
                    .layout(context, &routes, &named, limits)?
            }
            None => Layout::default(),
        };
        layout.problem = missing.or(layout.problem);
        layout.limiter.counters_per_proxy = layout.limiter.counters_per_proxy.max(1);
        Ok(layout)
    }

    /// The objects of `targetRefs` that exist, and a problem that names the first missing one.
    fn targets(
        &self,
        context: &Context,
        ingress: &Ingress,
    ) -> Result<(Vec<Route>, Option<Problem>), Problem> {
        let entry = &self.0[&ingress.provider];
        if !entry.is_enabled {
            return Err(Problem::new(
                Reason::ProviderDisabled,
                switched_off(&entry.key),
            ));
        }
        let (mut routes, mut missing) = (Vec::new(), None);
        for (index, target @ RouteRef { kind, name }) in ingress.target_refs.iter().enumerate() {
            match self.route(context, target)? {
                Some(_) if ingress.target_refs[..index].contains(target) => {}
                Some(route) => routes.push(route),
                None => {
                    let message = format!(
                        "{kind} {name} of ingress.targetRefs does not exist: correct the name, or create the object"
                    );
                    missing.get_or_insert(Problem::new(Reason::RouteNotFound, message));
                }
            }
        }
        Ok((routes, missing))
    }

    pub(super) fn route(
        &self,
        context: &Context,
        target: &RouteRef,
    ) -> Result<Option<Route>, Problem> {
        let Some(kind) = self.kind(&target.kind.to_string()) else {
            return Ok(None);
        };
        Ok(context
            .get(&kind, &target.name)?
            .map(|object| Route { kind, object }))
    }
}

fn switched_off(key: &str) -> String {
    format!("the provider is switched off: set providers.{key}.enabled")
}

impl Default for Providers {
    fn default() -> Self {
        Self::configured(BTreeMap::new()).expect("every setting has a default")
    }
}

impl<'de> Deserialize<'de> for Providers {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::configured(Deserialize::deserialize(deserializer)?).map_err(D::Error::custom)
    }
}
