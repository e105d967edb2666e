//! One server's thread: it feeds the runtime its inputs, ticks it, and sends on what comes out.

mod fleet;
mod lifecycle;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, Instant};

use outrigger_broker::{Broker, Delivery, Endpoint};
use outrigger_proto as pb;
use outrigger_runtime::{
    Admission, Clock, Fault, FleetAnswer, FleetCall, Report, STACK_BYTES, Server, ServerConfig,
    ServerTick, SessionId, TopicChanges,
};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::sync::oneshot;

use crate::hosted::{Hosted, Seat};
use crate::inspector::Inspector;
use crate::meters::{self, METERS};
use crate::session::{Command, Debt, Outlet};
use crate::uplink::{Gateways, News};
use crate::{LoadedGame, Output};
pub use lifecycle::Pace;
use lifecycle::{Lifecycle, Step};

/// What a node's servers share.
pub struct Services {
    pub game: Arc<LoadedGame>,
    pub broker: Broker,
    pub gateways: Gateways,
    pub news: Arc<News>,
    pub inspector: Inspector,
    pub output: Output,
    pub in_fleet: bool,
    pub shares_errors: bool,
    pub tokio: tokio::runtime::Handle,
    pub script_errors: AtomicU64,
    /// Whether a drain has closed a server before its `bindToClose` had finished.
    pub cut_short: AtomicBool,
}

pub enum Purpose {
    /// It stays open when it is empty.
    Standing,
    OnDemand,
    Private(pb::OpenRequest),
}

impl Purpose {
    pub fn invited(&self) -> Option<HashSet<String>> {
        if let Self::Private(request) = self {
            Some(request.player_ids.iter().cloned().collect())
        } else {
            None
        }
    }
}

pub enum Input {
    /// With the player's transfer data.
    Join(Box<Seat>, Outlet, String),
    Messages {
        session: SessionId,
        stamp: u64,
        messages: Vec<pb::Message>,
        _debt: Debt,
    },
    Latency(SessionId, Duration),
    Leave(SessionId),
    Kick(SessionId, pb::Goodbye),
    Answer(FleetCall, Result<FleetAnswer, String>),
    /// Seats have been found for a party, or not. A script may be waiting to hear.
    Moved {
        party: Vec<SessionId>,
        seats: Result<Vec<pb::JoinResponse>, String>,
        call: Option<FleetCall>,
    },
    Drain(Pace),
    Audit,
}

struct Host {
    runtime: Server,
    hosted: Arc<Hosted>,
    services: Arc<Services>,
    endpoint: Endpoint,
    seats: HashMap<SessionId, (Seat, Outlet)>,
    /// Players for whom seats are being found, or have been.
    moving: HashSet<SessionId>,
    lifecycle: Lifecycle,
}

/// Starts the thread. The receiver fails if the server ends by a fault rather than by closing.
pub fn spawn(
    hosted: Arc<Hosted>,
    services: Arc<Services>,
    purpose: Purpose,
    inputs: UnboundedReceiver<Input>,
) -> std::io::Result<oneshot::Receiver<()>> {
    let (closed, receiver) = oneshot::channel();
    let thread = std::thread::Builder::new().name(hosted.id.clone()).stack_size(STACK_BYTES);
    thread.spawn(move || {
        let (started, server) = (Instant::now(), hosted.id.clone());
        match Host::new(hosted, services, purpose, started) {
            Ok(host) => {
                host.run(inputs, started);
                let _ = closed.send(());
            }
            Err(fault) => tracing::error!(server, "the server cannot start: {fault}"),
        }
    })?;
    Ok(receiver)
}

impl Host {
    fn new(
        hosted: Arc<Hosted>,
        services: Arc<Services>,
        purpose: Purpose,
        now: Instant,
    ) -> Result<Self, Fault> {
        let lifecycle =
            Lifecycle::new(now, matches!(purpose, Purpose::Standing), hosted.settings.drain_grace);
        let config = ServerConfig {
            game: services.game.game.clone(),
            place: hosted.settings.place.clone(),
            server_id: hosted.id.clone(),
            in_fleet: services.in_fleet,
            shares_errors: services.shares_errors,
            data_json: if let Purpose::Private(request) = purpose {
                request.data_json
            } else {
                String::new()
            },
            seed: rand::random(),
        };
        let (runtime, endpoint) =
            (Server::new(config, clock_at(Duration::ZERO))?, services.broker.endpoint(&hosted.id));
        Ok(Self {
            runtime,
            hosted,
            services,
            endpoint,
            seats: HashMap::new(),
            moving: HashSet::new(),
            lifecycle,
        })
    }

