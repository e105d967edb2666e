//! One player's visit, across the links that carry it, as a state machine with no I/O.

mod outflow;
mod pace;

use std::time::{Duration, Instant};

use bytes::Bytes;
use outrigger_proto::{self as pb, RESUME_TIME, goodbye::Reason};
use outrigger_replication::{Room, TickFrames};
use prost::Message;

use outflow::{Outflow, TooSlow};
use pace::Pace;

const STATUS_INTERVAL: Duration = Duration::from_secs(3);
/// A resumable client that says nothing for this long has lost its link.
const SILENCE: Duration = Duration::from_secs(8);
/// A client is told what has been read after this many bytes, so that it can let go of them.
const STATUS_BYTES: usize = 256 << 10;
/// How long a client has to read what is left, and its goodbye.
const PARTING_TIME: Duration = Duration::from_secs(30);

enum LinkState {
    Up { heard: Instant, next_status: Instant, is_new: bool, said_goodbye: bool },
    Down { since: Instant },
}

#[derive(Debug, PartialEq)]
pub enum Timeout {
    /// The link is dead, and the client may resume.
    Disconnect,
    Over,
}

/// A frame's messages, with the client's tick and the run of the game that they are for.
#[derive(Debug, Default)]
pub struct Stamped {
    pub run: u32,
    pub tick: u64,
    pub messages: Vec<pb::Message>,
}

/// What a frame brought.
#[derive(Debug, Default)]
pub struct Received {
    pub stamped: Stamped,
    pub round_trip: Option<Duration>,
    pub goodbye: bool,
}

pub struct Visit {
    /// `None` unless the client can resume.
    resume_token: Option<String>,
    link: LinkState,
    outflow: Outflow,
    /// How many frames with messages have been read, and their bytes since the last status.
    received: u64,
    unacknowledged_bytes: usize,
    pace: Pace,
    /// The goodbye, and until when to try to deliver it.
    ending: Option<(pb::Goodbye, Instant)>,
}

impl LinkState {
    fn new(now: Instant) -> Self {
        Self::Up { heard: now, next_status: now, is_new: true, said_goodbye: false }
    }
}

impl Visit {
    pub fn new(now: Instant, resume_token: Option<String>, takes_pieces: bool) -> Self {
        Self {
            outflow: Outflow::new(resume_token.is_some(), takes_pieces),
            resume_token,
            link: LinkState::new(now),
            received: 0,
            unacknowledged_bytes: 0,
            pace: Pace::default(),
            ending: None,
        }
    }

    /// Whether a new link may take the visit over.
    pub fn resume(&mut self, now: Instant, hello: &pb::Hello) -> bool {
        let is_theirs = self.resume_token.as_ref().is_some_and(|token| {
            subtle::ConstantTimeEq::ct_eq(token.as_bytes(), hello.resume_token.as_bytes()).into()
        });
        let resumed = is_theirs && self.outflow.rewind(hello.received);
        if resumed {
            self.link = LinkState::new(now);
            self.pace.end_link();
        }
        resumed
    }

    /// Does not hold it against the client that nothing has been read from it up to now.
    pub fn excuse_silence(&mut self, now: Instant) {
        if let LinkState::Up { heard, .. } = &mut self.link {
            *heard = now;
        }
    }

    pub fn disconnected(&mut self, now: Instant) {
        self.link = LinkState::Down { since: now };
        self.pace.end_link();
    }

    /// Gives the room for `Input::Room`, if that has changed. Call it after reading all that has come.
    pub fn poll_room(&mut self, now: Instant) -> Option<Room> {
        self.pace.poll_room(now, self.outflow.unsent_bytes())
    }

    pub fn push(&mut self, frames: TickFrames) -> Result<(), pb::Goodbye> {
        if self.ending.is_some() {
            return Ok(());
        }
        self.pace.pushed();
        self.outflow.push(frames).map_err(|TooSlow| {
            self.outflow = Outflow::default();
            pb::Goodbye::too_slow()
        })
    }

