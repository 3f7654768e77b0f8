//! Random choices by name, so that one can be made plain without moving the others.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::ops::Range;

pub struct Draws {
    pub seed: u64,
    /// These take their plain value.
    plain: BTreeSet<&'static str>,
    /// Those that did not, in the order of asking.
    unusual: RefCell<Vec<&'static str>>,
}

impl Draws {
    pub fn new(seed: u64) -> Self {
        Self {
            seed,
            plain: BTreeSet::new(),
            unusual: RefCell::default(),
        }
    }

    /// The same, but for one choice.
    pub fn with_plain(&self, name: &'static str) -> Self {
        Self {
            plain: self.plain.iter().copied().chain([name]).collect(),
            ..Self::new(self.seed)
        }
    }

    pub fn unusual(&self) -> Vec<&'static str> {
        self.unusual.borrow().clone()
    }

    fn draw<T: PartialEq>(&self, name: &'static str, plain: T, of: impl Fn(f64) -> T) -> T {
        let mix = |seed, byte| fastrand::Rng::with_seed(seed).u64(..) ^ u64::from(byte);
        let value = of(fastrand::Rng::with_seed(name.bytes().fold(self.seed, mix)).f64());
        if self.plain.contains(name) || value == plain {
            return plain;
        }
        self.unusual.borrow_mut().push(name);
        value
    }

    /// Its plain value is false.
    pub fn chance(&self, name: &'static str, chance: f64) -> bool {
        self.draw(name, false, |unit| unit < chance)
    }

    /// Evenly over the orders of magnitude.
    pub fn number(&self, name: &'static str, plain: f64, range: Range<f64>) -> f64 {
        let Range { start, end } = range;
        self.draw(name, plain, |unit| start * (end / start).powf(unit))
    }

    /// The first is the plain one.
    pub fn one_of<T: Copy + PartialEq>(&self, name: &'static str, choices: &[T]) -> T {
        let choose = |unit| choices[(unit * choices.len() as f64) as usize];
        self.draw(name, choices[0], choose)
    }
}
