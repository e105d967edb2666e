//! What one player is sent for one tick, and how it is cut into frames.

use std::collections::VecDeque;

use bytes::{Bytes, BytesMut};
use outrigger_proto as pb;
use prost::Message;

/// Parts are joined into a frame up to this size. A larger part is a frame by itself.
const FRAME_BYTES: usize = 64 << 10;

/// An encoded `ServerFrame` with no tick, which many players' frames may share.
#[derive(Clone, Debug)]
pub struct Part {
    pub bytes: Bytes,
    pub reliable: bool,
}

/// Yields a tick's frames one at a time, so that shared parts are copied only as a socket drains.
#[derive(Debug)]
pub struct TickFrames {
    /// `None` once the last frame is out.
    tick: Option<u64>,
    parts: VecDeque<Part>,
    bytes: usize,
    /// Whether its one part is the whole frame, tick and all.
    is_whole: bool,
}

impl TickFrames {
    pub fn new(tick: u64) -> Self {
        Self { tick: Some(tick), parts: VecDeque::new(), bytes: 0, is_whole: false }
    }

    pub fn push(&mut self, part: Part) {
        self.bytes += part.bytes.len();
        self.parts.push_back(part);
    }

    /// Makes one frame serve each run of players who have the same parts, as most ticks' do.
    pub fn share_frames<K>(players: &mut [(K, Self)]) {
        let is_same = |a: &Part, b: &Part| a.reliable && std::ptr::eq::<[u8]>(&*a.bytes, &*b.bytes);
        let are_same = |(_, a): &(K, Self), (_, b): &(K, Self)| {
            a.bytes <= FRAME_BYTES
                && a.parts.len() == b.parts.len()
                && a.parts.iter().zip(&b.parts).all(|(a, b)| is_same(a, b))
        };
        for run in players.chunk_by_mut(are_same).filter(|run| run.len() > 1) {
            let tick = run[0].1.tick;
            let Some(frame) = run[0].1.next() else { continue };
            for (_, frames) in run {
                frames.parts.clear();
                frames.parts.push_back(Part { bytes: frame.clone(), reliable: true });
                (frames.tick, frames.bytes, frames.is_whole) = (tick, frame.len(), true);
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.parts.is_empty()
    }

    /// Whether its last frame has been taken.
    pub fn is_finished(&self) -> bool {
        self.tick.is_none()
    }

    /// About how much memory the frames that have not been taken hold on to.
    pub fn size(&self) -> usize {
        size_of::<Self>() + self.bytes + self.parts.len() * size_of::<Part>()
    }

    /// Drops the unreliable messages, and returns how many there were.
    pub fn drop_unreliable(&mut self) -> usize {
        let before = self.parts.len();
        self.parts.retain(|part| part.reliable);
        self.bytes = self.parts.iter().map(|part| part.bytes.len()).sum();
        before - self.parts.len()
    }
}

impl Iterator for TickFrames {
    type Item = Bytes;

    fn next(&mut self) -> Option<Bytes> {
        /// Room for the tick.
        const TRAILER_BYTES: usize = 11;
        let tick = self.tick?;
        if self.is_whole {
            (self.tick, self.bytes) = (None, 0);
            return self.parts.pop_front().map(|part| part.bytes);
        }
        if let Some(large) = self.parts.pop_front_if(|part| part.bytes.len() > FRAME_BYTES) {
            self.bytes -= large.bytes.len();
            return Some(large.bytes);
        }
        let mut frame = BytesMut::with_capacity(self.bytes.min(FRAME_BYTES) + TRAILER_BYTES);
        while let Some(part) =
            self.parts.pop_front_if(|part| frame.len() + part.bytes.len() <= FRAME_BYTES)
        {
            self.bytes -= part.bytes.len();
            frame.extend_from_slice(&part.bytes);
        }
        if self.parts.is_empty() {
            self.tick = None;
            frame
                .extend_from_slice(&pb::ServerFrame { tick, ..Default::default() }.encode_to_vec());
        }
        Some(frame.freeze())
    }
}
