//! A dependency with a fixed number of connections for all pods together.

use std::collections::VecDeque;

use super::scenario::START;
use crate::policy::{Seconds, UnixTime};

pub struct Dependency {
    /// When each group of connections will be free, and its size, soonest first.
    connections: VecDeque<(UnixTime, u32)>,
}

impl Dependency {
    pub fn new(connections: u32) -> Self {
        Self {
            connections: [(START, connections)].into(),
        }
    }

    /// Makes `count` calls, first come first served, and returns their mean wait for a connection.
    pub fn call(&mut self, count: u32, length: Seconds, now: UnixTime) -> Seconds {
        let (mut left, mut waited) = (count, 0.0);
        while left > 0 {
            let (mut taken, mut wait) = (0, 0.0);
            // Connections that are taken together are freed together, or the groups would split
            // without end.
            while let Some((free_at, free)) = self.connections.front_mut().filter(|_| taken < left)
            {
                let part = (left - taken).min(*free);
                wait += f64::from(part) * (*free_at - now).max(0.0);
                (taken, *free) = (taken + part, *free - part);
                self.connections.pop_front_if(|(_, free)| *free == 0);
            }
            let free_at = now + wait / f64::from(taken) + length;
            let place = self.connections.partition_point(|(at, _)| *at <= free_at);
            self.connections.insert(place, (free_at, taken));
            (left, waited) = (left - taken, waited + wait);
        }
        waited / f64::from(count)
    }
}
