//! A server's visits, as other threads find, resume and end them.
//!
//! A trunk's lock may be taken while a link's or the visits' is held, and never the other way round.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use outrigger_node_core::Input;
use outrigger_proto::{self as pb, PlayerId, VisitId, VisitNumber, goodbye::Reason};
use outrigger_runtime::Arrival;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::{Command, ServerHandle};
use crate::meters::METERS;
use crate::visit_link::SharedLink;

/// A thread that has not been round its links for this long is taken to be in a long tick.
pub const STALL_TIME: Duration = Duration::from_secs(1);

pub(super) struct VisitEntry {
    stage: Stage,
    /// Cancelled once the player has left the game. It is made when somebody waits for that.
    left: Option<CancellationToken>,
    /// The entry goes once both are so.
    has_left: bool,
    is_link_done: bool,
    /// `None` until the fleet has been told of the arrival, and again once the player has left.
    presence: Option<pb::Presence>,
    name: String,
}

enum Stage {
    /// The fleet is being told. An eviction goes to the handshake, which takes the first.
    Arriving(Option<oneshot::Sender<pb::Goodbye>>),
    Joined(SharedLink),
}

/// A player who is in the game, or about to be. Whoever drops it, and why, the player is then gone.
pub struct Player {
    pub visit: VisitNumber,
    player_id: PlayerId,
    link: Option<SharedLink>,
    server: Arc<ServerHandle>,
}

impl ServerHandle {
    /// `evicted` hears if the visit is to end before [`Player::join`].
    pub fn begin_visit(
        self: &Arc<Self>,
        identity: &pb::Identity,
        evicted: oneshot::Sender<pb::Goodbye>,
    ) -> Player {
        let visit = VisitNumber(self.last_visit.fetch_add(1, Ordering::Relaxed) + 1);
        let (stage, name) = (Stage::Arriving(Some(evicted)), identity.name.clone());
        let entry = VisitEntry {
            stage,
            left: None,
            has_left: false,
            is_link_done: false,
            presence: None,
            name,
        };
        self.visits.lock().insert(visit, entry);
        METERS.players.increment(1);
        Player { visit, player_id: PlayerId::new(&identity.id), link: None, server: self.clone() }
    }

    pub fn link(&self, visit: &VisitId) -> Option<SharedLink> {
        self.visits.lock().get(&visit.number()?)?.link()
    }

    pub fn has(&self, visit: &VisitId) -> bool {
        visit.number().is_some_and(|it| self.visits.lock().get(&it).is_some_and(|it| !it.has_left))
    }

    /// Has the player leave the game, if they are in it, and gives what is cancelled once they have.
    pub fn evict(&self, visit: &VisitId, goodbye: pb::Goodbye) -> Option<CancellationToken> {
        let (visit, mut visits) = (visit.number()?, self.visits.lock());
        let entry = visits.get_mut(&visit).filter(|it| !it.has_left)?;
        match &mut entry.stage {
            Stage::Arriving(evicted) => drop(evicted.take().map(|it| it.send(goodbye))),
            Stage::Joined(_) => self.send(Input::Kick(visit, goodbye)),
        }
        Some(entry.left.get_or_insert_default().clone())
    }

    /// Hears that a visit's link is done with. Its player may stay in the game a little longer.
    pub fn forget_visit(&self, visit: VisitNumber) {
        let mut visits = self.visits.lock();
        match visits.get_mut(&visit) {
            Some(entry) if !entry.has_left => entry.is_link_done = true,
            _ => drop(visits.remove(&visit)),
        }
    }

    /// Keeps the links alive if the thread is in a long tick.
    pub fn cover_for_thread(&self, now: Instant) {
        if now > *self.swept.lock() + STALL_TIME {
            let links = Vec::from_iter(self.visits.lock().values().filter_map(VisitEntry::link));
            links.iter().for_each(|link| link.lock().keep_alive(now));
        }
    }

    pub fn players(&self) -> Vec<pb::PlayerInfo> {
        let describe = |visit: &VisitEntry| {
            let presence = visit.presence.as_ref()?;
            let (id, name, server_id) =
                (presence.player_id.clone(), visit.name.clone(), self.listing.id.to_string());
            let (place, since) = (self.listing.place.clone(), presence.since / 1_000_000);
            Some(pb::PlayerInfo { id, name, server_id, since, place })
        };
        self.visits.lock().values().filter_map(describe).collect()
    }

    pub fn player_count(&self) -> u32 {
        self.visits.lock().values().filter(|visit| visit.presence.is_some()).count() as u32
    }

    pub fn presences(&self) -> Vec<pb::Presence> {
        self.visits.lock().values().filter_map(|visit| visit.presence.clone()).collect()
    }
}

impl VisitEntry {
    fn link(&self) -> Option<SharedLink> {
        if let Stage::Joined(link) = &self.stage { Some(link.clone()) } else { None }
    }
}

impl Player {
    /// Hands the player to the server's thread. The node's reports list them from now on.
    pub fn join(
        mut self,
        arrival: Arrival,
        presence: pb::Presence,
        link: SharedLink,
        mut evicted: oneshot::Receiver<pb::Goodbye>,
    ) {
        let (server, visit) = (self.server.clone(), self.visit);
        self.link = Some(link.clone());
        let mut visits = server.visits.lock();
        server.changes.note_arrival(presence.clone());
        visits.entry(visit).and_modify(|it| {
            (it.stage, it.presence) = (Stage::Joined(link.clone()), Some(presence))
        });
        // The lock is held so that no eviction can get ahead of the join.
        let unsent = server.commands.send(Command::Join(arrival, self, link));
        drop(visits);
        drop(unsent);
        evicted.try_recv().into_iter().for_each(|goodbye| server.send(Input::Kick(visit, goodbye)));
    }

    pub fn say_goodbye(&self, goodbye: pb::Goodbye) {
        self.link.iter().for_each(|link| link.lock().end(goodbye.clone()));
    }

    pub fn visit_id(&self) -> VisitId {
        self.server.listing.id.visit(self.visit)
    }

    pub fn presence(&self, since: u64) -> pb::Presence {
        pb::Presence {
            player_id: self.player_id.to_string(),
            visit: self.visit_id().to_string(),
            since,
        }
    }
}

impl Drop for Player {
    fn drop(&mut self) {
        // A visit that has been given a better reason, or is over, ignores this one.
        self.say_goodbye(pb::Goodbye::new(Reason::ServerClosed, "the server has closed"));
        METERS.players.decrement(1);
        let mut visits = self.server.visits.lock();
        let Some(entry) = visits.get_mut(&self.visit) else { return };
        self.server.changes.note_departure(self.presence(0));
        (entry.presence, entry.has_left) = (None, true);
        entry.left.iter().for_each(CancellationToken::cancel);
        if entry.is_link_done || self.link.is_none() {
            visits.remove(&self.visit);
        }
    }
}
