//! One broker's dealings with one shard, as a state machine with no I/O.
//!
//! Batches go out through one call that adds them to their topics' streams and publishes them. Three
//! things can then go wrong, and each has one remedy:
//!
//! - A subscriber misses pushes. It reads the stream (`subscriptions`).
//! - The shard loses the stream. That starts a new epoch, and publishers store their recent batches
//!   again before any new one (`history`). Sequence numbers weed out what arrives twice.
//! - A batch is gone from both. Its publisher leaves a tombstone, fails to join the new epoch or
//!   vanishes (`roster`), or the subscriber has been away too long. Each of those is a gap.
//!
//! A lane has one request in flight at a time, which is what keeps batches in order.

mod clock;
mod history;
mod protocol;
mod roster;
pub mod shard;
#[cfg(test)]
mod simulation;
mod subscriptions;

use bytes::Bytes;

use crate::Topic;
use clock::ShardClock;
use history::History;
pub use history::weight;
pub use protocol::*;
use roster::Roster;
use subscriptions::Subscriptions;

pub const SECOND: Micros = 1_000_000;
/// How long batches are kept, by their publisher and by the shard.
pub const HISTORY: Micros = 80 * SECOND;
/// A lane that has missed more than this reports a gap. It leaves ten seconds for noticing an outage
/// of a minute and reconnecting, and as many again before the history runs out.
pub const REPAIRABLE: Micros = 70 * SECOND;
/// An origin that has not probed for this long is taken off the roster.
pub const ROSTER_LEASE: Micros = 15 * SECOND;
/// A read's reply takes no more entries once it has this many bytes.
pub const PAGE_BYTES: usize = 512 << 10;

const PROBE_INTERVAL: Micros = SECOND;
const SWEEP_INTERVAL: Micros = 10 * SECOND;
/// Paces a long repair, so that servers can keep up with it.
const PAGE_INTERVAL: Micros = SECOND / 100;
const RETRY_WHEN_FULL: Micros = SECOND / 5;

#[derive(Debug, PartialEq)]
pub enum Event {
    Batch {
        topic: Topic,
        from: String,
        messages: Vec<Bytes>,
        /// No earlier than the true time.
        published: Micros,
        /// Whether it came from the stream rather than from pub/sub.
        was_read: bool,
    },
    Gap(Topic),
    /// Something on one of our channels was not ours.
    Garbage,
}

enum InFlight {
    Subscribe(Vec<Topic>),
    Read(Vec<Topic>),
    /// With the origins that it says are absent.
    Probe(Standing, Vec<Origin>),
    Other,
}

/// When each kind of work may next be done.
#[derive(Default)]
struct Schedule {
    probe: Micros,
    write: Micros,
    read: Micros,
    sweep: Micros,
}

pub struct Lane {
    caller: Caller,
    history: History,
    subscriptions: Subscriptions,
    roster: Roster,
    clock: ShardClock,
    /// What the shard was last told in this epoch.
    standing: Standing,
    leaving: bool,
    in_flight: Option<(Micros, InFlight)>,
    /// When the last call that is known to have been carried out was sent. Every push up to then has
    /// arrived, and a shard that lacks any of them will say so.
    confirmed: Micros,
    next: Schedule,
    /// Reads and writes take turns.
    read_last: bool,
}

impl Lane {
    pub fn new(origin: Origin, history_bytes: usize) -> Self {
        Self {
            caller: Caller { origin, ..Caller::default() },
            history: History::new(origin, history_bytes),
            subscriptions: Subscriptions::default(),
            roster: Roster::default(),
            clock: ShardClock::default(),
            standing: Standing::Restoring,
            leaving: false,
            in_flight: None,
            confirmed: 0,
            next: Schedule::default(),
            read_last: false,
        }
    }

    pub fn subscribe(&mut self, now: Micros, topic: Topic) {
        self.subscriptions.add(now, topic);
    }

    pub fn unsubscribe(&mut self, topic: &Topic) {
        self.subscriptions.remove(topic);
    }

    pub fn publish(&mut self, now: Micros, topic: Topic, from: &str, messages: Vec<Bytes>) {
        self.history.push(now, topic, from, messages);
    }

    /// Hears, by some other way than the shard, that an origin exists.
    pub fn vouch_for(&mut self, now: Micros, origin: Origin) {
        self.roster.heard_from(now, origin);
    }

    /// The weight of what has been published and not yet stored.
    pub fn waiting_bytes(&self) -> usize {
        self.history.waiting_bytes()
    }

    /// Stores what is left, and then takes this lane off the roster.
    pub fn leave(&mut self) {
        self.leaving = true;
    }

    pub fn has_left(&self) -> bool {
        self.standing == Standing::Leaving
    }

    /// Call when a connection fails, before any request on the next.
    pub fn disconnected(&mut self) {
        self.in_flight = None;
        self.subscriptions.disconnected(self.confirmed);
        self.clock.disconnected();
        self.next.probe = 0;
    }

