//! Keeps a player in the fleet, whatever happens to links, gateways and servers.

use std::sync::atomic::Ordering;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use futures_util::{SinkExt, StreamExt};
use outrigger_proto::{self as pb, RESUME_TIME, goodbye::Reason};
use outrigger_transport::{Link, LinkError, Url};
use prost::Message;
use tokio::sync::mpsc::{self, Receiver, Sender, UnboundedReceiver, UnboundedSender};
use tokio::task::JoinHandle;
use tokio::time::timeout;

use crate::joiner::{JoinOptions, Joiner};
use crate::stay::{Heard, Stay};

/// A server sends a status every three seconds, so a link that is silent for this long is dead.
const SILENCE: Duration = Duration::from_secs(7);
const PARTING_TIME: Duration = Duration::from_secs(2);
/// How many of the server's ticks may wait to be taken. Past that, the link is left unread.
const QUEUED_EVENTS: usize = 256;

#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    #[error("cannot join: {}", .0.message())]
    Join(tonic::Status),
    #[error("{0} is not a gateway's port for players")]
    NotAGateway(Url),
    #[error("disconnected: {}", .0.detail)]
    Dismissed(pb::Goodbye),
    #[error("disconnected: the client's scripts send more than the server takes")]
    Backlog,
    #[error("cannot go on: {0}")]
    Fault(String),
}

#[derive(Debug)]
pub enum Event {
    /// One whole tick. One with a `welcome` starts a new mirror: of a new server, or of a reloaded one.
    Tick(Box<pb::ServerFrame>),
    /// A dropped link has been replaced, and nothing was lost.
    Resumed,
    /// The stay on a server is over, and another will follow. It was lost if there is no goodbye.
    Left(Option<pb::Goodbye>),
}

/// The work goes on in a task of its own, so that pings are answered however busy the caller is.
pub struct Connection {
    events: Receiver<Event>,
    /// Each frame comes with the number of the stay that it is for.
    frames: UnboundedSender<(u64, pb::ClientFrame)>,
    stays_left: u64,
    /// From the last welcome that was taken.
    run: u32,
    task: JoinHandle<Result<(), ClientError>>,
}

impl Connection {
    pub fn open(options: JoinOptions) -> Self {
        let ((events, event_receiver), (frame_sender, frames)) =
            (mpsc::channel(QUEUED_EVENTS), mpsc::unbounded_channel());
        let task = Task {
            joiner: Joiner::new(options),
            stay: Stay::default(),
            stays_left: 0,
            events,
            frames,
        };
        Self {
            events: event_receiver,
            frames: frame_sender,
            stays_left: 0,
            run: 0,
            task: tokio::spawn(task.run()),
        }
    }

    /// `None` once the connection has ended for good; [`Connection::close`] then says why.
    pub async fn next(&mut self) -> Option<Event> {
        let event = self.events.recv().await;
        self.stays_left += u64::from(matches!(event, Some(Event::Left(_))));
        if let Some(Event::Tick(tick)) = &event {
            self.run = tick.welcome.as_ref().map_or(self.run, |welcome| welcome.run);
        }
        event
    }

    /// Sends messages to the server whose ticks [`Connection::next`] is giving.
    pub fn send(&self, frame: pb::ClientFrame) {
        let _ = self.frames.send((self.stays_left, pb::ClientFrame { run: self.run, ..frame }));
    }

    /// Sends what is queued, and says goodbye.
    pub async fn close(self) -> Result<(), ClientError> {
        let Self { events, frames, task, .. } = self;
        drop((events, frames));
        task.await.map_err(|error| ClientError::Fault(error.to_string()))?
    }
}

/// Why a link is no longer in use.
enum End {
    Dropped {
        was_heard: bool,
    },
    Goodbye(pb::Goodbye),
    /// The caller has closed the connection.
    Closed,
}

struct Task {
    joiner: Joiner,
    stay: Stay,
    stays_left: u64,
    events: Sender<Event>,
    frames: UnboundedReceiver<(u64, pb::ClientFrame)>,
}

impl Task {
    async fn run(mut self) -> Result<(), ClientError> {
        let mut next_seat = None;
        loop {
            let seat = match next_seat.take() {
                Some(seat) => seat,
                None => tokio::select! {
                    seat = self.joiner.join() => seat?,
                    () = self.events.closed() => return Ok(()),
                },
            };
            self.stay = Stay::new(seat);
            let goodbye = match self.see_out().await? {
                End::Closed => return Ok(()),
                End::Dropped { .. } => None,
                End::Goodbye(goodbye) => match goodbye.reason() {
                    Reason::Transferred | Reason::ServerClosed | Reason::BadTicket => Some(goodbye),
                    _ => return Err(ClientError::Dismissed(goodbye)),
                },
            };
            next_seat = goodbye.as_ref().and_then(|goodbye| goodbye.transfer.clone());
            self.stays_left += 1;
            let _ = self.events.send(Event::Left(goodbye)).await;
            if next_seat.is_none() {
                self.joiner.back_off().await;
            }
        }
    }

