//! One player's task, which moves frames between a link and the server's thread.

mod budget;
mod handshake;
mod outflow;
mod state;

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::task::{Context, Poll, Waker, ready};
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::{SinkExt, StreamExt};
use outrigger_proto::VisitNumber;
use outrigger_proto::{self as pb, goodbye::Reason};
use outrigger_runtime::{DropReason, LeaveReason};
use outrigger_transport::{Link, LinkError};
use outrigger_tree::Batch;
use parking_lot::Mutex;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::Sleep;

use crate::host::Input;
use crate::hosted::Hosted;
use crate::meters::{self, METERS};
use budget::Budget;
pub use budget::Debt;
pub use handshake::accept;
use handshake::{bad_ticket, refuse};
pub use state::Stamped;
use state::{Session, Timeout};

/// The timer is never set sooner than this, so that a deadline which cannot be met does not spin.
const LEAST_SLEEP: Duration = Duration::from_millis(100);

/// All is boxed, since each player's channel keeps room for 32 of these.
pub enum Command {
    Send(Box<Batch>),
    /// The player has left the game, and is to be told why.
    End(Box<pb::Goodbye>),
    /// The player is to leave the game.
    Evict(Box<pb::Goodbye>),
    Resume(Box<(Link, pb::Hello)>),
}

/// A session's task, as the server's thread shares it.
#[derive(Clone)]
pub struct Outlet(Arc<Mutex<Task>>);

impl Outlet {
    /// Writes a tick's batch from the calling thread, as far as the socket takes it at once. Waking
    /// the task for that would cost as much as the write. Hands the batch back if the task is busy.
    pub fn try_send(&self, batch: Batch) -> Result<(), Batch> {
        let Some(mut task) = self.0.try_lock().filter(|task| task.commands.is_empty()) else {
            return Err(batch);
        };
        task.push(batch);
        let waker = task.waker.clone();
        if let Poll::Ready(Err(_)) = task.poll_write(&mut Context::from_waker(&waker)) {
            task.disconnect();
            waker.wake();
        }
        Ok(())
    }

    async fn run(self) {
        let why = std::future::poll_fn(|cx| self.0.lock().poll(cx)).await;
        let mut task = self.0.lock();
        task.disconnect();
        task.commands.close();
        task.server.send(Input::Leave(task.id, why));
        task.server.forget_session(task.id);
    }
}

struct Task {
    id: VisitNumber,
    server: Arc<Hosted>,
    session: Session,
    link: Option<Link>,
    /// This is emptied whenever the task runs, even while the link is full or down.
    commands: UnboundedReceiver<Command>,
    timer: Pin<Box<Sleep>>,
    /// Wakes the task, whichever thread finds the socket full.
    waker: Waker,
    budget: Arc<Budget>,
}

impl Task {
    fn new(
        id: VisitNumber,
        server: Arc<Hosted>,
        session: Session,
        link: Link,
        commands: UnboundedReceiver<Command>,
    ) -> Self {
        let timer = Box::pin(tokio::time::sleep(Duration::ZERO));
        Self {
            id,
            server,
            session,
            link: Some(link),
            commands,
            timer,
            waker: Waker::noop().clone(),
            budget: Arc::default(),
        }
    }

    /// Does all that can be done now. It is ready once the session is over.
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
        if self.session.poll_timeout(now) == Some(Timeout::Disconnect) {
            self.disconnect();
        }
        if self.session.poll_timeout(now) == Some(Timeout::Over) {
            return Poll::Ready(LeaveReason::Dropped);
        }
        if self.timer.deadline() <= now.into() {
            self.timer.as_mut().reset(self.session.next_check(now).max(now + LEAST_SLEEP).into());
        }
        if self.timer.as_mut().poll(cx).is_ready() {
            cx.waker().wake_by_ref();
        }
        Poll::Pending
    }

    fn obey(&mut self, command: Command) {
        match command {
            Command::Send(batch) => self.push(*batch),
            Command::End(goodbye) => self.end(*goodbye),
            Command::Evict(goodbye) => self.server.send(Input::Kick(self.id, *goodbye)),
            Command::Resume(offer) => self.resume(offer.0, &offer.1),
        }
    }

    fn push(&mut self, batch: Batch) {
        match self.session.push(batch) {
            Ok(dropped) => meters::count_dropped(DropReason::Congested, dropped as u64),
            Err(goodbye) => self.expel(goodbye),
        }
    }

    fn resume(&mut self, link: Link, hello: &pb::Hello) {
        if self.session.resume(Instant::now(), hello) {
            METERS.resumes.increment(1);
            self.link = Some(link);
        } else {
            tokio::spawn(refuse(link, bad_ticket()));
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
        let received = match self.session.handle_frame(Instant::now(), frame.clone()) {
            Ok(received) => received,
            Err(goodbye) => {
                self.cut_off(goodbye);
                return false;
            }
        };
        if let Some(round_trip) = received.round_trip {
            self.server.send(Input::Latency(self.id, round_trip));
        }
        let _debt = self.budget.charge(frame.len(), received.stamped.messages.len());
        self.server.send(Input::Messages { session: self.id, frame: received.stamped, _debt });
        received.goodbye
    }

    fn poll_write(&mut self, cx: &mut Context) -> Poll<Result<(), LinkError>> {
        let Some(Link { outgoing, .. }) = &mut self.link else { return Poll::Pending };
        while !self.session.has_said_goodbye() {
            ready!(outgoing.poll_ready_unpin(cx))?;
            let Some(frame) = self.session.poll_frame(Instant::now()) else {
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
        self.session.disconnected(Instant::now());
    }

    /// Ends the session of a client whose frames cannot be read any further.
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
        if self.session.end(Instant::now(), goodbye) {
            meters::goodbyes(reason).increment(1);
        }
    }
}
