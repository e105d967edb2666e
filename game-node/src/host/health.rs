//! Acts on how a server is doing after each tick: opens it, reports it, or retires it.

use std::time::Instant;

use outrigger_runtime::StartUp;

use super::vitals::{Cost, Sickness};
use super::{Host, Pace};
use crate::hosted::{Phase, Pulse};
use crate::meters::METERS;
use crate::seats::Door;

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
            StartUp::Failed => return Err("its main script has failed".to_owned()),
            StartUp::Pending => {}
            StartUp::Done if self.hosted.phase() == Phase::Starting => {
                self.hosted.seats.lock().renew_tickets(now);
                self.hosted.enter(Phase::Open);
            }
            StartUp::Done => self.vitals.record(&limits, cost, condition.is_out_of_memory),
        }
        let is_unwell = self.vitals.is_sick() || condition.is_backed_up;
        let pulse = Pulse { ticked: Some(now), is_unwell, memory: condition.memory };
        if std::mem::replace(&mut *self.hosted.pulse.lock(), pulse).is_unwell != is_unwell {
            self.hosted.news.changed();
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
