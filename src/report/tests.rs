use super::panels::PANELS;
use super::{chart, *};
use crate::decide::law::Vitals;
use crate::policy::{BlockedFrame, Cause, EpisodeRoute};

/// 2026-01-01T00:00:00Z
const NEW_YEAR: UnixTime = UnixTime::from_secs(1_767_225_600.0);
const WEEK: usize = 7 * 24 * 720;

/// A point every 5 s at a latency of 0.1 s, as changed by `edit`.
fn report(points: usize, edit: impl Fn(usize, &mut Point)) -> Report {
    let mut report = Report::default();
    for index in 0..points {
        let mut point = Point {
            at: NEW_YEAR + index as f64 * 5.0,
            verdict: Verdict::Healthy,
            vitals: Vitals {
                latency: Some(0.1),
                ..Vitals::default()
            },
            ..Point::default()
        };
        edit(index, &mut point);
        report
            .timeline
            .push(point, "because", point.replicas.is_some());
        report.until = point.at;
    }
    report
}

fn text(report: &Report) -> String {
    anstream::adapter::strip_str(&terminal::render(report)).to_string()
}

fn row(text: &str, name: &str) -> String {
    let line = text.lines().find(|line| line.starts_with(name));
    line.expect(name).chars().skip(9).take(58).collect()
}

fn latency_strokes(report: &Report) -> Vec<Vec<(UnixTime, f64)>> {
    chart::strokes(&PANELS[1].lines[0], &report.timeline.points)
}

#[test]
fn one_bad_sample_in_a_week_shows_in_every_form() {
    let report = report(WEEK, |index, point| match index {
        50_001 => (point.verdict, point.vitals.latency) = (Verdict::Starving, Some(9.0)),
        70_001 => point.vitals.latency = Some(0.01),
        _ => {}
    });
    let [stroke] = &latency_strokes(&report)[..] else {
        panic!("the line is broken");
    };
    assert!(stroke.len() < 1300, "{}", stroke.len());
    assert!(stroke.contains(&(NEW_YEAR + 250_005.0, 9.0)));
    assert!(stroke.contains(&(NEW_YEAR + 350_005.0, 0.01)));

    let [(verdict, start, end)] = chart::bands(&report.timeline.points)[..] else {
        panic!("expected one band");
    };
    assert_eq!(verdict, Verdict::Starving);
    assert!((start..end).contains(&(NEW_YEAR + 250_005.0)));

    let text = text(&report);
    assert_eq!(row(&text, "latency").matches('█').count(), 1, "{text}");
    assert_eq!(row(&text, "verdict").matches('S').count(), 1, "{text}");

    let json = serde_json::to_value(json::document(&report, ())).unwrap();
    let points = json["points"].as_array().unwrap();
    assert_eq!(points.len(), 2000);
    assert!(points.iter().any(|point| point["latency"] == 9.0));
}

#[test]
fn missing_data_is_a_gap_and_zero_is_not() {
    let report = report(58, |index, point| match index {
        10..15 => point.vitals.latency = None,
        15..20 => point.vitals.latency = Some(f64::NAN),
        30..40 => point.vitals.latency = Some(0.0),
        _ => {}
    });
    let lengths: Vec<_> = latency_strokes(&report).iter().map(Vec::len).collect();
    assert_eq!(lengths, [10, 38]);
    let bars = [("█", 10), (" ", 10), ("█", 10), ("_", 10), ("█", 18)];
    let bars = bars.map(|(bar, count)| bar.repeat(count)).concat();
    assert_eq!(row(&text(&report), "latency"), bars);
    assert!(!text(&report).contains("CPU"));
    let page = html::render(&report).unwrap();
    assert_eq!(page.matches("<svg").count(), 1);
    assert!(page.contains("not measured"));
}

#[test]
fn text_from_outside_stays_text() {
    let hostile = "<script>alert(1)</script>\u{1b}]0;title\u{7}`<b>`";
    let mut report = report(3, |_, _| {});
    report.title = hostile.into();
    report.summary = hostile.into();
    report.notes = vec![hostile.into()];
    report.table.rows = vec![vec![hostile.into(), hostile.into()]];
    report.timeline.changes[0].message = hostile.into();
    let page = html::render(&report).unwrap();
    assert!(!page.contains("<script"));
    assert_eq!(page.matches("&lt;script&gt;").count(), 7);
    assert!(page.contains("<code>&lt;b&gt;</code>"));
    let text = terminal::render(&report);
    assert!(!text.contains("\u{1b}]") && !text.contains('\u{7}'));
}

#[test]
fn a_report_with_next_to_no_points_still_renders() {
    for points in 0..3 {
        let report = report(points, |_, _| {});
        assert_eq!(text(&report).contains("verdict"), points == 2);
        assert_eq!(html::render(&report).unwrap().contains("<svg"), points == 2);
    }
}

#[test]
fn a_short_episode_in_a_long_history_gets_a_close_up() {
    for (points, expected) in [(60, false), (5000, true)] {
        let mut report = report(points, |_, _| {});
        let mut episode = advice::tests::episode(NEW_YEAR + 100.0, 4);
        episode.end = Some(NEW_YEAR + 200.0);
        report.episodes = vec![episode];
        let page = html::render(&report).unwrap();
        assert_eq!(page.contains("Close-up of Thu 1 Jan 00:01:40"), expected);
    }
}

#[test]
fn many_changes_are_cut_short_in_the_terminal() {
    let report = report(100, |index, point| point.replicas = Some(index as u32));
    let text = text(&report);
    assert_eq!(text.matches("because").count(), 12);
    assert!(text.contains("88 more changes"), "{text}");
}

