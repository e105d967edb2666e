//! What is on its way to one player, with a bound on how much that may be.

use std::collections::VecDeque;

use bytes::Bytes;
use outrigger_proto as pb;
use outrigger_replication::TickFrames;
use prost::Message;

/// With this much waiting, the player is disconnected.
const BACKLOG_BYTES: usize = 8 << 20;
/// A resumable client is sent no more than this ahead of what it has acknowledged.
const WINDOW_BYTES: usize = 4 << 20;
const FRAME_OVERHEAD: usize = 64;

#[derive(Debug, PartialEq)]
pub struct TooSlow;

#[derive(Default)]
pub struct Outflow {
    /// The tick that is being sent. It is outside the bounds, so a snapshot of any size gets through.
    current: Option<TickFrames>,
    takes_pieces: bool,
    /// What is left of a frame that is being sent in pieces.
    rest: Bytes,
    waiting: VecDeque<TickFrames>,
    waiting_bytes: usize,
    /// For a resumable client, the frames after the `acknowledged` ones.
    kept: Option<VecDeque<Bytes>>,
    kept_bytes: usize,
    acknowledged: u64,
    /// How many of the kept frames have been sent on this connection.
    sent: usize,
}

impl Outflow {
    pub fn new(resumable: bool, takes_pieces: bool) -> Self {
        Self { kept: resumable.then(VecDeque::new), takes_pieces, ..Self::default() }
    }

    pub fn push(&mut self, frames: TickFrames) -> Result<(), TooSlow> {
        if self.waiting_bytes > BACKLOG_BYTES {
            return Err(TooSlow);
        }
        if self.current.is_none() {
            self.current = Some(frames);
        } else {
            self.waiting_bytes += frames.size();
            self.waiting.push_back(frames);
        }
        Ok(())
    }

    /// About how many bytes the link has yet to take.
    pub fn unsent_bytes(&self) -> usize {
        self.waiting_bytes + self.current.as_ref().map_or(0, TickFrames::size) + self.rest.len()
    }

    pub fn next_frame(&mut self) -> Option<Bytes> {
        if let Some(again) = self.kept.as_ref().and_then(|kept| kept.get(self.sent)) {
            self.sent += 1;
            return Some(again.clone());
        }
        if self.kept_bytes > WINDOW_BYTES {
            return None;
        }
        let frame = if self.rest.is_empty() { self.begin_frame()? } else { self.next_piece() };
        if let Some(kept) = &mut self.kept {
            kept.push_back(frame.clone());
            self.kept_bytes += FRAME_OVERHEAD + frame.len();
            self.sent += 1;
        }
        Some(frame)
    }

    fn begin_frame(&mut self) -> Option<Bytes> {
        let frame = self.current.as_mut()?.next()?;
        if self.current.as_ref().is_some_and(TickFrames::is_finished) {
            self.current = self.waiting.pop_front();
            self.waiting_bytes -= self.current.as_ref().map_or(0, TickFrames::size);
        }
        if !self.takes_pieces || frame.len() <= pb::MAX_PIECE {
            return Some(frame);
        }
        self.rest = frame;
        Some(self.next_piece())
    }

    fn next_piece(&mut self) -> Bytes {
        let piece = self.rest.split_to(self.rest.len().min(pb::MAX_PIECE));
        let is_last_piece = self.rest.is_empty();
        pb::ServerFrame { piece, is_last_piece, ..Default::default() }.encode_to_vec().into()
    }

    /// Whether every frame has been sent on this connection.
    pub fn is_empty(&self) -> bool {
        self.current.is_none()
            && self.rest.is_empty()
            && self.kept.as_ref().is_none_or(|kept| self.sent == kept.len())
    }

    /// Lets go of the frames that the client has read.
    pub fn acknowledge(&mut self, received: u64) {
        while self.acknowledged < received
            && let Some(frame) = self.kept.as_mut().and_then(VecDeque::pop_front)
        {
            self.kept_bytes -= FRAME_OVERHEAD + frame.len();
            self.acknowledged += 1;
            self.sent = self.sent.saturating_sub(1);
        }
        // An idle player should not keep the room that a busy spell took.
        if let Some(kept) = self.kept.as_mut().filter(|kept| kept.is_empty()) {
            kept.shrink_to(4);
            self.waiting.shrink_to_fit();
        }
    }

    /// Goes on from the frame after the last that the client has read, if that one is still here.
    pub fn rewind(&mut self, received: u64) -> bool {
        let Some(kept) = &self.kept else { return false };
        let is_possible =
            (self.acknowledged..=self.acknowledged + kept.len() as u64).contains(&received);
        if is_possible {
            self.acknowledge(received);
            self.sent = 0;
        }
        is_possible
    }
}
