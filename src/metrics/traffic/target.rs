//! One route and one of its backends, for which a preset's patterns are filled in.

use crate::metrics::ingress_preset::{IngressPreset, Pattern, PatternParts, RouteRule};
use crate::metrics::{Backend, BackendRole, promql};
use crate::policy::RouteKind;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RouteTarget {
    pub kind: RouteKind,
    pub namespace: String,
    pub name: String,
    pub backend: Backend,
    pub guessed: bool,
}

/// A pattern with its variables filled in.
pub struct FilledPattern<'a> {
    pub label: &'a str,
    pub parts: &'a PatternParts,
    pub middle: String,
}

impl FilledPattern<'_> {
    pub fn fits(&self, value: &str) -> bool {
        let PatternParts { head, tail, .. } = self.parts;
        let Some(head) = head else {
            return (value.strip_prefix(&self.middle)).is_some_and(|rest| tail.is_match(rest));
        };
        value.match_indices(&self.middle).any(|(at, middle)| {
            head.is_match(&value[..at]) && tail.is_match(&value[at + middle.len()..])
        })
    }
}

impl RouteTarget {
    /// The targets that find every series of an object in another namespace.
    pub fn of_foreign(object: &Backend) -> Vec<Self> {
        let target = |kind, name: &str, service: &str, role| Self {
            kind,
            namespace: object.namespace.clone().unwrap_or_default(),
            name: name.into(),
            backend: Backend {
                service: service.into(),
                role,
                ..Backend::default()
            },
            guessed: false,
        };
        let name = object.service.as_str();
        match object.role {
            BackendRole::Foreign(RouteKind::Service) => {
                use RouteKind::{GrpcRoute, HttpRoute, IngressRoute, Service};
                let kinds = [Service, IngressRoute, HttpRoute, GrpcRoute];
                kinds
                    .map(|kind| target(kind, "", name, BackendRole::Direct))
                    .into()
            }
            BackendRole::Foreign(kind) => {
                let (name, service) = name.split_once('/').unwrap_or((name, ""));
                vec![target(kind, name, service, BackendRole::Direct)]
            }
            _ => vec![target(
                RouteKind::IngressRoute,
                "",
                name,
                BackendRole::Balancer,
            )],
        }
    }

    pub fn normalized(&self) -> Self {
        let Self { backend, .. } = self;
        Self {
            namespace: normalize(&self.namespace),
            name: normalize(&self.name),
            backend: Backend {
                service: normalize(&backend.service),
                port: backend.port.as_deref().map(normalize),
                namespace: backend.namespace.as_deref().map(normalize),
                role: backend.role,
            },
            ..*self
        }
    }

    pub fn home(&self) -> &str {
        self.backend.namespace.as_ref().unwrap_or(&self.namespace)
    }

    pub fn rules<'a>(&self, preset: &'a IngressPreset) -> impl Iterator<Item = &'a RouteRule> {
        let by_role = preset.backends.get(&self.backend.role);
        let applies = move |rule: &&RouteRule| {
            by_role.is_none()
                || !rule
                    .values()
                    .any(|pattern| pattern.text.contains("$backend"))
        };
        let by_kind = preset.routes.get(&self.kind).into_iter().flatten();
        let guesses = preset.guesses.get(&self.kind).filter(|_| self.guessed);
        (by_kind.filter(applies)).chain(by_role.into_iter().chain(guesses).flatten())
    }

    pub fn fallback_rules<'a>(
        &self,
        preset: &'a IngressPreset,
    ) -> impl Iterator<Item = &'a RouteRule> {
        let fallback = preset.otherwise.as_ref().filter(|_| self.guessed);
        let rules = fallback.and_then(|fallback| fallback.routes.get(&self.kind));
        rules.into_iter().flatten()
    }

    pub fn fill<'a>(
        &self,
        label: &'a str,
        pattern: &'a Pattern,
        any_port: &str,
    ) -> FilledPattern<'a> {
        let parts = pattern.parts(self.backend.port.is_some(), any_port);
        let variables = [
            ("namespace", self.namespace.as_str()),
            ("home", self.home()),
            ("name", &self.name),
            ("backend", &self.backend.service),
            ("port", self.backend.port.as_deref().unwrap_or_default()),
        ];
        let middle = promql::substitute(&parts.middle, &variables);
        FilledPattern {
            label,
            parts,
            middle,
        }
    }
}

/// Turns each run of characters other than letters and digits into one dash, as Traefik does.
pub fn normalize(name: &str) -> String {
    let words = name
        .split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("-")
}
