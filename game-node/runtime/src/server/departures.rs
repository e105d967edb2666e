//! Sees off the players who have hung up or been dismissed.

use std::collections::BTreeSet;
use std::time::Duration;

use outrigger_proto::{Goodbye, VisitNumber};
use outrigger_tree::InstanceId;

use super::turns::Turns;
use crate::features::Features;
use crate::players::{LeaveReason, Presence};

/// How long a player who has hung up stays, while what they sent is still waiting to run.
const LINGER: Duration = Duration::from_secs(5);
/// How long a ticket, which lasts 10 s, is held back. After that, the next server waits for the lock.
const SAVING_TIME: Duration = Duration::from_secs(4);

/// The players who have left the game, and whose visits have yet to end.
#[derive(Default)]
pub struct Departures {
    leaving: Vec<Departure>,
    /// Those who were dismissed by the last tick, and were kept for it.
    kept: BTreeSet<InstanceId>,
}

struct Departure {
    player: InstanceId,
    visit: VisitNumber,
    goodbye: Option<Goodbye>,
    at: Duration,
}

impl Departures {
    /// One who is dismissed while messages are waiting for the tick stays until it has sent them.
    pub fn remove_departed(&mut self, features: &Features, turns: &mut Turns) {
        let (now, mut leaving) = (features.kernel.time.now(), Vec::new());
        let has_unsent = !features.remotes.outbox.since(0).is_empty();
        let kept = std::mem::take(&mut self.kept);
        features.players.roster.for_each(|player, state| {
            let has_more_to_run = || state.is_heard() && turns.has_waiting(player);
            let (goodbye, why) = match &state.presence {
                Presence::Connected => return,
                Presence::HungUp { at, .. } if has_more_to_run() && now < *at + LINGER => return,
                Presence::HungUp { why, .. } => (None, *why),
                Presence::Dismissed(_) if has_unsent && !kept.contains(&player) => {
                    self.kept.insert(player);
                    return;
                }
                Presence::Dismissed(goodbye) => {
                    let handled = state.is_admitted().then(|| turns.handled(player));
                    (Some(Goodbye { handled, ..goodbye.clone() }), goodbye.reason().into())
                }
            };
            leaving.push((player, state.is_admitted().then_some(why)));
            self.leaving.push(Departure { player, visit: state.visit, goodbye, at: now });
        });
        for (player, why) in leaving {
            remove(features, player, why);
            turns.forget(features, player);
        }
    }

    /// The visits that have ended, each with its goodbye unless the player hung up. A ticket waits for
    /// the player's data to be saved, if that has begun.
    pub fn take(
        &mut self,
        Features { kernel, store, .. }: &Features,
    ) -> Vec<(VisitNumber, Option<Goodbye>)> {
        let is_held = |it: &Departure| {
            let has_ticket = it.goodbye.as_ref().is_some_and(|goodbye| goodbye.transfer.is_some());
            has_ticket
                && kernel.time.now() < it.at + SAVING_TIME
                && store.departures.is_saving(it.player)
        };
        self.leaving.extract_if(.., |it| !is_held(it)).map(|it| (it.visit, it.goodbye)).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.leaving.is_empty()
    }
}

/// With no `why`, the player was never admitted.
fn remove(features: &Features, player: InstanceId, why: Option<LeaveReason>) {
    features.store.departures.see_off(player, || {
        if why.is_some() {
            features.kernel.log.or_log(features.players.announce_leave(player, why));
        }
    });
    features.players.remove(player);
    features.remotes.calls.fail_on_player(player);
    features.admission.forget(player);
    features.chat.forget(player);
}
