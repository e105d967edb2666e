//! One server as the rest of its node sees it: its seats, its sessions, and a way to its thread.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use outrigger_proto::VisitNumber;
use outrigger_proto::{self as pb, goodbye::Reason, server_info::State};
use parking_lot::Mutex;
use tokio::sync::mpsc::UnboundedSender;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::PlaceSettings;
use crate::host::{Input, Purpose};
use crate::meters::METERS;
use crate::overview::Traffic;
use crate::seats::Seats;
use crate::session::Command;
use crate::uplink::News;

/// A server that has not finished a tick for this long is sent nobody new.
const STALL_TIME: Duration = Duration::from_secs(3);

/// It only ever moves down this list.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    /// It has its slot, and nobody has asked for its scripts to run.
    Held,
    Starting,
    Open,
    /// A script or its sickness is closing it, and it has given up its slot.
    Retiring,
    Ended,
    /// It has ended because its scripts could not start.
    Failed,
}

/// What a server's thread says of it after each tick.
#[derive(Clone, Copy, Default)]
pub struct Pulse {
    pub ticked: Option<Instant>,
    pub has_opened: bool,
    pub is_unwell: bool,
    /// The bytes that count against its `memory_limit`.
    pub memory: usize,
}

pub struct Hosted {
    pub id: String,
    pub place: String,
    pub private: bool,
    pub seats: Mutex<Seats>,
    pub is_standing: bool,
    pub pulse: Mutex<Pulse>,
    phase: watch::Sender<Phase>,
    pub news: Arc<News>,
    pub traffic: Traffic,
    /// Each session bounds what it has in here, and so does each caller of the fleet.
    inputs: UnboundedSender<Input>,
    info_json: Mutex<String>,
    sessions: Mutex<HashMap<VisitNumber, SessionHandle>>,
    last_session: AtomicU64,
}

#[derive(Clone)]
pub struct SessionHandle {
    pub commands: UnboundedSender<Command>,
    /// Cancelled once the player has left the game.
    pub left: CancellationToken,
    /// `None` until the fleet has been told of the arrival, and again once the player has left.
    presence: Option<pb::Presence>,
    name: String,
}

/// A session's hold on its seat. Whoever drops it, and why, the player is then gone.
pub struct Seat {
    pub session: VisitNumber,
    pub identity: pb::Identity,
    commands: UnboundedSender<Command>,
    left: CancellationToken,
    server: Arc<Hosted>,
}

impl Hosted {
    pub fn new(
        id: String,
        settings: &PlaceSettings,
        purpose: &Purpose,
        inputs: UnboundedSender<Input>,
        news: Arc<News>,
    ) -> Self {
        let invited = purpose.invited();
        let private = invited.is_some();
        let seats = Mutex::new(Seats::new(settings.max_players, invited));
        let (info_json, pulse, sessions, last_session) = Default::default();
        Self {
            id,
            place: settings.place.name.clone(),
            traffic: Traffic::default(),
            private,
            seats,
            inputs,
            info_json,
            is_standing: matches!(purpose, Purpose::Standing),
            pulse,
            phase: watch::Sender::new(Phase::Held),
            news,
            sessions,
            last_session,
        }
    }

    pub fn send(&self, input: Input) {
        // If the thread has ended, dropping the input is all that there is to do.
        let _ = self.inputs.send(input);
    }

    pub fn phase(&self) -> Phase {
        *self.phase.borrow()
    }

    /// Moves on to `phase`, unless the server is past it.
    pub fn enter(&self, phase: Phase) {
        let advance = |current: &mut Phase| std::mem::replace(current, phase.max(*current)) < phase;
        if self.phase.send_if_modified(advance) {
            self.news.changed();
        }
    }

    /// Waits until the server is in `phase` or past it, and gives where it is.
    pub async fn reached(&self, phase: Phase) -> Phase {
        self.phase.subscribe().wait_for(|it| *it >= phase).await.map_or(phase, |it| *it)
    }

    pub fn has_opened(&self) -> bool {
        self.pulse.lock().has_opened
    }

