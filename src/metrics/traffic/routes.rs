//! Decides which series belong to a policy's `targetRefs`.

use std::collections::{BTreeMap, BTreeSet};

use super::label_index::LabelIndex;
use super::target::RouteTarget;
use crate::metrics::ingress_preset::{IngressPreset, RouteLabel, RouteRule};
use crate::metrics::{Backend, BackendRole, promql};
use crate::policy::{PolicySpec, RouteKind, RouteRef, Signal};

/// A policy's targets, under every name that the proxy may know them by.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RouteSelector {
    namespace: String,
    targets: Vec<RouteTarget>,
    /// Other namespaces' objects. Their series are left out, even if a target's patterns fit them.
    foreign: Vec<RouteTarget>,
    pub(super) labels: Vec<RouteLabel>,
    /// The targets' rules that lead to other workloads. Their series are left out too.
    other_rules: Vec<RouteLabel>,
    /// Whether a port of any name may be in use, because no cluster was asked.
    may_guess_ports: bool,
    pub wants_histogram: bool,
}

impl RouteSelector {
    pub fn new(
        preset: &IngressPreset,
        namespace: &str,
        workload: &str,
        references: &[RouteRef],
        backends: &[Backend],
    ) -> Self {
        let (foreign, backends): (Vec<_>, Vec<_>) =
            backends.iter().cloned().partition(Backend::is_foreign);
        let mut targets = Vec::new();
        for reference in references {
            let known = backends_of(reference, workload, &backends);
            let guesses = guesses(reference, workload, &known);
            let known = known.into_iter().map(|backend| (backend, false));
            for (backend, guessed) in known.chain(guesses.iter().map(|guess| (guess, true))) {
                targets.push(RouteTarget {
                    kind: reference.kind,
                    namespace: namespace.into(),
                    name: reference.name.clone(),
                    backend: backend.clone(),
                    guessed,
                });
            }
        }
        let with_normalized_names = |targets: Vec<RouteTarget>| {
            let normalized = targets.iter().filter(|_| preset.normalizes_names);
            let mut all: BTreeSet<_> = normalized.map(RouteTarget::normalized).collect();
            all.extend(targets);
            all.into_iter().collect()
        };
        Self {
            namespace: namespace.into(),
            targets: with_normalized_names(targets),
            foreign: with_normalized_names(
                foreign.iter().flat_map(RouteTarget::of_foreign).collect(),
            ),
            ..Self::default()
        }
    }

    /// Adds the names of the routes, and asks for histograms if the policy needs them.
    pub fn in_detail(self, spec: &PolicySpec, labels: &[RouteLabel]) -> Self {
        let (labels, other_rules) = labels.iter().cloned().partition(RouteLabel::is_own);
        Self {
            labels,
            other_rules,
            wants_histogram: spec.latency_percentile.is_some()
                && !spec.metrics.queries.contains_key(&Signal::Latency),
            ..self
        }
    }

    /// Lets any port's name match, for a command that has only the policy and no cluster.
    pub fn guessing_ports(self, may_guess_ports: bool) -> Self {
        Self {
            may_guess_ports,
            ..self
        }
    }

    /// Each series of these targets has at least one of these texts in its labels.
    pub fn label_fragments(&self) -> impl Iterator<Item = &str> {
        self.targets.iter().flat_map(|target| {
            let backend = match target.backend.role {
                BackendRole::CatchAll => "",
                BackendRole::OtherProvider => &target.backend.service,
                _ => target.home(),
            };
            [&target.namespace, backend]
        })
    }

    /// Whether these routes' match of a series puts `other`'s match of it in doubt. Only a policy
    /// in another namespace can do that. It cannot if its route leads out of its namespace, or if
    /// its backends are guessed and those of `other` are known.
    pub fn rivals(&self, other: &Self) -> bool {
        let confirmed = |routes: &Self| routes.targets.iter().any(|target| !target.guessed);
        let leads_out = |RouteTarget { backend, .. }: &RouteTarget| {
            backend.namespace.is_some()
                || matches!(
                    backend.role,
                    BackendRole::OtherProvider | BackendRole::CatchAll
                )
        };
        self.namespace != other.namespace
            && (confirmed(self) || !confirmed(other))
            && !self.targets.iter().any(leads_out)
    }

    /// Selects every series, for a preset that does not tell routes apart.
    pub fn all() -> Self {
        Self::default()
    }

