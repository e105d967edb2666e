//! The client's half of one visit, across the links that carry it.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use bytes::Bytes;
use outrigger_proto as pb;
use prost::Message;

/// The server is told what has been read after this many bytes, so that it can let go of them.
const ACK_BYTES: usize = 64 << 10;
/// On a slow link the server's pings are stuck behind its other frames, and it has to hear from the
/// client all the same.
const ACK_TIME: Duration = Duration::from_millis(3500);
/// How much may be waiting for the server to read it.
const BACKLOG_BYTES: usize = 16 << 20;

/// What a frame has completed.
pub enum Completed {
    Nothing,
    Tick(Box<pb::ServerFrame>),
    Goodbye(pb::Goodbye),
}

#[derive(Default)]
pub struct Visit {
    pub seat: pb::JoinResponse,
    resume_token: String,
    /// The frames of a tick that is not yet whole, merged.
    partial: pb::ServerFrame,
    /// The pieces of a frame that is not yet whole, joined.
    pieces: Vec<u8>,
    received: u64,
    /// When a reply was last called for.
    replied: Option<Instant>,
    unacknowledged_bytes: usize,
    /// A pong or an acknowledgement that is waiting to be sent.
    reply: Option<pb::ClientFrame>,
    /// The frames after the `acknowledged` ones.
    kept: VecDeque<Bytes>,
    kept_bytes: usize,
    acknowledged: u64,
    /// How many of the kept frames this link has carried. `None` until the server has said where to
    /// go on from.
    sent: Option<usize>,
}

impl Visit {
    pub fn new(seat: pb::JoinResponse) -> Self {
        Self { seat, ..Self::default() }
    }

    pub fn can_resume(&self) -> bool {
        !self.resume_token.is_empty()
    }

    /// The first frame of a new link.
    pub fn hello(&mut self) -> Bytes {
        (self.sent, self.reply) = (None, None);
        let hello = pb::Hello {
            protocol_version: pb::PROTOCOL_VERSION,
            ticket: if self.can_resume() { String::new() } else { self.seat.ticket.clone() },
            resumable: true,
            takes_pieces: true,
            resume_token: self.resume_token.clone(),
            received: self.received,
        };
        pb::ClientFrame { hello: Some(hello), ..Default::default() }.encode_to_vec().into()
    }

    /// Queues a frame with messages. Returns whether the backlog is still within its bound.
    pub fn push(&mut self, frame: pb::ClientFrame) -> bool {
        // A server counts only the frames that have messages.
        if !frame.messages.is_empty() {
            let frame = frame.encode_to_vec();
            self.kept_bytes += frame.len();
            self.kept.push_back(frame.into());
        }
        self.kept_bytes <= BACKLOG_BYTES
    }

    pub fn next_frame(&mut self) -> Option<Bytes> {
        if let Some(reply) = self.reply.take() {
            self.unacknowledged_bytes = 0;
            return Some(
                pb::ClientFrame { received: self.received, ..reply }.encode_to_vec().into(),
            );
        }
        let sent = self.sent.as_mut()?;
        self.kept.get(*sent).cloned().inspect(|_| *sent += 1)
    }

    pub fn handle_frame(
        &mut self,
        now: Instant,
        frame: Bytes,
    ) -> Result<Completed, prost::DecodeError> {
        let size = frame.len();
        self.partial.merge(frame)?;
        if let Some(goodbye) = self.partial.goodbye.take() {
            return Ok(Completed::Goodbye(goodbye));
        }
        if let Some(status) = self.partial.status.take() {
            self.replied = Some(now);
            self.handle_status(status);
            return Ok(Completed::Nothing);
        }
        self.received += 1;
        self.unacknowledged_bytes += size;
        if self.unacknowledged_bytes >= ACK_BYTES
            || self.replied.is_some_and(|at| now - at >= ACK_TIME)
        {
            self.replied = Some(now);
            self.reply.get_or_insert_default();
        }
        self.pieces.extend_from_slice(&std::mem::take(&mut self.partial.piece));
        if std::mem::take(&mut self.partial.is_last_piece) {
            self.partial.merge(Bytes::from(std::mem::take(&mut self.pieces)))?;
        }
        let is_whole = self.partial.tick != 0;
        Ok(if is_whole {
            Completed::Tick(Box::new(std::mem::take(&mut self.partial)))
        } else {
            Completed::Nothing
        })
    }

    fn handle_status(&mut self, status: pb::Status) {
        if !status.resume_token.is_empty() {
            self.resume_token = status.resume_token;
        }
        self.reply.get_or_insert_default().pong = status.ping;
        let sent = self.sent.get_or_insert(0);
        while self.acknowledged < status.received
            && let Some(frame) = self.kept.pop_front()
        {
            self.kept_bytes -= frame.len();
            self.acknowledged += 1;
            *sent = sent.saturating_sub(1);
        }
    }
}
