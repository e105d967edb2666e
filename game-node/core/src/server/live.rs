//! A server whose scripts are running.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use outrigger_proto::{self as pb, PlayerId, VisitNumber, goodbye::Reason};
use outrigger_runtime::{
    Arrival, CallError, Clock, DropReason, Fault, LeaveReason, Machine, Reply, Report, Request,
    Server, ServerConfig, StartUp, TransferRequest,
};
use tonic::Status;

use super::ended_runs::EndedRuns;
use super::moving::Moves;
use super::protocol::{CallKey, Input, MoveId, Output, Run};
use crate::fleet::for_scripts;
use crate::lifecycle::{CLOSING_TIME, Lifecycle, Pace, Step};
use crate::listing::{Change, Health, Listing, Phase, Purpose};
use crate::seats::Door;
use crate::settings::LoadedGame;
use crate::vitals::{Cost, Sickness, Vitals};

/// A server that has been starting for this long is no longer waited for by new players.
const SLOW_START: Duration = Duration::from_secs(10);

#[derive(Clone, Copy)]
pub struct ServerOptions {
    /// Whether `messaging:publish` reaches other servers.
    pub in_fleet: bool,
    /// Whether players are sent uncaught errors, files and lines included.
    pub shares_errors: bool,
    pub has_store: bool,
    pub machine: Machine,
}

/// What outlasts a live server.
pub struct Effects {
    pub outputs: VecDeque<Output>,
    pub ended_runs: EndedRuns,
}

struct Player {
    arrival: Arrival,
    has_hung_up: bool,
}

/// Why a server has closed itself.
#[derive(Clone, Copy, PartialEq)]
enum Retirement {
    Asked,
    Sick,
}

/// In a reload the old scripts see everybody leave and the server close, so that they save what they
/// would at any other end. The new ones then see everybody join.
struct Reload {
    game: Arc<LoadedGame>,
    /// When to stop waiting for the old scripts.
    deadline: Instant,
    /// What has come meanwhile, for the new ones.
    held: Vec<Input>,
}

pub struct LiveServer {
    pub runtime: Server,
    /// What the runtime was started with.
    config: ServerConfig,
    listing: Arc<Listing>,
    players: BTreeMap<VisitNumber, Player>,
    moves: Moves,
    started: Instant,
    lifecycle: Lifecycle,
    is_node_draining: bool,
    vitals: Vitals,
    retirement: Option<Retirement>,
    /// Whether it is closing for being sick, and so hears no topics and has no handlers on its ticks.
    is_relieved: bool,
    reload: Option<Reload>,
}

impl LiveServer {
    pub fn new(
        listing: Arc<Listing>,
        game: &LoadedGame,
        options: ServerOptions,
        now: Instant,
        clock: Clock,
    ) -> Result<Self, Fault> {
        let (settings, ServerOptions { in_fleet, shares_errors, has_store, machine }) =
            (&game.places[&listing.place], options);
        let config = ServerConfig {
            game: game.game.clone(),
            place: settings.place.clone(),
            server_id: listing.id.clone(),
            in_fleet,
            shares_errors,
            has_store,
            data_json: if let Purpose::Private(it) = &listing.purpose {
                it.data_json.clone()
            } else {
                String::new()
            },
            run: 0,
            machine,
        };
        Ok(Self {
            runtime: Server::new(config.clone(), clock)?,
            config,
            lifecycle: Lifecycle::new(now, listing.is_standing(), settings.drain_grace),
            listing,
            players: BTreeMap::new(),
            moves: Moves::default(),
            started: now,
            is_node_draining: false,
            vitals: Vitals::default(),
            retirement: None,
            is_relieved: false,
            reload: None,
        })
    }

    pub fn run(&self) -> Run {
        Run(self.config.run)
    }

    pub fn tick_period(&self) -> Duration {
        self.config.game.limits.tick_period()
    }

    pub fn room_for_topics(&self) -> Option<usize> {
        (!self.runtime.has_unheard() && !self.is_relieved).then_some(self.config.game.limits.memory)
    }

