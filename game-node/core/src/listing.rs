//! What a server shares with the rest of its node: its seats, its phase and its health.
//!
//! It is behind a lock, so that a seat is given or refused at once, however long the server's tick is.

use std::sync::Arc;
use std::time::{Duration, Instant};

use outrigger_proto::{self as pb, PlayerId, ServerId, Ticket, server_info::State};
use parking_lot::{Mutex, MutexGuard};

use crate::seats::{Reservation, Seats};
use crate::settings::PlaceSettings;

/// A server that has not finished a tick for this long is sent nobody new.
const STALL_TIME: Duration = Duration::from_secs(3);

pub enum Purpose {
    /// It stays open when it is empty.
    Standing,
    OnDemand,
    Private(pb::OpenRequest),
}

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

/// What has changed about one of a node's servers. Either is news for the gateways.
#[derive(Clone, Copy, PartialEq)]
pub enum Change {
    Phase,
    Details,
}

/// What a server says of itself after each tick.
#[derive(Clone, Copy, Default)]
pub(crate) struct Health {
    pub ticked: Option<Instant>,
    pub has_opened: bool,
    pub is_unwell: bool,
    /// The bytes that count against its `memory_limit`.
    pub memory: usize,
}

pub struct Listing {
    pub id: ServerId,
    pub place: String,
    pub purpose: Purpose,
    seats: Mutex<Seats>,
    phase: Mutex<Phase>,
    health: Mutex<Health>,
    info_json: Mutex<String>,
    on_change: Arc<dyn Fn(Change) + Send + Sync>,
}

impl Listing {
    pub(crate) fn new(
        id: ServerId,
        settings: &PlaceSettings,
        purpose: Purpose,
        on_change: Arc<dyn Fn(Change) + Send + Sync>,
    ) -> Self {
        let invited = match &purpose {
            Purpose::Private(request) => {
                Some(request.player_ids.iter().map(PlayerId::new).collect())
            }
            _ => None,
        };
        let phase = Mutex::new(if invited.is_some() { Phase::Held } else { Phase::Starting });
        let seats = Mutex::new(Seats::new(id.clone(), settings.max_players, invited));
        let (place, (health, info_json)) = (settings.place.name.clone(), Default::default());
        Self { id, place, purpose, seats, phase, health, info_json, on_change }
    }

    pub fn is_private(&self) -> bool {
        matches!(self.purpose, Purpose::Private(_))
    }

    pub fn is_standing(&self) -> bool {
        matches!(self.purpose, Purpose::Standing)
    }

    pub fn phase(&self) -> Phase {
        *self.phase.lock()
    }

    pub fn has_opened(&self) -> bool {
        self.health().has_opened
    }

    /// Whether the player is on the server, or has a ticket for it.
    pub fn has_seat_for(&self, player: &PlayerId) -> bool {
        self.seats().has(player)
    }

    /// Uses up a ticket. The seat is held until the server's core is given the player and sees them
    /// off, or until [`Listing::release`].
    pub fn redeem(&self, now: Instant, ticket: &Ticket) -> Option<Reservation> {
        let reservation = self.seats().redeem(now, ticket)?;
        self.announce(Change::Details);
        Some(reservation)
    }

    pub fn release(&self, now: Instant, player: &PlayerId) {
        self.seats().release(now, player);
        self.announce(Change::Details);
    }

    pub fn describe(&self, now: Instant) -> pb::ServerInfo {
        let seats = self.seats();
        let state = match self.phase() {
            _ if !seats.is_open() => State::Draining,
            _ if !self.is_healthy(now) => State::Unhealthy,
            Phase::Held | Phase::Starting => State::Starting,
            _ => State::Open,
        };
        pb::ServerInfo {
            server_id: self.id.to_string(),
            node_id: self.id.node().to_string(),
            place: self.place.clone(),
            players: seats.present() as u32,
            max_players: seats.capacity(),
            state: state.into(),
            reserved: (seats.taken() - seats.present()) as u32,
            private: self.is_private(),
            info_json: self.info_json.lock().clone(),
            ..Default::default()
        }
    }

    pub(crate) fn seats(&self) -> MutexGuard<'_, Seats> {
        self.seats.lock()
    }

    pub(crate) fn health(&self) -> Health {
        *self.health.lock()
    }

    pub(crate) fn is_healthy(&self, now: Instant) -> bool {
        let Health { ticked, is_unwell, .. } = self.health();
        !is_unwell && ticked.is_none_or(|at| now - at < STALL_TIME)
    }

    pub(crate) fn set_health(&self, health: Health) {
        if std::mem::replace(&mut *self.health.lock(), health).is_unwell != health.is_unwell {
            self.announce(Change::Details);
        }
    }

    /// Moves on to `phase`, unless the server is past it.
    pub(crate) fn enter(&self, phase: Phase) {
        let mut current = self.phase.lock();
        if *current < phase {
            *current = phase;
            drop(current);
            self.announce(Change::Phase);
        }
    }

    /// Sets what server browsers see.
    pub(crate) fn set_info(&self, json: String) {
        let mut info = self.info_json.lock();
        if *info != json {
            *info = json;
            self.announce(Change::Details);
        }
    }

    pub(crate) fn announce(&self, change: Change) {
        (self.on_change)(change);
    }
}
