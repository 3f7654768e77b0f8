//! Draws a service that copes with its usual load, what befalls it, and its policy.

use super::case::{Case, SCALE_IN_AFTER, give_back_time, reaction_time, step_time};
use super::draws::Draws;
use crate::policy::Seconds;
use crate::simulate::scenario::{
    Hpa, HpaMetric, HttpProbe, Path, Period, RequestKind, SLOW_CALL_FACTOR, START, Scenario,
    Schedule, WorkSource,
};

#[derive(Clone, Copy, PartialEq)]
enum Incident {
    Spike,
    Ramp,
    SlowDependency,
    FullDependency,
    StuckPod,
    BusyNode,
    Deadlock,
}

pub fn generate(draws: &Draws) -> Case {
    let mut scenario = Scenario {
        name: format!("random-{}", draws.seed),
        seed: draws.seed,
        ..Scenario::default()
    };
    draw_service(draws, &mut scenario);
    draw_callers(draws, &mut scenario);
    draw_requests_without_threads(draws, &mut scenario);
    draw_cluster(draws, &mut scenario);
    draw_metrics(draws, &mut scenario);
    let policy = draw_policy(draws, &scenario);
    let cause = draw_events(draws, &mut scenario);
    scenario.validate().unwrap();
    Case {
        scenario,
        policy,
        cause,
    }
}

/// To three digits, so that a printed scenario is short.
fn rounded(value: f64) -> f64 {
    format!("{value:.2e}").parse().unwrap()
}

fn mean_call(scenario: &Scenario, path: &Path) -> Seconds {
    path.call.at(START) * (1.0 + (SLOW_CALL_FACTOR - 1.0) * scenario.slow_share)
}

/// The requests a second to the main path that would fill the first pods.
fn capacity(scenario: &Scenario) -> f64 {
    let others = scenario.other_paths.iter();
    let others = others.filter(|path| path.requests == RequestKind::Blocking);
    let taken: f64 = others
        .map(|path| path.load.at(START) * mean_call(scenario, path))
        .sum();
    let slots = f64::from(scenario.replicas * scenario.threads);
    (slots - taken) / mean_call(scenario, &scenario.paths()[0])
}

fn draw_service(draws: &Draws, scenario: &mut Scenario) {
    if draws.chance("no ingress", 0.2) {
        let sources = [
            WorkSource::Service,
            WorkSource::Service,
            WorkSource::Push,
            WorkSource::Pull,
        ];
        scenario.work_from = draws.one_of("source", &sources);
    }
    scenario.replicas = draws.one_of("replicas", &[2, 1, 2, 3, 4, 6, 10]);
    if draws.chance("has slow calls", 0.25) {
        scenario.slow_share = rounded(draws.number("slow share", 0.1, 0.02..0.2));
    }
    scenario.call_spread = draws.one_of("spread", &[0.0, 0.0, 0.3, 1.0]);
    let mut threads = draws.number("threads", 8.0, 2.0..500.0);
    if draws.chance("elastic", 0.15) {
        scenario.thread_growth = rounded(draws.number("growth", 0.4, 0.2..2.0));
        threads = threads.min(16.0);
    }
    scenario.cpu_when_full = if draws.chance("burns CPU", 0.1) {
        1.0
    } else {
        0.05
    };

    // Requests are what a run costs, so few services are busy.
    let most_requests = if draws.chance("busy", 0.04) {
        2000.0
    } else {
        120.0
    };
    let pods = f64::from(scenario.replicas);
    let call = draws.number("call", 0.4, 0.005..3.0);
    let call = rounded(call.max((pods * threads / most_requests).min(4.0 * call).min(3.0)));
    scenario.threads = threads.min(most_requests * call / pods).max(2.0) as u32;
    let call = rounded(call.max(pods * 2.0 / most_requests));
    scenario.call = Schedule::constant(call);

    let mut usage = draws.number("usage", 0.5, 0.2..0.65);
    if scenario.has_ingress() && draws.chance("has another path", 0.3) {
        let cost = draws.one_of("other path's cost", &[0.01, 0.01, 0.1, 2.0]);
        let load = usage * capacity(scenario) * f64::min(2.0, 0.25 / cost);
        usage *= 1.0 - f64::min(2.0 * cost, 0.25);
        scenario.other_paths.push(Path {
            path: "/other".into(),
            load: Schedule::constant(rounded(load)),
            call: Schedule::constant(rounded(call * cost).max(0.001)),
            requests: RequestKind::Blocking,
        });
    }
    let mut load = usage * capacity(scenario);
    if draws.chance("quiet", 0.1) {
        load = load.min(draws.number("quiet load", 0.3, 0.05..1.0));
    }
    scenario.load = Schedule::constant(rounded(load));
}