    /// Says goodbye after what has been pushed. Returns whether that is the first goodbye.
    pub fn end(&mut self, now: Instant, goodbye: pb::Goodbye) -> bool {
        let is_first = self.ending.is_none();
        self.ending.get_or_insert((goodbye, now + PARTING_TIME));
        is_first
    }

    pub fn handle_frame(&mut self, now: Instant, bytes: Bytes) -> Result<Received, pb::Goodbye> {
        let size = bytes.len();
        let frame = match pb::ClientFrame::decode(bytes) {
            Ok(frame) if frame.hello.is_some() => Err("only the first frame may be a hello"),
            Ok(frame) if frame.messages.len() > pb::MAX_FRAME_MESSAGES => {
                Err("a frame has too many messages")
            }
            decoded => decoded.map_err(|_| "a frame is malformed"),
        };
        let frame = frame.map_err(|why| pb::Goodbye::new(Reason::BadFrame, why))?;
        self.outflow.acknowledge(frame.received);
        if !frame.messages.is_empty() {
            self.received += 1;
            self.unacknowledged_bytes += size;
        }
        if let LinkState::Up { heard, next_status, .. } = &mut self.link {
            *heard = now;
            if self.resume_token.is_some() && self.unacknowledged_bytes > STATUS_BYTES {
                *next_status = now;
            }
        }
        let round_trip = self.pace.pong(now, frame.pong);
        Ok(Received {
            stamped: Stamped { run: frame.run, tick: frame.tick, messages: frame.messages },
            round_trip,
            goodbye: frame.goodbye,
        })
    }

    /// The next frame for the link.
    pub fn poll_frame(&mut self, now: Instant) -> Option<Bytes> {
        match self.link {
            LinkState::Down { .. } | LinkState::Up { said_goodbye: true, .. } => None,
            LinkState::Up { next_status, .. } if now >= next_status => self.status_frame(now),
            _ if self.pace.wants_ping(self.outflow.is_empty()) => self.status_frame(now),
            _ => (self.outflow.next_frame().inspect(|it| self.pace.count(it.len())))
                .or_else(|| self.goodbye_frame()),
        }
    }

    fn status_frame(&mut self, now: Instant) -> Option<Bytes> {
        let LinkState::Up { next_status, is_new, .. } = &mut self.link else { return None };
        *next_status = now + STATUS_INTERVAL;
        let resume_token =
            if *is_new { self.resume_token.clone().unwrap_or_default() } else { String::new() };
        *is_new = false;
        self.unacknowledged_bytes = 0;
        let status =
            pb::Status { ping: self.pace.ping(now), received: self.received, resume_token };
        Some(encode(pb::ServerFrame { status: Some(status), ..Default::default() }))
    }

    fn goodbye_frame(&mut self) -> Option<Bytes> {
        let (goodbye, _) = self.ending.as_ref().filter(|_| self.outflow.is_empty())?;
        let LinkState::Up { said_goodbye, .. } = &mut self.link else { return None };
        *said_goodbye = true;
        Some(encode(pb::ServerFrame { goodbye: Some(goodbye.clone()), ..Default::default() }))
    }

    pub fn has_said_goodbye(&self) -> bool {
        matches!(self.link, LinkState::Up { said_goodbye: true, .. })
    }

    /// Whether [`Visit::poll_frame`] has a frame that only time has brought about.
    pub fn is_status_due(&self, now: Instant) -> bool {
        matches!(self.link, LinkState::Up { next_status, said_goodbye: false, .. } if now >= next_status)
    }

    /// What time has brought about.
    pub fn poll_timeout(&self, now: Instant) -> Option<Timeout> {
        let can_resume = self.resume_token.is_some();
        match self.link {
            _ if self.ending.as_ref().is_some_and(|(_, deadline)| now >= *deadline) => {
                Some(Timeout::Over)
            }
            LinkState::Down { since } if !can_resume || now - since >= RESUME_TIME => {
                Some(Timeout::Over)
            }
            LinkState::Up { heard, .. } if can_resume && now - heard >= SILENCE => {
                Some(Timeout::Disconnect)
            }
            _ => None,
        }
    }
}

fn encode(frame: pb::ServerFrame) -> Bytes {
    frame.encode_to_vec().into()
}

#[cfg(test)]
mod tests;
