//! Swaps a server's game for a changed one, under players who stay connected.
//!
//! The old scripts see everybody leave and the server close, so that they save what they would at any
//! other end. The new ones then see everybody join.

use std::mem::replace;
use std::sync::Arc;
use std::time::Instant;

use outrigger_runtime::{Clock, Fault, LeaveReason, Server, ServerConfig};
use outrigger_store::Store;

use super::lifecycle::CLOSING_TIME;
use super::{Host, Input};
use crate::LoadedGame;

pub struct Reload {
    game: Arc<LoadedGame>,
    /// When to stop waiting for the old scripts.
    deadline: Instant,
    /// What has come meanwhile, for the new ones.
    held: Vec<Input>,
}

impl Host {
    /// A server that is closing is left to close.
    pub(super) fn begin_reload(&mut self, game: Arc<LoadedGame>) {
        if self.hosted.seats.lock().is_open() {
            self.guests
                .keys()
                .for_each(|&session| self.runtime.leave(session, LeaveReason::Closed));
            self.reload =
                Some(Reload { game, deadline: Instant::now() + CLOSING_TIME, held: Vec::new() });
        }
    }

    /// Gives an input back, unless it has to wait for the new scripts.
    pub(super) fn unless_reloading(&mut self, input: Input) -> Option<Input> {
        match (&mut self.reload, input) {
            (None, input) | (_, input @ (Input::Answer(..) | Input::Browse(..))) => {
                return Some(input);
            }
            (Some(reload), Input::Reload(game)) => reload.game = game,
            (Some(reload), input) => reload.held.push(input),
        }
        None
    }

    pub(super) fn advance_reload(&mut self, now: Instant, clock: Clock) -> Result<(), Fault> {
        if self.runtime.is_empty() {
            self.runtime.close();
        }
        let is_done = |reload: &mut Reload| self.runtime.is_closed() || now >= reload.deadline;
        let Some(Reload { game, held, .. }) = self.reload.take_if(is_done) else { return Ok(()) };
        if !self.runtime.is_closed() {
            tracing::error!(server = self.hosted.id, "bindToClose did not finish in time");
        }
        let settings = &game.places[&self.hosted.place];
        self.config = ServerConfig {
            game: game.game.clone(),
            place: settings.place.clone(),
            machine: outrigger_runtime::Machine::real(rand::random()),
            run: self.config.run + 1,
            ..self.config.clone()
        };
        let (runtime, store) = (
            Server::new(self.config.clone(), clock)?,
            self.services.store.as_ref().map(Store::link),
        );
        self.saving.add(replace(&mut self.runtime, runtime), replace(&mut self.store, store));
        self.endpoint = self.services.broker.endpoint(&self.hosted.id);
        self.vitals = Default::default();
        self.lifecycle.set_grace(settings.drain_grace);
        self.hosted.seats.lock().set_capacity(settings.max_players);
        self.hosted.set_info(String::new());
        self.hosted.news.changed();

        self.guests.retain(|_, guest| !guest.has_hung_up);
        let mut admissions: Vec<_> = self.guests.values().map(|guest| guest.admission()).collect();
        admissions.sort_by_key(|admission| admission.visit);
        admissions.into_iter().for_each(|admission| self.runtime.join(admission));
        held.into_iter().for_each(|input| self.take(input));
        Ok(())
    }
}