fn draw_callers(draws: &Draws, scenario: &mut Scenario) {
    let call = mean_call(scenario, &scenario.paths()[0]).max(0.05);
    scenario.objective = (100.0 * call * draws.number("objective", 5.0, 2.5..10.0)).round() / 100.0;
    let mut patience = draws.number("patience", 2.5, 1.5..4.0);
    if !scenario.has_ingress() || draws.chance("callers wait", 0.15) {
        patience *= 6.0;
    }
    let longest = f64::max(120.0, 1.5 * scenario.objective);
    scenario.caller_timeout = rounded((scenario.objective * patience).min(longest));
    if scenario.has_ingress() && draws.chance("callers retry", 0.3) {
        (scenario.retries, scenario.retry_share, scenario.retry_after) =
            draws.one_of("retries", &[(2, 0.0, 0.1), (1, 0.0, 1.0), (0, 0.7, 1.0)]);
    }
}

/// Long polls, downloads and streams. They fill a limit and raise the latency, and are harmless.
fn draw_requests_without_threads(draws: &Draws, scenario: &mut Scenario) {
    if !scenario.has_ingress() || !draws.chance("has requests without threads", 0.2) {
        return;
    }
    let (path, kind, lengths) = match draws.chance("streams", 0.5) {
        true => ("/stream", RequestKind::Stream, 30.0..600.0),
        false => ("/poll", RequestKind::Waiting, 5.0..40.0),
    };
    let share = draws.number("share without threads", 0.2, 0.02..0.5);
    scenario.other_paths.push(Path {
        path: path.into(),
        load: Schedule::constant(rounded(share * scenario.load.at(START))),
        call: Schedule::constant(
            draws
                .number("length without a thread", 20.0, lengths)
                .round(),
        ),
        requests: kind,
    });
}

fn draw_cluster(draws: &Draws, scenario: &mut Scenario) {
    let replicas = f64::from(scenario.replicas);
    scenario.max_replicas = (replicas * draws.number("room", 6.0, 1.2..10.0)).ceil() as u32;
    scenario.start_up = draws.number("start-up", 22.0, 5.0..180.0).round();
    if draws.chance("HTTP probes", 0.25) {
        let probe = HttpProbe {
            period_seconds: draws.one_of("probe period", &[10, 5]),
            timeout_seconds: draws.one_of("probe time-out", &[1, 1, 5]),
            ..HttpProbe::default()
        };
        scenario.readiness_probe = Some(probe);
        scenario.liveness_probe = draws.chance("liveness", 0.6).then_some(probe);
    }
    if draws.chance("quota", 0.1) {
        scenario.pod_quota =
            Some((replicas * draws.number("quota's room", 2.0, 1.3..3.0)).ceil() as u32);
    }
    if draws.chance("HPA", 0.15) {
        let others: f64 = scenario
            .other_paths
            .iter()
            .map(|path| path.load.at(START))
            .sum();
        let per_pod = rounded((0.75 * capacity(scenario) + others) / replicas);
        let (metric, target) = match scenario.has_ingress() && draws.chance("HPA on requests", 0.5)
        {
            true => (HpaMetric::Requests, per_pod),
            false => (HpaMetric::Cpu, 0.7),
        };
        scenario.hpa = Some(Hpa {
            metric,
            target,
            scale_in_after: 300.0,
        });
    }
    if scenario.has_ingress() {
        scenario.proxies = draws.one_of("proxies", &[1, 1, 2, 3, 6]);
        scenario.routes = 1 + u32::from(draws.chance("hidden route", 0.1));
        scenario.limit_by_path = !scenario.other_paths.is_empty() && draws.chance("by path", 0.6);
        scenario.number_by_path = scenario.limit_by_path && draws.chance("number by path", 0.5);
    }
}

