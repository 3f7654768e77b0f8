//! `make demo`: the spike on two copies of the service, one of them guarded, shown as it happens.

use std::time::Instant;

use anstream::println;
use anstyle::{AnsiColor, Style};

use crate::result::{STEP_SECONDS, Step};
use crate::support::{Cluster, Namespace, Release, Scenario, Stage, Traefik, TraefikPods, secs};

const BAR_WIDTH: f64 = 20.0;

pub async fn run(seconds: Option<u32>) {
    let mut scenario = Scenario::named("spike").unwrap();
    scenario.service = scenario.service.unscraped();
    let seconds = scenario.duration().min(seconds.unwrap_or(u32::MAX));
    announce(
        "Building the image from the Dockerfile",
        Release::packaged(),
    )
    .await;
    let edge = Namespace::named(Cluster::lab(), "traefik").await;
    edge.apply(&TraefikPods::ingress_class().to_string()).await;
    let traefik = announce(
        "Starting Traefik with its chart's arguments",
        TraefikPods::new().cpu_request("200m").deploy(&edge),
    )
    .await;
    let stage = async |name| {
        let ns = Namespace::named(Cluster::lab(), name).await;
        Stage::behind(Traefik::at(traefik.address()), scenario.clone(), ns).await
    };
    let (guarded, alone) = announce(
        "Starting two copies of a .NET service that blocks its threads",
        async { tokio::join!(stage("guarded"), stage("alone")) },
    )
    .await;
    let home = Namespace::named(Cluster::lab(), "unstarve").await;
    let _release = announce(
        "Installing the chart, with no value but the image",
        Release::install_with_defaults(&home),
    )
    .await;
    let policy = scenario.policy("Starving", Some("DotNet"));
    println!("{policy}");
    announce(
        "Applying this policy to one copy",
        guarded.guard_with(&policy),
    )
    .await;

    let (incident, peak) = (&scenario.incident, scenario.peak_rate);
    println!(
        "\nEach copy can serve 40 requests a second. From {} s to {} s both get {peak}.\n",
        incident.start, incident.end
    );
    println!("               alone │ with unstarve");
    println!(
        "time  offered   good │ good  rejected  {:20}  ready  limit         verdict",
        ""
    );
    let (load, timeline) = guarded.play(guarded.load(1).until(secs(seconds))).await;
    let (alone_load, _) = alone.play(alone.load(1).until(secs(seconds))).await;
    let mut verdict = None;
    for start in (0..seconds).step_by(STEP_SECONDS as usize) {
        let end = secs(start + STEP_SECONDS);
        alone_load.settle(end).await;
        let step = Step::measure(start, load.record(), &timeline);
        show(
            &step,
            alone_load.record().during(secs(start)..end).good,
            peak,
        );
        if step.state.verdict != verdict {
            let dim = Style::new().dimmed();
            println!(
                "{:21}│ {dim}{}{dim:#}",
                "",
                step.state.message.unwrap_or_default()
            );
            verdict = step.state.verdict;
        }
    }

    println!("\nAlone:          {}", alone_load.finish().await.total());
    println!("With unstarve:  {}", load.finish().await.total());
    for args in [
        ["get", "starve"],
        ["events", "--for=starvationpolicy/orders"],
    ] {
        let printed = guarded
            .ns
            .kubectl(&args)
            .await
            .unwrap_or_else(|error| error);
        println!("\n$ kubectl {}\n{}", args.join(" "), printed.trim_end());
    }
    let explained = guarded
        .ns
        .unstarve(&["explain", "orders", "-n", guarded.ns.name()])
        .await;
    println!(
        "\n$ unstarve explain orders\n{}",
        explained.unwrap_or_else(|error| error)
    );
}

async fn announce<T>(what: &str, work: impl Future<Output = T>) -> T {
    println!("{what} ...");
    let started = Instant::now();
    let result = work.await;
    println!("  done in {} s", started.elapsed().as_secs());
    result
}

fn show(step: &Step, good_alone: u32, peak: f64) {
    let Step {
        start,
        tally,
        state,
    } = step;
    let [offered, good_alone, good, rejected] =
        [tally.offered(), good_alone, tally.good, tally.rejected].map(Step::rate);
    let parts = [
        (tally.good, "█", AnsiColor::Green),
        (tally.rejected, "▒", AnsiColor::Yellow),
        (tally.slow + tally.failed, "░", AnsiColor::Red),
    ];
    let mut room = BAR_WIDTH as usize;
    let mut bar = String::new();
    for (count, block, colour) in parts {
        let width = room.min((BAR_WIDTH * Step::rate(count) / peak).round() as usize);
        let style = colour.on_default();
        bar += &format!("{style}{}{style:#}", block.repeat(width));
        room -= width;
    }
    let [limit, verdict] =
        [&state.limit, &state.verdict].map(|text| text.as_deref().unwrap_or("-"));
    println!(
        "{start:>3}s {offered:>8.0} {good_alone:>6.0} │ {good:>4.0} {rejected:>9.0}  {bar}{:room$}  {:>2}/{:<2}  {limit:<12}  {verdict}",
        "", state.ready, state.wanted
    );
}
