//! Replaces a live server's scripts under its players.

use std::sync::Arc;
use std::time::Instant;

use outrigger_proto::{self as pb, VisitNumber, message::Kind};
use outrigger_replication::{Fragment, Stamp, TickFrames};
use outrigger_runtime::{
    Clock, Fault, LeaveReason, Machine, Report, Server, ServerConfig, StartUp,
};
use prost::Message;

use super::{Effects, LiveServer, Reload};
use crate::lifecycle::CLOSING_TIME;
use crate::listing::Change;
use crate::server::protocol::Output;
use crate::settings::LoadedGame;
use crate::vitals::Vitals;

impl LiveServer {
    /// A server that is closing is left to close.
    pub(super) fn begin_reload(&mut self, now: Instant, game: Arc<LoadedGame>) {
        if let Some(reload) = &mut self.reload {
            reload.game = game;
        } else if self.listing.seats().is_open() {
            self.players.keys().for_each(|&visit| self.runtime.leave(visit, LeaveReason::Closed));
            self.reload = Some(Reload { game, deadline: now + CLOSING_TIME, held: Vec::new() });
        }
    }

    /// Players wait outside scripts that have failed to start, still looking at the last run. So they are
    /// sent the error in that one. `frames` are what the runtime itself is sending.
    pub(super) fn tell_of_failed_reload(
        &mut self,
        frames: &[(VisitNumber, TickFrames)],
        report: &Report,
    ) -> Option<Output> {
        if !self.config.shares_errors {
            return None;
        }
        for (visit, _) in frames {
            self.players.entry(*visit).and_modify(|player| player.has_played = true);
        }
        let has_failed =
            self.config.run > 0 && self.runtime.condition().start_up == StartUp::Failed;
        let error = Kind::ScriptError(report.first_error().filter(|_| has_failed)?.to_owned());
        let frame = pb::ServerFrame {
            messages: vec![pb::Message { kind: Some(error) }],
            ..Default::default()
        };
        let part = Fragment::reliable(frame.encode_to_vec());
        let is_waiting = |visit: &VisitNumber| frames.iter().all(|(it, _)| it != visit);
        let waiting =
            self.players.iter().filter(|(visit, player)| player.has_played && is_waiting(visit));
        Some(Output::Frames(Vec::from_iter(waiting.map(|(visit, _)| {
            let mut frames = TickFrames::new(Stamp { tick: 1, time_ms: 0 });
            frames.push(part.clone());
            (*visit, frames)
        }))))
    }

    pub(super) fn advance_reload(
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
            self.cut_short(effects);
        }
        let (settings, old_run) = (&game.places[&self.listing.place], self.run());
        let machine =
            Machine { seed: self.config.machine.seed.wrapping_add(1), ..self.config.machine };
        let (place, run) = (settings.place.clone(), self.config.run + 1);
        let config =
            ServerConfig { game: game.game.clone(), place, run, machine, ..self.config.clone() };
        let old = std::mem::replace(&mut self.runtime, Server::new(config.clone(), clock)?);
        (self.config, self.version, self.vitals) =
            (config, game.version().to_owned(), Vitals::default());
        self.exchanging.end_run();
        if self.config.has_store {
            effects.ended_runs.add(old_run, old);
        }
        effects.outputs.push_back(Output::RunEnded);
        self.lifecycle.set_grace(settings.drain_grace);
        self.listing.seats().set_capacity(settings.max_players);
        self.listing.set_info(String::new());
        self.listing.announce(Change::Details);

        let gone =
            Vec::from_iter(self.players.iter().filter(|it| it.1.hang_up.is_some()).map(|it| *it.0));
        for visit in gone {
            effects.outputs.extend(self.see_off(now, visit, None));
        }
        self.players.values().for_each(|player| self.runtime.join(player.arrival.clone()));
        held.into_iter().for_each(|input| self.handle(input, now, effects));
        Ok(())
    }
}