fn draw_metrics(draws: &Draws, scenario: &mut Scenario) {
    if draws.chance("pods are out of reach", 0.2) {
        let intervals = [5.0, 5.0, 10.0, 15.0, 30.0, 60.0];
        scenario.scrape_interval = Some(draws.one_of("interval", &intervals));
    }
    let is_worker = matches!(scenario.work_from, WorkSource::Push | WorkSource::Pull);
    let needs_runtime = is_worker || !(scenario.has_ingress() || scenario.is_probed());
    scenario.pool_metrics = needs_runtime || !draws.chance("no runtime", 0.4);
    scenario.probe_bypasses_pool = draws.chance("probe bypasses the pool", 0.05);
    scenario.probe_noise = draws.one_of("probe noise", &[0.01, 0.01, 0.002, 0.05]);
    scenario.busy_metric = scenario.thread_growth == 0.0 && draws.chance("busy metric", 0.3);
    scenario.router_metrics = !draws.chance("no router metrics", 0.2);
    if draws.chance("loses scrapes", 0.15) {
        scenario.lost_scrapes = rounded(draws.number("lost scrapes", 0.1, 0.02..0.2));
    }
}

fn draw_policy(draws: &Draws, scenario: &Scenario) -> String {
    let millis = |seconds: f64| format!("{:.0}ms", 1000.0 * seconds);
    let mut spec = vec!["targetRef: {kind: Deployment, name: orders}".to_owned()];
    spec.extend(scenario.pool_metrics.then(|| "runtime: DotNet".into()));
    let (mut scales, mut limits) = (true, false);
    if scenario.has_ingress() {
        spec.push(format!("latencyObjective: {}", millis(scenario.objective)));
        let routes = match scenario.number_by_path
            && scenario.other_paths[0].path == "/other"
            && draws.chance("priority", 0.4)
        {
            true => ", routes: [{path: /other, priority: High}]",
            false => "",
        };
        spec.push(format!(
            "ingress: {{provider: Traefik, targetRefs: [{{kind: Service, name: orders}}]{routes}}}"
        ));
        limits = !draws.chance("only scales", 0.15);
        scales = !(limits && draws.chance("only limits", 0.15));
    } else {
        spec.push(format!(
            "queueObjective: {}",
            millis(scenario.objective / 2.0)
        ));
    }
    spec.extend(draws.chance("eviction", 0.6).then(|| "eviction: {}".into()));
    if scales {
        let most = scenario.max_replicas;
        spec.push(format!(
            "scaling: {{maxReplicas: {most}, scaleInAfter: {SCALE_IN_AFTER}s}}"
        ));
    }
    if limits {
        let when = draws.one_of("when", &["Starving", "Starving", "Always"]);
        let by = draws.one_of("by", &["Auto", "Auto", "Auto", "Concurrency", "Rate"]);
        let mut limit = format!("when: {when}, by: {by}");
        if draws.chance("ceiling", 0.12) {
            let usual: f64 = scenario
                .paths()
                .iter()
                .map(|path| path.load.at(START))
                .sum();
            let ceiling = usual * draws.number("ceiling's height", 2.0, 1.5..8.0);
            let ceiling = ceiling.ceil().max(scenario.counters().into());
            limit += &format!(", maxRequestsPerSecond: {ceiling}");
        }
        spec.push(format!("rateLimit: {{{limit}}}"));
    }
    format!(
        "apiVersion: unstarve.io/v1alpha1\nkind: StarvationPolicy\nmetadata: {{name: orders}}\n\
         spec:\n  {}\n",
        spec.join("\n  ")
    )
}

