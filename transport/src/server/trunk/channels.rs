//! The channels of a trunk, as a state machine with no I/O.
//!
//! A sender may be one window ahead of what the other end has passed on. So the trunk itself is always
//! read, and a player who does not read holds up nobody else.

use std::collections::VecDeque;
use std::task::{Context, Poll, Waker};

use bytes::Bytes;
use outrigger_proto::{self as pb, bundle};
use prost::Message;
use rustc_hash::FxHashMap;

const WINDOW_BYTES: i64 = 128 << 10;
/// What a frame takes of the window, beyond its bytes.
const FRAME_BYTES: i64 = 256;
/// A bundle takes no more frames once it has this many bytes.
const BUNDLE_BYTES: usize = 256 << 10;

#[derive(Default)]
struct Channel {
    arrived: VecDeque<Bytes>,
    /// How much has been taken from `arrived` since the other end was last given credit.
    taken: i64,
    /// How much has been sent that the other end has not given credit for.
    ahead: i64,
    /// The number of the last frame that it was sent, among all of the trunk's.
    last_frame: u64,
    is_closed_here: bool,
    is_closed_there: bool,
    reader: Option<Waker>,
    writer: Option<Waker>,
}

#[derive(Default)]
pub struct Channels {
    all: FxHashMap<u64, Channel>,
    last_id: u64,
    is_broken: bool,
    /// Encoded bundles that are full, and the one that is being filled.
    full: VecDeque<Bytes>,
    bundle: pb::Bundle,
    bundle_bytes: usize,
    /// The number of each frame in `bundle`, by where its bytes lie.
    shared: FxHashMap<(usize, usize), u64>,
    frames: u64,
}

/// The trunk has failed.
#[derive(Debug, PartialEq)]
pub struct Broken;

impl Channels {
    pub fn len(&self) -> usize {
        self.all.len()
    }

    pub fn open(&mut self) -> u64 {
        self.last_id += 1;
        self.all.insert(self.last_id, Channel::default());
        self.bundle.opened.push(self.last_id);
        self.last_id
    }

    /// Takes a bundle from the other end, and gives the channels that it opens. Whoever is waiting for
    /// it is added to `woken`.
    pub fn hear(&mut self, bundle: pb::Bundle, woken: &mut Vec<Waker>) -> Vec<u64> {
        self.all.extend(bundle.opened.iter().map(|id| (*id, Channel::default())));
        for bundle::Frame { frame, channels } in bundle.frames {
            for id in channels {
                let Some(channel) = self.all.get_mut(&id) else { continue };
                channel.arrived.push_back(frame.clone());
                woken.extend(channel.reader.take());
            }
        }
        for credit in bundle.credits {
            let Some(channel) = self.all.get_mut(&credit.channel) else { continue };
            channel.ahead -= credit.bytes as i64;
            woken.extend(channel.writer.take());
        }
        for id in bundle.closed {
            let Some(channel) = self.all.get_mut(&id) else { continue };
            channel.is_closed_there = true;
            woken.extend(channel.reader.take());
        }
        bundle.opened
    }

    /// What has arrived can still be read.
    pub fn break_off(&mut self, woken: &mut Vec<Waker>) {
        self.is_broken = true;
        woken.extend(
            self.all.values_mut().flat_map(|it| [it.reader.take(), it.writer.take()]).flatten(),
        );
    }

    pub fn is_broken(&self) -> bool {
        self.is_broken
    }

    pub fn poll_read(&mut self, id: u64, cx: &Context) -> Poll<Option<Bytes>> {
        let Some(channel) = self.all.get_mut(&id) else { return Poll::Ready(None) };
        let Some(frame) = channel.arrived.pop_front() else {
            channel.arrived.shrink_to(4);
            channel.reader = Some(cx.waker().clone());
            return if channel.is_closed_there || self.is_broken {
                Poll::Ready(None)
            } else {
                Poll::Pending
            };
        };
        channel.taken += FRAME_BYTES + frame.len() as i64;
        if channel.taken >= WINDOW_BYTES / 4 {
            let bytes = std::mem::take(&mut channel.taken) as u64;
            self.bundle.credits.push(bundle::Credit { channel: id, bytes });
        }
        Poll::Ready(Some(frame))
    }

    /// Is ready once no more can arrive, whether or not all that has is read.
    pub fn poll_ended(&mut self, id: u64, cx: &Context) -> Poll<()> {
        let open = self.all.get_mut(&id).filter(|it| !it.is_closed_there && !self.is_broken);
        let Some(channel) = open else { return Poll::Ready(()) };
        channel.reader.get_or_insert_with(|| cx.waker().clone());
        Poll::Pending
    }

    pub fn has_credit_to_give(&self) -> bool {
        !self.bundle.credits.is_empty()
    }

    pub fn poll_room(&mut self, id: u64, cx: &Context) -> Poll<Result<(), Broken>> {
        let channel = self.all.get_mut(&id).filter(|_| !self.is_broken).ok_or(Broken)?;
        if channel.ahead < WINDOW_BYTES {
            return Poll::Ready(Ok(()));
        }
        channel.writer = Some(cx.waker().clone());
        Poll::Pending
    }

