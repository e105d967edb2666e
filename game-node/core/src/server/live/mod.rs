//! A server whose scripts are running: what goes to them, and what comes from them.

mod exchanging;
mod notes;
mod phases;
mod reload;
mod transfers;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use outrigger_proto::{self as pb, PlayerId, VisitNumber};
use outrigger_runtime::{
    Arrival, CallError, Clock, DropReason, Fault, LeaveReason, Machine, Reply, Report, Request,
    Server, ServerConfig, ServerTick, StartUp,
};

use super::ended_runs::EndedRuns;
use super::moving::Moves;
use super::protocol::{Input, Output};
use crate::calls::{CallKey, Run};
use crate::exchange::message_for;
use crate::lifecycle::{Lifecycle, Pace};
use crate::listing::{Listing, Purpose};
use crate::settings::LoadedGame;
use crate::slow_ticks::SlowTicks;
use crate::vitals::{Cost, Vitals};
use exchanging::Exchanging;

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
    hang_up: Option<LeaveReason>,
    /// Whether they have been sent a welcome, in this run or an earlier one.
    has_played: bool,
    /// Whether the log has said that a drain found them no seat.
    was_stuck: bool,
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
    /// Of the game that it runs.
    version: String,
    listing: Arc<Listing>,
    exchanging: Exchanging,
    players: BTreeMap<VisitNumber, Player>,
    moves: Moves,
    started: Instant,
    lifecycle: Lifecycle,
    is_node_draining: bool,
    vitals: Vitals,
    slow_ticks: SlowTicks,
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
            version: game.version().to_owned(),
            exchanging: Exchanging::new(&listing.id),
            lifecycle: Lifecycle::new(now, listing.is_standing(), settings.drain_grace),
            listing,
            players: BTreeMap::new(),
            moves: Moves::default(),
            started: now,
            is_node_draining: false,
            vitals: Vitals::default(),
            slow_ticks: SlowTicks::default(),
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
        let is_about_players =
            matches!(input, Input::Join(_) | Input::Leave(..) | Input::Kick(..) | Input::Seats(..));
        if let Some(reload) = &mut self.reload
            && (is_about_players
                || matches!(input, Input::Drain(_) | Input::Audit | Input::Snippet(_)))
        {
            return reload.held.push(input);
        }
        match input {
            Input::Join(arrival) => {
                effects.outputs.push_back(notes::joined(&arrival.identity));
                self.runtime.join(arrival.clone());
                self.players.insert(
                    arrival.visit,
                    Player { arrival, hang_up: None, has_played: false, was_stuck: false },
                );
            }
            Input::Messages(visit, frame) if frame.run == self.config.run => {
                self.runtime.receive(visit, frame.tick, frame.messages);
            }
            Input::Messages(_, frame) => {
                let dropped = [(DropReason::Gone, frame.messages.len() as u64)].into();
                effects.outputs.push_back(Output::Report(Report { dropped, ..Report::default() }));
            }
            Input::Latency(visit, round_trip) => self.runtime.set_latency(visit, round_trip),
            Input::Room(visit, room) => self.runtime.set_room(visit, room),
            Input::Leave(visit, why) => {
                self.players
                    .entry(visit)
                    .and_modify(|player| player.hang_up = player.hang_up.or(Some(why)));
                self.runtime.leave(visit, why);
            }
            Input::Kick(visit, goodbye) => self.runtime.kick(visit, goodbye),
            Input::Topic { topic, messages, from } => self.runtime.hear(topic, messages, from),
            Input::Gap(topic) => self.runtime.gap(topic),
            Input::PublishRoom(room) => self.runtime.set_publish_room(room),
            Input::Post(input) => self.exchanging.hear(input, now, &mut self.runtime),
            Input::Answer(call, reply) if self.exchanging.asking.is_locating(call) => {
                self.exchanging.asking.hear_location(call, reply, now)
            }
            Input::Store(_, event) => self.runtime.hear_store(event),
            Input::Answer(call, reply) => self.answer(call, reply),
            Input::Seats(id, seats) => self.send_to_seats(now, id, seats, effects),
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

    /// When a request or a call next needs attention.
    pub fn next_deadline(&self) -> Option<Instant> {
        self.exchanging.asking.next_deadline()
    }

    pub fn advance_exchange(&mut self, now: Instant, effects: &mut Effects) {
        self.exchanging.advance(now, self.run(), &mut self.runtime, &mut effects.outputs);
    }

    pub fn give_out(
        &mut self,
        now: Instant,
        unix: Duration,
        tick: ServerTick,
        Effects { outputs, .. }: &mut Effects,
    ) {
        let (run, mut for_store) = (self.run(), Vec::new());
        // A player who hears that something was published can then count on its being on its way.
        outputs.extend((tick.topics != Default::default()).then_some(Output::Topics(tick.topics)));
        for (call, request) in tick.requests {
            match request {
                Request::Fleet(request) => {
                    outputs.push_back(Output::Ask(CallKey(run, call), request))
                }
                Request::Http(request) => {
                    outputs.push_back(Output::Fetch(CallKey(run, call), request))
                }
                Request::Transfer(request) => self.transfer(CallKey(run, call), request),
                Request::Server(request) => {
                    self.exchanging.asking.request(CallKey(run, call), request, now)
                }
                Request::Service(it) => self.exchanging.asking.call(
                    CallKey(run, call),
                    message_for(it, &self.version, unix),
                    now,
                ),
                other => {
                    if let Request::Cancel = other {
                        self.exchanging.asking.cancel(CallKey(run, call));
                        outputs.push_back(Output::Cancel(CallKey(run, call)));
                    }
                    for_store.extend(other.for_store(call));
                }
            }
        }
        self.exchanging.answer(tick.outcomes);
        self.exchanging.advance(now, run, &mut self.runtime, outputs);
        outputs.extend(
            (self.config.has_store && !for_store.is_empty())
                .then_some(Output::Store(run, for_store)),
        );
        outputs.extend(self.tell_of_failed_reload(&tick.frames, &tick.report));
        outputs.extend((!tick.frames.is_empty()).then_some(Output::Frames(tick.frames)));
        for (visit, goodbye) in tick.departures {
            // One who has neither hung up nor been sent away is leaving only for a reload.
            if goodbye.is_some()
                || self.players.get(&visit).is_some_and(|player| player.hang_up.is_some())
            {
                outputs.extend(self.see_off(now, visit, goodbye));
            }
        }
        tick.info.into_iter().for_each(|info| self.listing.set_info(info));
        outputs.extend((!tick.snippets.is_empty()).then_some(Output::Snippets(tick.snippets)));
        outputs.extend((!tick.report.is_empty()).then_some(Output::Report(tick.report)));
    }

    /// Acts on how the server is doing after a tick. Gives its ending, if it is over.
    pub fn conclude_tick(
        &mut self,
        now: Instant,
        clock: Clock,
        cost: Cost,
        effects: &mut Effects,
    ) -> Option<Result<(), String>> {
        effects.outputs.push_back(Output::Ticked(cost.took));
        self.exchanging.sweep(now);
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
        let (id, mut request) = self.moves.poll_request(identity)?;
        request.game_version.clone_from(&self.version);
        request.node_is_leaving = request.draining && self.retirement.is_none();
        Some(Output::FindSeats(id, request))
    }

    /// Lets go of everything but what has yet to be saved.
    pub fn end(self, effects: &mut Effects) {
        let left = |player: &Player| notes::left(&player.arrival.identity, None, player.hang_up);
        effects.outputs.extend(self.players.values().map(left));
        effects.outputs.push_back(Output::RunEnded);
        effects.outputs.extend(self.exchanging.close());
        if self.config.has_store {
            effects.ended_runs.add(Run(self.config.run), self.runtime);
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
    ) -> Vec<Output> {
        let Some(Player { arrival, hang_up, .. }) = self.players.remove(&visit) else {
            return Vec::new();
        };
        self.moves.forget(visit);
        self.listing.release(now, &PlayerId::new(&arrival.identity.id));
        vec![
            notes::left(&arrival.identity, goodbye.as_ref(), hang_up),
            Output::Departed(visit, goodbye),
        ]
    }

    fn cut_short(&self, effects: &mut Effects) {
        effects.outputs.push_back(Output::CutShort { is_in_drain: self.is_node_draining });
        tracing::error!(
            server = self.listing.id.as_str(),
            place = self.listing.place,
            "bindToClose did not finish in time"
        );
    }
}
