//! Reads the JSON lists of a thread dump in bounded memory, however long a pod makes them.

use std::{fmt, marker::PhantomData};

use serde::{
    Deserialize, Deserializer,
    de::{IgnoredAny, SeqAccess, Visitor},
};
use serde_json::value::RawValue;

pub const MOST_THREADS: usize = 10_000;
pub const MOST_FRAMES: usize = 2_000;

/// The first `most` items of a list. The other items are skipped without being stored.
pub fn first<'a, T: Deserialize<'a>>(
    list: &'a RawValue,
    most: usize,
) -> serde_json::Result<Vec<T>> {
    serde_json::Deserializer::from_str(list.get()).deserialize_seq(First(most, PhantomData))
}

struct First<T>(usize, PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for First<T> {
    type Value = Vec<T>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a list")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Vec<T>, A::Error> {
        let mut items = Vec::new();
        while items.len() < self.0 {
            match list.next_element()? {
                Some(item) => items.push(item),
                None => return Ok(items),
            }
        }
        while list.next_element::<IgnoredAny>()?.is_some() {}
        Ok(items)
    }
}
