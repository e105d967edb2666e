//! One player's task, which moves frames between a link and the server's thread.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::task::{Context, Poll, Waker, ready};
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::{SinkExt, StreamExt};
use outrigger_node_core::{Input, Timeout, Visit};
use outrigger_proto::{self as pb, VisitNumber, goodbye::Reason};
use outrigger_runtime::{DropReason, LeaveReason};
use outrigger_transport::{Link, LinkError};
use outrigger_tree::TickFrames;
use parking_lot::Mutex;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::Sleep;

use crate::handle::{Command, Mail, ServerHandle};
use crate::meters::{self, METERS};
use crate::read_budget::ReadBudget;

/// The timer is never set sooner than this, so that a deadline which cannot be met does not spin.
const LEAST_SLEEP: Duration = Duration::from_millis(100);

/// A visit's task, as the server's thread shares it.
#[derive(Clone)]
pub struct VisitTask(Arc<Mutex<Task>>);

impl VisitTask {
    pub fn new(
        id: VisitNumber,
        server: Arc<ServerHandle>,
        visit: Visit,
        link: Link,
        commands: UnboundedReceiver<Command>,
    ) -> Self {
        let (timer, waker) = (Box::pin(tokio::time::sleep(Duration::ZERO)), Waker::noop().clone());
        Self(Arc::new(
            Task {
                id,
                server,
                visit,
                link: Some(link),
                commands,
                timer,
                waker,
                budget: Arc::default(),
            }
            .into(),
        ))
    }

    /// Writes a tick's frames from the calling thread, as far as the socket takes them at once. Waking
    /// the task for that would cost as much as the write. Hands them back if the task is busy.
    pub fn try_send(&self, frames: TickFrames) -> Result<(), TickFrames> {
        let Some(mut task) = self.0.try_lock().filter(|task| task.commands.is_empty()) else {
            return Err(frames);
        };
        task.push(frames);
        let waker = task.waker.clone();
        if let Poll::Ready(Err(_)) = task.poll_write(&mut Context::from_waker(&waker)) {
            task.disconnect();
            waker.wake();
        }
        Ok(())
    }

    pub async fn run(self) {
        let why = std::future::poll_fn(|cx| self.0.lock().poll(cx)).await;
        let mut task = self.0.lock();
        task.disconnect();
        task.commands.close();
        task.server.send(Input::Leave(task.id, why));
        task.server.forget_visit(task.id);
    }
}

struct Task {
    id: VisitNumber,
    server: Arc<ServerHandle>,
    visit: Visit,
    link: Option<Link>,
    /// This is emptied whenever the task runs, even while the link is full or down.
    commands: UnboundedReceiver<Command>,
    timer: Pin<Box<Sleep>>,
    /// Wakes the task, whichever thread finds the socket full.
    waker: Waker,
    budget: Arc<ReadBudget>,
}

impl Task {
    /// Does all that can be done now. It is ready once the visit is over.
    fn poll(&mut self, cx: &mut Context) -> Poll<LeaveReason> {
        self.waker.clone_from(cx.waker());
        while let Poll::Ready(Some(command)) = self.commands.poll_recv(cx) {
            self.obey(command);
        }
        while let Poll::Ready(frame) = self.poll_read(cx) {
            match frame {
                Some(Ok(frame)) if self.receive(&frame) => return Poll::Ready(LeaveReason::Left),
                Some(Ok(_)) => {}
                Some(Err(LinkError::BadFrame(why))) => {
                    self.cut_off(pb::Goodbye::new(Reason::BadFrame, why))
                }
                _ => self.disconnect(),
            }
        }
        if let Poll::Ready(Err(_)) = self.poll_write(cx) {
            self.disconnect();
        }
        let now = Instant::now();
        if self.visit.poll_timeout(now) == Some(Timeout::Disconnect) {
            self.disconnect();
        }
        if self.visit.poll_timeout(now) == Some(Timeout::Over) {
            return Poll::Ready(LeaveReason::Dropped);
        }
        if self.timer.deadline() <= now.into() {
            self.timer.as_mut().reset(self.visit.next_check(now).max(now + LEAST_SLEEP).into());
        }
        if self.timer.as_mut().poll(cx).is_ready() {
            cx.waker().wake_by_ref();
        }
        Poll::Pending
    }

