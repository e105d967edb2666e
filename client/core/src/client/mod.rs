//! Keeps a player in the fleet, whatever happens to links, gateways and servers.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use bytes::Bytes;
use outrigger_proto::{self as pb, RESUME_TIME, goodbye::Reason};
use prost::Message;
use tonic::Status;

use crate::joining::Joining;
use crate::visit::{Completed, Visit};

/// A server sends a status every three seconds, so a link that is silent for this long is dead.
const SILENCE: Duration = Duration::from_secs(7);
const PARTING_TIME: Duration = Duration::from_secs(2);

#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    #[error("cannot join: {}", .0.message())]
    Join(Status),
    #[error("disconnected: {}", .0.detail)]
    Dismissed(pb::Goodbye),
    #[error("disconnected: the client sends more than the server takes")]
    Backlog,
    #[error("cannot go on: {0}")]
    Fault(String),
}

#[derive(Debug)]
pub enum Event {
    /// One whole tick. One with a `welcome` starts a new mirror: of a new server, or of a reloaded one.
    Tick(Box<pb::ServerFrame>),
    /// The link has dropped, and has brought nothing since this time.
    Disconnected(Instant),
    /// A dropped link has been replaced, and nothing was lost.
    Resumed,
    /// The visit to a server is over, and another will follow. It was lost if there is no goodbye.
    Left(Option<pb::Goodbye>),
}

pub enum Input {
    /// The answer to [`Output::Join`]. A gateway that cannot be reached counts as `UNAVAILABLE`.
    Seat(Result<pb::JoinResponse, Status>),
    LinkOpened,
    /// The link has ended, or could not be opened.
    LinkClosed,
    Frame(Bytes),
    /// Messages for the server, which are kept until it has read them.
    Send(pb::ClientFrame),
    /// If a link is up, sends what is queued and says goodbye. Otherwise it just ends.
    Leave,
}

/// Where to open a link. Take the gateway's number modulo how many there are.
#[derive(Debug, PartialEq)]
pub enum Route {
    Direct(String),
    Gateway(usize),
}

#[derive(Debug)]
pub enum Output {
    /// To be asked of the gateway with this number.
    Join(usize, pb::JoinRequest),
    Dial(Route),
    /// The link is to be dropped, with nothing more said of it.
    HangUp,
    Event(Event),
    Ended(Result<(), ClientError>),
}

enum Stage {
    WaitingToJoin(Instant),
    Joining,
    WaitingToDial(Instant),
    Dialing,
    Talking {
        heard: Instant,
        was_heard: bool,
        is_resuming: bool,
    },
    /// Goodbyes are being exchanged. `goodbye` is the server's, or `None` if the player is the one leaving.
    Parting {
        until: Instant,
        goodbye: Option<pb::Goodbye>,
        has_answered: bool,
    },
    Ended,
}

/// After each [`handle`](Self::handle) and [`handle_timeout`](Self::handle_timeout), take all that
/// [`poll_output`](Self::poll_output) gives, and as much of [`poll_frame`](Self::poll_frame) as the
/// link has room for.
pub struct Client {
    joining: Joining,
    visit: Visit,
    stage: Stage,
    /// When the visit last had a link that worked.
    linked: Instant,
    /// How many links have been dialled for this visit.
    dials: u64,
    hello: Option<Bytes>,
    outputs: VecDeque<Output>,
}

impl Client {
    /// The first join is tried for as long as `patience`. The seed is for the delays between tries.
    pub fn new(request: pb::JoinRequest, patience: Duration, seed: u64, now: Instant) -> Self {
        let (visit, dials, hello, outputs) = Default::default();
        let joining = Joining::new(request, patience, seed, now);
        let mut client =
            Self { joining, visit, stage: Stage::Joining, linked: now, dials, hello, outputs };
        client.join();
        client
    }

    pub fn handle(&mut self, input: Input, now: Instant) {
        match (input, &mut self.stage) {
            (_, Stage::Ended) => {}
            (Input::Seat(Ok(seat)), Stage::Joining) => {
                self.joining.request.server_id.clear();
                self.begin_visit(seat, now);
            }
            (Input::Seat(Err(status)), Stage::Joining) => {
                match self.joining.goes_on_after(status.code(), now) {
                    true => self.stage = Stage::WaitingToJoin(now + self.joining.back_off()),
                    false => self.end(Err(ClientError::Join(status))),
                }
            }
            (Input::LinkOpened, Stage::Dialing) => {
                self.stage = Stage::Talking {
                    heard: now,
                    was_heard: false,
                    is_resuming: self.visit.can_resume(),
                };
                self.hello = Some(self.visit.hello());
            }
            (Input::LinkClosed, _) => self.lose_link(now),
            (Input::Frame(frame), Stage::Talking { .. }) => self.hear(frame, now),
            (Input::Send(frame), _) => {
                if !self.visit.push(frame) {
                    self.end(Err(ClientError::Backlog));
                }
            }
            (Input::Leave, Stage::Talking { .. }) => self.part(None, now),
            (Input::Leave, Stage::Parting { goodbye, .. })
                if goodbye.as_ref().is_none_or(is_final) => {}
            (Input::Leave, _) => self.end(Ok(())),
            (Input::Seat(_) | Input::LinkOpened | Input::Frame(_), _) => {}
        }
    }

