//! Shares a limited resource, such as sockets or memory, so that no namespace can take all of it.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

#[derive(Debug)]
pub struct Quota(Arc<Mutex<Accounts>>);

#[derive(Debug)]
struct Accounts {
    free: usize,
    by_namespace: HashMap<Arc<str>, usize>,
}

/// How much a namespace may use of what the other namespaces leave.
#[derive(Clone, Copy, Debug)]
pub enum Share {
    Half,
    ThreeQuarters,
}

/// A part of a quota, which is free again when the reservation is dropped.
#[derive(Debug)]
pub struct Reservation {
    accounts: Arc<Mutex<Accounts>>,
    namespace: Arc<str>,
    share: Share,
    amount: usize,
}

impl Quota {
    pub fn new(capacity: usize) -> Self {
        Self(Arc::new(Mutex::new(Accounts {
            free: capacity,
            by_namespace: HashMap::new(),
        })))
    }

    /// A reservation of nothing, to be resized later.
    pub fn open(&self, namespace: &Arc<str>, share: Share) -> Reservation {
        Reservation {
            accounts: self.0.clone(),
            namespace: namespace.clone(),
            share,
            amount: 0,
        }
    }

    /// `None` if the namespace would exceed its share.
    pub fn reserve(
        &self,
        namespace: &Arc<str>,
        share: Share,
        amount: usize,
    ) -> Option<Reservation> {
        let mut reservation = self.open(namespace, share);
        reservation.resize(amount).then_some(reservation)
    }

    #[cfg(test)]
    pub fn in_use(&self) -> usize {
        self.0.lock().by_namespace.values().sum()
    }
}

impl Reservation {
    /// Returns `false`, and changes nothing, if growing would take the namespace over its share.
    pub fn resize(&mut self, amount: usize) -> bool {
        let mut accounts = self.accounts.lock();
        let used_before = accounts
            .by_namespace
            .get(&self.namespace)
            .map_or(0, |used| *used);
        let used = used_before - self.amount + amount;
        let left_by_others = accounts.free + used_before;
        let allowed = match self.share {
            Share::Half => left_by_others / 2,
            Share::ThreeQuarters => left_by_others * 3 / 4,
        };
        if amount > self.amount && used > allowed {
            return false;
        }
        match used {
            0 => accounts.by_namespace.remove(&self.namespace),
            _ => accounts.by_namespace.insert(self.namespace.clone(), used),
        };
        (accounts.free, self.amount) = (left_by_others - used, amount);
        true
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.resize(0);
    }
}

#[cfg(test)]
mod tests {
    use super::{Share::*, *};

    #[test]
    fn one_namespace_cannot_take_the_whole_quota() {
        let quota = Quota::new(512);
        let take_all = |namespace: &str, share| {
            Vec::from_iter(std::iter::from_fn(|| {
                quota.reserve(&namespace.into(), share, 1)
            }))
        };
        let taken = [
            take_all("a", Half),
            take_all("a", ThreeQuarters),
            take_all("b", ThreeQuarters),
        ];
        assert_eq!(taken.each_ref().map(Vec::len), [256, 128, 96]);
        drop(taken);
        assert_eq!(take_all("b", Half).len(), 256);
    }

    #[test]
    fn a_reservation_that_cannot_grow_keeps_its_size_and_can_shrink() {
        let quota = Quota::new(100);
        let mut first = quota.reserve(&"a".into(), Half, 50).unwrap();
        let _second = quota.reserve(&"b".into(), Half, 25).unwrap();
        assert!(!first.resize(51));
        assert_eq!(quota.in_use(), 75);
        assert!(first.resize(49));
        assert_eq!(quota.in_use(), 74);
    }
}
