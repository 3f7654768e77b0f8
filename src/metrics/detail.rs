//! Remembers how finely a policy's proxy reports, because its series come and go with its pods.

use std::time::Duration;

use super::{IngressPreset, promql, traffic::TrafficDetail};
use crate::policy::{PolicySpec, Seconds, Signal, UnixTime};

/// How long the series must lack something for it to be missing, and not merely late.
const MISSING_AFTER: Seconds = 10.0;
/// A bucket's bound serves an objective if the bound is at most this many times the objective.
const NEAR_ENOUGH: f64 = 1.1;

#[derive(Default)]
pub struct RememberedDetail {
    are_routes_apart: Debounced<bool>,
    bounds: Debounced<Vec<Seconds>>,
}

/// The value that was last seen. The default value means that something is missing, and is accepted
/// only after it has been seen for [`MISSING_AFTER`].
#[derive(Default)]
struct Debounced<T> {
    value: Option<T>,
    lacking_since: Option<UnixTime>,
}

impl<T: Clone + Default + PartialEq> Debounced<T> {
    fn update(&mut self, seen: Option<T>, now: UnixTime) -> Option<T> {
        let is_lacking = seen.as_ref().is_some_and(|seen| *seen == T::default());
        self.lacking_since = is_lacking.then(|| self.lacking_since.unwrap_or(now));
        if seen.is_some()
            && self
                .lacking_since
                .is_none_or(|since| now - since >= MISSING_AFTER)
        {
            self.value = seen;
        }
        self.value.clone()
    }
}

impl RememberedDetail {
    pub fn update(&mut self, seen: TrafficDetail, now: UnixTime) -> TrafficDetail {
        TrafficDetail {
            are_routes_apart: self.are_routes_apart.update(seen.are_routes_apart, now),
            bounds: self.bounds.update(seen.bounds, now),
        }
    }
}

/// Why `latencyPercentile` cannot be judged as written, if it cannot.
pub fn percentile_note(
    spec: &PolicySpec,
    preset: &IngressPreset,
    detail: &TrafficDetail,
) -> Option<String> {
    spec.latency_percentile?;
    if spec.metrics.queries.contains_key(&Signal::Latency) {
        let note = "metrics.queries.latency has no histogram, so latencyPercentile has no effect: \
                    remove the query, or let it give the percentile with histogram_quantile";
        return Some(note.into());
    }
    let bounds = detail.bounds.as_ref()?;
    let routes = spec.ingress.iter().flat_map(|ingress| &ingress.routes);
    let objectives = routes.filter_map(|route| route.latency_objective);
    let objectives = (objectives.chain(spec.latency_objective))
        .map(|objective| Duration::from(objective).as_secs_f64());
    let is_served = |objective: &Seconds| {
        (bounds.iter()).any(|bound| (*objective..=objective * NEAR_ENOUGH).contains(bound))
    };
    let unserved = ordered(objectives.filter(|objective| !is_served(objective)));
    let first = *unserved.first()?;
    let wanted = ordered(bounds.iter().chain(&unserved).copied());
    let (seconds, milliseconds) = (list(&wanted, 1.0, ","), list(&wanted, 1e3, ","));
    let variables = [("seconds", &*seconds), ("milliseconds", &*milliseconds)];
    let setting = promql::substitute(&preset.buckets, &variables);
    if bounds.is_empty() {
        return Some(format!(
            "the proxy's latency has no _bucket series, so latencyPercentile has no effect: let \
             Prometheus keep them as a classic histogram, and {setting}"
        ));
    }
    let effect = match bounds.iter().find(|bound| **bound >= first) {
        Some(next) => format!("only requests over {next} s count as missing {first} s"),
        None => format!("no request can be seen to miss {first} s"),
    };
    Some(format!(
        "the proxy's histogram has no bucket at or just above {} s, so for latencyPercentile \
         {effect}: {setting}",
        list(&unserved, 1.0, " s or ")
    ))
}

fn ordered(times: impl Iterator<Item = Seconds>) -> Vec<Seconds> {
    let mut times: Vec<_> = times.collect();
    times.sort_by(f64::total_cmp);
    times.dedup();
    times
}

fn list(times: &[Seconds], per_second: f64, separator: &str) -> String {
    let number = |time: &Seconds| ((time * 1e6).round() * per_second / 1e6).to_string();
    times.iter().map(number).collect::<Vec<_>>().join(separator)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{ingress, policy::ProviderName};

    #[test]
    fn what_was_seen_outlasts_its_series_and_a_lack_must_last() {
        let mut apart = Debounced::default();
        for (second, seen, known) in [
            (0, None, None),
            (1, Some(true), Some(true)),
            (2, Some(false), Some(true)),
            (500, None, Some(true)),
            (501, Some(false), Some(true)),
            (511, Some(false), Some(false)),
            (900, None, Some(false)),
        ] {
            assert_eq!(
                apart.update(seen, UnixTime::from_secs(second.into())),
                known,
                "{second}"
            );
        }
    }

    #[test]
    fn a_note_names_the_buckets_that_an_objective_needs() {
        let note = |provider, objective: &str, bounds: &[Seconds]| {
            let spec = format!(
                "{{targetRef: {{kind: Deployment, name: a}}, latencyObjective: 1100ms, latencyPercentile: 95,
                  ingress: {{provider: Traefik, targetRefs: [], routes: [{{path: /, latencyObjective: {objective}}}]}}}}"
            );
            let detail = TrafficDetail {
                bounds: Some(bounds.into()),
                ..TrafficDetail::default()
            };
            let spec = serde_yaml::from_str(&spec).unwrap();
            percentile_note(&spec, ingress::series(provider).unwrap(), &detail).unwrap_or_default()
        };
        let usual = [0.1, 0.3, 1.2, 5.0];
        assert_eq!(note(ProviderName::Traefik, "300ms", &usual), "");
        for (provider, objective, bounds, words) in [
            (
                ProviderName::Traefik,
                "2s",
                &usual[..],
                "metrics.prometheus.buckets to \"0.1,0.3,1.2,2,5\"",
            ),
            (
                ProviderName::Traefik,
                "2s",
                &usual,
                "only requests over 5 s count as missing 2 s",
            ),
            (
                ProviderName::Traefik,
                "20s",
                &usual,
                "no request can be seen to miss 20 s",
            ),
            (ProviderName::Traefik, "2s", &[], "has no _bucket series"),
            (
                ProviderName::EnvoyGateway,
                "2s",
                &usual,
                "[100,300,1200,2000,5000]",
            ),
            (
                ProviderName::Istio,
                "2s",
                &usual,
                "[100,300,1200,2000,5000]",
            ),
            (
                ProviderName::IngressNginx,
                "2s",
                &usual,
                "time-buckets to \"0.1,0.3,1.2,2,5\"",
            ),
        ] {
            let note = note(provider, objective, bounds);
            assert!(note.contains(words), "{note}");
        }
    }
}
