//! One server as the node's tasks reach it: its listing, its visits, and a way to its thread.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use outrigger_node_core::{Input, Listing};
use outrigger_proto::{self as pb, PlayerId, VisitId, VisitNumber, goodbye::Reason};
use outrigger_runtime::{Arrival, Profiler};
use outrigger_transport::Link;
use outrigger_tree::TickFrames;
use parking_lot::Mutex;
use tokio::sync::mpsc::UnboundedSender;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use crate::changes::Changes;
use crate::meters::METERS;
use crate::read_budget::ReadCharge;
use crate::recent::Traffic;

/// What a server's thread is sent.
pub enum Mail {
    Input(Input),
    /// Its charge is given back once the core has it.
    Charged {
        input: Input,
        _charge: ReadCharge,
    },
    Join(Arrival, Box<Player>),
    Browse(pb::BrowseRequest, oneshot::Sender<Option<pb::Browsed>>),
}

/// What a visit's task is sent. All is boxed, since each player's channel keeps room for 32 of these.
pub enum Command {
    Send(Box<TickFrames>),
    /// The player has left the game, and is to be told why.
    End(Box<pb::Goodbye>),
    /// The player is to leave the game.
    Evict(Box<pb::Goodbye>),
    Resume(Box<(Link, pb::Hello)>),
}

pub struct ServerHandle {
    pub listing: Arc<Listing>,
    pub traffic: Traffic,
    /// That of the scripts that are running.
    pub profiler: Mutex<Option<Arc<Profiler>>>,
    /// Each visit bounds what it has in here, and so does each caller of the fleet.
    mail: UnboundedSender<Mail>,
    changes: Arc<Changes>,
    visits: Mutex<HashMap<VisitNumber, VisitHandle>>,
    last_visit: AtomicU64,
}

#[derive(Clone)]
pub struct VisitHandle {
    pub commands: UnboundedSender<Command>,
    /// Cancelled once the player has left the game.
    pub left: CancellationToken,
    /// `None` until the fleet has been told of the arrival, and again once the player has left.
    presence: Option<pb::Presence>,
    name: String,
}

/// Writes a tick's frames to a player's link from the calling thread, or hands them back.
pub type DirectWriter = Box<dyn Fn(TickFrames) -> Result<(), TickFrames> + Send + Sync>;

/// The way back to a player. Whoever drops it, and why, the player is then gone.
pub struct Player {
    pub visit: VisitNumber,
    pub writer: Option<DirectWriter>,
    player_id: PlayerId,
    commands: UnboundedSender<Command>,
    left: CancellationToken,
    server: Arc<ServerHandle>,
}

impl ServerHandle {
    pub fn new(listing: Arc<Listing>, mail: UnboundedSender<Mail>, changes: Arc<Changes>) -> Self {
        let (traffic, profiler, visits, last_visit) = Default::default();
        Self { listing, traffic, profiler, mail, changes, visits, last_visit }
    }

    pub fn post(&self, mail: Mail) {
        // If the thread has ended, dropping the mail is all that there is to do.
        let _ = self.mail.send(mail);
    }

    pub fn send(&self, input: Input) {
        self.post(Mail::Input(input));
    }

    pub fn begin_visit(
        self: &Arc<Self>,
        identity: &pb::Identity,
        commands: UnboundedSender<Command>,
    ) -> Player {
        let visit = VisitNumber(self.last_visit.fetch_add(1, Ordering::Relaxed) + 1);
        let (left, name) = (CancellationToken::new(), identity.name.clone());
        let handle =
            VisitHandle { commands: commands.clone(), left: left.clone(), presence: None, name };
        self.visits.lock().insert(visit, handle);
        METERS.players.increment(1);
        Player {
            visit,
            writer: None,
            player_id: PlayerId::new(&identity.id),
            commands,
            left,
            server: self.clone(),
        }
    }

    pub fn visit(&self, id: &VisitId) -> Option<VisitHandle> {
        self.visits.lock().get(&id.number()?).cloned()
    }

    pub fn forget_visit(&self, visit: VisitNumber) {
        self.visits.lock().remove(&visit);
    }

    pub fn players(&self) -> Vec<pb::PlayerInfo> {
        let describe = |visit: &VisitHandle| {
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

impl Player {
    /// Writes from this thread, or leaves that to the player's task if it is busy.
    pub fn send(&self, frames: TickFrames) {
        let written = match &self.writer {
            Some(write) => write(frames),
            None => Err(frames),
        };
        written.unwrap_or_else(|frames| self.command(Command::Send(Box::new(frames))));
    }

    pub fn say_goodbye(&self, goodbye: pb::Goodbye) {
        self.command(Command::End(Box::new(goodbye)));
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

    /// Has the node's reports list this visit from now on, or no longer.
    pub fn set_presence(&self, presence: Option<pb::Presence>) {
        self.server.visits.lock().entry(self.visit).and_modify(|it| it.presence = presence);
    }

    fn command(&self, command: Command) {
        // The visit's task may have ended first.
        let _ = self.commands.send(command);
    }
}

impl Drop for Player {
    fn drop(&mut self) {
        // A visit that has been given a better reason, or has ended, ignores this one.
        self.say_goodbye(pb::Goodbye::new(Reason::ServerClosed, "the server has closed"));
        self.set_presence(None);
        self.server.changes.note_departure(self.presence(0));
        METERS.players.decrement(1);
        self.left.cancel();
    }
}
