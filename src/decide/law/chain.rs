//! What follows from a service's place in a call chain. While its threads wait for a service that it
//! calls, more pods would only send that service more requests.

use super::dependency::FullDependency;
use super::detect::Diagnosis;
use super::limit;
use super::measure::{Facts, Scope, USUAL_SPAN, WARM_UP};
use super::statistics::{smoothed, with_bursts};
use crate::policy::{BlockedBy, Seconds, UnixTime, Verdict};

/// A caller gets no pods for this long after its overload begins, because a dependency's status may
/// show the cause some seconds later.
const GRACE: Seconds = 10.0;

/// A restart loses nothing that matters, because the statuses of the other policies are stored.
#[derive(Clone, Debug, Default)]
pub struct Chain {
    /// When the service last waited for a dependency, and that dependency's policy if it has one.
    last_waited: Option<(UnixTime, Option<BlockedBy>)>,
    /// The share of requests that fail while no dependency starves.
    usual_failed_share: Option<f64>,
}

#[derive(Clone, Debug, Default)]
pub struct ChainFinding {
    /// The trouble of this service is put down to a dependency.
    pub is_dependency_bound: bool,
    /// The deepest starving service, where the dependency has a policy.
    blocked_by: Option<BlockedBy>,
    pub adds_no_pods: bool,
    /// The share of this service's requests that fail while a dependency starves. A caller fails
    /// quickly, with no queue, when the dependency's limit rejects its calls.
    pub failed_share: Option<f64>,
}

impl ChainFinding {
    /// Replaces the service's `own` verdict where a dependency is at fault. A service that its
    /// starving dependency does not harm stays healthy.
    pub fn verdict(&self, own: Verdict, diagnosis: &Diagnosis) -> Verdict {
        match own {
            _ if !self.is_dependency_bound => own,
            Verdict::StuckPod | Verdict::Unknown => own,
            Verdict::Healthy if !diagnosis.is_overloaded && self.failed_share.is_none() => own,
            _ => Verdict::DependencyBound,
        }
    }

    pub fn blocked_by(&self, verdict: Verdict) -> Option<BlockedBy> {
        (self.blocked_by.clone()).filter(|_| verdict == Verdict::DependencyBound)
    }
}

impl Chain {
    pub fn update(&mut self, facts: &Facts, diagnosis: &Diagnosis) -> ChainFinding {
        let (chain, now) = (&facts.input.chain, facts.now);
        // Threads that wait for a dependency use no CPU, so a caller that has run out needs pods of its own.
        let is_computing = diagnosis.shortage == Some(Verdict::CpuBound);
        let starving = chain.starving.as_ref().filter(|_| !is_computing);
        let starving = starving.map(|starving| &starving.policy);
        if starving.is_some() || diagnosis.have_all_stopped {
            self.last_waited = Some((now, starving.cloned()));
        }
        // A dependency's episode ends as its new pods turn ready, and the caller goes on waiting until those
        // are warm and have its connections. After that, only a queue of its own shows that the caller needs
        // pods. Rejections do not, because the limit was sized for the dependency.
        self.last_waited.take_if(|(at, _)| {
            let has_ended = diagnosis.overloaded_since.is_none();
            let is_own_overload = diagnosis.is_overloaded && (now - *at).abs() >= WARM_UP;
            *at != now && (has_ended || is_own_overload)
        });
        let awaits_statuses = chain.has_dependencies
            && (diagnosis.overloaded_since).is_some_and(|since| now - since < GRACE);
        ChainFinding {
            is_dependency_bound: self.last_waited.is_some(),
            blocked_by: self.last_waited.clone().and_then(|(_, policy)| policy),
            adds_no_pods: self.last_waited.is_some() || awaits_statuses,
            failed_share: self.unusual_failures(facts, starving.is_some()),
        }
    }

    /// The share of failed requests, if a dependency starves and chance does not explain that share.
    fn unusual_failures(&mut self, facts: &Facts, is_dependency_starving: bool) -> Option<f64> {
        let traffic = facts.recent?;
        let share = traffic.failed_share()?;
        if !is_dependency_starving {
            let span = facts
                .traffic
                .newest(None)
                .filter(|_| facts.has_new_traffic)?
                .span;
            let usual = smoothed(self.usual_failed_share, share, span / USUAL_SPAN);
            self.usual_failed_share = Some(usual);
            return None;
        }
        let expected = self.usual_failed_share.unwrap_or(0.0) * traffic.requests();
        let is_unusual = share * traffic.requests() > with_bursts(expected + 1.0);
        (traffic.has_failures() && is_unusual).then_some(share)
    }
}

/// What the limit needs to know of an overloaded dependency, so that the dependency's queue counts as
/// this service's own. `culprits` are the routes that cause the overload.
pub fn full_dependency(
    facts: &Facts,
    diagnosis: &Diagnosis,
    culprits: Scope,
) -> Option<FullDependency> {
    if !facts.input.chain.has_overloaded_dependency() || diagnosis.overloaded_since.is_none() {
        return None;
    }
    let scope = culprits.filter(|_| limit::is_by_route(facts));
    let usual_rate = match scope {
        None => facts.estimates.whole?.usual_rate?,
        Some(names) => (names.iter())
            .filter_map(|name| facts.estimates.routes.get(name)?.usual_rate)
            .sum(),
    };
    // The dependency is known to carry the usual traffic, even if nothing completes at the moment.
    let served = facts.traffic.recent(scope, 0.0)?.served()?.max(usual_rate);
    Some(FullDependency {
        served,
        service_time: facts.usual_service_time(scope)?,
        has_policy: true,
    })
}