    fn run(mut self, mut inputs: UnboundedReceiver<Input>, started: Instant) {
        let period = self.services.game.game.limits.tick_period();
        let mut due = started;
        loop {
            let began = Instant::now();
            // What arrives meanwhile is left for the next tick, so that no flood can hold this one up.
            for _ in 0..inputs.len() {
                inputs.try_recv().into_iter().for_each(|input| self.take(input));
            }
            self.hear_topics();
            let tick = self.runtime.tick(clock_at(due - started + period));
            self.send_on(tick);
            let now = Instant::now();
            METERS.tick_seconds.record(now - began);
            self.services.inspector.record_tick(now - began);
            *self.hosted.ticked.lock() = Some(now);
            if self.advance(now).is_break() {
                return;
            }
            // Ticks that have been missed are skipped, and not run in a rush.
            due = now.max(due + period);
            std::thread::sleep(due - now);
        }
    }

    fn take(&mut self, input: Input) {
        match input {
            Input::Join(seat, outlet, data_json) => {
                let (session, identity) = (seat.session, seat.identity.clone());
                self.runtime.join(Admission { session, identity, data_json });
                self.seats.insert(session, (*seat, outlet));
            }
            Input::Messages { session, stamp, messages, .. } => {
                self.runtime.receive(session, stamp, messages)
            }
            Input::Latency(session, round_trip) => self.runtime.set_latency(session, round_trip),
            Input::Leave(session) => self.runtime.leave(session),
            Input::Kick(session, goodbye) => self.runtime.kick(session, goodbye),
            Input::Answer(call, answer) => self.runtime.answer(call, answer),
            Input::Moved { party, seats, call } => self.moved(party, seats, call),
            Input::Audit => self.runtime.audit(),
            Input::Drain(pace) => self.lifecycle.drain(Instant::now(), pace),
        }
    }

    fn hear_topics(&mut self) {
        self.runtime.set_publish_room(self.services.broker.room());
        for delivery in self.endpoint.take() {
            match delivery {
                Delivery::Message { topic, from, payload } => {
                    self.runtime.hear(topic, payload, from)
                }
                Delivery::Gap(topic) => self.runtime.gap(topic),
            }
        }
    }

    fn send_on(&mut self, tick: ServerTick) {
        // A player who hears that something was published can then count on its being on its way.
        self.relay(tick.topics);
        for (session, batch) in tick.batches {
            if let Some((seat, outlet)) = self.seats.get(&session)
                && let Err(batch) = outlet.try_send(batch)
            {
                seat.send(Command::Send(Box::new(batch)));
            }
        }
        for (session, goodbye) in tick.departures {
            self.moving.remove(&session);
            if let (Some((seat, _)), Some(goodbye)) = (self.seats.remove(&session), goodbye) {
                seat.send(Command::End(Box::new(goodbye)));
            }
        }
        if let Some(info) = tick.info.filter(|info| *info != *self.hosted.info_json.lock()) {
            *self.hosted.info_json.lock() = info;
            self.hosted.news.changed();
        }
        tick.fleet.into_iter().for_each(|(call, request)| self.ask_fleet(call, request));
        self.report(tick.report);
    }

    fn relay(&mut self, changes: TopicChanges) {
        for (topic, is_subscribed) in changes.subscribed {
            match is_subscribed {
                true => self.endpoint.subscribe(topic.into()),
                false => self.endpoint.unsubscribe(&topic),
            }
        }
        for (topic, messages) in changes.published {
            self.endpoint.publish(topic.into(), messages);
        }
    }

    fn report(&self, report: Report) {
        METERS.script_errors.increment(report.errors);
        self.services.script_errors.fetch_add(report.errors, Ordering::Relaxed);
        report
            .dropped
            .into_iter()
            .for_each(|(why, count)| meters::count_dropped(why.label(), count));
        report.logs.into_iter().for_each(|log| (self.services.output)(&self.hosted.id, log));
    }

    fn advance(&mut self, now: Instant) -> std::ops::ControlFlow<()> {
        let hosted = self.hosted.clone();
        // The seats stay locked, so that nobody gets one on a server that has just decided to close.
        let mut seats = hosted.seats.lock();
        if seats.expire(now) {
            hosted.news.changed();
        }
        match self.lifecycle.step(now, seats.taken() == 0, self.runtime.is_closed()) {
            Step::Wait => {}
            Step::Announce => {
                seats.close();
                hosted.news.changed();
                self.runtime.announce_draining();
            }
            Step::MovePlayers => {
                drop(seats);
                self.evacuate();
            }
            Step::DismissPlayers => {
                seats.void_tickets(now);
                drop(seats);
                self.dismiss_all();
            }
            Step::Close => self.runtime.close(),
            Step::End { finished } => {
                if !finished {
                    tracing::error!(server = hosted.id, "bindToClose did not finish in time");
                    self.services
                        .cut_short
                        .fetch_or(self.lifecycle.is_draining(), Ordering::Relaxed);
                }
                return std::ops::ControlFlow::Break(());
            }
        }
        std::ops::ControlFlow::Continue(())
    }
}

fn clock_at(elapsed: Duration) -> Clock {
    Clock { elapsed, unix: std::time::UNIX_EPOCH.elapsed().unwrap_or_default() }
}
