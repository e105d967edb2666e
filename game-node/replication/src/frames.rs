//! One update for one player, and how it is cut into frames.

use std::collections::VecDeque;

use bytes::{Bytes, BytesMut};
use outrigger_proto as pb;
use prost::Message;

/// Fragments are joined into a frame up to this size.
const FRAME_BYTES: usize = 64 << 10;
/// A larger fragment that others have too is a frame by itself. It then needs no copy for each of them, and
/// goes to their gateway once.
const JOINED_BYTES: usize = 512;

/// An encoded `ServerFrame` with no tick, which many players' frames may share.
#[derive(Clone, Debug)]
pub struct Fragment {
    pub bytes: Bytes,
    pub reliable: bool,
}

/// When an update left: the server's tick, and its Unix time.
#[derive(Clone, Copy, Debug, Default)]
pub struct Stamp {
    pub tick: u64,
    pub time_ms: u64,
}

impl Fragment {
    pub fn reliable(bytes: impl Into<Bytes>) -> Self {
        Self { bytes: bytes.into(), reliable: true }
    }

    /// About how much memory it holds on to.
    pub(crate) fn size(&self) -> usize {
        size_of::<Self>() + self.bytes.len()
    }

    fn stands_alone(&self) -> bool {
        self.bytes.len() > FRAME_BYTES
            || (self.bytes.len() > JOINED_BYTES && !self.bytes.is_unique())
    }
}

/// Yields an update's frames one at a time, so that shared fragments are copied only as a socket drains.
#[derive(Debug, Default)]
pub struct TickFrames {
    /// `None` until it is complete, and once the last frame is out.
    stamp: Option<Stamp>,
    fragments: VecDeque<Fragment>,
    bytes: usize,
    /// Whether its one fragment is the whole frame, tick and all.
    is_whole: bool,
}

impl TickFrames {
    pub fn new(stamp: Stamp) -> Self {
        Self { stamp: Some(stamp), fragments: VecDeque::new(), bytes: 0, is_whole: false }
    }

    pub fn push(&mut self, fragment: Fragment) {
        self.bytes += fragment.bytes.len();
        self.fragments.push_back(fragment);
    }

    /// Ends these players' updates. One frame then serves each run of them who have the same fragments, as
    /// in most ticks.
    pub fn complete<P>(players: &mut [P], stamp: Stamp, frames: impl Fn(&mut P) -> &mut Self) {
        let is_same = |a: &Fragment, b: &Fragment| std::ptr::eq::<[u8]>(&*a.bytes, &*b.bytes);
        let are_same = |a: &&mut Self, b: &&mut Self| {
            a.bytes <= FRAME_BYTES
                && a.fragments.len() == b.fragments.len()
                && a.fragments.iter().zip(&b.fragments).all(|(a, b)| is_same(a, b))
        };
        let mut all = Vec::from_iter(players.iter_mut().map(frames).filter(|it| !it.is_empty()));
        all.iter_mut().for_each(|frames| frames.stamp = Some(stamp));
        for run in all.chunk_by_mut(are_same).filter(|run| run.len() > 1) {
            let (count, size) = (run[0].fragments.len(), run[0].bytes);
            let frame = run[0].join(count, size);
            for frames in run {
                frames.fragments.clear();
                frames.fragments.push_back(Fragment { bytes: frame.clone(), reliable: true });
                (frames.stamp, frames.bytes, frames.is_whole) = (Some(stamp), frame.len(), true);
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.fragments.is_empty()
    }

    /// Whether its last frame has been taken.
    pub fn is_finished(&self) -> bool {
        self.stamp.is_none()
    }

    /// About how much memory the frames that have not been taken hold on to.
    pub fn size(&self) -> usize {
        size_of::<Self>() + self.bytes + self.fragments.len() * size_of::<Fragment>()
    }
}

impl Iterator for TickFrames {
    type Item = Bytes;

    fn next(&mut self) -> Option<Bytes> {
        self.stamp?;
        if self.is_whole {
            (self.stamp, self.bytes) = (None, 0);
            return self.fragments.pop_front().map(|fragment| fragment.bytes);
        }
        if let Some(large) = self.fragments.pop_front_if(|fragment| fragment.stands_alone()) {
            self.bytes -= large.bytes.len();
            return Some(large.bytes);
        }
        let (mut count, mut size) = (0, 0);
        for fragment in self.fragments.iter().take_while(|fragment| !fragment.stands_alone()) {
            if size + fragment.bytes.len() > FRAME_BYTES {
                break;
            }
            (count, size) = (count + 1, size + fragment.bytes.len());
        }
        Some(self.join(count, size))
    }
}

impl TickFrames {
    /// Makes a frame of the first `count` fragments, which have `size` bytes.
    fn join(&mut self, count: usize, size: usize) -> Bytes {
        /// Room for the stamp.
        const TRAILER_BYTES: usize = 20;
        let mut frame = BytesMut::with_capacity(size + TRAILER_BYTES);
        self.bytes -= size;
        for fragment in self.fragments.drain(..count) {
            frame.extend_from_slice(&fragment.bytes);
        }
        if let Some(Stamp { tick, time_ms }) = self.stamp.take_if(|_| self.fragments.is_empty()) {
            pb::ServerFrame { tick, time_ms, ..Default::default() }.encode_raw(&mut frame);
        }
        frame.freeze()
    }
}
