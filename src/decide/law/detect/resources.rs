//! Whether the pods have run out of CPU or memory.

use crate::decide::law::Resources;
use crate::decide::law::measure::Facts;
use crate::decide::law::statistics::mean;
use crate::policy::{Signal, Verdict};

/// A share of the CPU limit, or of time spent waiting for a CPU. The figure is a mean over a span
/// in which the trouble began, so the threshold is well under 1.
pub const CPU_EXHAUSTED: f64 = 0.7;
/// A share of a node's CPU.
const NODE_EXHAUSTED: f64 = 0.9;
/// A share of the memory limit.
const MEMORY_EXHAUSTED: f64 = 0.9;
/// Many runtimes fill their memory limit by design, so memory counts only after a rise by this share.
const MEMORY_RISE: f64 = 0.1;

/// Gives the pods' mean use of each resource. A pod that has just started uses much CPU, so it counts
/// only if there is no older pod.
pub fn measure(facts: &Facts) -> Resources {
    let running = || facts.input.fleet.running();
    let has_warm_pods = running().any(|pod| !facts.is_cold(pod));
    let mean_of = |signal| {
        let pods = running().filter(|pod| !has_warm_pods || !facts.is_cold(pod));
        mean(pods.filter_map(|pod| Some(facts.input.of_pod(signal, pod, facts.now)?.value)))
    };
    Resources {
        cpu: mean_of(Signal::Cpu),
        cpu_wait: mean_of(Signal::CpuWait),
        node_cpu: mean_of(Signal::NodeCpu),
        memory: mean_of(Signal::Memory),
    }
}

/// The verdict that names the resource which has run out, if one has.
pub fn shortage(facts: &Facts, resources: &Resources) -> Option<Verdict> {
    let usual_memory = facts.estimates.usual_memory;
    let has_memory_risen = (resources.memory.zip(usual_memory))
        .is_some_and(|(memory, usual)| memory >= MEMORY_EXHAUSTED.max(usual + MEMORY_RISE));
    if resources.cpu >= Some(CPU_EXHAUSTED) {
        Some(Verdict::CpuBound)
    } else if resources.cpu_wait >= Some(CPU_EXHAUSTED)
        || resources.node_cpu >= Some(NODE_EXHAUSTED)
    {
        Some(Verdict::NodeBound)
    } else {
        has_memory_risen.then_some(Verdict::MemoryBound)
    }
}
