//! One running place: its scripts, its tree and its players.

mod delivery;
mod departures;
mod entrance;
mod fullness;
mod intake;
mod turns;
mod unheard;
mod urgency;

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use outrigger_proto::{self as pb, ServerId, VisitNumber};
use outrigger_replication::{Replicator, Room, TickFrames};
use outrigger_store_core as store;
use outrigger_tree::{InstanceId, Tree};

use crate::features::Features;
use crate::game::{Game, Place};
use crate::kernel::{Clock, Machine, Profiler};
use crate::outside::{CallError, CallId, Callee, Reply, Request};
use crate::players::{Arrival, LeaveReason};
use crate::report::{DropReason, Report};
use crate::side::{Fault, Role, Side};
use crate::snippets::{Snippet, SnippetOutcome};
use crate::topics::{PublishRoom, TopicChanges};
use delivery::Delivery;
use departures::Departures;
use entrance::Entrance;
pub use entrance::StartUp;
use fullness::Fullness;
use turns::Turns;
use unheard::{Item, Unheard};

/// How long closing waits for calls of services, and for writes to stores, which a script may never stop making.
const SETTLING_TIME: Duration = Duration::from_secs(15);

/// Answers are taken at most so often between two ticks, which paces a script that asks in a loop.
const ANSWER_ROUNDS: u32 = 8;

#[derive(Clone)]
pub struct ServerConfig {
    pub game: Arc<Game>,
    pub place: Place,
    pub server_id: ServerId,
    /// Whether `messaging:publish` reaches other servers.
    pub in_fleet: bool,
    /// Whether players are sent uncaught errors, files and lines included.
    pub shares_errors: bool,
    pub has_store: bool,
    /// For `game.reservedData`, or empty.
    pub data_json: String,
    /// How often this server's game has been reloaded.
    pub run: u32,
    pub machine: Machine,
}

/// What a tick gives out, or a run of inputs between two.
#[derive(Debug, Default)]
pub struct ServerTick {
    /// Each player's updates, in order.
    pub frames: Vec<(VisitNumber, TickFrames)>,
    /// The players who are gone, each with why unless they hung up.
    pub departures: Vec<(VisitNumber, Option<pb::Goodbye>)>,
    /// Each is to be given to [`Server::answer`], unless it is cancelled.
    pub requests: Vec<(CallId, Request)>,
    /// The JSON that `game.fleet:setInfo` was given.
    pub info: Option<String>,
    pub topics: TopicChanges,
    /// How other servers' requests have ended.
    pub outcomes: Vec<(u64, pb::outcome::Kind)>,
    pub snippets: Vec<SnippetOutcome>,
    pub report: Report,
}

/// How a server is doing, as of its last tick.
#[derive(Clone, Copy, Debug)]
pub struct Condition {
    pub start_up: StartUp,
    /// The bytes that count against the memory limit.
    pub memory: usize,
    pub is_out_of_memory: bool,
    /// Whether joiners have to wait for earlier ones to get the world.
    pub is_backed_up: bool,
    /// Whether a script has called `game:close`.
    pub wants_to_close: bool,
}

/// What has come from anywhere but a player or a topic.
enum Input {
    Answer(CallId, Result<Reply, CallError>),
    CommitDelayed,
    LocksLost,
    Draining,
}

/// Scripts run only in [`Server::tick`] and [`Server::run_inputs`]. Other methods keep what they are given
/// until then.
pub struct Server {
    features: Rc<Features>,
    entrance: Entrance,
    turns: Turns,
    departures: Departures,
    fullness: Fullness,
    inputs: Vec<Input>,
    on_topics: Unheard,
    /// Requests, and the answers of servers and services. No flood on a topic holds these up.
    exchanged: Unheard,
    /// How often answers have been taken since the last tick.
    answer_rounds: u32,
    delivery: Delivery,
    /// When [`Server::close`] was first called, and a call that is later than all those made by then.
    closing_since: Option<(Duration, CallId)>,
}

impl Server {
    pub fn new(config: ServerConfig, clock: Clock) -> Result<Self, Fault> {
        let ServerConfig {
            game,
            place,
            server_id,
            in_fleet,
            shares_errors,
            has_store,
            data_json,
            run,
            machine,
        } = config;
        let role = Role::Server { in_fleet, shares_errors, has_store };
        let side = Side {
            role,
            server_id,
            run,
            place: place.name.clone(),
            data_json,
            drops: Default::default(),
            game,
        };
        let delivery = Delivery::new(&side, &place, run);
        let features = Features::new(side, Tree::server(), machine, clock)?;
        *features.replication.replicator_mut() = Replicator::new(place.replication);
        Ok(Self {
            delivery,
            on_topics: Unheard::new(&features.kernel),
            exchanged: Unheard::new(&features.kernel),
            features: features.into(),
            entrance: Entrance::new(place),
            turns: Turns::default(),
            departures: Departures::default(),
            fullness: Fullness::default(),
            inputs: Vec::new(),
            answer_rounds: 0,
            closing_since: None,
        })
    }

