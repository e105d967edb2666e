//! A node's host of services, which runs the keys of the partitions that it has.
//!
//! Each module uses only those that are listed before it:
//!
//! | Module | Job |
//! |---|---|
//! | `partitions` | Taking and giving up partitions |
//! | `calls`, `keys`, `timers` | What has been called, whose turn it is, and what will soon be due |
//! | `chains` | The calls that methods make |
//! | `unsaved`, `endings` | What calls have done, until it is durable |
//! | `owner` | A call's way through all of those |
//! | `scripts`, `methods` | The VM, and each key's turn in it |
//! | `ledger`, `staff` | The database, and callers from outside the game |

mod calls;
mod chains;
mod endings;
mod keys;
mod ledger;
mod methods;
mod owner;
mod partitions;
mod protocol;
mod scripts;
mod staff;
mod timers;
mod unsaved;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use outrigger_proto::{NodeId, envelope};
use outrigger_runtime::{CallError, FleetRequest, Machine, Reply, Request};
use outrigger_store_core::{
    Answer, Commit, Event, Failure, Found, Partition, Query, ServiceChanges, Standing, Willingness,
};

use crate::calls::CallKey;
use crate::exchange::{self, Exchange, PostInput, Step, partition_topic};
use crate::schedule::Schedule;
use crate::settings::LoadedGame;
use ledger::{Ledger, Purpose};
use methods::Methods;
use owner::{Now, Owner};
use partitions::Partitions;
pub use protocol::{HostFigures, HostInput, HostOutput, PUBLISHER, StaffReply, StaffRequest};
use staff::{Errand, Staff};

/// Every host hears it.
const HOSTS_TOPIC: &str = "outrigger hosts";
const LONGEST_TICK: Duration = Duration::from_millis(100);
/// How often schedules are checked, and rings are looked for.
const CHECK_INTERVAL: Duration = Duration::from_millis(250);
/// How long a host that is stopping waits for the database: with calls in a commit, and with none.
const STOPPING_TIMES: (Duration, Duration) = (Duration::from_secs(20), Duration::from_secs(3));

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Asker {
    Script(CallKey),
    Staff(u64),
}

/// Give it inputs with [`handle`](Self::handle). After those, and at its [`next_deadline`](Self::next_deadline),
/// call [`run`](Self::run), and carry out what that gives.
pub struct HostCore {
    owner: Owner,
    methods: Methods,
    ledger: Ledger,
    staff: Staff,
    exchange: Exchange<Asker>,
    inputs: Vec<HostInput>,
    outputs: Vec<HostOutput>,
    /// Its willingness while all is well.
    willingness: Willingness,
    is_draining: bool,
    stopping_since: Option<Instant>,
    next_tick: Instant,
    next_check: Instant,
    /// It is `None` once the host has stopped.
    next_run: Option<Instant>,
    commits: u64,
}

impl HostCore {
    /// What a node's host is called, in logs and as an address.
    pub fn name_on(node: &NodeId) -> String {
        format!("{node}-services")
    }

    pub fn new(
        node: &NodeId,
        game: Arc<LoadedGame>,
        is_canary: bool,
        machine: Machine,
        now: Instant,
    ) -> Self {
        let address = Self::name_on(node);
        let willingness = if is_canary { Willingness::Canary } else { Willingness::Willing };
        let standing = Standing { version: game.version().to_owned(), willingness };
        let mut exchange = Exchange::new(&address, PUBLISHER);
        exchange.post.listen(HOSTS_TOPIC.to_owned(), true);
        Self {
            owner: Owner::new(Partitions::new(&address, standing, now), now),
            methods: Methods::new(&address, game, machine, now),
            ledger: Ledger::default(),
            staff: Staff::default(),
            exchange,
            inputs: Vec::new(),
            outputs: Vec::new(),
            willingness,
            is_draining: false,
            stopping_since: None,
            next_tick: now,
            next_check: now,
            next_run: Some(now),
            commits: 0,
        }
    }

    pub fn handle(&mut self, input: HostInput) {
        self.inputs.push(input);
    }

    /// It is `None` once the host has stopped. Its handle on the store is then to be dropped.
    pub fn next_deadline(&self) -> Option<Instant> {
        self.next_run
    }

