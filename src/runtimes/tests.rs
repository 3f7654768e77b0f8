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

#[test]
fn no_mutation_of_a_thread_dump_panics_or_gives_unbounded_names() {
    let samples = [
        (dotnet::STACK_FORMAT, include_str!("dotnet/stacks.json")),
        (jvm::STACK_FORMAT, include_str!("jvm/threaddump.json")),
    ];
    let mut parsed = 0;
    for seed in mutation::seeds() {
        let (format, sample) = samples[seed as usize % samples.len()];
        let dump = mutation::mutate(sample, &mut fastrand::Rng::with_seed(seed));
        let Ok(threads) = (format.parse)(&dump) else {
            continue;
        };
        let frames = commonest_frames(threads);
        assert!(frames.len() <= 5, "seed {seed}");
        for name in (frames.iter()).flat_map(|blocked| blocked.under.iter().chain([&blocked.frame]))
        {
            let is_unsafe = |c: char| c.is_control() || "<>&\"".contains(c);
            assert!(
                name.chars().count() <= 120 && !name.contains(is_unsafe),
                "seed {seed}"
            );
        }
        parsed += 1;
    }
    assert!(parsed > mutation::seeds().end / 5, "{parsed}");
}
