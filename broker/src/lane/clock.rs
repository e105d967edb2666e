//! Converts between the shard's clock and the lane's own.

use super::Micros;

/// A guess at the difference that errs on the low side, by as little as any reply has allowed. So a
/// batch never seems older than it is, and a new subscription never mistakes it for an old one.
#[derive(Debug, Default)]
pub struct ShardClock {
    offset: Option<Micros>,
}

impl ShardClock {
    /// The shard read `shard_time` at some moment between `sent` and `received`.
    pub fn observe(&mut self, sent: Micros, shard_time: Micros, received: Micros) {
        let possible = shard_time - received..=shard_time - sent;
        self.offset = self.offset.filter(|it| possible.contains(it)).or(Some(*possible.start()));
    }

    /// Another shard, or the same one restarted, may have another clock.
    pub fn forget(&mut self) {
        self.offset = None;
    }

    pub fn to_local(&self, shard_time: Micros) -> Micros {
        shard_time.saturating_sub(self.offset.unwrap_or_default())
    }

    pub fn to_shard(&self, local: Micros) -> Micros {
        local + self.offset.unwrap_or_default()
    }
}