/// Lays out the run, and gives the period of its incident if it has one.
fn draw_events(draws: &Draws, scenario: &mut Scenario) -> Option<Period> {
    let (calm, beat) = (
        scenario.load.at(START),
        reaction_time(scenario).max(60.0).round(),
    );
    let mut start = beat + draws.number("onset", 1.0, 1.0..60.0).round();
    if draws.chance("night", 0.15) {
        let (night, dusk) = (rounded(calm / 50.0), start);
        let points = [(0.0, calm), (60.0, night), (360.0, night), (480.0, calm)];
        scenario.load = Schedule(points.map(|(at, load)| (dusk + at, load)).into());
        start += 480.0;
    }
    let end = start + (step_time(scenario) * draws.number("length", 2.0, 0.5..3.0)).round();
    scenario.duration = (end + 3.0 * beat + give_back_time(scenario)).round();

    let during =
        |name| (start - beat + draws.number(name, 0.5, 0.2..1.0) * (end - start + beat)).round();
    if draws.chance("rollout", 0.15) {
        scenario.rollouts.push(during("time of rollout"));
    }
    if draws.chance("failover", 0.15) {
        scenario.failovers.push(during("time of failover"));
    }
    if draws.chance("outage", 0.1) {
        let (from, length) = (
            during("time of outage"),
            draws.number("outage's length", 1.0, 0.2..2.0),
        );
        scenario
            .metrics_outages
            .push(Period(from, from + (beat * length).round()));
    }
    if draws.chance("healthy", 0.3) {
        draw_look_alike(draws, scenario, Period(start, end));
        return None;
    }
    draw_incident(draws, scenario, Period(start, end));
    Some(Period(start, end))
}

/// Something that looks like starvation from outside, while no request waits for a thread.
fn draw_look_alike(draws: &Draws, scenario: &mut Scenario, period: Period) {
    let Period(start, end) = period;
    let during = |usual: f64, peak: f64| {
        Schedule(vec![
            (start, usual),
            (start, rounded(peak)),
            (end, rounded(peak)),
            (end, usual),
        ])
    };
    match draws.one_of("metrics page", &["answers", "answers", "fails", "stalls"]) {
        "fails" => scenario.page_failures.push(period),
        "stalls" => scenario.page_stalls.push(period),
        _ => {}
    }
    let factor = draws.number("look-alike's size", 5.0, 2.0..20.0);
    let (load, call) = (scenario.load.at(START), scenario.call.at(START));
    match draws.one_of(
        "look-alike",
        &["none", "reports", "slow and async", "cold start"],
    ) {
        "reports" if scenario.has_ingress() => scenario.other_paths.push(Path {
            path: "/report".into(),
            load: during(0.0, load * factor / 10.0),
            call: Schedule::constant(rounded(factor * scenario.objective).min(60.0)),
            requests: RequestKind::Waiting,
        }),
        "slow and async" => {
            scenario.requests = RequestKind::Waiting;
            scenario.call = during(call, call * factor);
        }
        "cold start" => {
            scenario.rollouts = vec![start];
            (scenario.cold_for, scenario.cold_slowdown) = (25.0, rounded(factor.sqrt()));
        }
        _ => {}
    }
}

fn draw_incident(draws: &Draws, scenario: &mut Scenario, period: Period) {
    use Incident::*;
    let Period(start, end) = period;
    let change = |schedule: &mut Schedule, reached: Seconds, peak: f64| {
        let (usual, peak) = (schedule.at(START), rounded(peak));
        (schedule.0).extend([(start, usual), (reached, peak), (end, peak), (end, usual)]);
    };
    let peak = capacity(scenario) * draws.number("overload", 3.0, 1.2..5.0);
    let slowdown = (peak / scenario.load.at(START)).min(6.0);
    let incidents = [
        [Spike, Spike, Spike, Ramp, Ramp],
        [
            SlowDependency,
            SlowDependency,
            FullDependency,
            StuckPod,
            BusyNode,
        ],
    ];
    let incident = match draws.one_of("incident", incidents.as_flattened()) {
        SlowDependency if scenario.thread_growth == 0.0 && draws.chance("deadlock", 0.1) => {
            Deadlock
        }
        incident => incident,
    };
    scenario.deadlocks = incident == Deadlock;
    match incident {
        Spike => change(&mut scenario.load, start, peak),
        Ramp => change(&mut scenario.load, end, peak),
        SlowDependency | Deadlock => {
            let call = slowdown * scenario.call.at(START);
            change(&mut scenario.call, start, call);
        }
        FullDependency => {
            let slots = f64::from(scenario.replicas * scenario.threads);
            let connections = slots * draws.number("connections", 1.125, 1.0..2.0);
            scenario.dependency_connections = Some(connections.ceil() as u32);
            change(&mut scenario.load, start, peak);
        }
        StuckPod => scenario.stuck_pod = Some(period),
        BusyNode => {
            scenario.cpu_when_full = 0.5;
            scenario.shared_node = draws.chance("shared node", 0.5);
            change(&mut scenario.node_cpu, start, 0.5 / slowdown);
        }
    }
}