    pub fn tick(&mut self, clock: Clock) -> ServerTick {
        self.begin_tick(clock);
        self.run_messages(true);
        self.features.store.run();
        self.step();
        self.flush()
    }

    /// Between two ticks, runs what has come, and gives out what should not wait for the next.
    pub fn run_inputs(&mut self, clock: Clock) -> ServerTick {
        if !self.entrance.has_run() {
            return ServerTick::default();
        }
        let features = &*self.features.clone();
        features.kernel.time.pass(clock);
        let has_answers = self.answer_rounds < ANSWER_ROUNDS && !self.inputs.is_empty();
        self.answer_rounds += u32::from(has_answers);
        features.run_between_ticks(|| {
            self.run_messages(has_answers);
            if has_answers {
                features.store.run();
            }
        });
        let frames = self.delivery.flush_early(features);
        if has_answers || features.store.is_waited_for() {
            features.store.flush();
        }
        let (requests, topics) = (features.outside.take_requests(), features.topics.take_changes());
        let outcomes = features.requests.take_outcomes();
        ServerTick { frames, requests, topics, outcomes, ..ServerTick::default() }
    }

    /// The time by which to call [`Server::run_inputs`] again, even if nothing has come.
    pub fn next_run(&self) -> Option<Duration> {
        self.delivery.due()
    }

    /// Moves the time on, and lets players out and in.
    fn begin_tick(&mut self, clock: Clock) {
        let features = &self.features;
        self.on_topics.begin_tick(&features.kernel);
        self.exchanged.begin_tick(&features.kernel);
        self.answer_rounds = 0;
        features.begin_tick(clock);
        self.entrance.run_scripts(features);
        self.departures.remove_departed(features, &mut self.turns);
        features.admission.advance();
        self.entrance.let_in(features);
        self.turns.begin_tick(features);
    }

    /// Runs the handlers of players' messages, and then those of topics and answers.
    fn run_messages(&mut self, with_answers: bool) {
        self.turns.run(&self.features);
        let is_starting = self.entrance.start_up == StartUp::Pending;
        self.on_topics.run(&self.features, is_starting);
        self.exchanged.run(&self.features, is_starting);
        // Answers are taken whatever the time, so that no flood on a topic holds up a save.
        if with_answers {
            self.inputs.drain(..).for_each(|input| input.run(&self.features));
        }
    }

    /// Runs what the passing of time brings: respawns, timers and `game.stepped`.
    fn step(&mut self) {
        let features = &self.features;
        features.players.bodies.respawn_due();
        if self.closing_since.is_some() {
            features.closing.run();
        }
        features.step();
        self.entrance.review(features);
        self.fullness.review(&features.kernel);
    }

    /// Gives out what has changed, and what scripts have sent and asked, since the last call.
    fn flush(&mut self) -> ServerTick {
        let features = &self.features;
        let frames = self.delivery.flush(features, self.turns.take_receipts(features));
        self.entrance.prepare(features);
        features.store.flush();
        ServerTick {
            frames,
            requests: features.outside.take_requests(),
            departures: self.departures.take(features),
            info: features.fleet.take_info(),
            topics: features.topics.take_changes(),
            outcomes: features.requests.take_outcomes(),
            snippets: features.snippets.take_outcomes(),
            report: features.take_report(),
        }
    }

    /// Ends the server's scripts, whether or not it has closed, and saves what they leave. From now
    /// on, call this in place of [`Server::tick`] until [`Server::has_saved`].
    pub fn end(&mut self, clock: Clock) -> ServerTick {
        let Features { kernel, outside, store, .. } = &*self.features;
        kernel.time.advance(clock);
        outside.end_scripts();
        store.end();
        let for_the_engine = |it: &Input| !matches!(it, Input::Draining);
        self.inputs.drain(..).filter(for_the_engine).for_each(|input| input.run(&self.features));
        store.run();
        store.flush();
        ServerTick {
            requests: outside.take_requests(),
            report: self.features.take_report(),
            ..ServerTick::default()
        }
    }

    pub fn join(&mut self, arrival: Arrival) {
        self.entrance.joining.push(self.features.players.roster.add(arrival));
    }

    /// The player's connection has ended. What they sent before still runs.
    pub fn leave(&mut self, visit: VisitNumber, why: LeaveReason) {
        self.player(visit).inspect(|player| self.features.players.roster.hang_up(*player, why));
    }

    pub fn kick(&mut self, visit: VisitNumber, goodbye: pb::Goodbye) {
        self.player(visit).inspect(|player| self.features.players.roster.dismiss(*player, goodbye));
    }

    pub fn set_latency(&mut self, visit: VisitNumber, round_trip: Duration) {
        self.player(visit).and_then(|it| {
            let now = Some(self.features.kernel.time.now());
            self.features
                .players
                .roster
                .with(it, |state| (state.latency, state.ponged) = (round_trip, now))
        });
    }

    pub fn set_room(&mut self, visit: VisitNumber, room: Room) {
        self.player(visit)
            .inspect(|it| self.features.replication.replicator_mut().set_room(*it, room));
    }