    pub fn is_healthy(&self) -> bool {
        let Pulse { ticked, is_unwell, .. } = *self.pulse.lock();
        !is_unwell && ticked.is_none_or(|at| at.elapsed() < STALL_TIME)
    }

    /// Sets what server browsers see, and tells the fleet if that is news.
    pub fn set_info(&self, json: String) {
        let mut info = self.info_json.lock();
        if *info != json {
            *info = json;
            self.news.changed();
        }
    }

    pub fn describe(&self) -> pb::ServerInfo {
        let seats = self.seats.lock();
        let state = match self.phase() {
            _ if !seats.is_open() => State::Draining,
            _ if !self.is_healthy() => State::Unhealthy,
            Phase::Held | Phase::Starting => State::Starting,
            _ => State::Open,
        };
        pb::ServerInfo {
            server_id: self.id.clone(),
            node_id: pb::node_of(&self.id).to_owned(),
            place: self.place.clone(),
            players: seats.present() as u32,
            max_players: seats.capacity(),
            state: state.into(),
            reserved: (seats.taken() - seats.present()) as u32,
            private: self.private,
            info_json: self.info_json.lock().clone(),
            ..Default::default()
        }
    }

    /// Starts a session with a ticket. Returns its seat, and the data that came with it.
    pub fn redeem(
        self: &Arc<Self>,
        ticket: &str,
        commands: UnboundedSender<Command>,
    ) -> Option<(Seat, String)> {
        let reservation = self.seats.lock().redeem(Instant::now(), pb::secret_of(ticket)?)?;
        let session = VisitNumber(self.last_session.fetch_add(1, Ordering::Relaxed) + 1);
        let left = CancellationToken::new();
        let handle = SessionHandle {
            commands: commands.clone(),
            left: left.clone(),
            presence: None,
            name: reservation.identity.name.clone(),
        };
        self.sessions.lock().insert(session, handle);
        METERS.players.increment(1);
        self.news.changed();
        let seat =
            Seat { session, identity: reservation.identity, commands, left, server: self.clone() };
        Some((seat, reservation.data_json))
    }

    /// The session that a name from [`Seat::name`], or a resume token, stands for.
    pub fn session(&self, name: &str) -> Option<SessionHandle> {
        let id = VisitNumber(pb::session_of(name)?);
        self.sessions.lock().get(&id).cloned()
    }

    pub fn forget_session(&self, session: VisitNumber) {
        self.sessions.lock().remove(&session);
    }

    pub fn players(&self) -> Vec<pb::PlayerInfo> {
        let describe = |session: &SessionHandle| {
            let presence = session.presence.as_ref()?;
            let (id, name) = (presence.player_id.clone(), session.name.clone());
            Some(pb::PlayerInfo {
                id,
                name,
                server_id: self.id.clone(),
                since: presence.since / 1_000_000,
            })
        };
        self.sessions.lock().values().filter_map(describe).collect()
    }

    pub fn presences(&self) -> Vec<pb::Presence> {
        self.sessions.lock().values().filter_map(|session| session.presence.clone()).collect()
    }
}

impl Seat {
    pub fn send(&self, command: Command) {
        // The session may have ended first.
        let _ = self.commands.send(command);
    }

    /// The session's name throughout the fleet.
    pub fn name(&self) -> String {
        pb::session_name(&self.server.id, self.session.0)
    }

    pub fn presence(&self, since: u64) -> pb::Presence {
        pb::Presence { player_id: self.identity.id.clone(), session: self.name(), since }
    }

    /// Has the node's reports list this session from now on, or no longer.
    pub fn set_presence(&self, presence: Option<pb::Presence>) {
        self.server.sessions.lock().entry(self.session).and_modify(|it| it.presence = presence);
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        // A session that has been given a better reason, or has ended, ignores this one.
        self.send(Command::End(
            pb::Goodbye::new(Reason::ServerClosed, "the server has closed").into(),
        ));
        self.set_presence(None);
        self.server.seats.lock().release(Instant::now(), &self.identity.id);
        self.server.news.departed(self.presence(0));
        METERS.players.decrement(1);
        self.left.cancel();
    }
}
