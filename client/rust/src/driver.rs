//! Drives a client's core with sockets and a timer.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::atomic::Ordering;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use futures_util::future::BoxFuture;
use futures_util::{FutureExt, SinkExt, StreamExt};
use outrigger_client_core::{Client, ClientError, Event, Input, Output, Route};
use outrigger_proto as pb;
use outrigger_transport::{Link, LinkError, Url, dial};
use tokio::sync::mpsc::{Sender, UnboundedReceiver};
use tokio::time::{Sleep, sleep};
use tonic::Status;

use crate::options::JoinOptions;
use crate::seat::ask_for_seat;

enum Activity {
    Join(BoxFuture<'static, Result<pb::JoinResponse, Status>>),
    Dial(BoxFuture<'static, Result<Link, LinkError>>),
    Talk(Link),
    Idle,
}

pub struct Driver {
    client: Client,
    options: JoinOptions,
    activity: Activity,
    timer: Pin<Box<Sleep>>,
    events: Sender<Event>,
    /// Each comes with the number of the visit that it is for. It is `None` once the caller has left.
    frames: Option<UnboundedReceiver<(u64, pb::ClientFrame)>>,
    visits_left: u64,
    /// Why the last join failed, and whether this run of failures has been logged.
    failure: Option<String>,
    has_warned: bool,
}

impl Driver {
    pub fn new(
        options: JoinOptions,
        events: Sender<Event>,
        frames: UnboundedReceiver<(u64, pb::ClientFrame)>,
    ) -> Self {
        let mut request = options.request.clone();
        if request.guest_key.is_empty() {
            request.guest_key = format!("{:032x}", rand::random::<u128>());
        }
        Self {
            client: Client::new(request, options.patience, rand::random(), Instant::now()),
            options,
            activity: Activity::Idle,
            timer: Box::pin(sleep(Duration::ZERO)),
            events,
            frames: Some(frames),
            visits_left: 0,
            failure: None,
            has_warned: false,
        }
    }

    pub async fn run(mut self) -> Result<(), ClientError> {
        loop {
            while let Some(output) = self.client.poll_output() {
                match output {
                    Output::Join(gateway, request) => self.join(gateway, request),
                    Output::Dial(route) => self.dial(route),
                    Output::HangUp => self.activity = Activity::Idle,
                    Output::Event(event) => {
                        self.visits_left += u64::from(matches!(event, Event::Left(_)));
                        let _ = self.events.send(event).await;
                    }
                    Output::Ended(ending) => return ending,
                }
            }
            match poll_fn(|cx| self.poll_input(cx)).await {
                Some(input) => self.client.handle(input, Instant::now()),
                None => self.client.handle_timeout(Instant::now()),
            }
        }
    }

    fn gateway(&self, number: usize) -> Url {
        self.options.gateways[number % self.options.gateways.len()].clone()
    }

    fn join(&mut self, gateway: usize, request: pb::JoinRequest) {
        if let Some(why) = self.failure.take().filter(|_| !self.has_warned) {
            tracing::warn!("cannot join yet: {why}; trying again");
            self.has_warned = true;
        }
        let asking = ask_for_seat(self.gateway(gateway), self.options.protocol, request);
        self.activity = Activity::Join(asking.boxed());
    }

    fn dial(&mut self, route: Route) {
        let url = match route {
            Route::Direct(url) => url.parse().unwrap_or_else(|_| self.gateway(0)),
            Route::Gateway(number) => self.gateway(number),
        };
        let protocol = self.options.protocol;
        self.activity = Activity::Dial(async move { dial(&url, protocol).await }.boxed());
    }

    /// Gives `None` when the timer is up.
    fn poll_input(&mut self, cx: &mut Context) -> Poll<Option<Input>> {
        while let Some(Poll::Ready(queued)) = self.frames.as_mut().map(|it| it.poll_recv(cx)) {
            match queued {
                Some((visit, _)) if visit != self.visits_left => {}
                Some((_, frame)) => return Poll::Ready(Some(Input::Send(frame))),
                None => {
                    self.frames = None;
                    return Poll::Ready(Some(Input::Leave));
                }
            }
        }
        // A link that cannot be written may still have a goodbye to read.
        let _ = self.poll_write(cx);
        if let Poll::Ready(input) = self.poll_activity(cx) {
            return Poll::Ready(Some(input));
        }
        let Some(deadline) = self.client.next_deadline() else { return Poll::Pending };
        // Each frame puts the deadline off, which is not worth resetting the timer for.
        if self.timer.is_elapsed() || self.timer.deadline() > deadline.into() {
            self.timer.as_mut().reset(deadline.into());
        }
        self.timer.poll_unpin(cx).map(|()| None)
    }

    fn poll_write(&mut self, cx: &mut Context) -> Poll<Result<(), LinkError>> {
        let Activity::Talk(Link { outgoing, .. }) = &mut self.activity else {
            return Poll::Pending;
        };
        loop {
            ready!(outgoing.poll_ready_unpin(cx))?;
            let Some(frame) = self.client.poll_frame() else {
                return outgoing.poll_flush_unpin(cx);
            };
            self.options.traffic.sent.fetch_add(frame.len() as u64, Ordering::Relaxed);
            outgoing.start_send_unpin(frame)?;
        }
    }

    fn poll_activity(&mut self, cx: &mut Context) -> Poll<Input> {
        let (input, next) = match &mut self.activity {
            Activity::Idle => return Poll::Pending,
            Activity::Join(asking) => {
                let seat = ready!(asking.poll_unpin(cx));
                self.failure = seat.as_ref().err().map(|status| status.message().to_owned());
                self.has_warned &= seat.is_err();
                (Input::Seat(seat), Activity::Idle)
            }
            Activity::Dial(dialing) => match ready!(dialing.poll_unpin(cx)) {
                Ok(link) => (Input::LinkOpened, Activity::Talk(link)),
                Err(_) => (Input::LinkClosed, Activity::Idle),
            },
            Activity::Talk(link) => match ready!(link.incoming.poll_next_unpin(cx)) {
                Some(Ok(frame)) => {
                    self.options.traffic.received.fetch_add(frame.len() as u64, Ordering::Relaxed);
                    return Poll::Ready(Input::Frame(frame));
                }
                _ => (Input::LinkClosed, Activity::Idle),
            },
        };
        self.activity = next;
        Poll::Ready(input)
    }
}
