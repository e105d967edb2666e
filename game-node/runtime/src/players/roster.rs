//! The players who have a seat on this server, from their arrival until they are gone.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;
use std::time::Duration;

use outrigger_proto::{self as pb, Goodbye, PlayerId, VisitNumber};
use outrigger_tree::{Class, InstanceId, Value};
use rustc_hash::FxHashMap;

use super::LeaveReason;
use crate::instances::Instances;
use crate::kernel::Kernel;

/// The most bytes of a reason that a player is told.
const MAX_REASON_BYTES: usize = 4096;

/// A player who has a seat, and whom the game has yet to admit.
#[derive(Clone, Debug)]
pub struct Arrival {
    pub visit: VisitNumber,
    pub identity: pb::Identity,
    /// For `player.transferData`, or empty.
    pub data_json: String,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    /// `onAdmit` has yet to decide.
    Admitting,
    /// The player was admitted in this tick, when the outbox had reached this serial.
    Joining {
        since: u64,
    },
    Playing,
}

#[derive(PartialEq)]
pub enum Presence {
    Connected,
    HungUp {
        at: Duration,
        why: LeaveReason,
    },
    /// The player leaves at the start of the next tick, and is then told why.
    Dismissed(Goodbye),
}

/// What a server knows of a player, beyond their instance.
pub struct PlayerState {
    pub visit: VisitNumber,
    pub stage: Stage,
    pub presence: Presence,
    pub claims_json: String,
    pub join_json: String,
    pub transfer_json: String,
    /// A position or a part, if a script has set `player.focus`.
    pub focus: Value,
    pub latency: Duration,
    /// When that was last measured.
    pub ponged: Option<Duration>,
    id: PlayerId,
    net_id: u32,
}

impl PlayerState {
    pub fn is_admitted(&self) -> bool {
        self.stage != Stage::Admitting
    }

    /// Whether the player's messages are run.
    pub fn is_heard(&self) -> bool {
        self.is_admitted() && !matches!(self.presence, Presence::Dismissed(_))
    }
}

/// On a client it stays empty.
pub struct Roster {
    kernel: Rc<Kernel>,
    instances: Rc<Instances>,
    tables: RefCell<Tables>,
}

#[derive(Default)]
struct Tables {
    players: BTreeMap<InstanceId, PlayerState>,
    by_visit: FxHashMap<VisitNumber, InstanceId>,
    /// The latest arrival with each id.
    by_id: HashMap<PlayerId, InstanceId>,
    /// The net ids below the highest ever given out that nobody has.
    free_net_ids: BTreeSet<u32>,
}

impl Roster {
    pub fn new(kernel: &Rc<Kernel>, instances: &Rc<Instances>) -> Rc<Self> {
        Rc::new(Self {
            kernel: kernel.clone(),
            instances: instances.clone(),
            tables: RefCell::default(),
        })
    }

    pub fn with<T>(
        &self,
        player: InstanceId,
        use_it: impl FnOnce(&mut PlayerState) -> T,
    ) -> Option<T> {
        self.tables.borrow_mut().players.get_mut(&player).map(use_it)
    }

    pub fn for_each(&self, mut use_it: impl FnMut(InstanceId, &mut PlayerState)) {
        self.tables
            .borrow_mut()
            .players
            .iter_mut()
            .for_each(|(player, state)| use_it(*player, state));
    }

    pub fn contains(&self, player: InstanceId) -> bool {
        self.tables.borrow().players.contains_key(&player)
    }

    pub fn len(&self) -> usize {
        self.tables.borrow().players.len()
    }

    pub fn player_of(&self, visit: VisitNumber) -> Option<InstanceId> {
        self.tables.borrow().by_visit.get(&visit).copied()
    }

    /// Makes the `Player`, which no other player sees until it is admitted. An earlier login with the
    /// same id is dismissed.
    pub fn add(&self, Arrival { visit, identity, data_json }: Arrival) -> InstanceId {
        let (mut tables, mut tree) = (self.tables.borrow_mut(), self.instances.tree_mut());
        let net_id = tables.free_net_ids.pop_first().unwrap_or(tables.players.len() as u32 + 1);
        let (player, id) = (tree.create(Class::Player), PlayerId::new(&identity.id));
        // The gateway has checked the name and the id, which are all that could be refused.
        let _ = tree.set(player, "name", Value::Text(identity.name));
        let _ = tree.set(player, "id", Value::Text(identity.id));
        let _ = tree.set(player, "netId", Value::Number(net_id.into()));
        let earlier = tables.by_id.insert(id.clone(), player);
        let state = PlayerState {
            visit,
            stage: Stage::Admitting,
            presence: Presence::Connected,
            claims_json: identity.claims_json,
            join_json: identity.join_json,
            transfer_json: data_json,
            focus: Value::Nil,
            latency: Duration::ZERO,
            ponged: None,
            id,
            net_id,
        };
        tables.players.insert(player, state);
        tables.by_visit.insert(visit, player);
        drop(tables);
        earlier.inspect(|earlier| self.dismiss(*earlier, Goodbye::replaced()));
        player
    }

    pub fn hang_up(&self, player: InstanceId, why: LeaveReason) {
        self.with(player, |state| {
            if state.presence == Presence::Connected {
                state.presence = Presence::HungUp { at: self.kernel.time.now(), why };
            }
        });
    }

    /// Ends a player's visit. The first reason given is the one that they are told.
    pub fn dismiss(&self, player: InstanceId, mut goodbye: Goodbye) {
        goodbye.detail.truncate(goodbye.detail.floor_char_boundary(MAX_REASON_BYTES));
        self.with(player, |state| {
            if !matches!(state.presence, Presence::Dismissed(_)) {
                state.presence = Presence::Dismissed(goodbye);
            }
        });
    }

    pub fn remove(&self, player: InstanceId) -> Option<PlayerState> {
        let mut tables = self.tables.borrow_mut();
        let state = tables.players.remove(&player)?;
        tables.by_visit.remove(&state.visit);
        tables.free_net_ids.insert(state.net_id);
        if tables.by_id.get(&state.id) == Some(&player) {
            tables.by_id.remove(&state.id);
        }
        Some(state)
    }
}
