//! How each new reading of the traffic changes the estimates.

use super::estimates::Threads;
use super::{Estimates, Facts, LIGHT_SHARE, Load, Traffic, route_scope};
use crate::decide::law::statistics::{NOTABLE_CHANGE, smoothed};
use crate::policy::{Seconds, Signal, UnixTime};

/// An estimate follows its measurements with this time constant.
const ESTIMATE_SPAN: Seconds = 2.5;
/// The usual figures are averaged over this long. An incident is short beside it.
pub const USUAL_SPAN: Seconds = 900.0;
/// The peak of the healthy load follows a rise with this time constant, and a fall with `USUAL_SPAN`.
const PEAK_SPAN: Seconds = 10.0;
/// The pools are full when more than this share of the measured waits queued.
const FULL_SHARE: f64 = 0.8;
/// Subtracting the wait leaves at least this share of the usual service time.
const LEAST_SHARE: f64 = 0.3;

/// The estimates after a new reading of the traffic. `is_calm` is false during an overload.
pub fn learn(facts: &Facts, is_calm: bool) -> Option<Estimates> {
    let mut new = facts.estimates.clone();
    let (traffic, span) = (facts.recent?, facts.traffic.newest(None)?.span);
    let waits = facts.waits_during(&traffic);
    let longest_wait = facts.pods.iter().map(|pod| pod.wait).fold(0.0, f64::max);
    let has_queue = longest_wait > facts.targets.wait;
    let is_steady = traffic.is_steady() || new.whole.is_none();
    let is_abandoned = traffic.has_failures() && has_queue;
    // A rise of the latency is put down to the service time only if the wait was measured after it.
    let known = new.whole.map(|whole| whole.service_time);
    let has_risen = known.is_some_and(|known| {
        let newest = facts
            .traffic
            .newest(None)
            .and_then(|newest| newest.latency());
        newest.or(traffic.latency()) > Some(NOTABLE_CHANGE * known + facts.targets.noise)
    });
    let is_measured = facts
        .waits_since(traffic.at - span.max(2.0) / 2.0)
        .is_some();
    let is_unexplained =
        (has_risen && !is_measured) || (waits.is_none() && (has_queue || !is_calm));
    if is_abandoned || is_unexplained || facts.input.readings.partial {
        return None;
    }
    if !is_steady {
        return learn_from_throughput(facts);
    }

    let (is_overloaded, is_calm) = (!is_calm, is_calm && !has_queue);
    let calm_span = is_calm.then_some(span);
    let gain = span / ESTIMATE_SPAN;
    let wait = facts.shared_wait(&traffic, waits.map_or(0.0, |waits| waits.mean));
    // A request may queue for a thread twice where a probe queues once, as in .NET. Where more traffic
    // explains the queue, a rise of the latency by up to a second wait is therefore no slowdown.
    let may_wait_twice = is_overloaded && serves_more_than_usual(facts, &traffic);
    let wait_of = |load: Option<&Load>, own: &Traffic| {
        let usual = load.and_then(|load| load.usual_service_time);
        let rise = own.latency().zip(usual).filter(|_| may_wait_twice);
        rise.map_or(wait, |(latency, usual)| {
            (latency - usual).min(2.0 * wait).max(wait)
        })
    };
    let whole_wait = wait_of(new.whole.as_ref(), &traffic);
    let whole = Load::learn(new.whole, &traffic, whole_wait, gain, calm_span)?;
    let mut busy = traffic.admitted().map(|rate| rate * whole.1);
    let all_threads = new.reported_threads.map(|each| each * traffic.ready_pods());
    let longest_wait = facts.longest_wait(&traffic);
    new.routes.clear();
    for name in facts.traffic.routes() {
        let (scope, old) = (route_scope(name), facts.estimates.routes.get(name));
        let own = facts.traffic.since(Some(&scope), traffic.from)?;
        // A service time that is short beside the waits is lost in their error, unless it has grown past them.
        let usual = old
            .and_then(|old| old.usual_service_time)
            .filter(|usual| *usual < facts.targets.noise.min(LIGHT_SHARE * longest_wait));
        let by_usual = usual
            .zip(own.latency())
            .map(|(usual, latency)| latency - usual);
        let own_wait = by_usual
            .filter(|wait| *wait < longest_wait + facts.targets.starved)
            .unwrap_or(wait_of(old, &own));
        let learned = Load::learn(old.copied(), &own, own_wait, gain, calm_span);
        let Some(mut load) = learned.map(|learned| learned.0).or(old.copied()) else {
            continue;
        };
        if let (None, Some(span)) = (learned, calm_span) {
            load.note_calm_rate(&own, span);
        }
        let longer = facts.traffic.recent(Some(&scope), traffic.span)?;
        let in_progress = longer.admitted()? * load.service_time / longer.margin();
        if let Some(all) = all_threads.filter(|_| is_calm) {
            // The threads of added pods do not disprove what was seen without them.
            load.holds_no_thread = in_progress > NOTABLE_CHANGE * all
                || (load.holds_no_thread && facts.has_added_pods());
        }
        if let Some(((_, service_time), busy)) = learned.zip(busy.as_mut()) {
            *busy -= f64::from(load.holds_no_thread) * own.admitted()? * service_time;
        }
        new.routes.insert(name.clone(), load);
    }
    (new.whole, new.measured_from) = (Some(whole.0), traffic.from);

    if let Some(busy) = busy.filter(|_| traffic.ready_pods() > 0.0) {
        let busy = busy.max(0.0) / traffic.ready_pods();
        // One odd reading must not pass for a larger pool.
        let last_busy = new.last_busy.replace(busy).unwrap_or(busy);
        let busy = busy.min(NOTABLE_CHANGE * last_busy);
        // A pod that has just turned ready has no queue yet, whatever the waits before it showed.
        let is_full = is_overloaded
            && waits.is_some_and(|waits| waits.queued_share > FULL_SHARE)
            && !facts.has_new_pods_since(traffic.from);
        new.learn_threads(busy, is_full, gain, facts.now);
        // With the routes that hold no thread left out, no more can be busy than there are.
        let most = new
            .reported_threads
            .filter(|_| new.routes.values().any(|load| load.holds_no_thread));
        if let Some((threads, most)) = new.threads.as_mut().zip(most) {
            threads.per_pod = threads.per_pod.min(most);
        }
        if is_calm && !facts.has_added_pods() {
            let is_rise = new.healthy_load.is_some_and(|peak| busy > peak);
            let gain = span / if is_rise { PEAK_SPAN } else { USUAL_SPAN };
            new.healthy_load = Some(smoothed(new.healthy_load, busy, gain));
        }
    }
    if let Some(gain) = calm_span.map(|span| span / whole.0.calm_seconds) {
        let memory = facts.input.of_fleet(Signal::Memory, facts.now);
        let memory = memory.map(|memory| smoothed(new.usual_memory, memory, gain));
        new.usual_memory = memory.or(new.usual_memory);
        let wait = facts
            .waits
            .median()
            .map(|wait| smoothed(new.usual_wait, wait, gain));
        new.usual_wait = wait.or(new.usual_wait);
        if !facts.has_added_pods() {
            new.usual_pods = Some(smoothed(new.usual_pods, traffic.ready_pods(), gain));
        }
    }
    Some(new)
}