    /// Channels that are given the very same bytes share one copy in the bundle.
    pub fn send(&mut self, id: u64, frame: Bytes) {
        let Some(channel) = self.all.get_mut(&id).filter(|it| !it.is_closed_here) else { return };
        channel.ahead += FRAME_BYTES + frame.len() as i64;
        let number = self.shared.entry((frame.as_ptr().addr(), frame.len())).or_default();
        if *number <= channel.last_frame {
            self.frames += 1;
            *number = self.frames;
            self.bundle_bytes += frame.len();
            self.bundle.frames.push(bundle::Frame { frame, channels: Vec::new() });
        }
        channel.last_frame = *number;
        let index = self.bundle.frames.len() - 1 - (self.frames - *number) as usize;
        self.bundle.frames[index].channels.push(id);
        self.bundle_bytes += size_of::<u64>();
        if self.bundle_bytes >= BUNDLE_BYTES {
            let full = self.seal();
            self.full.push_back(full);
        }
    }

    pub fn close(&mut self, id: u64) {
        if let Some(channel) = self.all.get_mut(&id)
            && !std::mem::replace(&mut channel.is_closed_here, true)
        {
            self.bundle.closed.push(id);
        }
    }

    pub fn forget(&mut self, id: u64) {
        self.close(id);
        self.all.remove(&id);
    }

    pub fn has_bundle(&self) -> bool {
        !self.full.is_empty() || self.bundle != pb::Bundle::default()
    }

    /// It may be an empty one.
    pub fn next_bundle(&mut self) -> Bytes {
        self.full.pop_front().unwrap_or_else(|| self.seal())
    }

    fn seal(&mut self) -> Bytes {
        self.shared.clear();
        self.bundle_bytes = 0;
        std::mem::take(&mut self.bundle).encode_to_vec().into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A gateway's end and a node's, with the channels 1 to `count`.
    fn ends(count: u64) -> (Channels, Channels) {
        let (mut gateway, mut node) = (Channels::default(), Channels::default());
        (0..count).for_each(|_| _ = gateway.open());
        carry(&mut gateway, &mut node);
        (gateway, node)
    }

    /// Returns how many bytes crossed.
    fn carry(from: &mut Channels, to: &mut Channels) -> usize {
        let mut bytes = 0;
        while from.has_bundle() {
            let bundle = from.next_bundle();
            bytes += bundle.len();
            to.hear(Message::decode(bundle).unwrap(), &mut Vec::new());
        }
        bytes
    }

    fn read(end: &mut Channels, id: u64) -> Vec<Bytes> {
        let next = || match end.poll_read(id, &Context::from_waker(Waker::noop())) {
            Poll::Ready(frame) => frame,
            Poll::Pending => None,
        };
        std::iter::from_fn(next).collect()
    }

    #[test]
    fn what_players_share_crosses_once_and_each_keeps_their_order() {
        let (mut gateway, mut node) = ends(100);
        let [a, b] = [1, 2].map(|byte| Bytes::from(vec![byte; 1000]));
        let order = |id| {
            if id == 50 {
                [b.clone(), a.clone(), a.clone()].to_vec()
            } else {
                [a.clone(), b.clone()].to_vec()
            }
        };
        (1..=100).for_each(|id| order(id).into_iter().for_each(|frame| node.send(id, frame)));
        assert!(carry(&mut node, &mut gateway) < 6000);
        (1..=100).for_each(|id| assert_eq!(read(&mut gateway, id), order(id)));
    }

    #[test]
    fn a_channel_that_is_not_read_fills_its_own_window_and_no_other() {
        let ((mut gateway, mut node), cx) = (ends(2), Context::from_waker(Waker::noop()));
        let (frame, mut heard) = (Bytes::from(vec![0; 4096]), 0);
        for _ in 0..1000 {
            for id in [1, 2] {
                if node.poll_room(id, &cx).is_ready() {
                    node.send(id, frame.clone());
                }
            }
            carry(&mut node, &mut gateway);
            heard += read(&mut gateway, 2).len();
            carry(&mut gateway, &mut node);
        }
        assert_eq!((read(&mut gateway, 1).len(), heard), (31, 1000));
        carry(&mut gateway, &mut node);
        assert!(node.poll_room(1, &cx).is_ready());
    }

    #[test]
    fn frames_are_read_before_a_close_or_a_break() {
        let ((mut gateway, mut node), cx) = (ends(2), Context::from_waker(Waker::noop()));
        [1, 2].into_iter().for_each(|id| node.send(id, "bye".into()));
        node.forget(1);
        carry(&mut node, &mut gateway);
        assert_eq!(
            (read(&mut gateway, 1), gateway.poll_read(1, &cx)),
            (vec!["bye".into()], Poll::Ready(None))
        );
        gateway.break_off(&mut Vec::new());
        assert_eq!(
            (read(&mut gateway, 2), gateway.poll_room(2, &cx)),
            (vec!["bye".into()], Poll::Ready(Err(Broken)))
        );
    }
}