#[test]
fn ticks_fall_on_round_moments() {
    let labels = |clock: Clock, from: UnixTime, seconds: Seconds| {
        let ticks = clock.ticks(from, from + seconds, 5).into_iter();
        ticks.map(|(_, label)| label).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(
        labels(Clock::Elapsed, UnixTime::EPOCH, 480.0),
        "0:00 2:00 4:00 6:00 8:00"
    );
    assert_eq!(
        labels(Clock::Utc, NEW_YEAR - 7200.0, 18_000.0),
        "22:00 23:00 Thu 1 01:00 02:00 03:00"
    );
    assert_eq!(
        labels(Clock::Utc, NEW_YEAR + 1.0, 7.0 * 86_400.0),
        "Sat 3 Mon 5 Wed 7"
    );
}

fn slow_quotes(route: &str, frame: &str) -> Episode {
    Episode {
        cause: Some(Cause::SlowerRequests),
        routes: vec![EpisodeRoute {
            name: route.into(),
            threads: Some(11.2),
            usual_hold: Some(0.5),
            hold: Some(6.0),
            usual_rate: Some(3.0),
            rate: 3.1,
        }],
        threads: Some(12.0),
        blocked_in: vec![BlockedFrame {
            frame: frame.into(),
            under: Some("Task.Result".into()),
            count: 11,
        }],
        ..advice::tests::episode(NEW_YEAR + 100.0, 4)
    }
}

#[test]
fn an_episode_is_told_in_one_sentence() {
    let mut episode = slow_quotes("/quote", "QuoteClient.Fetch");
    assert_eq!(
        story::summarise(&episode, runtimes::words(None)).unwrap(),
        "Traffic was flat; /quote went from 500 ms to 6 s and held 11 of 12 threads; 11 were blocked \
         in QuoteClient.Fetch, under Task.Result."
    );
    episode.blocked_in.clear();
    (episode.routes[0].rate, episode.routes[0].threads) = (9.0, Some(54.0));
    assert_eq!(
        story::summarise(&episode, runtimes::words(Some(Runtime::Gunicorn))).unwrap(),
        "Requests got slower; /quote went from 500 ms to 6 s, and from 3/s to 9/s and held 12 of 12 workers."
    );
    assert_eq!(
        story::summarise(&Episode::default(), runtimes::words(None)),
        None
    );
}

#[test]
fn threads_that_were_not_measured_are_left_out() {
    // No request of the route completes, so its throughput gives no count of threads.
    let mut episode = slow_quotes("/quote", "QuoteClient.Fetch");
    (episode.routes[0].threads, episode.threads) = (Some(0.0), Some(4.0));
    let summary = |episode: &Episode| story::summarise(episode, runtimes::words(None)).unwrap();
    assert_eq!(
        summary(&episode),
        "Traffic was flat; /quote went from 500 ms to 6 s; 11 threads were blocked in \
         QuoteClient.Fetch, under Task.Result."
    );
    let mut report = report(3, |_, _| {});
    report.episodes = vec![episode.clone()];
    let page = html::render(&report).unwrap();
    assert!(page.contains("For each request") && !page.contains("Held, in"));

    (episode.cause, episode.routes[0].usual_hold) = (None, None);
    assert!(summary(&episode).starts_with("11 threads were blocked"));
}

#[test]
fn routes_frames_and_actions_are_shown_and_stay_text() {
    let hostile = "\"><script>\u{1b}]0;";
    let mut report = report(100, |_, _| {});
    report.timeline.changes.clear();
    report.episodes = vec![slow_quotes(hostile, hostile)];
    let action = |at: UnixTime| ActionStatus {
        at: at.into(),
        reason: "Limited".into(),
        message: format!("Limited {hostile}"),
    };
    report.actions = vec![
        action(NEW_YEAR - 900.0),
        action(NEW_YEAR + 110.0),
        action(NEW_YEAR + 111.0),
    ];
    let page = html::render(&report).unwrap();
    assert!(!page.contains("<script"));
    // The first is before the charts, and the other two would overlap.
    assert_eq!(page.matches(r#"class="mark""#).count(), 3 + 2);
    assert_eq!(page.matches(r#"class="marks""#).count(), 2);
    assert!(page.contains("<code>Task.Result</code>"));
    let text = terminal::render(&report);
    assert!(
        text.contains("Thu 1 Jan 00:01:50 UTC  Limited") && !text.contains("\u{1b}]"),
        "{text}"
    );
}

#[test]
fn every_shaded_period_has_a_row() {
    let mut report = report(200, |index, point| match index {
        20..30 | 100..110 => point.verdict = Verdict::Starving,
        110..120 => point.verdict = Verdict::Shedding,
        150..160 => point.verdict = Verdict::Slow,
        _ => {}
    });
    report.episodes = vec![advice::tests::episode(NEW_YEAR + 100.0, 4)];
    let others = report.periods_without_episode().into_iter();
    assert_eq!(
        Vec::from_iter(others.map(|period| (
            period.verdict,
            period.start - NEW_YEAR,
            period.end.unwrap() - period.start
        ))),
        [
            (Verdict::Starving, 500.0, 100.0),
            (Verdict::Slow, 750.0, 50.0)
        ]
    );
    assert_eq!(
        html::render(&report)
            .unwrap()
            .matches("no episode on record")
            .count(),
        2
    );
}

#[test]
fn a_huge_wait_for_a_thread_does_not_flatten_latency() {
    let mut report = report(10, |_, point| point.vitals.queue_wait = Some(62.0));
    assert_eq!(PANELS[1].top(&report.timeline.points, Some(2.0)), 2.0);
    assert!(
        html::render(&report)
            .unwrap()
            .contains("max 62 s, off the scale")
    );
    (report.timeline.points.iter_mut()).for_each(|point| point.vitals.latency = None);
    assert_eq!(PANELS[1].top(&report.timeline.points, None), 62.0);
}