    /// `instant` must be read after the inputs have come, since it shows that the lease outlasts them.
    pub fn run(&mut self, instant: Instant, unix: Duration) -> Vec<HostOutput> {
        let now = Now { instant, unix };
        self.methods.scripts.pass(self.methods.clock(now));
        for input in std::mem::take(&mut self.inputs) {
            self.take_input(input, now);
            self.take_endings(now);
        }
        if instant >= self.next_tick {
            self.tick(now);
        }
        self.owner.begin_timers(now);
        self.methods.run_turns(&mut self.owner, now, &mut self.exchange.post);
        while self.pass_on_requests(now) | self.pass_on_answers(now) {
            self.take_endings(now);
        }
        self.ask_database(now);

        let has_more = self.owner.has_turns(&self.exchange.post);
        self.next_run =
            (!self.has_stopped(now)).then_some(if has_more { instant } else { self.next_tick });
        if self.next_run.is_none() {
            self.owner.abandon_unsaved();
            self.report();
        }
        let published = std::mem::take(&mut self.owner.published);
        self.outputs
            .extend((!published.published.is_empty()).then_some(HostOutput::Topics(published)));
        self.outputs.extend(self.exchange.post.take_changes().map(HostOutput::Post));
        self.outputs.extend(self.ledger.take_unsent().map(HostOutput::Store));
        std::mem::take(&mut self.outputs)
    }

    fn take_input(&mut self, input: HostInput, now: Now) {
        match input {
            HostInput::Post(PostInput::Room(room)) => self.exchange.post.room = room,
            HostInput::Post(PostInput::Messages(messages)) => {
                for envelope in messages.iter().filter_map(exchange::open) {
                    let rest = self.exchange.hear(envelope, now.instant);
                    rest.into_iter()
                        .for_each(|it| self.owner.hear(it, now, &mut self.exchange.post));
                }
            }
            HostInput::Post(PostInput::Gap(topic)) if self.exchange.post.is_own(&topic) => {
                self.exchange.hear_gap(now.instant)
            }
            HostInput::Post(PostInput::Gap(topic)) => {
                self.owner.partitions.renew_tenures(|it| partition_topic(it) == *topic);
            }
            HostInput::Store(Event::Answered(call, answer)) => {
                self.ledger
                    .take_answered(call)
                    .into_iter()
                    .zip([answer])
                    .for_each(|(to, it)| self.hear_store(to, it, now));
            }
            HostInput::Store(Event::CommitDelayed) => {}
            HostInput::Store(Event::Lost) => {
                self.ledger.lose();
                self.owner.abandon_unsaved();
                let lost = self.owner.partitions.lose(now.instant);
                tracing::warn!(
                    partitions = lost.len(),
                    "another node has taken this one's services, as its lease had lapsed"
                );
                self.drop_partitions(&lost);
            }
            HostInput::Answer(call, reply) if self.exchange.is_locating(Asker::Script(call)) => {
                self.exchange.hear_location(Asker::Script(call), reply, now.instant);
            }
            HostInput::Answer(call, reply) => self.methods.scripts.answer(call, reply),
            HostInput::Staff(number, request) => {
                match self.staff.begin(
                    number,
                    request,
                    &self.methods.game,
                    now.unix,
                    &mut self.ledger,
                ) {
                    Ok(Errand::Querying) => {}
                    Ok(Errand::Calling(call)) => {
                        self.exchange.call(Asker::Staff(number), call, now.instant)
                    }
                    Ok(Errand::Done(reply)) => {
                        self.outputs.push(HostOutput::Staff(number, Ok(reply)))
                    }
                    Err(status) => self.outputs.push(HostOutput::Staff(number, Err(status))),
                }
            }
            HostInput::Reload(game) => self.methods.reload(game, &mut self.owner),
            HostInput::Promote => self.willingness = Willingness::Willing,
            HostInput::Drain => self.is_draining = true,
            HostInput::Stop => _ = self.stopping_since.get_or_insert(now.instant),
        }
    }

