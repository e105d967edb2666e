//! How much of a server's time players' messages may take, and whose wait when that runs out.
//!
//! Each tick brings one period of CPU time for all. While that lasts anybody's messages run. Once it
//! is spent, and until later ticks have paid it back, only those of players who have had less than an
//! even share do.

use std::collections::VecDeque;
use std::time::Duration;

/// A player is disconnected for this many timeouts within this time.
const STRIKES: usize = 3;
const STRIKE_TIME: Duration = Duration::from_secs(60);
/// A spell of overload is forgiven beyond this.
const MAX_DEBT: Duration = Duration::from_secs(5);

/// What one player's messages have cost.
#[derive(Default)]
pub struct Tab {
    owed: Duration,
    timeouts: VecDeque<Duration>,
}

#[derive(Default)]
pub struct Budget {
    period: Duration,
    share: Duration,
    owed: Duration,
    spent_in_tick: Duration,
    /// Whether this tick began with nothing owed.
    is_clear: bool,
}

impl Budget {
    /// Follow it with [`Budget::credit`] for each of the `players`.
    pub fn begin_tick(&mut self, period: Duration, players: usize) {
        let (owed, share) = (self.owed.saturating_sub(period), period / players.max(1) as u32);
        let (spent_in_tick, is_clear) = (Duration::ZERO, owed.is_zero());
        *self = Self { period, share, owed, spent_in_tick, is_clear };
    }

    pub fn credit(&self, tab: &mut Tab) {
        tab.owed = if self.is_clear { Duration::ZERO } else { tab.owed.saturating_sub(self.share) };
    }

    pub fn allows(&self, tab: &Tab) -> bool {
        self.spent_in_tick < 2 * self.period && (self.owed < self.period || tab.owed < self.share)
    }

    pub fn charge(&mut self, tab: &mut Tab, took: Duration) {
        self.spent_in_tick += took;
        self.owed = MAX_DEBT.min(self.owed + took);
        tab.owed = MAX_DEBT.min(tab.owed + took);
    }
}

impl Tab {
    /// Notes a timeout, and returns whether it is one too many.
    pub fn strike(&mut self, now: Duration) -> bool {
        self.timeouts.retain(|at| now - *at < STRIKE_TIME);
        self.timeouts.push_back(now);
        self.timeouts.len() >= STRIKES
    }
}
