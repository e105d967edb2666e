//! Players as scripts on both sides see them.
//!
//! A player is an instance of the class `Player` outside the world, so the list of players and each
//! one's body replicate like everything else.

mod bodies;
mod directory;
mod health;
mod leave_reason;
mod members;
mod roster;

use std::cell::Cell;
use std::rc::Rc;

use mlua::{Table, Value, Variadic};
use outrigger_tree::{Audience, Class, InstanceId};

pub use bodies::Bodies;
pub use directory::Directory;
pub use leave_reason::LeaveReason;
pub use members::{PlayersObject, add_player_members, add_players_members};
pub use roster::{Arrival, PlayerState, Presence, Roster, Stage};

use crate::Result;
use crate::events::{BuiltIn, Events};
use crate::instances::{Instances, Receiver, refusal};
use crate::kernel::{self, Kernel, Source};
use crate::side::Side;
use crate::values::storable::Storable;
use health::Health;

pub const HIDING_METHOD: &str = "setVisibleTo";

pub struct Players {
    /// Whether any script has called [`HIDING_METHOD`].
    pub has_hidden: Cell<bool>,
    kernel: Rc<Kernel>,
    side: Rc<Side>,
    storable: Rc<Storable>,
    instances: Rc<Instances>,
    events: Rc<Events>,
    pub roster: Rc<Roster>,
    pub directory: Rc<Directory>,
    pub bodies: Rc<Bodies>,
    pub health: Rc<Health>,
    joined: Source,
    leaving: Source,
}

impl Players {
    pub fn new(
        kernel: &Rc<Kernel>,
        side: &Rc<Side>,
        storable: &Rc<Storable>,
        instances: &Rc<Instances>,
        events: &Rc<Events>,
    ) -> Result<Rc<Self>> {
        let (directory, bodies) = (Directory::new(instances), Bodies::new(kernel, instances));
        let health = Rc::new(Health {
            kernel: kernel.clone(),
            side: side.clone(),
            instances: instances.clone(),
            events: events.clone(),
            directory: directory.clone(),
            bodies: bodies.clone(),
            died: instances.register_signal(),
        });
        instances.set_rules(&[Class::Character, Class::Humanoid], &health);
        let this = Rc::new(Self {
            kernel: kernel.clone(),
            side: side.clone(),
            storable: storable.clone(),
            instances: instances.clone(),
            events: events.clone(),
            roster: Roster::new(kernel, instances),
            directory,
            bodies,
            health,
            joined: kernel.signals.register().source(),
            leaving: kernel.signals.register().source(),
            has_hidden: Cell::new(false),
        });
        instances.add_method(HIDING_METHOD, kernel.function(&this, Self::set_visible_to)?);
        let get_players = kernel.function(&this, |this, ()| this.list())?;
        kernel
            .globals
            .raw_set("World", kernel::library(&kernel.lua(), [("GetPlayers", get_players)])?)?;
        Ok(this)
    }

    pub fn announce_join(&self, player: InstanceId) -> Result<()> {
        self.kernel.signals.fire(&self.joined, self.instances.arg(player))?;
        self.events.raise(BuiltIn::PlayerJoin, self.instances.arg(player))?;
        self.bodies.announce_spawn(player)
    }

    /// Only a server knows `why`.
    pub fn announce_leave(&self, player: InstanceId, why: Option<LeaveReason>) -> Result<()> {
        let (argument, why) =
            (self.instances.arg(player), Variadic::from_iter(why.map(LeaveReason::name)));
        let announced = (self.kernel.signals.fire(&self.leaving, (argument, why)))
            .and(self.events.raise(BuiltIn::PlayerQuit, argument).map(drop));
        self.directory.strike_off(player);
        announced
    }

    /// Takes a player who has left off the roster, and destroys their instance and their body.
    pub fn remove(&self, player: InstanceId) {
        let Some(state) = self.roster.remove(player) else { return };
        self.kernel.log.or_log(members::remember(self, player, &state));
        for id in self.bodies.of(player).into_iter().chain([player]) {
            self.kernel.log.or_log(self.instances.destroy(id));
        }
        self.bodies.forget(player);
    }

    fn list(&self) -> Result<Table> {
        let players = Vec::from_iter(self.instances.tree().children(InstanceId::PLAYERS));
        self.instances.list(players)
    }

    fn set_visible_to(&self, (instance, list): (Receiver, Value)) -> Result<()> {
        self.side.server_only(HIDING_METHOD)?;
        self.has_hidden.set(true);
        let id = instance.live()?;
        let audience = match list {
            Value::Nil => Audience::EVERYONE,
            list => Audience::only(self.directory.list_of(&list)?),
        };
        self.instances.tree_mut().set_visible_to(id, audience).map_err(refusal)
    }
}
