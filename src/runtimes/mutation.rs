//! Seeded mutations of real samples, for the tests that fuzz the readers of pages and thread dumps.

use std::ops::Range;

/// Pieces that mean something in a page, in JSON, or in a generated name.
const TOKENS: [&str; 28] = [
    "{",
    "}",
    "[",
    "]",
    "\"",
    "\\",
    ",",
    "=",
    " ",
    "\n",
    "\r",
    "#",
    "e",
    "-",
    ".",
    "$",
    "$$",
    "<",
    ">",
    "+",
    "é",
    "\\u001b",
    "\\ud800",
    "NaN",
    "+Inf",
    "1e999",
    "99999999999999999999",
    "null",
];

/// One seed for each input. `FUZZ_ROUNDS` sets their number.
pub fn seeds() -> Range<u64> {
    0..std::env::var("FUZZ_ROUNDS").map_or(300, |rounds| rounds.parse().unwrap())
}

/// The sample with a few bytes changed, tokens inserted, and ranges deleted or repeated.
pub fn mutate(sample: &str, random: &mut fastrand::Rng) -> Vec<u8> {
    let mut bytes = sample.as_bytes().to_vec();
    for _ in 0..random.usize(..5) {
        let start = random.usize(..=bytes.len());
        let end = bytes.len().min(start + random.usize(..60));
        let (replaced, replacement) = match random.u8(..8) {
            0 => (start..end.min(start + 1), vec![random.u8(..)]),
            1 => (start..end, Vec::new()),
            2 => (start..end, bytes[start..end].repeat(random.usize(2..400))),
            _ => (start..start, random.choice(TOKENS).unwrap().into()),
        };
        bytes.splice(replaced, replacement);
    }
    bytes
}
