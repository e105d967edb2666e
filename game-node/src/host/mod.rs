//! One server's thread: it feeds the runtime its inputs, ticks it, and sends on what comes out.

mod closing;
mod fleet;
mod guest;
mod health;
mod inputs;
mod lifecycle;
mod moving;
mod outputs;
mod reload;
mod saving;
mod vitals;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use outrigger_broker::Endpoint;
use outrigger_proto as pb;
use outrigger_proto::VisitNumber;
use outrigger_runtime::{Clock, Fault, STACK_BYTES, Server, ServerConfig, thread_cpu_time};
use outrigger_store::{Store, StoreLink};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::sync::oneshot;

use crate::LoadedGame;
use crate::hosted::{Hosted, Phase};
use crate::meters::METERS;
use crate::overview::Second;
use crate::services::Services;
use guest::Guest;
use health::Retirement;
pub use inputs::Input;
use lifecycle::Lifecycle;
pub use lifecycle::{CLOSING_TIME, IDLE_TIME, Pace};
use reload::Reload;
use saving::{SAVING_INTERVAL, Saving};
use vitals::{Cost, Vitals};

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
    guests: HashMap<VisitNumber, Guest>,
    /// Players for whom seats are being found, or have been.
    moving: HashSet<VisitNumber>,
    started: Instant,
    lifecycle: Lifecycle,
    is_node_draining: bool,
    vitals: Vitals,
    retirement: Option<Retirement>,
    /// Whether it is closing for being sick, and so hears no topics and has no handlers on its ticks.
    is_relieved: bool,
    reload: Option<Reload>,
    /// The scripts from before each reload.
    saving: Saving,
    second: Second,
}

/// Runs the server on a thread of its own, and gives the phase in which it ends. The thread may then
/// go on for a while, to save what the scripts have left.
pub async fn run(
    hosted: Arc<Hosted>,
    services: Arc<Services>,
    game: Arc<LoadedGame>,
    purpose: Purpose,
    inputs: UnboundedReceiver<Input>,
) -> Phase {
    let ((ended, ending), id) = (oneshot::channel(), hosted.id.clone());
    let thread = std::thread::Builder::new().name(id.clone()).stack_size(STACK_BYTES);
    let spawned = thread.spawn(move || {
        let (started, server) = (Instant::now(), hosted.id.clone());
        let mut saving = Saving::default();
        let host = Host::new(hosted, services.clone(), &game, purpose, started);
        let _ = ended.send(host.map_err(|fault| fault.to_string()).and_then(|mut host| {
            let ran = host.run(inputs);
            saving = host.end();
            ran
        }));
        while !saving.is_done() {
            std::thread::sleep(SAVING_INTERVAL);
            saving.advance(&services, &server, clock_at(started.elapsed()));
        }
    });
    let ran = match spawned {
        Ok(_) => ending.await.unwrap_or_else(|_| Err("its thread has panicked".to_owned())),
        Err(error) => Err(error.to_string()),
    };
    let Err(why) = ran else { return Phase::Ended };
    tracing::error!(server = id, "the server has ended: {why}");
    METERS.failed_starts.increment(1);
    Phase::Failed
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
            server_id: pb::ServerId::new(&hosted.id),
            in_fleet: services.in_fleet,
            shares_errors: services.shares_errors,
            has_store: services.store.is_some(),
            data_json: if let Purpose::Private(request) = purpose {
                request.data_json
            } else {
                String::new()
            },
            machine: outrigger_runtime::Machine::real(rand::random()),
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
            guests: HashMap::new(),
            moving: HashSet::new(),
            started: now,
            lifecycle,
            is_node_draining: false,
            vitals: Vitals::default(),
            retirement: None,
            is_relieved: false,
            reload: None,
            saving: Saving::default(),
            second: Second::default(),
        })
    }

    fn run(&mut self, mut inputs: UnboundedReceiver<Input>) -> Result<(), String> {
        let (started, mut due) = (self.started, self.started);
        loop {
            let (began, period) = (Instant::now(), self.config.game.limits.tick_period());
            let cpu_before = thread_cpu_time();
            self.take_all(&mut inputs);
            let tick = self.runtime.tick(clock_at(due - started + period));
            self.send_on(tick);
            self.saving.advance(&self.services, &self.hosted.id, clock_at(due - started + period));
            let now = Instant::now();
            METERS.tick_seconds.record(now - began);
            self.services.inspector.record_tick(now - began);
            self.second.record(&self.services.recent, &self.hosted, now - began, self.guests.len());
            self.examine(
                now,
                Cost { took: now - began, cpu_time: thread_cpu_time() - cpu_before },
            )?;
            if self.reload.is_some() {
                self.advance_reload(now, clock_at(due - started + period))
                    .map_err(|it| it.to_string())?;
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
