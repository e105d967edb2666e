//! Converts between the shard's clock and the lane's own.

use super::{CLOCK_GRAIN, Micros};

/// A guess at the difference that errs on the low side, by as little as any reply has allowed. So a
/// batch never seems older than it is, and a new subscription never mistakes it for an old one.
#[derive(Debug, Default)]
pub struct ShardClock {
    offset: Option<Micros>,
    /// The lowest of the earlier connections' offsets, while entries of their time may be unread.
    earlier: Option<Micros>,
}

impl ShardClock {
    /// The shard read `shard_time` at some moment between `sent` and `received`.
    pub fn observe(&mut self, sent: Micros, shard_time: Micros, received: Micros) {
        let possible = shard_time - received..=shard_time + CLOCK_GRAIN - sent;
        self.offset = self.offset.filter(|it| possible.contains(it)).or(Some(*possible.start()));
    }

    /// Another shard, or the same one restarted, may have another clock.
    pub fn disconnected(&mut self) {
        self.earlier = self.offset.take().into_iter().chain(self.earlier).min();
    }

    pub fn caught_up(&mut self) {
        self.earlier = None;
    }

    pub fn to_local(&self, shard_time: Micros) -> Micros {
        shard_time.saturating_sub(self.offset.unwrap_or_default())
    }

    /// The earliest time that an entry stored at `local` can have, whichever primary stored it.
    pub fn to_shard(&self, local: Micros) -> Micros {
        local + self.offset.into_iter().chain(self.earlier).min().unwrap_or_default()
    }
}
