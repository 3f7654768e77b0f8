//! Whether a latency objective is missed: the policy's or a route's own, by the mean or by a share.

use std::collections::BTreeMap;

use super::routes::RouteHistory;
use crate::decide::Settings;
use crate::decide::law::math::with_bursts;
use crate::decide::law::parameters::FEWEST_REQUESTS;
use crate::decide::law::traffic::{LateShare, Traffic};
use crate::decide::law::window::Window;
use crate::decide::law::{Input, Record};
use crate::policy::{Seconds, Signal, UnixTime};

/// The objective that is missed, or else the policy's.
#[derive(Clone, Debug, Default)]
pub struct Judgement {
    pub is_missed: bool,
    /// `None` for the policy's own.
    pub route: Option<String>,
    pub objective: Option<Seconds>,
    /// Of the requests that it is for, where those are not all.
    pub latency: Option<Seconds>,
    pub late_share: Option<f64>,
}

/// The traffic of each route that has an objective of its own, and under `None` that of the rest.
/// It is empty while no route has one.
#[derive(Clone, Debug, Default)]
pub struct ObjectiveWindows(BTreeMap<Option<String>, (Seconds, Window)>);

impl ObjectiveWindows {
    /// Takes in the readings behind a new sample of the whole.
    pub fn note(&mut self, settings: &Settings, input: &Input, whole: &Traffic, now: UnixTime) {
        let own = input.routes.iter();
        let own = own.filter_map(|it| Some((Some(it.name.clone()), it.latency_objective?)));
        let mut objectives: BTreeMap<_, _> = own.collect();
        let applies = !objectives.is_empty() && !input.readings.routes.is_empty();
        let Some(rest) = settings.latency_objective.filter(|_| applies) else {
            return self.0.clear();
        };
        objectives.insert(None, rest);
        (self.0).retain(|key, (objective, _)| objectives.get(key) == Some(objective));
        for (key, &objective) in &objectives {
            let routes = input.readings.routes.keys().filter(|name| match key {
                Some(route) => route == *name,
                None => !objectives.contains_key(&Some(name.to_string())),
            });
            let parts = routes.filter_map(|route| part(input, route, objective, whole, now));
            let idle = Traffic {
                latency: None,
                admitted: Some(0.0),
                rejected: None,
                late: None,
                ..*whole
            };
            let (_, window) = (self.0.entry(key.clone())).or_insert((objective, Window::default()));
            window.push(parts.fold(idle, Traffic::beside), input.readings.interval);
        }
    }

    /// Chance must be ruled out for harm to begin, but not for it to go on after it `was_late`.
    pub fn judge(&self, settings: &Settings, whole: &Window, was_late: bool) -> Judgement {
        let judge = |route: &Option<String>, objective, window: &Window| {
            let recent = window.recent();
            Judgement {
                is_missed: is_missed(window, objective, settings.latency_share, was_late),
                route: route.clone(),
                objective: Some(objective),
                latency: recent
                    .and_then(|it| it.latency)
                    .filter(|_| !self.0.is_empty()),
                late_share: recent.and_then(|it| Some(it.late?.share)),
            }
        };
        if self.0.is_empty() {
            let objective = settings.latency_objective;
            return objective.map_or_else(Judgement::default, |it| judge(&None, it, whole));
        }
        let all = || (self.0.iter()).map(|(route, (it, window))| judge(route, *it, window));
        let found = all().find(|it| it.is_missed);
        (found.or_else(|| all().find(|it| it.latency.is_some()))).unwrap_or_default()
    }

    /// The mean latency of all requests at which the first of the objectives would be missed.
    pub fn overall(
        &self,
        input: &Input,
        (record, routes): (&Record, &RouteHistory),
        now: UnixTime,
    ) -> Option<Seconds> {
        let usual = record.usual.as_ref().filter(|_| !self.0.is_empty())?;
        let mut groups: BTreeMap<Option<String>, (f64, Seconds)> = BTreeMap::new();
        let mut longer = 0.0;
        for (route, rate) in input.readings.by_route(Signal::Admitted, now) {
            let key = Some(route.clone()).filter(|it| self.0.contains_key(&Some(it.clone())));
            let (requests, held) = groups.entry(key).or_default();
            *requests += rate;
            let usual_hold = *usual.routes.get(route).unwrap_or(&usual.seconds);
            let hold = routes.slowed_to(route).unwrap_or(usual_hold);
            *held += rate * hold;
            longer += rate * (hold - usual_hold);
        }
        let room = groups.iter().filter(|(_, it)| it.0 > 0.0);
        let room = room.filter_map(|(key, it)| Some(self.0.get(key)?.0 - it.1 / it.0));
        // No limit helps a route that is late with no queue at all.
        let room = room.filter(|room| *room > 0.0).reduce(f64::min)?;
        Some(usual.seconds + longer / groups.values().map(|it| it.0).sum::<f64>() + room)
    }
}

fn part(
    input: &Input,
    route: &str,
    objective: Seconds,
    whole: &Traffic,
    now: UnixTime,
) -> Option<Traffic> {
    let (readings, value) = (&input.readings, |it| {
        input.readings.of_route(route, it, now)
    });
    let histogram = readings.route_histograms.get(route);
    Some(Traffic {
        latency: Some(value(Signal::Latency)?),
        admitted: Some(value(Signal::Admitted)?),
        late: histogram.and_then(|it| LateShare::of(it, objective)),
        ..*whole
    })
}

/// Where the buckets are too coarse to show all that is late, the mean is judged as well.
fn is_missed(window: &Window, objective: Seconds, share: Option<f64>, was_late: bool) -> bool {
    let recent = window.recent();
    let by_mean = (was_late && recent.and_then(|it| it.latency) > Some(objective))
        || window.exceeds(objective);
    let Some((share, late)) = share.zip(recent.and_then(|it| it.late)) else {
        return by_mean;
    };
    let allowed = 1.0 - share;
    let windows = window
        .growing()
        .filter(|it| it.requests() >= FEWEST_REQUESTS);
    let windows = windows.map_while(|it| Some((it.late?.share, it.requests())));
    let by_share = (windows.take_while(|(late, _)| *late > allowed)).any(|(late, requests)| {
        late * requests >= with_bursts(allowed * requests).max(FEWEST_REQUESTS)
    });
    by_share || (was_late && late.share > allowed) || (by_mean && !late.is_exact)
}
