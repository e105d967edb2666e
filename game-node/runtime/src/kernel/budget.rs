//! How much of a server's time players' messages may take, and whose wait when that runs out.
//!
//! Each tick brings one period of CPU time for all. While that lasts anybody's messages run. Once it
//! is spent, and until later ticks have paid it back, only those of players who have had less than an
//! even share do. The threads that a message sets off count as part of it, even after they wait.

use std::time::Duration;

use outrigger_tree::InstanceId;
use rustc_hash::{FxHashMap, FxHashSet};

/// A spell of overload is forgiven beyond this.
const MAX_DEBT: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Budget {
    period: Duration,
    share: Duration,
    owed: Duration,
    owed_by: FxHashMap<InstanceId, Duration>,
    spent_in_tick: Duration,
    /// The players with a thread that had to wait for time, in this tick and in the last.
    put_off: FxHashSet<InstanceId>,
    put_off_before: FxHashSet<InstanceId>,
}

impl Budget {
    pub fn begin_tick(&mut self, period: Duration, players: usize) {
        (self.period, self.share) = (period, period / players.max(1) as u32);
        (self.owed, self.spent_in_tick) = (self.owed.saturating_sub(period), Duration::ZERO);
        self.put_off_before = std::mem::take(&mut self.put_off);
        self.owed_by.retain(|_, owed| {
            *owed = owed.saturating_sub(self.share);
            !(owed.is_zero() || self.owed.is_zero())
        });
    }

    /// A player's earlier work goes first, so that no more of it can pile up.
    pub fn allows_message(&self, player: InstanceId) -> bool {
        self.has_time_for(player) && !self.put_off_before.contains(&player)
    }

    /// Notes it if the thread has to wait.
    pub fn allows_thread(&mut self, player: InstanceId) -> bool {
        let has_time = self.has_time_for(player);
        self.put_off.extend((!has_time).then_some(player));
        has_time
    }

    pub fn charge(&mut self, player: InstanceId, took: Duration) {
        self.spent_in_tick += took;
        for owed in [&mut self.owed, self.owed_by.entry(player).or_default()] {
            *owed = MAX_DEBT.min(*owed + took);
        }
    }

    fn has_time_for(&self, player: InstanceId) -> bool {
        let is_within_share = || self.owed_by.get(&player).is_none_or(|owed| *owed < self.share);
        self.spent_in_tick < 2 * self.period && (self.owed < self.period || is_within_share())
    }
}
