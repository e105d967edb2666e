//! One server's thread: it feeds the runtime its inputs, ticks it, and sends on what comes out.

mod closing;
mod fleet;
mod guest;
mod inputs;
mod lifecycle;
mod moving;
mod outputs;
mod reload;
mod saving;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use outrigger_broker::Endpoint;
use outrigger_proto as pb;
use outrigger_runtime::{Clock, Fault, STACK_BYTES, Server, ServerConfig, SessionId};
use outrigger_store::{Store, StoreLink};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::sync::oneshot;

use crate::LoadedGame;
use crate::hosted::Hosted;
use crate::meters::METERS;
use crate::overview::Second;
use crate::services::Services;
use guest::Guest;
pub use inputs::Input;
use lifecycle::Lifecycle;
pub use lifecycle::{CLOSING_TIME, Pace};
use reload::Reload;
use saving::{SAVING_INTERVAL, Saving};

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

struct Host {
    runtime: Server,
    /// What the runtime was started with.
    config: ServerConfig,
    hosted: Arc<Hosted>,
    services: Arc<Services>,
    endpoint: Endpoint,
    store: Option<StoreLink>,
    guests: HashMap<SessionId, Guest>,
    /// Players for whom seats are being found, or have been.
    moving: HashSet<SessionId>,
    lifecycle: Lifecycle,
    reload: Option<Reload>,
    /// The scripts from before each reload.
    saving: Saving,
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
        let mut saving = Saving::default();
        let ran =
            Host::new(hosted, services.clone(), &game, purpose, started).and_then(|mut host| {
                let ran = host.run(inputs, started);
                saving = host.end();
                ran
            });
        match ran {
            Ok(()) => _ = closed.send(()),
            Err(fault) => {
                tracing::error!(server, "the server cannot start: {fault}");
                drop(closed);
            }
        }
        while !saving.is_done() {
            std::thread::sleep(SAVING_INTERVAL);
            saving.advance(&services, &server, clock_at(started.elapsed()));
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
            cpu_time: || cpu_time::ThreadTime::now().as_duration(),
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
            guests: HashMap::new(),
            moving: HashSet::new(),
            lifecycle,
            reload: None,
            saving: Saving::default(),
            second: Second::default(),
        })
    }

    fn run(&mut self, mut inputs: UnboundedReceiver<Input>, started: Instant) -> Result<(), Fault> {
        let mut due = started;
        loop {
            let (began, period) = (Instant::now(), self.config.game.limits.tick_period());
            self.take_all(&mut inputs);
            let tick = self.runtime.tick(clock_at(due - started + period));
            self.send_on(tick);
            self.saving.advance(&self.services, &self.hosted.id, clock_at(due - started + period));
            let now = Instant::now();
            METERS.tick_seconds.record(now - began);
            self.services.inspector.record_tick(now - began);
            self.second.record(&self.services.recent, &self.hosted, now - began, self.guests.len());
            *self.hosted.ticked.lock() = Some(now);
            if self.reload.is_some() {
                self.advance_reload(now, clock_at(due - started + period))?;
            } else if self.advance(now).is_break() {
                return Ok(());
            }
            // Ticks that have been missed are skipped, and not run in a rush.
            due = now.max(due + period);
            std::thread::sleep(due - now);
        }
    }

    /// Lets go of everything but what has yet to be saved.
    fn end(mut self) -> Saving {
        self.saving.add(self.runtime, self.store);
        self.saving
    }
}

fn clock_at(elapsed: Duration) -> Clock {
    Clock { elapsed, unix: std::time::UNIX_EPOCH.elapsed().unwrap_or_default() }
}
