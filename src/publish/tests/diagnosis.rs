use super::*;
use crate::decide::law::CauseFigures;
use crate::policy::{BlockedBy, Cause};
use crate::publish::diagnosis::labels;

#[test]
fn the_diagnosis_has_a_label_for_what_is_known_and_for_nothing_else() {
    let mut pass = Pass::new(Mode::Enforce);
    let mut status = pass.first();
    let shown = |status: &PolicyStatus, pass: &Pass| {
        let all = labels(status, &pass.proposal).into_iter();
        Vec::from_iter(all.map(|(name, value)| format!("{name}={value}"))).join(" ")
    };
    assert_eq!(shown(&status, &pass), "verdict=Starving");

    let facts = &mut pass.proposal.explanation;
    facts.cause = Some(Cause::SlowerRequests);
    facts.cause_figures = Some(CauseFigures {
        route: Some("/quote".into()),
        usual: 0.5,
        measured: 6.0,
    });
    status.blocked_by = Some(BlockedBy {
        name: "stock".into(),
        namespace: "depot".into(),
    });
    assert_eq!(
        shown(&status, &pass),
        "verdict=Starving cause=SlowerRequests route=/quote blocked_by_namespace=depot \
         blocked_by_policy=stock"
    );
}
