//! Tells a server that is out of memory from one that only has garbage.

use std::time::Duration;

use crate::kernel::Kernel;

/// A whole collection is slow, so the collector first gets this long to catch up by itself.
const PATIENCE: Duration = Duration::from_millis(500);
const COLLECTION_INTERVAL: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Fullness {
    next_collection: Option<Duration>,
    pub is_full: bool,
}

impl Fullness {
    pub fn review(&mut self, Kernel { time, memory, .. }: &Kernel) {
        let now = time.now();
        if !memory.looks_full() {
            *self = Self::default();
        } else if now >= *self.next_collection.get_or_insert(now + PATIENCE) {
            memory.collect();
            let next_collection = Some(now + COLLECTION_INTERVAL);
            *self = Self { next_collection, is_full: memory.looks_full() };
        }
    }
}