    pub fn handle(&mut self, input: Input, now: Instant, effects: &mut Effects) {
        let is_about_players = matches!(
            input,
            Input::Join(_)
                | Input::Messages(..)
                | Input::Latency(..)
                | Input::Leave(..)
                | Input::Kick(..)
                | Input::Seats(..)
        );
        if let Some(reload) = &mut self.reload
            && (is_about_players
                || matches!(input, Input::Drain(_) | Input::Audit | Input::Snippet(_)))
        {
            return reload.held.push(input);
        }
        match input {
            Input::Join(arrival) => {
                self.runtime.join(arrival.clone());
                self.players.insert(arrival.visit, Player { arrival, has_hung_up: false });
            }
            Input::Messages(visit, frame) if frame.run == self.config.run => {
                self.runtime.receive(visit, frame.tick, frame.messages);
            }
            Input::Messages(_, frame) => {
                let dropped = [(DropReason::Gone, frame.messages.len() as u64)].into();
                effects.outputs.push_back(Output::Report(Report { dropped, ..Report::default() }));
            }
            Input::Latency(visit, round_trip) => self.runtime.set_latency(visit, round_trip),
            Input::Leave(visit, why) => {
                self.players.entry(visit).and_modify(|player| player.has_hung_up = true);
                self.runtime.leave(visit, why);
            }
            Input::Kick(visit, goodbye) => self.runtime.kick(visit, goodbye),
            Input::Topic { topic, json, from } => self.runtime.hear(topic, json, from),
            Input::Gap(topic) => self.runtime.gap(topic),
            Input::PublishRoom(room) => self.runtime.set_publish_room(room),
            Input::Store(_, event) => self.runtime.hear_store(event),
            Input::Answer(call, reply) => self.answer(call, reply),
            Input::Seats(id, seats) => self.send_to_seats(now, id, seats),
            Input::Drain(pace) => {
                self.is_node_draining = true;
                self.lifecycle.drain(now, pace);
            }
            Input::Reload(game) if game.places.contains_key(&self.listing.place) => {
                self.begin_reload(now, game)
            }
            Input::Reload(_) => self.handle(Input::Drain(Pace::Hurried), now, effects),
            Input::Audit => self.runtime.audit(),
            Input::Snippet(snippet) => self.runtime.run_snippet(snippet),
        }
    }

    pub fn tick(&mut self, clock: Clock, Effects { outputs, .. }: &mut Effects) {
        let (tick, run, mut for_store) = (self.runtime.tick(clock), self.run(), Vec::new());
        // A player who hears that something was published can then count on its being on its way.
        outputs.push_back(Output::Topics(tick.topics));
        for (call, request) in tick.requests {
            match request {
                Request::Fleet(request) => {
                    outputs.push_back(Output::Ask(CallKey(run, call), request))
                }
                Request::Transfer(request) => self.transfer(CallKey(run, call), request),
                other => {
                    outputs.extend(
                        matches!(other, Request::Cancel)
                            .then_some(Output::Cancel(CallKey(run, call))),
                    );
                    for_store.extend(other.for_store(call));
                }
            }
        }
        outputs.extend(
            (self.config.has_store && !for_store.is_empty())
                .then_some(Output::Store(run, for_store)),
        );
        outputs.push_back(Output::Frames(tick.frames));
        for (visit, goodbye) in tick.departures {
            // One who has neither hung up nor been sent away is leaving only for a reload.
            if goodbye.is_some()
                || self.players.get(&visit).is_some_and(|player| player.has_hung_up)
            {
                outputs.extend(self.see_off(self.started + clock.elapsed, visit, goodbye));
            }
        }
        tick.info.into_iter().for_each(|info| self.listing.set_info(info));
        outputs.extend((!tick.snippets.is_empty()).then_some(Output::Snippets(tick.snippets)));
        outputs.push_back(Output::Report(tick.report));
    }

    /// Acts on how the server is doing after a tick. Gives its ending, if it is over.
    pub fn conclude_tick(
        &mut self,
        now: Instant,
        clock: Clock,
        cost: Cost,
        effects: &mut Effects,
    ) -> Option<Result<(), String>> {
        effects.outputs.push_back(Output::Ticked { took: cost.took, players: self.players.len() });
        // After a reload, the players wait here for the next.
        if self.runtime.condition().start_up == StartUp::Failed && self.config.run == 0 {
            return Some(Err("its scripts have failed to start".to_owned()));
        }
        self.examine(now, cost, effects);
        match self.reload {
            Some(_) => {
                self.advance_reload(now, clock, effects).err().map(|fault| Err(fault.to_string()))
            }
            None => self.advance_lifecycle(now, effects).then_some(Ok(())),
        }
    }

