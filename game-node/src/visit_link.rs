//! One player's visit with the link that carries it now. The server's thread reads and writes that.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::task::{Context, Poll, Waker, ready};
use std::time::Instant;

use bytes::Bytes;
use futures_util::{SinkExt, StreamExt};
use outrigger_node_core::{Input, Timeout, Visit};
use outrigger_proto::{self as pb, VisitNumber, goodbye::Reason};
use outrigger_replication::TickFrames;
use outrigger_runtime::LeaveReason;
use outrigger_transport::{Link, LinkError};
use parking_lot::Mutex;
use tokio_util::task::task_tracker::TaskTrackerToken;

use crate::meters::{self, METERS};
use crate::recent::Traffic;

/// What one client may hand its server from one tick to the next. Past that, its link is left unread.
const TICK_BYTES: usize = 512 << 10;
/// Each frame and each message costs something beyond its bytes.
const FRAME_BYTES: usize = 1024;
const MESSAGE_BYTES: usize = 128;

/// Other threads have it only for a moment: to resume it, and to keep it alive through a long tick.
pub type SharedLink = Arc<Mutex<VisitLink>>;

pub struct VisitLink {
    id: VisitNumber,
    visit: Visit,
    link: Option<Link>,
    /// Has the server's thread attend to this visit.
    waker: Waker,
    traffic: Arc<Traffic>,
    /// The last tick after which anything was read, and how much.
    read: (u64, usize),
    is_over: bool,
    /// The node waits a moment for goodbyes to be delivered.
    _running: TaskTrackerToken,
}

#[derive(PartialEq)]
pub enum Reading {
    CaughtUp,
    /// It must be read again after the next tick.
    Throttled,
}

impl VisitLink {
    pub fn new(
        id: VisitNumber,
        visit: Visit,
        link: Link,
        waker: Waker,
        traffic: Arc<Traffic>,
        _running: TaskTrackerToken,
    ) -> Self {
        Self { id, visit, link: Some(link), waker, traffic, read: (0, 0), is_over: false, _running }
    }

    pub fn is_over(&self) -> bool {
        self.is_over
    }

    /// Gives `hear` what the client has sent. Only the server's thread may call it, as that takes the socket over.
    pub fn read(&mut self, now: Instant, tick: u64, hear: &mut impl FnMut(Input)) -> Reading {
        if self.read.0 != tick {
            self.read = (tick, 0);
        }
        while let Some(link) = &mut self.link {
            if self.read.1 >= TICK_BYTES {
                return Reading::Throttled;
            }
            link.adopt();
            match link.incoming.poll_next_unpin(&mut Context::from_waker(&self.waker)) {
                Poll::Pending => break,
                Poll::Ready(Some(Ok(frame))) => self.receive(now, frame, hear),
                Poll::Ready(Some(Err(LinkError::BadFrame(why)))) => {
                    self.cut_off(pb::Goodbye::new(Reason::BadFrame, why), hear);
                }
                Poll::Ready(_) => self.disconnect(now),
            }
        }
        self.check_time(now, hear);
        Reading::CaughtUp
    }

    pub fn push(&mut self, frames: TickFrames, hear: &mut impl FnMut(Input)) {
        if let Err(goodbye) = self.visit.push(frames) {
            self.expel(goodbye, hear);
        }
    }

    /// Hands the link as many frames as it has room for. Returns whether that needs a [`VisitLink::flush`].
    pub fn feed(&mut self, now: Instant) -> bool {
        match self.poll_feed(now) {
            Poll::Ready(Err(_)) => self.fail(now),
            Poll::Ready(Ok(())) => return true,
            Poll::Pending => {}
        }
        false
    }

    pub fn flush(&mut self, now: Instant) {
        let Some(Link { outgoing, .. }) = &mut self.link else { return };
        let cx = &mut Context::from_waker(&self.waker);
        let flushed = match self.visit.has_said_goodbye() {
            true => outgoing.poll_close_unpin(cx),
            false => outgoing.poll_flush_unpin(cx),
        };
        if let Poll::Ready(Err(_)) = flushed {
            self.fail(now);
        }
    }

    pub fn write(&mut self, now: Instant) {
        if self.feed(now) {
            self.flush(now);
        }
    }

