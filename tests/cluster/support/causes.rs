//! Checks the causes of a policy's episodes.

use serde_json::Value;

/// Panics if an episode has a cause other than `expected`, and gives how many episodes have a cause.
///
/// A host that is short of CPU really slows requests down. `SlowerRequests` is therefore accepted
/// where the episode shows that shortage, or a service time that has doubled.
#[track_caller]
pub fn assert_no_cause_but(policy: &Value, expected: Option<&str>) -> usize {
    let episodes = policy["status"]["record"]["episodes"].as_array();
    let episodes = episodes.into_iter().flatten();
    let with_cause = Vec::from_iter(episodes.filter(|episode| episode["cause"].is_string()));
    for episode in &with_cause {
        let figure = |name: &str| episode["causeFigures"][name].as_f64();
        let times = figure("usual").zip(figure("measured"));
        let is_host_slow = matches!(episode["verdict"].as_str(), Some("NodeBound" | "CpuBound"))
            || times.is_some_and(|(usual, measured)| measured >= 2.0 * usual);
        let cause = episode["cause"].as_str();
        assert!(
            cause == expected || (cause == Some("SlowerRequests") && is_host_slow),
            "the cause should be {expected:?}: {episode}"
        );
        println!("{}: {episode}", policy["metadata"]["name"]);
    }
    with_cause.len()
}
