//! Tells from pings whether a player's link keeps up, and how much it takes when it does not.
//!
//! A ping waits in every buffer on the way behind what was sent before it. So its pong says that all of
//! that has arrived, and a late pong says that buffers which the server cannot see are filling.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use outrigger_replication::Room;

/// A ping follows this many bytes, about as often as a client says what it has read anyway.
const PING_BYTES: u64 = 48 << 10;
const MAX_PINGS: usize = 256;
/// How long frames may queue on a link. It is behind once a pong takes that much longer than the quickest has.
/// Its window is then what it carries in a round trip and that time.
const QUEUE_TIME: Duration = Duration::from_millis(500);
const MIN_WINDOW: u64 = 4 << 10;
/// It is also behind once this much has been waiting for its socket for half that time.
const CONGESTED_BYTES: usize = 256 << 10;
/// It keeps up again when its pongs have been prompt for this long.
const RECOVERY_TIME: Duration = Duration::from_secs(2);

struct Ping {
    number: u32,
    at: Instant,
    /// How many bytes went ahead of it.
    after: u64,
}

#[derive(Default)]
pub struct Pace {
    /// Bytes in all: handed to the link, ahead of the last ping, and known to have arrived.
    sent: u64,
    pinged: u64,
    confirmed: u64,
    last_ping: u32,
    unanswered: VecDeque<Ping>,
    last_pong: Option<Instant>,
    /// Of this link's round trips.
    quickest: Option<Duration>,
    congested_since: Option<Instant>,
    behind: Option<Box<Behind>>,
    has_news: bool,
}

struct Behind {
    window: u64,
    /// What each recent pong has confirmed.
    arrivals: VecDeque<(Instant, u64)>,
    last_slow: Instant,
}

impl Pace {
    pub fn count(&mut self, bytes: usize) {
        self.sent += bytes as u64;
    }

    /// `is_idle` says that nothing else is waiting to be sent.
    pub fn wants_ping(&self, is_idle: bool) -> bool {
        let unpinged = self.sent - self.pinged;
        self.last_pong.is_some()
            && match &self.behind {
                Some(behind) => unpinged > if is_idle { 0 } else { behind.window / 4 },
                None => unpinged >= PING_BYTES,
            }
    }

    /// Gives the ping's number.
    pub fn ping(&mut self, now: Instant) -> u32 {
        (self.last_ping, self.pinged) = (self.last_ping.wrapping_add(1).max(1), self.sent);
        if self.unanswered.len() == MAX_PINGS {
            self.unanswered.pop_front();
        }
        self.unanswered.push_back(Ping { number: self.last_ping, at: now, after: self.sent });
        self.last_ping
    }

    /// Gives the round trip, unless that ping is not waiting for an answer.
    pub fn pong(&mut self, now: Instant, number: u32) -> Option<Duration> {
        let index = self.unanswered.iter().position(|it| it.number == number)?;
        let ping = self.unanswered.drain(..=index).next_back()?;
        let (trip, bytes) =
            (now - ping.at, ping.after - std::mem::replace(&mut self.confirmed, ping.after));
        let quickest = *self.quickest.insert(self.quickest.map_or(trip, |it| it.min(trip)));
        let pause = self.last_pong.replace(now).map_or(trip, |at| trip.min(now - at));
        if let Some(behind) = &mut self.behind {
            let span = quickest + QUEUE_TIME;
            behind.arrivals.retain(|(at, _)| now - *at < span);
            // Bytes that have taken longer than the span count only in part.
            behind
                .arrivals
                .push_back((now, (bytes as f64 * span.div_duration_f64(pause.max(span))) as u64));
            behind.window = MIN_WINDOW.max(behind.arrivals.iter().map(|(_, bytes)| bytes).sum());
            if trip > quickest + QUEUE_TIME / 2 {
                behind.last_slow = now;
            }
            self.has_news = true;
            self.behind.take_if(|it| now - it.last_slow >= RECOVERY_TIME);
        }
        Some(trip)
    }

    /// What was on its way is lost or has arrived, and the next link may take another route.
    pub fn end_link(&mut self) {
        self.quickest = None;
        self.unanswered.clear();
        (self.pinged, self.confirmed) = (self.sent, self.sent);
    }

    /// Hears that the server has used some of the room.
    pub fn pushed(&mut self) {
        self.has_news |= self.behind.is_some();
    }

    /// Gives the room, if the server has yet to hear of it.
    /// Call it only after reading all that the client has sent.
    pub fn poll_room(&mut self, now: Instant, unsent: usize) -> Option<Room> {
        let on_its_way = self.sent - self.confirmed;
        let waits = self.unanswered.front().zip(self.quickest);
        let is_late = on_its_way > MIN_WINDOW
            && waits.is_some_and(|(it, quickest)| now - it.at > quickest + QUEUE_TIME);
        self.congested_since =
            self.congested_since.or(Some(now)).filter(|_| unsent > CONGESTED_BYTES);
        let is_congested = self.congested_since.is_some_and(|at| now - at >= QUEUE_TIME / 2);
        if self.behind.is_none() && (is_late || is_congested) {
            let behind = Behind { window: MIN_WINDOW, arrivals: VecDeque::new(), last_slow: now };
            (self.behind, self.has_news) = (Some(behind.into()), true);
        } else if self.last_pong.is_none() && unsent == 0 {
            // All that can be known of a client that answers no ping is that its socket has taken everything.
            self.has_news |= self.behind.take().is_some();
        }
        let room =
            |it: &Behind| (it.window.saturating_sub(on_its_way) as usize).saturating_sub(unsent);
        std::mem::take(&mut self.has_news)
            .then(|| self.behind.as_deref().map(room).map_or(Room::Plenty, Room::Bytes))
    }
}
