//! How much of a tick's time may go on behalf of senders, and who waits when that runs out.
//!
//! A sender is an instance whose messages set scripts off. Each tick brings one period of CPU time for all. While that lasts anybody's messages run. Once it
//! is spent, and until later ticks have paid it back, only those of senders who have had less than an
//! even share do. The threads that a message sets off count as part of it, even after they wait.

use std::time::Duration;

use outrigger_tree::InstanceId;
use rustc_hash::{FxHashMap, FxHashSet};

/// A spell of overload is forgiven beyond this.
const MOST_OWED: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Budget {
    period: Duration,
    share: Duration,
    owed: Duration,
    owed_by: FxHashMap<InstanceId, Duration>,
    spent_in_tick: Duration,
    /// The senders with a thread that had to wait for time, in this tick and in the last.
    put_off: FxHashSet<InstanceId>,
    put_off_before: FxHashSet<InstanceId>,
}

impl Budget {
    pub fn begin_tick(&mut self, period: Duration, senders: usize) {
        (self.period, self.share) = (period, period / senders.max(1) as u32);
        (self.owed, self.spent_in_tick) = (self.owed.saturating_sub(period), Duration::ZERO);
        self.put_off_before = std::mem::take(&mut self.put_off);
        self.owed_by.retain(|_, owed| {
            *owed = owed.saturating_sub(self.share);
            !(owed.is_zero() || self.owed.is_zero())
        });
    }

    /// A sender's earlier work goes first, so that no more of it can pile up.
    pub fn allows_message(&self, sender: InstanceId) -> bool {
        self.has_time_for(sender) && !self.put_off_before.contains(&sender)
    }

    /// Notes it if the thread has to wait.
    pub fn allows_thread(&mut self, sender: InstanceId) -> bool {
        let has_time = self.has_time_for(sender);
        self.put_off.extend((!has_time).then_some(sender));
        has_time
    }

    pub fn charge(&mut self, sender: InstanceId, took: Duration) {
        self.spent_in_tick += took;
        for owed in [&mut self.owed, self.owed_by.entry(sender).or_default()] {
            *owed = MOST_OWED.min(*owed + took);
        }
    }

    fn has_time_for(&self, sender: InstanceId) -> bool {
        let is_within_share = || self.owed_by.get(&sender).is_none_or(|owed| *owed < self.share);
        self.spent_in_tick < 2 * self.period && (self.owed < self.period || is_within_share())
    }
}