    /// The positions in `index` of the series that belong to these targets.
    pub fn find(&self, preset: &IngressPreset, index: &LabelIndex) -> BTreeSet<usize> {
        if preset.routes.is_empty() {
            return index.all();
        }
        let mut found: BTreeSet<_> = (self.targets.iter())
            .flat_map(|target| index.matching(preset, target.rules(preset), target))
            .collect();
        let fallback = (preset.otherwise.as_ref()).filter(|fallback| {
            !found
                .iter()
                .any(|position| index.fits(*position, &fallback.unless))
        });
        if let Some(fallback) = fallback {
            let matched = (self.targets.iter())
                .flat_map(|target| index.matching(preset, target.fallback_rules(preset), target));
            found.extend(matched.flat_map(|position| index.sharing(&fallback.through, position)));
        }
        if found.is_empty() && self.may_guess_ports {
            for target in self.targets.iter().filter(|target| target.guessed) {
                let rules = preset.with_any_port.get(&target.kind).into_iter().flatten();
                found.extend(index.matching(preset, rules, target));
            }
        }
        found.retain(|position| {
            let mut values = index.values(*position).iter();
            !values.any(|value| {
                preset
                    .route_names
                    .route_of(value, &self.other_rules)
                    .is_some()
            })
        });
        for target in &self.foreign {
            // Another namespace's route takes away only the series that carry the route's name,
            // because anybody can refer to any Service.
            let rules = target.rules(preset).filter(|rule| {
                target.name.is_empty()
                    || rule
                        .values()
                        .any(|pattern| pattern.text.replace("$namespace", "").contains("$name"))
            });
            for position in index.matching(preset, rules, target) {
                found.remove(&position);
            }
        }
        found
    }
}

/// The backends that are measured for a route. It may lead to other workloads too, so if some
/// Services are named after this workload, only those count.
fn backends_of<'a>(route: &RouteRef, workload: &str, all: &'a [Backend]) -> Vec<&'a Backend> {
    let any_named = all.iter().any(|backend| backend.is_named_after(workload));
    let counts = |backend: &&Backend| match route.kind {
        RouteKind::Service => {
            matches!(backend.role, BackendRole::Direct | BackendRole::CatchAll)
                && backend.namespace.is_none()
                && backend.service == route.name
        }
        _ => !any_named || backend.is_on_the_way() || backend.is_named_after(workload),
    };
    all.iter().filter(counts).collect()
}

/// Guesses the names of a route's unknown Services from those of the route, its balancers and the
/// workload.
fn guesses(route: &RouteRef, workload: &str, known: &[&Backend]) -> Vec<Backend> {
    let unread = known
        .iter()
        .filter(|backend| backend.role == BackendRole::Unread);
    let mut names: Vec<_> = unread.map(|backend| backend.service.as_str()).collect();
    if known.is_empty() || !names.is_empty() {
        names.push(&route.name);
        names.extend((route.kind != RouteKind::Service).then_some(workload));
    }
    let guess = |service: &str| Backend {
        service: service.into(),
        ..Backend::default()
    };
    names.into_iter().map(guess).collect()
}

/// Regexes, by label, that let through every series of these targets.
pub fn narrowing(
    preset: &'static IngressPreset,
    all: &[&RouteSelector],
) -> Vec<(&'static str, String)> {
    /// Two labels of this length still fit the 16 KiB that VictoriaMetrics allows.
    const MOST_BYTES: usize = 3_500;
    let targets = || all.iter().flat_map(|routes| &routes.targets);
    let alike: BTreeMap<_, _> = targets()
        .map(|target| ((target.kind, target.backend.role, target.guessed), target))
        .collect();
    let rules: Vec<&RouteRule> = (alike.into_values())
        .flat_map(|target| target.rules(preset).chain(target.fallback_rules(preset)))
        .collect();

    let any = |part: fn(&RouteTarget) -> &str| {
        promql::any_of(targets().map(part).collect::<BTreeSet<_>>())
    };
    let namespaces = any(|target| &target.namespace);
    let homes = any(RouteTarget::home);
    let (names, backends) = (
        any(|target| &target.name),
        any(|target| &target.backend.service),
    );
    let regex = |label: &String, names: &str, backends: &str| {
        let variables = [
            ("namespace", namespaces.as_str()),
            ("home", &homes),
            ("name", names),
            ("backend", backends),
            ("port", ".+"),
        ];
        let fill = |rule: &&RouteRule| Some(promql::substitute(&rule.get(label)?.text, &variables));
        let choices: BTreeSet<_> = rules.iter().map(fill).collect::<Option<_>>()?;
        Some(Vec::from_iter(choices).join("|")).filter(|regex| regex.len() <= MOST_BYTES)
    };
    (rules.first().into_iter().flat_map(|rule| rule.keys()))
        .filter_map(|label| {
            let regex = regex(label, &names, &backends).or_else(|| regex(label, ".+", ".+"))?;
            Some((label.as_str(), regex))
        })
        .collect()
}
