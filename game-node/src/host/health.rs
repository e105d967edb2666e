//! Acts on how a server is doing after each tick: opens it, reports it, or retires it.

use std::time::{Duration, Instant};

use outrigger_runtime::StartUp;

use super::vitals::{Cost, Sickness};
use super::{Host, Pace};
use crate::hosted::{Phase, Pulse};
use crate::meters::METERS;
use crate::seats::Door;

/// A server that has been starting for this long is no longer waited for by new players.
const SLOW_START: Duration = Duration::from_secs(10);

/// Why a server has closed itself.
#[derive(Clone, Copy, PartialEq)]
pub enum Retirement {
    Asked,
    Sick,
}

impl Host {
    /// Fails if the main script has.
    pub(super) fn examine(&mut self, now: Instant, cost: Cost) -> Result<(), String> {
        let (condition, limits) = (self.runtime.condition(), self.config.game.limits);
        match condition.start_up {
            // After a reload, the players wait here for the next.
            StartUp::Failed if self.config.run == 0 => {
                return Err("its scripts have failed to start".to_owned());
            }
            StartUp::Done => self.vitals.record(&limits, cost, condition.is_out_of_memory),
            _ => {}
        }
        let has_opened = self.hosted.has_opened() || condition.start_up == StartUp::Done;
        let is_late = !has_opened && now - self.started > SLOW_START;
        let is_unwell = is_late || self.vitals.is_sick() || condition.is_backed_up;
        let pulse = Pulse { ticked: Some(now), has_opened, is_unwell, memory: condition.memory };
        let before = std::mem::replace(&mut *self.hosted.pulse.lock(), pulse);
        if before.is_unwell != is_unwell {
            self.hosted.news.changed();
        }
        if has_opened && !before.has_opened {
            self.hosted.seats.lock().renew_tickets(now);
            self.hosted.enter(Phase::Open);
        }
        match self.vitals.verdict(&limits) {
            Some(sickness) if !self.is_relieved => self.condemn(now, sickness),
            _ if condition.wants_to_close && self.reload.is_none() => {
                self.retire(now, Retirement::Asked);
            }
            _ => {}
        }
        Ok(())
    }

    fn condemn(&mut self, now: Instant, sickness: Sickness) {
        let why = match sickness {
            Sickness::Slow => "its ticks have stayed far too slow",
            Sickness::OutOfMemory => "it has stayed at its memory_limit",
        };
        tracing::error!(
            server = self.hosted.id,
            "closing the server and moving its players: {why}"
        );
        METERS.sick_closes.increment(1);
        self.is_relieved = true;
        self.runtime.relieve();
        self.retire(now, Retirement::Sick);
    }

    fn retire(&mut self, now: Instant, why: Retirement) {
        if self.retirement.is_none() {
            self.retirement = Some(why);
            self.hosted.seats.lock().close(Door::Shut);
            self.hosted.enter(Phase::Retiring);
            self.lifecycle.drain(now, Pace::Hurried);
        }
    }
}