/// Whether the service, or one of its routes, completes notably more requests than in calm times.
fn serves_more_than_usual(facts: &Facts, traffic: &Traffic) -> bool {
    let serves_more = |load: &Load, own: Traffic| {
        let rates = own.served().zip(load.usual_rate);
        rates.is_some_and(|(served, usual)| served > usual * own.margin().max(NOTABLE_CHANGE))
    };
    let mut routes = facts.estimates.routes.iter();
    (facts.estimates.whole).is_some_and(|whole| serves_more(&whole, *traffic))
        || routes.any(|(name, load)| {
            let own = facts.traffic.since(Some(&route_scope(name)), traffic.from);
            own.is_some_and(|own| serves_more(load, own))
        })
}

/// While the wait changes fast, it cannot be subtracted from the latency. But full pools that
/// serve less than the estimates predict show by how much the requests have become slower.
fn learn_from_throughput(facts: &Facts) -> Option<Estimates> {
    let mut new = facts.estimates.clone();
    let recent = facts.recent?;
    let queued_since = facts.queued_since?;
    let since = queued_since.max(recent.from);
    let traffic = facts
        .traffic
        .since(None, since)
        .filter(|traffic| traffic.span >= ESTIMATE_SPAN - 1.0)?;
    let served = |name: &String| {
        facts
            .traffic
            .since(Some(&route_scope(name)), since)?
            .served()
    };
    let blocking_routes = new.routes.iter().filter(|(_, load)| !load.holds_no_thread);
    let by_route =
        blocking_routes.filter_map(|(name, load)| Some(served(name)? * load.service_time));
    let whole = new.whole.as_mut()?;
    let busy = by_route
        .reduce(|sum, busy| sum + busy)
        .unwrap_or(traffic.served()? * whole.service_time);
    let threads = new.threads.as_mut()?;
    threads.per_pod = threads.per_pod.max(new.reported_threads.unwrap_or(0.0));
    let slowdown = threads.per_pod * traffic.ready_pods() / busy / traffic.margin().sqrt();
    let mixed = busy / traffic.served().filter(|served| *served > 0.0)?;
    let slowdown = slowdown.min(traffic.latency()? / mixed).max(1.0);
    whole.service_time = whole.service_time.max(mixed * slowdown);
    // All routes share the queue, so a route's own latency bounds how much slower it has become.
    let latency = |name: &String| {
        facts
            .traffic
            .since(Some(&route_scope(name)), since)?
            .latency()
    };
    let quickest = new.routes.keys().filter_map(latency).reduce(f64::min);
    let quickest = quickest.filter(|_| new.routes.len() > 1).unwrap_or(0.0);
    for (name, load) in new
        .routes
        .iter_mut()
        .filter(|(_, load)| !load.holds_no_thread)
    {
        // If none of the route's requests ended, they have been held up for as long as the queue at most.
        let held_up = load.usual_service_time.unwrap_or(f64::INFINITY) + (facts.now - queued_since);
        let most = latency(name).map_or(held_up, |own| own - quickest);
        load.service_time = (load.service_time * slowdown)
            .min(most)
            .max(load.service_time);
    }
    new.measured_from = traffic.from;
    Some(new)
}

