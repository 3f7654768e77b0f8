use super::*;

#[test]
fn every_preset_parses_and_has_a_case() {
    let cases = cases::all();
    for runtime in ALL {
        assert!(!preset(*runtime).families.is_empty(), "{runtime:?}");
        assert!(cases.iter().any(|(of, _)| of == runtime), "{runtime:?}");
    }
}

#[test]
fn the_crd_allows_stacks_for_the_runtimes_that_have_a_stack_format() {
    let definition = crate::policy::definition().to_string();
    let (_, rule) = definition.split_once("!has(self.stacks)").unwrap();
    let (allowed, _) = rule.split_once(']').unwrap();
    for runtime in ALL {
        let is_allowed = allowed.contains(&format!("'{runtime:?}'"));
        assert_eq!(is_allowed, stack_format(*runtime).is_some(), "{runtime:?}");
    }
}
