//! The pods that the measured traffic needs.

use crate::decide::ScalingSettings;
use crate::decide::law::detect::Diagnosis;
use crate::decide::law::limit;
use crate::decide::law::measure::{Facts, Traffic, route_scope};
use crate::decide::law::statistics::{NOTABLE_CHANGE, margin};
use crate::policy::Seconds;

/// The demand for a scale-out is averaged over this long.
pub const DEMAND_SPAN: Seconds = 2.0;
/// The load for a scale-in is averaged over this long.
const LOAD_SPAN: Seconds = 15.0;

/// Rounds to the nearest count, but rounds up if the pods would otherwise be more than halfway from
/// the target utilisation to fully busy.
pub fn whole_pods(pods: f64, settings: &ScalingSettings) -> u32 {
    let fewest = pods * settings.utilization / settings.utilization.midpoint(1.0);
    pods.round().max(fewest.ceil()) as u32
}

fn has_load_figures(facts: &Facts) -> bool {
    facts.estimates.threads.is_some()
        && facts
            .recent
            .is_some_and(|traffic| traffic.admitted().is_some())
}

/// Gives the threads that the requests of the last `span` seconds occupy, by Little's law, and the
/// margin of error of that figure. `rate` picks the requests that count.
fn threads_for(
    facts: &Facts,
    span: Seconds,
    rate: impl Fn(&Traffic) -> Option<f64>,
) -> Option<(f64, f64)> {
    let of_scope = |scope, service_time: Seconds| {
        let traffic = facts.traffic.recent(scope, span)?;
        let rate = rate(&traffic)?;
        Some((rate * service_time, rate * traffic.span))
    };
    let routes = facts
        .estimates
        .routes
        .iter()
        .filter(|(_, load)| !load.holds_no_thread);
    let routes: Vec<_> = routes
        .map(|(name, load)| (route_scope(name), load.service_time))
        .collect();
    let by_route = routes
        .iter()
        .filter_map(|(name, service_time)| of_scope(Some(name), *service_time));
    let by_route = by_route.reduce(|sum, more| (sum.0 + more.0, sum.1 + more.1));
    // The known routes stand for the service only if they have most of its requests.
    let rate_of = |scope| rate(&facts.traffic.recent(scope, span)?);
    let known = facts.estimates.routes.keys().map(|name| route_scope(name));
    let known: Vec<_> = known.collect();
    let covered: f64 = known.iter().filter_map(|name| rate_of(Some(name))).sum();
    let (threads, requests) = match by_route.filter(|_| rate_of(None) <= Some(2.0 * covered)) {
        Some(sum) => sum,
        None => of_scope(None, facts.service_time(None)?)?,
    };
    Some((threads, margin(requests)))
}

/// The pods that the admitted and the rejected requests need.
pub fn pods_for_demand(facts: &Facts, settings: &ScalingSettings) -> Option<f64> {
    // A window in which the limit came on has only a part of the rejections.
    let span = match facts.now - facts.written_at < 2.0 * DEMAND_SPAN {
        true => 0.0,
        false => DEMAND_SPAN,
    };
    let (needed, margin) = threads_for(facts, span, |traffic| facts.demand(traffic))?;
    // If the pools are full, their size is taken from their throughput. An error in the service time
    // then cancels out.
    let full = facts
        .traffic
        .recent(None, 2.0 * DEMAND_SPAN)
        .filter(|traffic| {
            let is_full = facts.pods.iter().all(|pod| pod.wait > facts.targets.noise);
            is_full
                && facts
                    .queued_since
                    .is_some_and(|since| since <= traffic.from)
                && !traffic.has_failures()
        });
    let in_use = full.and_then(|traffic| {
        let (busy, margin) = threads_for(facts, traffic.span, Traffic::served)?;
        Some(busy * margin.sqrt() / traffic.ready_pods()).filter(|each| *each > 0.0)
    });
    let per_pod = in_use.or(threads_per_pod(facts))?;
    Some(needed / margin.sqrt() / per_pod / settings.utilization)
}

/// The pods that the demand needs where the service time is not known. Pools that have a queue run at
/// their capacity, so the pods must grow by the ratio of demand to throughput.
pub fn pods_by_throughput(facts: &Facts, settings: &ScalingSettings) -> Option<f64> {
    let traffic = facts.recent.filter(|_| facts.has_queue() == Some(true))?;
    let served = traffic
        .served()
        .filter(|served| *served > 0.0 && !traffic.has_failures())?;
    let factor = (served + traffic.rejected()?) / served / traffic.margin().sqrt();
    Some(traffic.ready_pods() * factor / settings.utilization)
}

/// The estimated threads of a pod, raised towards the runtime's own figure by `NOTABLE_CHANGE` at most.
fn threads_per_pod(facts: &Facts) -> Option<f64> {
    let threads = facts.estimates.threads?;
    let reported = facts.estimates.reported_threads;
    Some(
        threads.per_pod.max(
            reported
                .unwrap_or(0.0)
                .min(NOTABLE_CHANGE * threads.per_pod),
        ),
    )
}

/// The pods that the present load needs. `Some(None)` means that the load is not measured, and `None`
/// that no pod may be removed now. `Some(Some(0))` means that the resting replicas are enough.
pub fn pods_to_keep(
    facts: &Facts,
    diagnosis: &Diagnosis,
    settings: &ScalingSettings,
) -> Option<Option<u32>> {
    if diagnosis.is_starved || diagnosis.is_shedding && limit::reached_max_rate(facts).is_none() {
        return None;
    }
    // A limit whose rejections cannot be counted may be hiding demand.
    if facts
        .recent
        .is_some_and(|traffic| traffic.rejected().is_none())
        && limit::reached_max_rate(facts).is_none()
    {
        return None;
    }
    if !has_load_figures(facts) {
        return Some(None);
    }
    let span = LOAD_SPAN.min(settings.scale_in_after);
    let (threads, margin) = threads_for(facts, span, Traffic::admitted)?;
    let fewest = f64::from(facts.fewest_replicas().max(1));
    if facts
        .estimates
        .healthy_load
        .is_some_and(|each| threads <= each * fewest * margin)
    {
        return Some(Some(0));
    }
    let per_pod = threads_per_pod(facts)?;
    let pods = threads / margin.sqrt() / per_pod / settings.utilization;
    // The average hides a short burst, which must still fit into the pods that are kept.
    let (in_burst, margin) = threads_for(facts, 2.0 * DEMAND_SPAN, Traffic::admitted)?;
    let for_burst = (in_burst / margin / per_pod).ceil() as u32;
    Some(Some(whole_pods(pods, settings).max(for_burst)))
}
