//! One server's thread: it feeds the core its inputs, ticks it, and carries out what comes back.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use outrigger_node_core::{
    CallKey, Input, LoadedGame, Output, Run, ServerCore, ServerOptions, answer_fleet_call,
};
use outrigger_proto::VisitNumber;
use outrigger_runtime::{Machine, STACK_BYTES};
use outrigger_store::StoreHandle;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::sync::oneshot;
use tokio::task::AbortHandle;
use tokio_util::task::task_tracker::TaskTrackerToken;

use crate::handle::{Mail, Player, ServerHandle};
use crate::meters::{self, METERS};
use crate::recent::SampleRecorder;
use crate::services::Services;
use crate::topics::Topics;

struct Driver {
    core: ServerCore,
    handle: Arc<ServerHandle>,
    services: Arc<Services>,
    mail: UnboundedReceiver<Mail>,
    topics: Topics,
    stores: BTreeMap<Run, StoreHandle>,
    players: HashMap<VisitNumber, Box<Player>>,
    fleet_calls: BTreeMap<CallKey, AbortHandle>,
    samples: SampleRecorder,
    tick_seconds: metrics::Histogram,
    ended: Option<oneshot::Sender<Result<(), String>>>,
    /// Keeps the node from ending before this server has saved.
    _saving: Option<TaskTrackerToken>,
}

/// Runs the server on a thread of its own, until it ends or fails for the reason that is given. The
/// thread may then go on for a while, to save what the scripts have left.
pub async fn run(
    handle: Arc<ServerHandle>,
    mail: UnboundedReceiver<Mail>,
    services: Arc<Services>,
    game: Arc<LoadedGame>,
) -> Result<(), String> {
    let (ended, ending) = oneshot::channel();
    let thread =
        std::thread::Builder::new().name(handle.listing.id.to_string()).stack_size(STACK_BYTES);
    let spawned = thread.spawn(move || {
        let options = ServerOptions {
            in_fleet: services.in_fleet,
            shares_errors: services.shares_errors,
            has_store: services.store.is_some(),
            machine: Machine::real(rand::random()),
        };
        let driver = Driver {
            core: ServerCore::new(
                handle.listing.clone(),
                &game,
                options,
                Instant::now(),
                unix_time(),
            ),
            topics: Topics::new(&services.broker, &handle.listing.id),
            _saving: services.store.as_ref().map(|store| store.hold_open()),
            tick_seconds: meters::tick_seconds(&handle.listing.place),
            handle,
            services,
            mail,
            stores: BTreeMap::new(),
            players: HashMap::new(),
            fleet_calls: BTreeMap::new(),
            samples: SampleRecorder::default(),
            ended: Some(ended),
        };
        driver.run();
    });
    spawned.map_err(|error| error.to_string())?;
    ending.await.unwrap_or_else(|_| Err("its thread has panicked".to_owned()))
}

impl Driver {
    fn run(mut self) {
        while let Some(due) = self.core.next_deadline() {
            std::thread::sleep(due.saturating_duration_since(Instant::now()));
            let (now, profiler) = (Instant::now(), self.core.profiler());
            self.handle.profiler.lock().clone_from(&profiler);
            profiler.iter().for_each(|it| it.set_busy(true));
            self.take_inputs(now);
            self.core.tick(now, unix_time());
            while let Some(output) = self.core.poll_output(Instant::now()) {
                self.carry_out(output);
            }
            profiler.iter().for_each(|it| it.set_busy(false));
        }
    }

    fn take_inputs(&mut self, now: Instant) {
        // What arrives meanwhile is left for the next tick, so that no flood can hold this one up.
        for _ in 0..self.mail.len() {
            match self.mail.try_recv() {
                Ok(Mail::Input(input) | Mail::Charged { input, .. }) => {
                    if let Input::Answer(call, _) = &input {
                        self.fleet_calls.remove(call);
                    }
                    self.core.handle(input, now);
                }
                Ok(Mail::Join(arrival, player)) => {
                    self.players.insert(arrival.visit, player);
                    self.core.handle(Input::Join(arrival), now);
                }
                Ok(Mail::Browse(request, reply)) => drop(reply.send(self.core.browse(&request))),
                Err(_) => break,
            }
        }
        self.topics.feed(&mut self.core, now);
        for (run, store) in &mut self.stores {
            store.events().for_each(|event| self.core.handle(Input::Store(*run, event), now));
        }
    }

    fn carry_out(&mut self, output: Output) {
        let (services, id) = (&self.services, &self.handle.listing.id);
        match output {
            Output::Topics(changes) => self.topics.apply(changes),
            Output::RunEnded => self.topics = Topics::new(&services.broker, id),
            Output::Store(run, requests) => {
                if let Some(store) = &services.store {
                    self.stores.entry(run).or_insert_with(|| store.handle()).send(requests);
                }
            }
            Output::StoreClosed(run) => drop(self.stores.remove(&run)),
            Output::Frames(all) => {
                for (visit, frames) in all {
                    self.players.get(&visit).inspect(|player| player.send(frames));
                }
            }
            Output::Departed(visit, goodbye) => {
                if let Some((player, goodbye)) = self.players.remove(&visit).zip(goodbye) {
                    player.say_goodbye(goodbye);
                }
            }
            Output::Ask(call, request) => {
                let gateways = services.gateways.clone();
                let task = self.feed_back(async move {
                    Input::Answer(call, answer_fleet_call(&gateways, request).await)
                });
                self.fleet_calls.insert(call, task);
            }
            Output::Cancel(call) => {
                self.fleet_calls.remove(&call).iter().for_each(AbortHandle::abort)
            }
            Output::FindSeats(id, request) => {
                let gateways = services.gateways.clone();
                self.feed_back(async move { Input::Seats(id, gateways.transfer(request).await) });
            }
            Output::Snippets(_) => {}
            Output::Report(report) => services.report(&self.handle.listing, report),
            Output::Ticked(took) => {
                self.tick_seconds.record(took);
                services.inspector.record_tick(took);
                self.samples.record(&services.recent, &self.handle.traffic, took);
            }
            Output::Condemned => METERS.sick_closes.increment(1),
            Output::CutShort { is_in_drain } => {
                _ = services.cut_short.fetch_or(is_in_drain, Ordering::Relaxed)
            }
            Output::Ended(ending) => {
                self.mail.close();
                while self.mail.try_recv().is_ok() {}
                self.players.clear();
                self.ended.take().map(|ended| ended.send(ending));
            }
        }
    }

    /// Gives the core an input that takes a while to come.
    fn feed_back(&self, input: impl Future<Output = Input> + Send + 'static) -> AbortHandle {
        let handle = self.handle.clone();
        self.services.tokio.spawn(async move { handle.send(input.await) }).abort_handle()
    }
}

fn unix_time() -> Duration {
    std::time::UNIX_EPOCH.elapsed().unwrap_or_default()
}