    fn hear_store(&mut self, purpose: Purpose, answer: Result<Answer, Failure>, now: Now) {
        let (owner, post) = (&mut self.owner, &mut self.exchange.post);
        let found = match (&purpose, answer) {
            (Purpose::Script(call), answer) => {
                return self
                    .methods
                    .scripts
                    .answer(*call, answer.map(Reply::Store).map_err(CallError::Store));
            }
            (Purpose::Commit(moves), Ok(Answer::Refused(refusal))) => {
                owner
                    .hear_refusal(&refusal, now, post)
                    .into_iter()
                    .for_each(|key| self.methods.forget(key, true));
                return self.commit(moves.clone());
            }
            (_, Ok(Answer::Found(found))) => Some(found),
            _ => None,
        };
        match (purpose, found) {
            (Purpose::Commit(moves), _) => {
                owner.hear_committed(now, post);
                (!moves.free.is_empty())
                    .then(|| post.send(HOSTS_TOPIC.to_owned(), 0, envelope::Kind::Freed(true)));
            }
            (Purpose::Survey, found) => {
                let survey =
                    if let Some(Found::Survey(survey)) = found { Some(survey) } else { None };
                let taken = owner.partitions.hear_survey(survey, now.instant);
                taken
                    .into_iter()
                    .for_each(|partition| post.listen(partition_topic(partition), true));
                owner.readmit_strays(now, post);
            }
            (Purpose::Due, Some(Found::Due(page))) => owner.timers.hear_page(page, now.instant),
            (Purpose::Due, _) => owner.timers.hear_page(Vec::new(), now.instant),
            (Purpose::Load(keys), Some(Found::Data(data))) => {
                owner.keys.hear_loaded(keys, Some(data))
            }
            (Purpose::Load(keys), _) => owner.keys.hear_loaded(keys, None),
            (Purpose::Recall(calls, ids), Some(Found::Recalled(found))) => {
                owner.hear_recalled(calls, Some(ids.into_iter().zip(found).collect()), now, post);
            }
            (Purpose::Recall(calls, _), _) => owner.hear_recalled(calls, None, now, post),
            (Purpose::Staff(number), found) => {
                self.outputs.extend(
                    self.staff.hear_found(number, found).map(|it| HostOutput::Staff(number, it)),
                );
            }
            (Purpose::Script(_), _) => {}
        }
    }

    fn tick(&mut self, now: Now) {
        self.next_tick =
            now.instant + self.methods.game.game.limits.tick_period().min(LONGEST_TICK);
        self.methods.tick(&mut self.owner, now, &mut self.exchange.post);
        if now.instant >= self.next_check {
            self.next_check = now.instant + CHECK_INTERVAL;
            self.methods
                .game
                .schedules
                .keys()
                .for_each(|name| self.owner.begin_check(Schedule::key(name), now));
            for (call, waiters) in self.methods.waiters(&self.owner) {
                self.exchange.pass_on_waiters(Asker::Script(call), waiters);
            }
        }
        self.report();
    }

    fn take_endings(&mut self, now: Now) {
        self.methods.take_endings(&mut self.owner, now, &mut self.exchange.post);
    }

    /// Returns whether any was answered on the spot.
    fn pass_on_requests(&mut self, now: Now) -> bool {
        let Owner { keys, unsaved, .. } = &self.owner;
        let has_unsaved =
            |number| keys.get(number).is_some_and(|key| unsaved.has_changes_to(&key.name));
        let mut has_answered = false;
        for (call, request, key) in self.methods.scripts.take_requests(has_unsaved) {
            match request {
                Request::Store(request) => self.ledger.ask(Purpose::Script(call), request),
                Request::Fleet(request) => self.outputs.push(HostOutput::Ask(call, request)),
                Request::Http(request) => self.outputs.push(HostOutput::Fetch(call, request)),
                Request::Server(request) => {
                    self.exchange.request(Asker::Script(call), request, now.instant)
                }
                Request::Service(made) => {
                    match self.methods.message_for((call, made), key, &self.owner, now) {
                        Ok(message) => {
                            self.exchange.call(Asker::Script(call), message, now.instant)
                        }
                        Err(refusal) => {
                            self.methods.scripts.answer(call, Err(refusal));
                            has_answered = true;
                        }
                    }
                }
                Request::Cancel => {
                    self.exchange.cancel(Asker::Script(call));
                    self.outputs.push(HostOutput::Cancel(call));
                }
                Request::Transfer(_) | Request::Test(_) => {}
            }
        }
        has_answered
    }

