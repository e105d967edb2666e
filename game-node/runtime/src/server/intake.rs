//! One client's messages, from when they arrive until their turn.
//!
//! The rate limit goes by the client's own ticks, so a late network costs it nothing: ticks that
//! arrive bunched wait in order. Lying about ticks gains nothing either, since a server tick never
//! runs more than [`PER_REMOTE`] messages on a remote.

use std::collections::VecDeque;

use outrigger_proto::message::Kind;
use outrigger_tree::{Class, InstanceId};
use rustc_hash::FxHashMap;

use crate::remotes::PER_REMOTE;

/// A server tick runs no more of one client's messages than this, and the rest wait.
const TURN_MESSAGES: usize = 256;
const TURN_BYTES: usize = 256 << 10;
/// What may wait. Each message counts [`MESSAGE_OVERHEAD`] more than its size.
pub const BACKLOG_BYTES: usize = 8 << 20;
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
    /// Its place among all the players' messages.
    arrival: u64,
    /// How many of this client's came before it.
    earlier: u64,
    stamp: u64,
    meter: Meter,
    bytes: usize,
    message: Kind,
}

/// What has been picked to run in this server tick.
#[derive(Clone, Default)]
struct Picked {
    counts: FxHashMap<InstanceId, u32>,
    messages: usize,
    bytes: usize,
}

impl Picked {
    fn add(&mut self, queued: &Queued) {
        if let Meter::Reliable(remote) | Meter::Unreliable(remote) = queued.meter {
            *self.counts.entry(remote).or_default() += 1;
        }
        (self.messages, self.bytes) = (self.messages + 1, self.bytes + queued.bytes);
    }
}

#[derive(Default)]
pub struct Intake {
    picked: Picked,
    /// Those whose turn has begun.
    turn: VecDeque<Queued>,
    queue: VecDeque<Queued>,
    bytes: usize,
    /// The latest of the client's ticks, and how many messages each remote has had in it.
    stamp: u64,
    counts: FxHashMap<InstanceId, u32>,
}

impl Intake {
    pub fn len(&self) -> usize {
        self.turn.len() + self.queue.len()
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// A stamp that goes back counts as the latest one.
    pub fn push(
        &mut self,
        (arrival, earlier): (u64, u64),
        stamp: u64,
        meter: Meter,
        mut message: Kind,
    ) -> Result<(), Refusal> {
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
        self.queue.push_back(Queued { arrival, earlier, stamp: self.stamp, meter, bytes, message });
        Ok(())
    }

    /// What is left of the last tick's turn counts against the new tick.
    pub fn begin_tick(&mut self) {
        self.picked.counts.clear();
        (self.picked.messages, self.picked.bytes) = (0, 0);
        self.turn.iter().for_each(|queued| self.picked.add(queued));
    }

    /// Picks what else may run in this server tick, unless some of the last turn is left. Of too many
    /// unreliable messages the newest are kept, and it gives the remote of each of the others.
    pub fn begin_turn(&mut self) -> Vec<InstanceId> {
        let (mut kept, mut skipped) = (FxHashMap::default(), Vec::new());
        let length = if self.turn.is_empty() { self.turn_length() } else { 0 };
        for queued in self.queue.drain(..length).rev() {
            self.picked.add(&queued);
            match queued.meter {
                Meter::Unreliable(remote) if !count(&mut kept, remote) => {
                    self.bytes -= queued.bytes;
                    skipped.push(remote);
                }
                _ => self.turn.push_front(queued),
            }
        }
        skipped
    }

    /// When the turn's next message arrived.
    pub fn next_arrival(&self) -> Option<u64> {
        self.turn.front().map(|queued| queued.arrival)
    }

    /// How many of the client's messages came before the first that is waiting.
    pub fn before_first(&self) -> Option<u64> {
        self.turn.front().or(self.queue.front()).map(|queued| queued.earlier)
    }

    pub fn pop(&mut self) -> Option<Kind> {
        let queued = self.turn.pop_front()?;
        self.bytes -= queued.bytes;
        Some(queued.message)
    }

    /// As many whole ticks as keep each remote within its limit, up to the budget. An unreliable remote
    /// may go past it in its first turn of a tick, and loses the excess.
    fn turn_length(&self) -> usize {
        let (mut picked, mut tick_start) = (self.picked.clone(), 0);
        for (index, queued) in self.queue.iter().enumerate() {
            if queued.stamp != self.queue[tick_start].stamp {
                tick_start = index;
            }
            let is_full = |remote| picked.counts.get(&remote).is_some_and(|it| *it >= PER_REMOTE);
            match queued.meter {
                Meter::Reliable(remote) if is_full(remote) => return tick_start,
                Meter::Unreliable(remote)
                    if is_full(remote) && self.picked.counts.contains_key(&remote) =>
                {
                    return tick_start;
                }
                _ if picked.messages >= TURN_MESSAGES || picked.bytes >= TURN_BYTES => {
                    return index;
                }
                _ => picked.add(queued),
            }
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
