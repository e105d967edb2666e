//! One server from its start to its end: its ticks, and the joining, moving, draining and reloading
//! of its players.

mod ended_runs;
mod live;
mod moving;
mod protocol;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use outrigger_proto as pb;
use outrigger_runtime::{Clock, Profiler};

pub use live::ServerOptions;
pub use protocol::{Input, MoveId, Output};

use crate::listing::Listing;
use crate::settings::LoadedGame;
use crate::vitals::Cost;
use ended_runs::EndedRuns;
use live::{Effects, LiveServer};

/// How often a server that has ended attends to what it has yet to save.
const SAVING_INTERVAL: Duration = Duration::from_millis(20);

/// Give it inputs with [`handle`](Self::handle). After those, and at its [`next_deadline`](Self::next_deadline),
/// call [`tick`](Self::tick) if one is due and otherwise [`run_inputs`](Self::run_inputs). Then call
/// [`poll_output`](Self::poll_output) until that gives `None`.
pub struct ServerCore {
    /// `None` once the server has ended.
    live: Option<LiveServer>,
    effects: Effects,
    cpu_time: fn() -> Duration,
    started: Instant,
    due: Instant,
    /// The tick whose outputs are being taken: its clock, when it began, and the CPU time by then.
    ticking: Option<(Clock, Instant, Duration)>,
    /// The CPU time when the last tick ended.
    cpu_after_tick: Duration,
}

impl ServerCore {
    /// `unix` is the time since the Unix epoch.
    pub fn new(
        listing: Arc<Listing>,
        game: &LoadedGame,
        options: ServerOptions,
        now: Instant,
        unix: Duration,
    ) -> Self {
        let mut effects = Effects { outputs: VecDeque::new(), ended_runs: EndedRuns::default() };
        let live =
            LiveServer::new(listing, game, options, now, Clock { elapsed: Duration::ZERO, unix });
        let live = live
            .map_err(|fault| effects.outputs.push_back(Output::Ended(Err(fault.to_string()))))
            .ok();
        Self {
            live,
            effects,
            cpu_time: options.machine.cpu_time,
            started: now,
            due: now,
            ticking: None,
            cpu_after_tick: (options.machine.cpu_time)(),
        }
    }

    pub fn handle(&mut self, input: Input, now: Instant) {
        match (input, &mut self.live) {
            (Input::Store(run, event), live) if live.as_ref().is_none_or(|it| it.run() != run) => {
                self.effects.ended_runs.hear(run, event);
            }
            (input, Some(live)) => live.handle(input, now, &mut self.effects),
            (_, None) => {}
        }
    }

    /// It is `None` once the server has ended, and everything is saved and has been taken.
    pub fn next_deadline(&self) -> Option<Instant> {
        let Effects { outputs, ended_runs } = &self.effects;
        let run = self.live.as_ref().and_then(|live| live.runtime.next_run());
        let due = run
            .map_or(self.due, |at| self.due.min(self.started + at.saturating_sub(self.period())));
        let due =
            self.live.as_ref().and_then(LiveServer::next_deadline).map_or(due, |at| at.min(due));
        (self.live.is_some() || !ended_runs.is_empty() || !outputs.is_empty()).then_some(due)
    }

    pub fn is_tick_due(&self, now: Instant) -> bool {
        now >= self.due && self.next_deadline().is_some()
    }

    pub fn tick(&mut self, now: Instant, unix: Duration) {
        let clock = self.clock(self.due, unix);
        self.ticking = Some((clock, now, (self.cpu_time)()));
        if let Some(live) = &mut self.live {
            live.advance_exchange(now, &mut self.effects);
            let tick = live.runtime.tick(clock);
            live.give_out(now, unix, tick, &mut self.effects);
        }
        self.effects.ended_runs.advance(clock, &mut self.effects.outputs);
    }

    /// Runs the handlers of the messages and answers that have come, between two ticks.
    pub fn run_inputs(&mut self, now: Instant, unix: Duration) {
        let clock = self.clock(now.min(self.due), unix);
        if let Some(live) = &mut self.live {
            live.advance_exchange(now, &mut self.effects);
            let run = live.runtime.run_inputs(clock);
            live.give_out(now, unix, run, &mut self.effects);
        }
    }

    /// A tick is over once its outputs have been taken, so the time that goes on them counts as its own. So
    /// does the work that was done since the last tick.
    pub fn poll_output(&mut self, now: Instant) -> Option<Output> {
        if self.effects.outputs.is_empty()
            && let Some((clock, began, cpu_before)) = self.ticking.take()
        {
            // Ticks that have been missed are skipped, and not run in a rush.
            self.due = now.max(self.due + self.period());
            let cpu_at_last = std::mem::replace(&mut self.cpu_after_tick, (self.cpu_time)());
            let cost = Cost {
                took: now - began + cpu_before.saturating_sub(cpu_at_last),
                cpu_time: self.cpu_after_tick.saturating_sub(cpu_at_last),
            };
            let ending = self
                .live
                .as_mut()
                .and_then(|it| it.conclude_tick(now, clock, cost, &mut self.effects));
            if let Some(ending) = ending {
                self.live.take().into_iter().for_each(|live| live.end(&mut self.effects));
                self.effects.outputs.push_back(Output::Ended(ending));
            }
        }
        self.effects.outputs.pop_front().or_else(|| self.live.as_mut()?.poll_move())
    }

    /// The server's memory limit, if it is ready for more messages on its topics.
    pub fn room_for_topics(&self) -> Option<usize> {
        self.live.as_ref()?.room_for_topics()
    }

    /// The profiler of the scripts that are running. A reload makes a new one.
    pub fn profiler(&self) -> Option<Arc<Profiler>> {
        self.live.as_ref().map(|live| live.runtime.profiler().clone())
    }

    pub fn browse(&self, request: &pb::BrowseRequest) -> Option<pb::Browsed> {
        self.live.as_ref()?.runtime.browse(request)
    }

    fn clock(&self, at: Instant, unix: Duration) -> Clock {
        Clock { elapsed: at - self.started + self.period(), unix }
    }

    fn period(&self) -> Duration {
        self.live.as_ref().map_or(SAVING_INTERVAL, LiveServer::tick_period)
    }
}
