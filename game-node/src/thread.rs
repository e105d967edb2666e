//! One server's thread: it sleeps until something comes or a tick is due, gives that to the core, and
//! carries out what comes back. It has a runtime of its own, which watches its players' sockets.

use std::collections::{BTreeMap, HashMap};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use outrigger_node_core::{
    CallKey, Input, LoadedGame, Output, Run, ServerCore, ServerOptions, answer_fleet_call,
};
use outrigger_proto::VisitNumber;
use outrigger_runtime::{Machine, Profiler, STACK_BYTES};
use outrigger_store::StoreHandle;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::sync::oneshot;
use tokio::task::AbortHandle;
use tokio::time::{Sleep, sleep};
use tokio_util::task::task_tracker::TaskTrackerToken;

use crate::facilities::Facilities;
use crate::handle::{Command, Player, ServerHandle};
use crate::links::Links;
use crate::meters::{self, METERS};
use crate::post::PostOffice;
use crate::recent::SampleRecorder;
use crate::topics::Topics;

struct Driver {
    core: ServerCore,
    handle: Arc<ServerHandle>,
    facilities: Arc<Facilities>,
    commands: UnboundedReceiver<Command>,
    topics: Topics,
    post: PostOffice,
    stores: BTreeMap<Run, StoreHandle>,
    players: HashMap<VisitNumber, Player>,
    links: Links,
    timer: Pin<Box<Sleep>>,
    profiler: Option<Arc<Profiler>>,
    open_calls: BTreeMap<CallKey, AbortHandle>,
    samples: SampleRecorder,
    tick_seconds: metrics::Histogram,
    /// Is told how the server ends, and is `None` from then on.
    ending: Option<oneshot::Sender<Result<(), String>>>,
    /// Keeps the node from ending before this server has saved.
    saving: Option<TaskTrackerToken>,
}

/// Runs the server on a thread of its own, until it ends or fails for the reason that is given. The
/// thread may then go on for a while, to save what the scripts have left and to deliver goodbyes.
pub async fn run(
    handle: Arc<ServerHandle>,
    commands: UnboundedReceiver<Command>,
    facilities: Arc<Facilities>,
    game: Arc<LoadedGame>,
) -> Result<(), String> {
    let (ended, ending) = oneshot::channel();
    let thread =
        std::thread::Builder::new().name(handle.listing.id.to_string()).stack_size(STACK_BYTES);
    let spawned = thread.spawn(move || {
        let runtime = match tokio::runtime::Builder::new_current_thread()
            .enable_all()
            // A server whose ticks overrun never sleeps, and must still hear its sockets.
            .event_interval(2)
            .max_io_events_per_tick(4096)
            .build_local(Default::default())
        {
            Ok(runtime) => runtime,
            Err(error) => return drop(ended.send(Err(error.to_string()))),
        };
        let _inside = runtime.enter();
        let options = ServerOptions {
            in_fleet: facilities.in_fleet,
            shares_errors: facilities.shares_errors,
            has_store: facilities.store.is_some(),
            machine: Machine::real(rand::random()),
        };
        let mut driver = Driver {
            core: ServerCore::new(
                handle.listing.clone(),
                &game,
                options,
                Instant::now(),
                unix_time(),
            ),
            topics: Topics::new(&facilities.broker, &handle.listing.id),
            post: PostOffice::new(&facilities.broker),
            saving: facilities.store.as_ref().map(|store| store.hold_open()),
            tick_seconds: meters::tick_seconds(&handle.listing.place),
            links: Links::new(handle.clone()),
            timer: Box::pin(sleep(Duration::ZERO)),
            profiler: None,
            handle,
            facilities,
            commands,
            stores: BTreeMap::new(),
            players: HashMap::new(),
            open_calls: BTreeMap::new(),
            samples: SampleRecorder::default(),
            ending: Some(ended),
        };
        // Each source has a bound of its own. Tokio's budget would end a turn after 128 players.
        let work = tokio::task::unconstrained(std::future::poll_fn(move |cx| driver.poll(cx)));
        // As a task it is woken within the thread. Waking what `block_on` is given takes a system call.
        let _ = runtime.block_on(runtime.spawn_local(work));
    });
    spawned.map_err(|error| error.to_string())?;
    ending.await.unwrap_or_else(|_| Err("its thread has panicked".to_owned()))
}

impl Driver {
    /// Does all that can be done now. It is ready once nothing is left of the server.
    fn poll(&mut self, cx: &mut Context) -> Poll<()> {
        self.handle.wakes.begin();
        let now = Instant::now();
        let is_tick_due = self.core.is_tick_due(now);
        if is_tick_due {
            self.profiler = self.core.profiler();
            self.handle.profiler.lock().clone_from(&self.profiler);
        }
        self.profiler.iter().for_each(|it| it.set_busy(true));
        let has_inputs = self.take_inputs(now, is_tick_due, cx);
        if is_tick_due {
            self.core.tick(now, unix_time());
        } else if has_inputs || self.core.next_deadline().is_some_and(|due| now >= due) {
            self.core.run_inputs(now, unix_time());
        }
        while let Some(output) = self.core.poll_output(Instant::now()) {
            self.carry_out(output, cx);
        }
        self.links.write();
        self.profiler.iter().for_each(|it| it.set_busy(false));
        self.rest(cx)
    }

