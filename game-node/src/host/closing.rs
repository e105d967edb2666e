//! Carries out the steps of a server's lifecycle.

use std::ops::ControlFlow;
use std::sync::atomic::Ordering;
use std::time::Instant;

use super::Host;
use super::lifecycle::Step;
use crate::seats::Door;

impl Host {
    pub(super) fn advance(&mut self, now: Instant) -> ControlFlow<()> {
        let hosted = self.hosted.clone();
        // The seats stay locked, so that nobody gets one on a server that has just decided to close.
        let mut seats = hosted.seats.lock();
        if seats.expire(now) {
            hosted.news.changed();
        }
        let step = self.lifecycle.step(now, seats.taken() == 0, self.runtime.is_closed());
        if !matches!(step, Step::Wait | Step::Announce) {
            seats.close(Door::Shut);
        }
        match step {
            Step::Wait => {}
            Step::Announce => {
                seats.close(Door::OwnPlayers);
                hosted.news.changed();
                self.runtime.announce_draining();
            }
            Step::MovePlayers => {
                drop(seats);
                self.evacuate();
            }
            Step::DismissPlayers => {
                seats.void_tickets(now);
                drop(seats);
                self.dismiss_all();
            }
            Step::Close => self.runtime.close(),
            Step::End { finished } => {
                if !finished {
                    tracing::error!(server = hosted.id, "bindToClose did not finish in time");
                    self.services.cut_short.fetch_or(self.is_node_draining, Ordering::Relaxed);
                }
                return ControlFlow::Break(());
            }
        }
        ControlFlow::Continue(())
    }
}