    /// Notices a link that is slow or silent, and ends a visit whose time is up. Returns whether a status is due.
    pub fn check_time(&mut self, now: Instant, hear: &mut impl FnMut(Input)) -> bool {
        if let Some(room) = self.visit.poll_room(now) {
            hear(Input::Room(self.id, room));
        }
        if self.visit.poll_timeout(now) == Some(Timeout::Disconnect) {
            self.disconnect(now);
        }
        if self.visit.poll_timeout(now) == Some(Timeout::Over) {
            self.finish(now, LeaveReason::Dropped, hear);
        }
        self.visit.is_status_due(now)
    }

    /// Shows the client that the link works, while the server's thread is too busy to.
    pub fn keep_alive(&mut self, now: Instant) {
        self.visit.excuse_silence(now);
        self.write(now);
    }

    pub fn resume(&mut self, link: Link, hello: &pb::Hello) -> Result<(), Link> {
        if self.is_over || !self.visit.resume(Instant::now(), hello) {
            return Err(link);
        }
        METERS.resumes.increment(1);
        self.link = Some(link);
        self.greet();
        Ok(())
    }

    /// Sends a new link its first frame, and has the server's thread take it up.
    pub fn greet(&mut self) {
        self.write(Instant::now());
        self.waker.wake_by_ref();
    }

    /// Says goodbye after what has been pushed, unless the visit has had one or is over.
    pub fn end(&mut self, goodbye: pb::Goodbye) {
        let (reason, now) = (goodbye.reason(), Instant::now());
        if !self.is_over && self.visit.end(now, goodbye) {
            meters::goodbyes(reason).increment(1);
            self.write(now);
        }
    }

    fn receive(&mut self, now: Instant, frame: Bytes, hear: &mut impl FnMut(Input)) {
        let size = frame.len();
        METERS.bytes_received.increment(size as u64);
        self.traffic.received.fetch_add(size as u64, Ordering::Relaxed);
        let received = match self.visit.handle_frame(now, frame) {
            Ok(received) => received,
            Err(goodbye) => return self.cut_off(goodbye, hear),
        };
        self.read.1 += FRAME_BYTES + size + MESSAGE_BYTES * received.stamped.messages.len();
        if let Some(round_trip) = received.round_trip {
            hear(Input::Latency(self.id, round_trip));
        }
        if !received.stamped.messages.is_empty() {
            hear(Input::Messages(self.id, received.stamped));
        }
        if received.goodbye {
            self.finish(now, LeaveReason::Left, hear);
        }
    }

    fn poll_feed(&mut self, now: Instant) -> Poll<Result<(), LinkError>> {
        let Some(Link { outgoing, .. }) = &mut self.link else { return Poll::Pending };
        while !self.visit.has_said_goodbye() {
            ready!(outgoing.poll_ready_unpin(&mut Context::from_waker(&self.waker)))?;
            let Some(frame) = self.visit.poll_frame(now) else { break };
            METERS.bytes_sent.increment(frame.len() as u64);
            METERS.frames_sent.increment(1);
            self.traffic.sent.fetch_add(frame.len() as u64, Ordering::Relaxed);
            outgoing.start_send_unpin(frame)?;
        }
        Poll::Ready(Ok(()))
    }

    /// A client that cannot resume has then left, which the server's thread has to hear.
    fn fail(&mut self, now: Instant) {
        self.disconnect(now);
        self.waker.wake_by_ref();
    }

    fn disconnect(&mut self, now: Instant) {
        self.link = None;
        self.visit.disconnected(now);
    }

    fn finish(&mut self, now: Instant, why: LeaveReason, hear: &mut impl FnMut(Input)) {
        if !std::mem::replace(&mut self.is_over, true) {
            self.disconnect(now);
            hear(Input::Leave(self.id, why));
        }
    }

    /// Ends the visit of a client whose frames cannot be read any further.
    fn cut_off(&mut self, goodbye: pb::Goodbye, hear: &mut impl FnMut(Input)) {
        if let Some(link) = &mut self.link {
            link.incoming = futures_util::stream::pending().boxed();
        }
        self.expel(goodbye, hear);
    }

    fn expel(&mut self, goodbye: pb::Goodbye, hear: &mut impl FnMut(Input)) {
        hear(Input::Leave(self.id, goodbye.reason().into()));
        self.end(goodbye);
    }
}