    /// Returns whether there were any. What arrives meanwhile is left for the next turn, so that no flood can hold this one up.
    fn take_inputs(&mut self, now: Instant, is_tick_due: bool, cx: &mut Context) -> bool {
        let mut commands = Vec::new();
        let _ = self.commands.poll_recv_many(cx, &mut commands, usize::MAX);
        let mut count = commands.len();
        if count > 0 {
            // Only a receive that finds nothing arranges to be woken.
            cx.waker().wake_by_ref();
        }
        commands.into_iter().for_each(|commands| self.take_mail(commands, now));
        let mut hear = |input| {
            count += 1;
            self.core.handle(input, now);
        };
        // Ticks end with the scripts, and goodbyes must still be read.
        if is_tick_due || self.ending.is_none() {
            self.links.begin_tick(now, &mut hear);
        }
        self.links.read(now, &mut hear);
        for (run, store) in &mut self.stores {
            while let Poll::Ready(Some(event)) = store.poll_event(cx) {
                hear(Input::Store(*run, event));
            }
        }
        let has_post = self.post.feed(cx, |input| self.core.handle(Input::Post(input), now));
        self.topics.feed(&mut self.core, now) || has_post || count > 0
    }

    fn take_mail(&mut self, commands: Command, now: Instant) {
        match commands {
            Command::Input(input) => {
                if let Input::Answer(call, _) = &input {
                    self.open_calls.remove(call);
                }
                self.core.handle(input, now);
            }
            Command::Join(arrival, player, link) => {
                self.players.insert(arrival.visit, player);
                self.links.add(arrival.visit, link);
                self.core.handle(Input::Join(arrival), now);
            }
            Command::Browse(request, reply) => drop(reply.send(self.core.browse(&request))),
        }
    }

    /// Arranges to be woken by whatever comes next.
    fn rest(&mut self, cx: &mut Context) -> Poll<()> {
        let for_core = self.core.next_deadline();
        self.saving.take_if(|_| for_core.is_none());
        let Some(deadline) = for_core.into_iter().chain(self.links.next_deadline()).min() else {
            return Poll::Ready(());
        };
        if self.timer.deadline() != deadline.into() {
            self.timer.as_mut().reset(deadline.into());
        }
        let mut has_more = self.timer.as_mut().poll(cx).is_ready() || deadline <= Instant::now();
        has_more |= self.topics.has_arrived(&self.core, cx);
        if has_more {
            cx.waker().wake_by_ref();
        }
        self.handle.wakes.rest(cx);
        Poll::Pending
    }

    fn carry_out(&mut self, output: Output, cx: &Context) {
        let (facilities, id) = (&self.facilities, &self.handle.listing.id);
        match output {
            Output::Topics(changes) => self.topics.apply(changes),
            Output::Post(changes) => self.post.apply(changes),
            Output::RunEnded => self.topics = Topics::new(&facilities.broker, id),
            Output::Store(run, requests) => {
                if let Some(store) = &facilities.store {
                    let open = || {
                        // The next turn starts to listen to it.
                        cx.waker().wake_by_ref();
                        store.handle()
                    };
                    self.stores.entry(run).or_insert_with(open).send(requests);
                }
            }
            Output::StoreClosed(run) => drop(self.stores.remove(&run)),
            Output::Frames(all) => {
                for (visit, frames) in all {
                    self.links
                        .push(visit, frames, &mut |input| self.core.handle(input, Instant::now()));
                }
                self.links.write();
            }
            Output::Departed(visit, goodbye) => {
                if let Some((player, goodbye)) = self.players.remove(&visit).zip(goodbye) {
                    player.say_goodbye(goodbye);
                }
            }
            Output::Ask(call, request) => {
                let gateways = facilities.gateways.clone();
                let task = self.feed_back(async move {
                    Input::Answer(call, answer_fleet_call(&gateways, request).await)
                });
                self.open_calls.insert(call, task);
            }
            Output::Fetch(call, request) => {
                let task =
                    self.feed_back(
                        async move { Input::Answer(call, crate::web::fetch(request).await) },
                    );
                self.open_calls.insert(call, task);
            }
            Output::Cancel(call) => {
                self.open_calls.remove(&call).iter().for_each(AbortHandle::abort)
            }
            Output::FindSeats(id, request) => {
                let gateways = facilities.gateways.clone();
                self.feed_back(async move { Input::Seats(id, gateways.transfer(request).await) });
            }
            Output::Snippets(_) => {}
            Output::Report(report) => {
                facilities.report(id.as_str(), &self.handle.listing.place, report)
            }
            Output::Ticked(took) => {
                facilities.sum_up_repeats(Some(Instant::now()));
                self.tick_seconds.record(took);
                facilities.inspector.record_tick(took);
                self.samples.record(&facilities.recent, &self.handle.traffic, took);
            }
            Output::Condemned => METERS.sick_closes.increment(1),
            Output::CutShort { is_in_drain } => {
                _ = facilities.cut_short.fetch_or(is_in_drain, Ordering::Relaxed)
            }
            Output::Ended(ending) => {
                self.commands.close();
                while let Ok(commands) = self.commands.try_recv() {
                    self.take_mail(commands, Instant::now());
                }
                self.players.clear();
                self.ending.take().map(|ended| ended.send(ending));
            }
        }
    }

    /// Gives the core an input that takes a while to come.
    fn feed_back(&self, input: impl Future<Output = Input> + Send + 'static) -> AbortHandle {
        let handle = self.handle.clone();
        self.facilities.tokio.spawn(async move { handle.send(input.await) }).abort_handle()
    }
}

pub fn unix_time() -> Duration {
    std::time::UNIX_EPOCH.elapsed().unwrap_or_default()
}
