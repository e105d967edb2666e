//! The longest delay of each tenth of a second.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

pub const GRAIN: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Peaks(BTreeMap<Instant, Duration>);

impl Peaks {
    pub fn record(&mut self, at: Instant, delay: Duration) {
        match self.0.range_mut(..=at).next_back().filter(|(began, _)| at - **began < GRAIN) {
            Some((_, peak)) => *peak = delay.max(*peak),
            None => _ = self.0.insert(at, delay),
        }
    }

    pub fn longest(&self, is_wanted: impl Fn(Instant) -> bool) -> Option<Duration> {
        self.0.iter().filter(|(at, _)| is_wanted(**at)).map(|(_, delay)| *delay).max()
    }
}
