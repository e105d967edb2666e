//! Takes a live server from starting to open, and on through a drain or a sickness to its close.

use std::time::{Duration, Instant};

use outrigger_proto::{self as pb, goodbye::Reason};
use outrigger_runtime::StartUp;

use super::{Effects, LiveServer, Retirement};
use crate::lifecycle::{Pace, Step};
use crate::listing::{Change, Health, Phase};
use crate::seats::Door;
use crate::server::protocol::Output;
use crate::vitals::{Cost, Sickness};

/// A server that has been starting for this long is no longer waited for by new players.
const SLOW_START: Duration = Duration::from_secs(10);

impl LiveServer {
    /// Opens the server, reports its health, or retires it.
    pub(super) fn examine(&mut self, now: Instant, cost: Cost, effects: &mut Effects) {
        let (condition, limits, had_opened) =
            (self.runtime.condition(), self.config.game.limits, self.listing.has_opened());
        let samples = self.runtime.profiler().take_recent();
        if had_opened {
            let warning = self.slow_ticks.record(now, limits.tick_period(), cost, samples);
            effects.outputs.extend(warning.map(|log| Output::Report(log.into())));
        }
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
                place = self.listing.place,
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
    pub(super) fn advance_lifecycle(&mut self, now: Instant, effects: &mut Effects) -> bool {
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
            Step::End { finished: false } => self.cut_short(effects),
        }
        matches!(step, Step::End { .. })
    }
}