    /// Takes messages that a client has stamped with its tick.
    pub fn receive(&mut self, visit: VisitNumber, stamp: u64, messages: Vec<pb::Message>) {
        let Some(player) = self.player(visit) else { return };
        for message in messages {
            match message.kind {
                Some(message) => self.turns.queue(&self.features, player, stamp, message),
                None => self.features.side.drops.count(DropReason::Refused),
            }
        }
    }

    /// Takes messages that another server has published.
    pub fn hear(&mut self, topic: Arc<str>, messages: Arc<[Bytes]>, from: Arc<str>) {
        self.on_topics.add(Item::Batch { topic, messages, from });
    }

    /// Whether there was no time for some of what it was given to [`Server::hear`].
    pub fn has_unheard(&self) -> bool {
        !self.on_topics.is_empty()
    }

    /// Says that messages on a topic may have been lost.
    pub fn gap(&mut self, topic: Arc<str>) {
        self.on_topics.add(Item::Gap(topic));
    }

    pub fn answer(&mut self, call: CallId, reply: Result<Reply, CallError>) {
        match self.features.outside.callee_of(call) {
            Some(Callee::Server | Callee::Service) => self.exchanged.add(Item::Answer(call, reply)),
            _ => self.inputs.push(Input::Answer(call, reply)),
        }
    }

    /// Takes another server's request. `number` comes back in [`ServerTick::outcomes`].
    pub fn hear_request(&mut self, number: u64, request: pb::envelope::Request) {
        self.exchanged.add(Item::Request(number, request));
    }

    /// Takes what the keeper says, which is an answer or news of the server's locks.
    pub fn hear_store(&mut self, event: store::Event) {
        match event {
            store::Event::Answered(store::Call(call), answer) => {
                self.answer(CallId(call), answer.map(Reply::Store).map_err(CallError::Store));
            }
            store::Event::CommitDelayed => self.inputs.push(Input::CommitDelayed),
            store::Event::Lost => self.inputs.push(Input::LocksLost),
        }
    }

    pub fn run_snippet(&mut self, snippet: Snippet) {
        self.features.snippets.queue(snippet);
    }

    /// Whether a server that has ended has nothing left to save.
    pub fn has_saved(&self) -> bool {
        self.features.store.has_saved()
    }

    pub fn profiler(&self) -> &Arc<Profiler> {
        self.features.kernel.watchdog.profiler()
    }

    /// Sends each player a digest of what their mirror should hold.
    pub fn audit(&mut self) {
        self.delivery.audit = true;
    }

    /// Fires `game.draining`.
    pub fn announce_draining(&mut self) {
        self.inputs.push(Input::Draining);
    }

    /// Helps a sick server to close in good order: handlers no longer run on each tick, and there is a
    /// little more memory for those that save.
    pub fn relieve(&mut self) {
        self.features.silence_ticks();
        self.features.kernel.memory.grant_more();
    }

    pub fn condition(&self) -> Condition {
        Condition {
            start_up: self.entrance.start_up,
            memory: self.features.kernel.memory.used(),
            is_out_of_memory: self.fullness.is_full,
            is_backed_up: entrance::is_backed_up(&self.features),
            wants_to_close: self.features.closing.is_requested(),
        }
    }

    /// Runs what was given to `game:bindToClose`. Tick on until [`Server::is_closed`].
    pub fn close(&mut self) {
        let Features { kernel, outside, .. } = &*self.features;
        self.closing_since.get_or_insert_with(|| (kernel.time.now(), outside.next_id()));
    }

    pub fn is_closed(&self) -> bool {
        let Features { kernel, outside, store, closing, .. } = &*self.features;
        let has_settled = |(since, later)| {
            let calls = outside.pending_calls(|callee| callee == Callee::Service);
            (store.is_settled() && calls.iter().all(|call| *call > later))
                || kernel.time.now() > since + SETTLING_TIME
        };
        self.closing_since.is_some_and(has_settled) && self.entrance.has_run() && closing.is_done()
    }

    /// Whether every player has gone. Their `leaving` handlers may still be waiting.
    pub fn is_empty(&self) -> bool {
        self.features.players.roster.len() == 0 && self.departures.is_empty()
    }

    pub fn browse(&self, request: &pb::BrowseRequest) -> Option<pb::Browsed> {
        self.features.instances.tree().browse(request)
    }

    /// Says how much may be published from now on. Past that, `publish` raises an error.
    pub fn set_publish_room(&mut self, room: PublishRoom) {
        self.features.topics.set_room(room);
    }

    /// The bytes that count against the memory limit, after a whole collection. For finding leaks.
    pub fn live_memory(&self) -> usize {
        self.features.kernel.memory.collect();
        self.features.kernel.memory.used()
    }

    fn player(&self, visit: VisitNumber) -> Option<InstanceId> {
        self.features.players.roster.player_of(visit)
    }
}

impl Input {
    fn run(self, features: &Features) {
        match self {
            Self::Draining => _ = features.kernel.log.or_log(features.closing.announce_draining()),
            Self::Answer(call, reply) => features.outside.answer(call, reply),
            Self::CommitDelayed => features.store.report_delay(),
            Self::LocksLost => features.store.lose_locks(),
        }
    }
}