    pub fn poll_move(&mut self) -> Option<Output> {
        let identity =
            |visit: &_| self.players.get(visit).map(|player| player.arrival.identity.clone());
        self.moves.poll_request(identity).map(|(id, request)| Output::FindSeats(id, request))
    }

    /// Lets go of everything but what has yet to be saved.
    pub fn end(self, effects: &mut Effects) {
        effects.outputs.push_back(Output::RunEnded);
        if self.config.has_store {
            effects.ended_runs.add(self.run(), self.runtime);
        }
    }

    fn answer(&mut self, CallKey(run, call): CallKey, reply: Result<Reply, CallError>) {
        if run == self.run() {
            self.runtime.answer(call, reply);
        }
    }

    fn see_off(
        &mut self,
        now: Instant,
        visit: VisitNumber,
        goodbye: Option<pb::Goodbye>,
    ) -> Option<Output> {
        let player = self.players.remove(&visit)?;
        self.moves.forget(visit);
        self.listing.release(now, &PlayerId::new(player.arrival.identity.id));
        Some(Output::Departed(visit, goodbye))
    }

    fn transfer(
        &mut self,
        call: CallKey,
        TransferRequest { party, place, server, data_json }: TransferRequest,
    ) {
        let refusal = |why: &str| Err(CallError::Refused(why.to_owned()));
        if server.as_ref() == Some(&self.listing.id) {
            return self.answer(call, refusal("the players are on that server"));
        }
        if party.iter().any(|it| self.moves.is_moving(*it) || !self.players.contains_key(it)) {
            return self.answer(call, refusal("a player is leaving already"));
        }
        let mut target = pb::ReserveRequest { data_json, ..self.default_target() };
        if place.is_some() || server.is_some() {
            (target.place, target.server_id) =
                (place.unwrap_or_default(), server.unwrap_or_default().to_string());
        }
        self.moves.begin(party, target, Some(call));
    }

    /// Where players go if nobody says: to this server's own place, unless the server is private or a
    /// script has closed it.
    fn default_target(&self) -> pb::ReserveRequest {
        let is_over = self.listing.is_private() || self.retirement == Some(Retirement::Asked);
        let place = if is_over { pb::MAIN_PLACE } else { &self.listing.place }.to_owned();
        pb::ReserveRequest {
            place,
            from_server_id: self.listing.id.to_string(),
            ..Default::default()
        }
    }

    fn send_to_seats(
        &mut self,
        now: Instant,
        id: MoveId,
        seats: Result<Vec<pb::JoinResponse>, Status>,
    ) {
        let Some(done) = self.moves.conclude(now, id, seats.as_ref().err()) else { return };
        for (visit, seat) in done.party.iter().zip(seats.iter().flatten()) {
            let goodbye = pb::Goodbye::new(Reason::Transferred, "moving to another server");
            self.runtime.kick(*visit, pb::Goodbye { transfer: Some(seat.clone()), ..goodbye });
        }
        if let Some(call) = done.call {
            self.answer(call, seats.map(|_| Reply::Moved).map_err(|status| for_scripts(&status)));
        }
    }

    /// Opens the server, reports its health, or retires it.
    fn examine(&mut self, now: Instant, cost: Cost, effects: &mut Effects) {
        let (condition, limits, had_opened) =
            (self.runtime.condition(), self.config.game.limits, self.listing.has_opened());
        if condition.start_up == StartUp::Done {
            self.vitals.record(&limits, cost, condition.is_out_of_memory);
        }
        let has_opened = had_opened || condition.start_up == StartUp::Done;
        let is_late = !has_opened && now - self.started > SLOW_START;
        let is_unwell = is_late || self.vitals.is_sick() || condition.is_backed_up;
        self.listing.set_health(Health {
            ticked: Some(now),
            has_opened,
            is_unwell,
            memory: condition.memory,
        });
        if has_opened && !had_opened {
            self.listing.seats().renew_tickets(now);
            self.listing.enter(Phase::Open);
        }
        if let Some(sickness) = self.vitals.verdict(&limits).filter(|_| !self.is_relieved) {
            let why = match sickness {
                Sickness::Slow => "its ticks have stayed far too slow",
                Sickness::OutOfMemory => "it has stayed at its memory_limit",
            };
            tracing::error!(
                server = self.listing.id.as_str(),
                "closing the server and moving its players: {why}"
            );
            effects.outputs.push_back(Output::Condemned);
            self.is_relieved = true;
            self.runtime.relieve();
            self.retire(now, Retirement::Sick);
        } else if condition.wants_to_close && self.reload.is_none() {
            self.retire(now, Retirement::Asked);
        }
    }