impl Estimates {
    /// Updates the estimate of a pod's threads.
    /// Full pools have as many threads as they keep `busy`, and other pools have at least as many.
    fn learn_threads(&mut self, busy: f64, is_full: bool, gain: f64, now: UnixTime) {
        let known = self.threads;
        if busy > 0.0 && (is_full || known.is_none_or(|known| busy > known.per_pod)) {
            self.threads = Some(Threads {
                per_pod: smoothed(known.map(|known| known.per_pod), busy, gain),
                measured: is_full
                    || known.is_some_and(|known| {
                        known.measured && busy < NOTABLE_CHANGE * known.per_pod
                    }),
                at: now.floor(),
            });
        }
    }
}

impl Load {
    /// Enters `span` calm seconds in the usual rate, and gives their weight in the usual figures.
    fn note_calm_rate(&mut self, traffic: &Traffic, span: Seconds) -> f64 {
        self.calm_seconds = (self.calm_seconds + span).min(USUAL_SPAN);
        let gain = span / self.calm_seconds;
        self.usual_rate = (traffic.admitted()).map(|rate| smoothed(self.usual_rate, rate, gain));
        gain
    }

    /// Gives the new figures, and the service time of this traffic alone, or `None` if no request ended.
    fn learn(
        old: Option<Self>,
        traffic: &Traffic,
        wait: Seconds,
        gain: f64,
        calm_span: Option<Seconds>,
    ) -> Option<(Self, Seconds)> {
        let (latency, known) = (traffic.latency()?, old.map(|old| old.service_time));
        let mut load = old.unwrap_or_default();
        // A probe may wait longer than a request does, as when it queues once more to connect.
        let least = (load.usual_service_time.map(|usual| LEAST_SHARE * usual))
            .or(known.filter(|_| wait >= latency));
        let service_time = (latency - wait).max(least.unwrap_or(0.0).min(latency));
        if service_time <= 0.0 {
            return None;
        }
        load.service_time = smoothed(known, service_time, gain);
        if let Some(gain) = calm_span.map(|span| load.note_calm_rate(traffic, span)) {
            // The average is over requests, so that a quiet night counts for little.
            let weight = traffic
                .admitted()
                .zip(load.usual_rate)
                .map_or(1.0, |(rate, usual)| rate / usual);
            load.usual_service_time = Some(smoothed(
                load.usual_service_time,
                service_time,
                gain * weight,
            ));
        }
        Some((load, service_time))
    }
}