    /// Returns whether a script was given any.
    fn pass_on_answers(&mut self, now: Now) -> bool {
        let mut has_answered = false;
        for step in self.exchange.take_steps(now.instant) {
            match step {
                Step::Locate(Asker::Script(call), to) => {
                    self.outputs.push(HostOutput::Ask(call, FleetRequest::Locate(to)))
                }
                Step::Locate(Asker::Staff(_), _) => {}
                Step::Ended(Asker::Script(call), result) => {
                    self.methods.scripts.answer(call, result.map(Reply::Json));
                    has_answered = true;
                }
                Step::Ended(Asker::Staff(number), result) => {
                    self.outputs
                        .push(HostOutput::Staff(number, self.staff.hear_result(number, result)));
                }
            }
        }
        has_answered
    }

    fn ask_database(&mut self, now: Now) {
        let willingness = match self.stopping_since {
            Some(_) => Willingness::Gone,
            // No call can reach a host that is cut off from Redis.
            None if self.is_draining || !self.exchange.post.room.is_connected => {
                Willingness::Reluctant
            }
            None => self.willingness,
        };
        self.owner.partitions.set_standing(self.methods.game.version(), willingness, now.instant);
        if !self.ledger.is_committing() {
            let done = self.owner.done_partitions(now);
            let moves = self.owner.partitions.changes(&done);
            self.drop_partitions(&done);
            self.commit(moves);
        }
        let (owner, ledger) = (&mut self.owner, &mut self.ledger);
        owner
            .partitions
            .begin_survey(now.instant)
            .then(|| ledger.query(Purpose::Survey, Query::Survey));
        let due =
            (owner.partitions.len() > 0).then(|| owner.timers.next_query(now.instant, now.unix));
        due.flatten().into_iter().for_each(|query| ledger.query(Purpose::Due, query));
        while let Some((calls, ids)) = owner.calls.take_unrecalled() {
            ledger.query(Purpose::Recall(calls, ids.clone()), Query::Recall(ids));
        }
        while let Some((numbers, names)) = owner.keys.take_unloaded() {
            ledger.query(Purpose::Load(numbers), Query::Data(names));
        }
    }

    /// Begins a commit of these changes to partitions and of what is unsaved, unless there is nothing.
    fn commit(&mut self, moves: ServiceChanges) {
        let has_moves = moves.standing.is_some() || !moves.free.is_empty();
        let mut commit = Commit { services: moves, ..Commit::default() };
        if self.owner.unsaved.begin_commit(&mut commit) || has_moves {
            self.commits += 1;
            self.ledger.commit(commit);
        }
    }

    fn has_stopped(&self, now: Now) -> bool {
        let Some(since) = self.stopping_since else { return false };
        let patience = if self.owner.unsaved.keys().next().is_some() {
            STOPPING_TIMES.0
        } else {
            STOPPING_TIMES.1
        };
        (self.owner.partitions.is_settled() && !self.ledger.is_committing())
            || now.instant > since + patience
    }

    fn drop_partitions(&mut self, partitions: &BTreeSet<Partition>) {
        if !partitions.is_empty() {
            partitions.iter().for_each(|it| self.exchange.post.listen(partition_topic(*it), false));
            self.owner
                .drop_partitions(partitions)
                .into_iter()
                .for_each(|(key, is_running)| self.methods.forget(key, is_running));
        }
    }

    fn report(&mut self) {
        let reports = [self.methods.scripts.take_report(), std::mem::take(&mut self.owner.report)];
        self.outputs
            .extend(reports.into_iter().filter(|it| !it.is_empty()).map(HostOutput::Report));
        self.outputs.push(HostOutput::Figures(HostFigures {
            partitions: self.owner.partitions.len(),
            keys: self.owner.keys.len(),
            calls: self.owner.calls.len(),
            memory: self.methods.scripts.memory(),
            outcomes: std::mem::take(&mut self.owner.outcomes),
            commits: std::mem::take(&mut self.commits),
        }));
    }
}