    /// Carries the stay over one link after another, until it ends or cannot be resumed in time.
    async fn see_out(&mut self) -> Result<End, ClientError> {
        let mut dropped = Instant::now();
        for attempt in 0.. {
            // A gateway can relay to any node, and knows whether that node is gone.
            let url = if attempt % 2 == 0 { self.stay.seat.url.as_str() } else { "" };
            let end = match self.joiner.dial(url).await {
                Ok(link) => self.converse(link).await?,
                Err(_) => End::Dropped { was_heard: false },
            };
            match end {
                End::Dropped { .. } if self.events.is_closed() => return Ok(End::Closed),
                End::Dropped { was_heard: true } => dropped = Instant::now(),
                End::Dropped { .. } if dropped.elapsed() < RESUME_TIME => {
                    self.joiner.back_off().await
                }
                end => return Ok(end),
            }
        }
        Ok(End::Dropped { was_heard: false })
    }

    async fn converse(&mut self, mut link: Link) -> Result<End, ClientError> {
        let (is_resuming, mut was_heard) = (self.stay.can_resume(), false);
        if link.outgoing.send(self.stay.hello()).await.is_err() {
            return Ok(End::Dropped { was_heard });
        }
        let end = loop {
            let exchanged =
                timeout(SILENCE, std::future::poll_fn(|cx| self.exchange(cx, &mut link))).await;
            let frame = match exchanged.unwrap_or(Ok(Err(End::Dropped { was_heard })))? {
                Ok(frame) => frame,
                Err(End::Dropped { .. }) => return Ok(End::Dropped { was_heard }),
                Err(end) => break end,
            };
            self.joiner.options.traffic.received.fetch_add(frame.len() as u64, Ordering::Relaxed);
            let event = match self
                .stay
                .handle_frame(Instant::now(), frame)
                .map_err(|it| ClientError::Fault(it.to_string()))?
            {
                Heard::Goodbye(goodbye) => break End::Goodbye(goodbye),
                Heard::Tick(tick) => Some(Event::Tick(tick)),
                Heard::Nothing => (is_resuming && !was_heard).then_some(Event::Resumed),
            };
            was_heard = true;
            self.joiner.reset_delay();
            if let Some(event) = event {
                let _ = self.events.send(event).await;
            }
        };
        let _ = timeout(PARTING_TIME, self.part(link, matches!(end, End::Closed))).await;
        Ok(end)
    }

    /// Sends all that can be sent, and gives the next frame or why there will be none.
    fn exchange(
        &mut self,
        cx: &mut Context,
        link: &mut Link,
    ) -> Poll<Result<Result<bytes::Bytes, End>, ClientError>> {
        while let Poll::Ready(queued) = self.frames.poll_recv(cx) {
            match queued {
                None => return Poll::Ready(Ok(Err(End::Closed))),
                Some((stay, frame)) if stay == self.stays_left => {
                    if !self.stay.push(frame) {
                        return Poll::Ready(Err(ClientError::Backlog));
                    }
                }
                Some(_) => {}
            }
        }
        // A link that cannot be written may still have a goodbye to read.
        let _ = self.poll_write(cx, link);
        let frame = ready!(link.incoming.poll_next_unpin(cx)).and_then(Result::ok);
        Poll::Ready(Ok(frame.ok_or(End::Dropped { was_heard: false })))
    }

    fn poll_write(&mut self, cx: &mut Context, link: &mut Link) -> Poll<Result<(), LinkError>> {
        loop {
            ready!(link.outgoing.poll_ready_unpin(cx))?;
            match self.stay.next_frame() {
                Some(frame) => {
                    self.joiner
                        .options
                        .traffic
                        .sent
                        .fetch_add(frame.len() as u64, Ordering::Relaxed);
                    link.outgoing.start_send_unpin(frame)?;
                }
                None => return link.outgoing.poll_flush_unpin(cx),
            }
        }
    }

    async fn part(&mut self, mut link: Link, send_queued: bool) -> Result<(), LinkError> {
        if send_queued {
            std::future::poll_fn(|cx| self.poll_write(cx, &mut link)).await?;
        }
        link.outgoing
            .send(pb::ClientFrame { goodbye: true, ..Default::default() }.encode_to_vec().into())
            .await?;
        while link.incoming.next().await.transpose()?.is_some() {}
        Ok(())
    }
}
