//! Plays the incidents of a call chain, each with and without the operator side by side.

use crate::support::{CHEAP_PATH, Chain, ChainIncident, ChainReport, INNER, OUTER};

const INCIDENTS: [(&str, ChainIncident); 4] = [
    ("A spike", ChainIncident::Spike),
    ("A locked table", ChainIncident::LockedTable),
    ("A hung inner pod", ChainIncident::HungPod(INNER)),
    ("A hung outer pod", ChainIncident::HungPod(OUTER)),
];

async fn play(incident: ChainIncident, is_guarded: bool) -> ChainReport {
    let mut chain = Chain::deploy("chain").await;
    if is_guarded {
        chain.guard().await;
    }
    chain.play(incident).await
}

fn row(title: &str, contender: &str, report: &ChainReport) -> String {
    let [database, cheap] = ["/", CHEAP_PATH].map(|path| {
        let requests = report.requests(path, 0);
        requests.percent(requests.good)
    });
    format!(
        "| {title} | {contender} | {database:.0}% | {cheap:.0}% | {} | {} | {} |",
        report.most(|sample| sample.outer.replicas),
        report.most(|sample| sample.inner.replicas),
        report.most(|sample| sample.sessions_waiting),
    )
}

pub async fn run() {
    let mut rows = Vec::new();
    for (title, incident) in INCIDENTS {
        let (guarded, unguarded) = tokio::join!(play(incident, true), play(incident, false));
        println!("{title}, with unstarve\n{guarded}");
        rows.push(row(title, "unstarve", &guarded));
        rows.push(row(title, "No operator", &unguarded));
    }
    println!(
        "| Incident | Contender | Good, with the database | Good, without | Outer pods | Inner pods | Sessions waiting |\n\
         |---|---|---|---|---|---|---|\n{}",
        rows.join("\n")
    );
}
