//! One client's messages, from when they arrive until their turn.
//!
//! The rate limit goes by the client's own ticks, so a late network costs it nothing: ticks that
//! arrive bunched wait in order. Lying about ticks gains nothing either, since a server tick never
//! runs more than [`PER_REMOTE`] messages on a remote.

use std::collections::VecDeque;

use outrigger_proto::message::Kind;
use outrigger_tree::{Class, InstanceId};
use rustc_hash::FxHashMap;

/// Messages on one remote in one tick.
const PER_REMOTE: u32 = 6;
/// A server tick runs no more of one client's messages than this, and the rest wait.
const TURN_MESSAGES: usize = 256;
const TURN_BYTES: usize = 256 << 10;
/// What may wait. Each message counts [`MESSAGE_OVERHEAD`] more than its size.
const BACKLOG_BYTES: usize = 8 << 20;
const MESSAGE_OVERHEAD: usize = 128;

#[derive(Clone, Copy, Debug)]
pub enum Meter {
    Reliable(InstanceId),
    Unreliable(InstanceId),
    /// Answers, `Net` events and chat, to which the limit for each remote does not apply.
    Unmetered,
}

impl Meter {
    pub fn of(remote: InstanceId, class: Class) -> Self {
        if class == Class::UnreliableRemote {
            Self::Unreliable(remote)
        } else {
            Self::Reliable(remote)
        }
    }
}

#[derive(Debug)]
pub enum Refusal {
    OverRate,
    Backlog,
}

struct Queued {
    stamp: u64,
    meter: Meter,
    bytes: usize,
    message: Kind,
}

#[derive(Default)]
pub struct Intake {
    queue: VecDeque<Queued>,
    bytes: usize,
    /// The latest of the client's ticks, and how many messages each remote has had in it.
    stamp: u64,
    counts: FxHashMap<InstanceId, u32>,
}

#[derive(Default)]
pub struct Turn {
    pub messages: Vec<Kind>,
    /// The remote of each unreliable message that was dropped to catch up.
    pub skipped: Vec<InstanceId>,
}

impl Intake {
    pub fn len(&self) -> usize {
        self.queue.len()
    }

    /// A stamp that goes back counts as the latest one.
    pub fn push(&mut self, stamp: u64, meter: Meter, mut message: Kind) -> Result<(), Refusal> {
        if stamp > self.stamp {
            self.stamp = stamp;
            self.counts.clear();
        }
        if let Meter::Reliable(remote) | Meter::Unreliable(remote) = meter
            && !count(&mut self.counts, remote)
        {
            return Err(Refusal::OverRate);
        }
        let bytes = MESSAGE_OVERHEAD + message.encoded_len();
        if self.bytes + bytes > BACKLOG_BYTES {
            return Err(Refusal::Backlog);
        }
        // Arguments are slices of their frame, all of which they would keep alive uncounted.
        if let Some(args) = crate::remotes::message::arguments_of(&mut message) {
            *args = bytes::Bytes::copy_from_slice(args);
        }
        self.bytes += bytes;
        self.queue.push_back(Queued { stamp: self.stamp, meter, bytes, message });
        Ok(())
    }

    /// What runs in this server tick. Of too many unreliable messages, the newest are kept.
    pub fn take_turn(&mut self) -> Turn {
        let mut turn = Turn::default();
        let mut kept = FxHashMap::default();
        for queued in self.queue.drain(..self.turn_length()).rev() {
            self.bytes -= queued.bytes;
            match queued.meter {
                Meter::Unreliable(remote) if !count(&mut kept, remote) => turn.skipped.push(remote),
                _ => turn.messages.push(queued.message),
            }
        }
        turn.messages.reverse();
        turn
    }

    /// As many whole ticks as keep each reliable remote within its limit, up to the budget.
    fn turn_length(&self) -> usize {
        let mut counts = FxHashMap::default();
        let (mut tick_start, mut bytes) = (0, 0);
        for (index, queued) in self.queue.iter().enumerate() {
            if queued.stamp != self.queue[tick_start].stamp {
                tick_start = index;
            }
            if matches!(queued.meter, Meter::Reliable(remote) if !count(&mut counts, remote)) {
                return tick_start;
            }
            if index == TURN_MESSAGES || bytes >= TURN_BYTES {
                return index;
            }
            bytes += queued.bytes;
        }
        self.queue.len()
    }
}

/// Counts one more message on `remote`, unless it has had its share.
fn count(counts: &mut FxHashMap<InstanceId, u32>, remote: InstanceId) -> bool {
    let count = counts.entry(remote).or_default();
    let allowed = *count < PER_REMOTE;
    *count += u32::from(allowed);
    allowed
}