    fn obey(&mut self, command: Command) {
        match command {
            Command::Send(frames) => self.push(*frames),
            Command::End(goodbye) => self.end(*goodbye),
            Command::Evict(goodbye) => self.server.send(Input::Kick(self.id, *goodbye)),
            Command::Resume(offer) => self.resume(offer.0, &offer.1),
        }
    }

    fn push(&mut self, frames: TickFrames) {
        match self.visit.push(frames) {
            Ok(dropped) => meters::count_dropped(DropReason::Congested, dropped as u64),
            Err(goodbye) => self.expel(goodbye),
        }
    }

    fn resume(&mut self, link: Link, hello: &pb::Hello) {
        if self.visit.resume(Instant::now(), hello) {
            METERS.resumes.increment(1);
            self.link = Some(link);
        } else {
            tokio::spawn(refuse(link, pb::Goodbye::bad_ticket()));
        }
    }

    fn poll_read(&mut self, cx: &mut Context) -> Poll<Option<Result<Bytes, LinkError>>> {
        ready!(self.budget.poll_room(cx));
        self.link.as_mut().map_or(Poll::Pending, |link| link.incoming.poll_next_unpin(cx))
    }

    /// Returns whether the client has said goodbye.
    fn receive(&mut self, frame: &Bytes) -> bool {
        METERS.bytes_received.increment(frame.len() as u64);
        self.server.traffic.received.fetch_add(frame.len() as u64, Ordering::Relaxed);
        let received = match self.visit.handle_frame(Instant::now(), frame.clone()) {
            Ok(received) => received,
            Err(goodbye) => {
                self.cut_off(goodbye);
                return false;
            }
        };
        if let Some(round_trip) = received.round_trip {
            self.server.send(Input::Latency(self.id, round_trip));
        }
        let _charge = self.budget.charge(frame.len(), received.stamped.messages.len());
        self.server
            .post(Mail::Charged { input: Input::Messages(self.id, received.stamped), _charge });
        received.goodbye
    }

    fn poll_write(&mut self, cx: &mut Context) -> Poll<Result<(), LinkError>> {
        let Some(Link { outgoing, .. }) = &mut self.link else { return Poll::Pending };
        while !self.visit.has_said_goodbye() {
            ready!(outgoing.poll_ready_unpin(cx))?;
            let Some(frame) = self.visit.poll_frame(Instant::now()) else {
                return outgoing.poll_flush_unpin(cx);
            };
            METERS.bytes_sent.increment(frame.len() as u64);
            METERS.frames_sent.increment(1);
            self.server.traffic.sent.fetch_add(frame.len() as u64, Ordering::Relaxed);
            outgoing.start_send_unpin(frame)?;
        }
        outgoing.poll_close_unpin(cx)
    }

    fn disconnect(&mut self) {
        self.link = None;
        self.visit.disconnected(Instant::now());
    }

    /// Ends the visit of a client whose frames cannot be read any further.
    fn cut_off(&mut self, goodbye: pb::Goodbye) {
        if let Some(link) = &mut self.link {
            link.incoming = futures_util::stream::pending().boxed();
        }
        self.expel(goodbye);
    }

    fn expel(&mut self, goodbye: pb::Goodbye) {
        self.server.send(Input::Leave(self.id, goodbye.reason().into()));
        self.end(goodbye);
    }

    fn end(&mut self, goodbye: pb::Goodbye) {
        let reason = goodbye.reason();
        if self.visit.end(Instant::now(), goodbye) {
            meters::goodbyes(reason).increment(1);
        }
    }
}

pub async fn refuse(link: Link, goodbye: pb::Goodbye) {
    meters::goodbyes(goodbye.reason()).increment(1);
    outrigger_transport::refuse(link, goodbye).await;
}
