//! Which players are sent their messages before the next tick.
//!
//! A write to a socket costs far more than a message does. So what somebody is waiting for leaves at
//! once, and so does any message after a lull, but a steady stream leaves with the ticks.

use std::collections::BTreeSet;

use outrigger_tree::InstanceId;
use rustc_hash::FxHashMap;

use crate::remotes::{Outbox, To};

/// So many ticks must begin with no message for somebody, for the next to count as after a lull.
const LULL_TICKS: u64 = 2;

#[derive(Default)]
pub struct Urgency {
    pub players: BTreeSet<InstanceId>,
    pub is_everybody: bool,
    /// The serial of the first message that has not been looked at.
    unseen: u64,
    /// After which tick each player, or with `None` everybody, last had a message that nobody awaited.
    told: FxHashMap<Option<InstanceId>, u64>,
}

impl Urgency {
    /// Looks at the messages that scripts have sent since the last call.
    pub fn review(&mut self, outbox: &Outbox, tick: u64) {
        let mut ends_lull = |whom| self.told.insert(whom, tick).is_none();
        for message in outbox.since(self.unseen).iter() {
            let named = match &message.to {
                To::Player(player) => std::slice::from_ref(player),
                To::Players(players) => players,
                To::Everyone | To::Server => {
                    self.is_everybody |= ends_lull(None);
                    continue;
                }
            };
            let is_urgent =
                |player: &&InstanceId| message.is_awaited_by(**player) || ends_lull(Some(**player));
            self.players.extend(named.iter().filter(is_urgent));
        }
        self.unseen = outbox.next_serial();
    }

    pub fn is_anybody(&self) -> bool {
        self.is_everybody || !self.players.is_empty()
    }

    /// Hears that everybody has been sent everything, at the end of this tick.
    pub fn end_tick(&mut self, tick: u64) {
        (self.players, self.is_everybody) = Default::default();
        self.told.retain(|_, at| tick < *at + LULL_TICKS);
    }
}