    /// Give it the frames that have come first, so that a link which was left unread does not seem dead.
    pub fn handle_timeout(&mut self, now: Instant) {
        match self.stage {
            _ if self.next_deadline().is_none_or(|deadline| now < deadline) => {}
            Stage::WaitingToJoin(_) => self.join(),
            Stage::WaitingToDial(_) => self.dial(),
            _ => {
                self.outputs.push_back(Output::HangUp);
                self.lose_link(now);
            }
        }
    }

    pub fn poll_output(&mut self) -> Option<Output> {
        self.outputs.pop_front()
    }

    /// The next frame for the link.
    pub fn poll_frame(&mut self) -> Option<Bytes> {
        match &mut self.stage {
            Stage::Talking { .. } => self.hello.take().or_else(|| self.visit.next_frame()),
            Stage::Parting { goodbye, has_answered: has_answered @ false, .. } => {
                let queued = || self.hello.take().or_else(|| self.visit.next_frame());
                goodbye.is_none().then(queued).flatten().or_else(|| {
                    *has_answered = true;
                    Some(
                        pb::ClientFrame { goodbye: true, ..Default::default() }
                            .encode_to_vec()
                            .into(),
                    )
                })
            }
            _ => None,
        }
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        match self.stage {
            Stage::WaitingToJoin(until)
            | Stage::WaitingToDial(until)
            | Stage::Parting { until, .. } => Some(until),
            Stage::Talking { heard, .. } => Some(heard + SILENCE),
            Stage::Joining | Stage::Dialing | Stage::Ended => None,
        }
    }

    fn join(&mut self) {
        self.stage = Stage::Joining;
        self.outputs.push_back(Output::Join(self.joining.gateway, self.joining.request.clone()));
    }

    fn begin_visit(&mut self, seat: pb::JoinResponse, now: Instant) {
        (self.visit, self.linked, self.dials) = (Visit::new(seat), now, 0);
        self.dial();
    }

    /// Every other try is through a gateway, which can relay to any node and knows whether it is gone.
    fn dial(&mut self) {
        let route = match self.visit.seat.url.clone() {
            url if url.is_empty() || self.dials % 2 == 1 => Route::Gateway(self.joining.gateway),
            url => Route::Direct(url),
        };
        (self.stage, self.dials) = (Stage::Dialing, self.dials + 1);
        self.outputs.push_back(Output::Dial(route));
    }

    fn hear(&mut self, frame: Bytes, now: Instant) {
        let has_resumed =
            matches!(self.stage, Stage::Talking { was_heard: false, is_resuming: true, .. });
        self.stage = Stage::Talking { heard: now, was_heard: true, is_resuming: false };
        let event = match self.visit.handle_frame(now, frame) {
            Err(error) => return self.end(Err(ClientError::Fault(error.to_string()))),
            Ok(Completed::Goodbye(goodbye)) => return self.part(Some(goodbye), now),
            Ok(Completed::Tick(tick)) => Some(Event::Tick(tick)),
            Ok(Completed::Nothing) => has_resumed.then_some(Event::Resumed),
        };
        self.joining.has_played |= matches!(event, Some(Event::Tick(_)));
        self.joining.reset_delay();
        self.outputs.extend(event.map(Output::Event));
    }

    fn part(&mut self, goodbye: Option<pb::Goodbye>, now: Instant) {
        self.stage = Stage::Parting { until: now + PARTING_TIME, goodbye, has_answered: false };
    }

    fn lose_link(&mut self, now: Instant) {
        match &mut self.stage {
            Stage::Talking { was_heard: true, heard, .. } => {
                let since = if now >= *heard + SILENCE { *heard } else { now };
                self.outputs.push_back(Output::Event(Event::Disconnected(since)));
                self.linked = now;
                self.dial();
            }
            Stage::Dialing | Stage::Talking { .. } if now - self.linked < RESUME_TIME => {
                self.stage = Stage::WaitingToDial(now + self.joining.back_off());
            }
            Stage::Dialing | Stage::Talking { .. } => self.move_on(None, now),
            Stage::Parting { goodbye, .. } => match goodbye.take() {
                None => self.end(Ok(())),
                Some(goodbye) if is_final(&goodbye) => {
                    self.end(Err(ClientError::Dismissed(goodbye)))
                }
                goodbye => self.move_on(goodbye, now),
            },
            _ => {}
        }
    }

    fn move_on(&mut self, goodbye: Option<pb::Goodbye>, now: Instant) {
        self.joining.began = now;
        let next_seat = goodbye.as_ref().and_then(|goodbye| goodbye.transfer.clone());
        self.outputs.push_back(Output::Event(Event::Left(goodbye)));
        match next_seat {
            Some(seat) => self.begin_visit(seat, now),
            None => self.stage = Stage::WaitingToJoin(now + self.joining.back_off()),
        }
    }

    fn end(&mut self, ending: Result<(), ClientError>) {
        self.stage = Stage::Ended;
        self.outputs.extend([Output::HangUp, Output::Ended(ending)]);
    }
}

fn is_final(goodbye: &pb::Goodbye) -> bool {
    !matches!(goodbye.reason(), Reason::Transferred | Reason::ServerClosed | Reason::BadTicket)
}

#[cfg(test)]
mod tests;