    /// The next request, if none is in flight. With `None`, ask again by [`Lane::idle_until`].
    pub fn poll_request(&mut self, now: Micros) -> Option<Request> {
        if self.in_flight.is_some() {
            return None;
        }
        self.history.trim(now);
        if now >= self.next.sweep {
            self.next.sweep = now + SWEEP_INTERVAL;
            self.history.sweep(now);
            self.subscriptions.sweep(now);
        }
        let (request, in_flight) = self.choose(now)?;
        self.in_flight = Some((now, in_flight));
        Some(request)
    }

    pub fn idle_until(&self, now: Micros) -> Micros {
        let paused = [self.next.write, self.next.read].into_iter().filter(|&until| until > now);
        paused.fold(self.next.probe, Micros::min)
    }

    pub fn handle_push(&mut self, now: Micros, topic: &Topic, payload: Bytes) {
        if let Some(origin) = self.subscriptions.push(now, &self.clock, topic, payload) {
            self.roster.heard_from(now, origin);
        }
    }

    /// Every push that came before the reply must have been handled.
    pub fn handle_reply(&mut self, now: Micros, reply: Option<Reply>) {
        let Some((sent, in_flight)) = self.in_flight.take() else { return };
        let Some(reply) = reply else {
            if let InFlight::Subscribe(topics) = in_flight {
                self.subscriptions.subscribed(topics);
            }
            return;
        };
        self.clock.observe(sent, reply.now, now);
        if !matches!(reply.outcome, Outcome::Stale | Outcome::Full) {
            (self.confirmed, self.caller.confirmed) = (sent, self.caller.number);
        }
        match (in_flight, reply.outcome) {
            (InFlight::Read(topics), outcome) => {
                let pages = if let Outcome::Read(pages) = outcome { pages } else { Vec::new() };
                if pages.last().is_some_and(|page| !page.complete) {
                    self.next.read = now + PAGE_INTERVAL;
                }
                self.subscriptions.read(now, &self.clock, topics, pages);
            }
            (InFlight::Probe(standing, absent), Outcome::Probed { joined, gone, missing }) => {
                self.standing = standing;
                self.next.probe = sent + PROBE_INTERVAL;
                self.roster.update((reply.now, now), &self.clock, joined, gone, missing);
                self.roster.named(absent);
                if self.subscriptions.is_caught_up() {
                    self.clock.caught_up();
                    if self.roster.settle(now) {
                        self.subscriptions.gap_everywhere();
                    }
                }
            }
            (_, Outcome::Appended(positions)) => self.history.appended(now, positions),
            (_, Outcome::Forgot) => self.history.forgot(now),
            (_, Outcome::Full) => self.next.write = now + RETRY_WHEN_FULL,
            _ => {}
        }
        if reply.epoch != self.caller.epoch {
            self.start_epoch(now, reply.epoch, self.clock.to_local(reply.born));
        }
    }

    pub fn poll_event(&mut self) -> Option<Event> {
        self.subscriptions.events.pop_front()
    }

    fn start_epoch(&mut self, now: Micros, epoch: String, born: Micros) {
        self.caller.confirmed = 0;
        if !std::mem::replace(&mut self.caller.epoch, epoch).is_empty() {
            self.history.start_epoch();
            // Others may have used the new primary while this lane was still on the old one.
            let parted = self.roster.first_lapse().map_or(born, |lapse| lapse.min(born));
            self.roster.start_epoch(now, self.subscriptions.start_epoch(parted));
        }
        self.standing = Standing::Restoring;
        self.next.probe = 0;
    }

    /// A probe comes first on each connection, and subscribing comes before publishing.
    fn choose(&mut self, now: Micros) -> Option<(Request, InFlight)> {
        let standing = match self.standing {
            _ if self.leaving && self.history.is_flushed() => Standing::Leaving,
            Standing::Restoring if !self.history.is_restored() => Standing::Restoring,
            _ => Standing::Restored,
        };
        if now >= self.next.probe || standing != self.standing {
            let (since, absent) = (self.roster.since(now), self.roster.absent(now));
            let probe = Op::Probe { standing, since, absent: absent.clone() };
            return Some((self.call(probe), InFlight::Probe(standing, absent)));
        }
        if let Some(topics) = self.subscriptions.next_unsubscribe() {
            return Some((Request::Unsubscribe(topics), InFlight::Other));
        }
        if let Some(topics) = self.subscriptions.next_subscribe() {
            return Some((Request::Subscribe(topics.clone()), InFlight::Subscribe(topics)));
        }
        match self.read_last {
            true => self.write(now).or_else(|| self.read(now)),
            false => self.read(now).or_else(|| self.write(now)),
        }
    }

    fn read(&mut self, now: Micros) -> Option<(Request, InFlight)> {
        let reads =
            (now >= self.next.read).then(|| self.subscriptions.next_read(&self.clock))??;
        let topics = reads.iter().map(|(topic, _)| topic.clone()).collect();
        self.read_last = true;
        Some((self.call(Op::Read(reads)), InFlight::Read(topics)))
    }

    fn write(&mut self, now: Micros) -> Option<(Request, InFlight)> {
        let op = (now >= self.next.write).then(|| self.history.next_op(now))??;
        self.read_last = false;
        Some((self.call(op), InFlight::Other))
    }

    fn call(&mut self, op: Op) -> Request {
        self.caller.number += 1;
        Request::Call(self.caller.clone(), op)
    }
}