    fn retire(&mut self, now: Instant, why: Retirement) {
        if self.retirement.is_none() {
            self.retirement = Some(why);
            self.listing.seats().close(Door::Shut);
            self.listing.enter(Phase::Retiring);
            self.lifecycle.drain(now, Pace::Hurried);
        }
    }

    /// Returns whether the server is over.
    fn advance_lifecycle(&mut self, now: Instant, effects: &mut Effects) -> bool {
        // The seats stay locked, so that nobody gets one on a server that has just decided to close.
        let mut seats = self.listing.seats();
        let have_expired = seats.expire(now);
        let step = self.lifecycle.step(now, seats.taken() == 0, self.runtime.is_closed());
        match step {
            Step::Wait => {}
            Step::Announce => seats.close(Door::OwnPlayers),
            _ => seats.close(Door::Shut),
        }
        if step == Step::DismissPlayers {
            seats.void_tickets(now);
        }
        drop(seats);
        if have_expired || step == Step::Announce {
            self.listing.announce(Change::Details);
        }
        match step {
            Step::Wait | Step::End { finished: true } => {}
            Step::Announce => self.runtime.announce_draining(),
            Step::MovePlayers => {
                self.moves.evacuate(now, self.players.keys().copied(), self.default_target())
            }
            Step::DismissPlayers => {
                let why = "the server is closing, and no other could take you";
                self.players.keys().for_each(|it| {
                    self.runtime.kick(*it, pb::Goodbye::new(Reason::ServerClosed, why))
                });
            }
            Step::Close => self.runtime.close(),
            Step::End { finished: false } => {
                self.log_cut_short();
                effects.outputs.extend(self.is_node_draining.then_some(Output::CutShort));
            }
        }
        matches!(step, Step::End { .. })
    }

    /// A server that is closing is left to close.
    fn begin_reload(&mut self, now: Instant, game: Arc<LoadedGame>) {
        if let Some(reload) = &mut self.reload {
            reload.game = game;
        } else if self.listing.seats().is_open() {
            self.players.keys().for_each(|&visit| self.runtime.leave(visit, LeaveReason::Closed));
            self.reload = Some(Reload { game, deadline: now + CLOSING_TIME, held: Vec::new() });
        }
    }

    fn advance_reload(
        &mut self,
        now: Instant,
        clock: Clock,
        effects: &mut Effects,
    ) -> Result<(), Fault> {
        if self.runtime.is_empty() {
            self.runtime.close();
        }
        let is_done = |reload: &mut Reload| self.runtime.is_closed() || now >= reload.deadline;
        let Some(Reload { game, held, .. }) = self.reload.take_if(is_done) else { return Ok(()) };
        if !self.runtime.is_closed() {
            self.log_cut_short();
        }
        let (settings, old_run) = (&game.places[&self.listing.place], self.run());
        let machine =
            Machine { seed: self.config.machine.seed.wrapping_add(1), ..self.config.machine };
        let (place, run) = (settings.place.clone(), self.config.run + 1);
        let config =
            ServerConfig { game: game.game.clone(), place, run, machine, ..self.config.clone() };
        let old = std::mem::replace(&mut self.runtime, Server::new(config.clone(), clock)?);
        (self.config, self.vitals) = (config, Vitals::default());
        if self.config.has_store {
            effects.ended_runs.add(old_run, old);
        }
        effects.outputs.push_back(Output::RunEnded);
        self.lifecycle.set_grace(settings.drain_grace);
        self.listing.seats().set_capacity(settings.max_players);
        self.listing.set_info(String::new());
        self.listing.announce(Change::Details);

        let gone =
            Vec::from_iter(self.players.iter().filter(|it| it.1.has_hung_up).map(|it| *it.0));
        for visit in gone {
            effects.outputs.extend(self.see_off(now, visit, None));
        }
        self.players.values().for_each(|player| self.runtime.join(player.arrival.clone()));
        held.into_iter().for_each(|input| self.handle(input, now, effects));
        Ok(())
    }

    fn log_cut_short(&self) {
        tracing::error!(server = self.listing.id.as_str(), "bindToClose did not finish in time");
    }
}
