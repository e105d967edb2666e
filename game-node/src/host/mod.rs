//! One server's thread: it feeds the runtime its inputs, ticks it, and sends on what comes out.

mod fleet;
mod lifecycle;
mod outputs;
mod reload;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, Instant};

use outrigger_broker::{Broker, Delivery, Endpoint};
use outrigger_proto as pb;
use outrigger_runtime::{
    Admission, Clock, Fault, FleetAnswer, FleetCall, STACK_BYTES, Server, ServerConfig, SessionId,
};
use outrigger_store::{Link, Store};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::sync::oneshot;

use crate::hosted::{Hosted, Seat};
use crate::inspector::Inspector;
use crate::meters::{self, METERS};
use crate::overview::{Recent, Second};
use crate::session::{Debt, Outlet, Stamped};
use crate::uplink::{Gateways, News};
use crate::{LoadedGame, Output};
pub use lifecycle::Pace;
use lifecycle::{Lifecycle, Step};
use reload::Reload;

/// What a node's servers share.
pub struct Services {
    pub broker: Broker,
    pub store: Option<Store>,
    pub gateways: Gateways,
    pub news: Arc<News>,
    pub inspector: Inspector,
    pub recent: Recent,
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
        frame: Stamped,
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
    Browse(pb::BrowseRequest, oneshot::Sender<Option<pb::Browsed>>),
    Reload(Arc<LoadedGame>),
}

/// A player whom the runtime has been told of.
struct Guest {
    seat: Seat,
    outlet: Outlet,
    /// For `player.transferData`.
    data_json: String,
    has_hung_up: bool,
}

impl Guest {
    fn admission(&self) -> Admission {
        let Seat { session, identity, .. } = &self.seat;
        Admission {
            session: *session,
            identity: identity.clone(),
            data_json: self.data_json.clone(),
        }
    }
}

struct Host {
    runtime: Server,
    /// What the runtime was started with.
    config: ServerConfig,
    hosted: Arc<Hosted>,
    services: Arc<Services>,
    endpoint: Endpoint,
    store: Option<Link>,
    seats: HashMap<SessionId, Guest>,
    /// Players for whom seats are being found, or have been.
    moving: HashSet<SessionId>,
    lifecycle: Lifecycle,
    reload: Option<Reload>,
    second: Second,
}

/// Starts the thread. The receiver fails if the server ends by a fault rather than by closing.
pub fn spawn(
    hosted: Arc<Hosted>,
    services: Arc<Services>,
    game: Arc<LoadedGame>,
    purpose: Purpose,
    inputs: UnboundedReceiver<Input>,
) -> std::io::Result<oneshot::Receiver<()>> {
    let (closed, receiver) = oneshot::channel();
    let thread = std::thread::Builder::new().name(hosted.id.clone()).stack_size(STACK_BYTES);
    thread.spawn(move || {
        let (started, server) = (Instant::now(), hosted.id.clone());
        match Host::new(hosted, services, &game, purpose, started) {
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
        game: &LoadedGame,
        purpose: Purpose,
        now: Instant,
    ) -> Result<Self, Fault> {
        let settings = &game.places[&hosted.place];
        let lifecycle =
            Lifecycle::new(now, matches!(purpose, Purpose::Standing), settings.drain_grace);
        let config = ServerConfig {
            game: game.game.clone(),
            place: settings.place.clone(),
            server_id: hosted.id.clone(),
            in_fleet: services.in_fleet,
            shares_errors: services.shares_errors,
            has_store: services.store.is_some(),
            data_json: if let Purpose::Private(request) = purpose {
                request.data_json
            } else {
                String::new()
            },
            seed: rand::random(),
            run: 0,
        };
        let (runtime, endpoint) = (
            Server::new(config.clone(), clock_at(Duration::ZERO))?,
            services.broker.endpoint(&hosted.id),
        );
        Ok(Self {
            runtime,
            config,
            store: services.store.as_ref().map(Store::link),
            hosted,
            services,
            endpoint,
            seats: HashMap::new(),
            moving: HashSet::new(),
            lifecycle,
            reload: None,
            second: Second::default(),
        })
    }

    fn run(mut self, mut inputs: UnboundedReceiver<Input>, started: Instant) {
        let mut due = started;
        loop {
            let (began, period) = (Instant::now(), self.config.game.limits.tick_period());
            // What arrives meanwhile is left for the next tick, so that no flood can hold this one up.
            for _ in 0..inputs.len() {
                inputs.try_recv().into_iter().for_each(|input| self.take(input));
            }
            self.hear_topics();
            self.store
                .iter_mut()
                .flat_map(Link::events)
                .for_each(|event| self.runtime.hear_store(event));
            let tick = self.runtime.tick(clock_at(due - started + period));
            self.send_on(tick);
            let now = Instant::now();
            METERS.tick_seconds.record(now - began);
            self.services.inspector.record_tick(now - began);
            self.second.record(&self.services.recent, &self.hosted, now - began, self.seats.len());
            *self.hosted.ticked.lock() = Some(now);
            if self.reload.is_some() {
                self.advance_reload(now, clock_at(due - started + period));
            } else if self.advance(now).is_break() {
                return self.end_runtime();
            }
            // Ticks that have been missed are skipped, and not run in a rush.
            due = now.max(due + period);
            std::thread::sleep(due - now);
        }
    }

    fn take(&mut self, input: Input) {
        let Some(input) = self.unless_reloading(input) else { return };
        match input {
            Input::Join(seat, outlet, data_json) => {
                let guest = Guest { seat: *seat, outlet, data_json, has_hung_up: false };
                self.runtime.join(guest.admission());
                self.seats.insert(guest.seat.session, guest);
            }
            Input::Messages { session, frame, .. } if frame.run == self.config.run => {
                self.runtime.receive(session, frame.tick, frame.messages)
            }
            Input::Messages { frame, .. } => {
                meters::count_dropped("gone", frame.messages.len() as u64)
            }
            Input::Latency(session, round_trip) => self.runtime.set_latency(session, round_trip),
            Input::Leave(session) => {
                self.seats.entry(session).and_modify(|guest| guest.has_hung_up = true);
                self.runtime.leave(session);
            }
            Input::Kick(session, goodbye) => self.runtime.kick(session, goodbye),
            Input::Answer(call, answer) => self.runtime.answer(call, answer),
            Input::Moved { party, seats, call } => self.moved(party, seats, call),
            Input::Audit => self.runtime.audit(),
            Input::Browse(request, reply) => drop(reply.send(self.runtime.browse(&request))),
            Input::Reload(game) => self.begin_reload(game),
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
