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
pub use protocol::{CallKey, Input, MoveId, Output, Run};

use crate::listing::Listing;
use crate::settings::LoadedGame;
use crate::vitals::Cost;
use ended_runs::EndedRuns;
use live::{Effects, LiveServer};

/// How often a server that has ended attends to what it has yet to save.
const SAVING_INTERVAL: Duration = Duration::from_millis(20);

/// Give it inputs with [`handle`](Self::handle). At its [`next_deadline`](Self::next_deadline), call
/// [`tick`](Self::tick), and then [`poll_output`](Self::poll_output) until that gives `None`.
pub struct ServerCore {
    /// `None` once the server has ended.
    live: Option<LiveServer>,
    effects: Effects,
    cpu_time: fn() -> Duration,
    started: Instant,
    due: Instant,
    /// The tick whose outputs are being taken: its clock, when it began, and the CPU time by then.
    ticking: Option<(Clock, Instant, Duration)>,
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
        (self.live.is_some() || !ended_runs.is_empty() || !outputs.is_empty()).then_some(self.due)
    }

    pub fn tick(&mut self, now: Instant, unix: Duration) {
        let clock = Clock { elapsed: self.due - self.started + self.period(), unix };
        self.ticking = Some((clock, now, (self.cpu_time)()));
        if let Some(live) = &mut self.live {
            live.runtime.begin_tick(clock);
            live.runtime.run_inputs();
            live.runtime.step();
        }
        self.flush(now);
        self.effects.ended_runs.advance(clock, &mut self.effects.outputs);
    }

    /// Runs the handlers of the messages and answers that have come, and lets no time pass. A tick does
    /// this too, so call it only to answer sooner.
    pub fn run_inputs(&mut self) {
        if let Some(live) = &mut self.live {
            live.runtime.run_inputs();
        }
    }

    /// Turns what scripts have changed, sent and asked into outputs. A tick does this too.
    pub fn flush(&mut self, now: Instant) {
        if let Some(live) = &mut self.live {
            live.flush(now, &mut self.effects);
        }
    }

    /// A tick is over once its outputs have been taken, so the time that goes on them counts as its own.
    pub fn poll_output(&mut self, now: Instant) -> Option<Output> {
        if self.effects.outputs.is_empty()
            && let Some((clock, began, cpu_before)) = self.ticking.take()
        {
            // Ticks that have been missed are skipped, and not run in a rush.
            self.due = now.max(self.due + self.period());
            let cost =
                Cost { took: now - began, cpu_time: (self.cpu_time)().saturating_sub(cpu_before) };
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

    /// That of the scripts that are running. A reload makes a new one.
    pub fn profiler(&self) -> Option<Arc<Profiler>> {
        self.live.as_ref().map(|live| live.runtime.profiler().clone())
    }

    pub fn browse(&self, request: &pb::BrowseRequest) -> Option<pb::Browsed> {
        self.live.as_ref()?.runtime.browse(request)
    }

    fn period(&self) -> Duration {
        self.live.as_ref().map_or(SAVING_INTERVAL, LiveServer::tick_period)
    }
}
