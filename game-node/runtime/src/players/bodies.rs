//! Spawning and respawning players' bodies.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use glam::Vec3;
use outrigger_tree::{Class, InstanceId, TreeError, Value};

use crate::Result;
use crate::instances::{Instances, refusal};
use crate::kernel::{Kernel, Source};

pub struct Bodies {
    kernel: Rc<Kernel>,
    instances: Rc<Instances>,
    pub(super) spawned: Source,
    pub auto_spawn: Cell<bool>,
    pub(super) respawn_time: Cell<Duration>,
    /// When each dead player is due to respawn.
    respawns: RefCell<BTreeMap<InstanceId, Duration>>,
    /// Each player's latest body for which `spawned` has fired.
    announced: RefCell<BTreeMap<InstanceId, InstanceId>>,
}

impl Bodies {
    pub fn new(kernel: &Rc<Kernel>, instances: &Rc<Instances>) -> Rc<Self> {
        Rc::new(Self {
            kernel: kernel.clone(),
            instances: instances.clone(),
            spawned: kernel.signals.register().source(),
            auto_spawn: Cell::new(true),
            respawn_time: Cell::new(Duration::from_secs(5)),
            respawns: RefCell::default(),
            announced: RefCell::default(),
        })
    }

    pub fn of(&self, player: InstanceId) -> Option<InstanceId> {
        let tree = self.instances.tree();
        tree.property(player, "character").as_id().filter(|&body| tree.get(body).is_some())
    }

    /// Gives a player a new body, in place of any that they have, and returns it.
    pub fn respawn(&self, player: InstanceId, position: Option<Vec3>) -> Result<mlua::Value> {
        let body = self.build(player, position)?;
        self.announce_spawn(player).map(|()| body)
    }

    /// As [`Bodies::respawn`], but `spawned` is left for [`Bodies::announce_spawn`].
    pub fn build(&self, player: InstanceId, position: Option<Vec3>) -> Result<mlua::Value> {
        let old = self.of(player);
        self.respawns.borrow_mut().remove(&player);
        let body = self.assemble(player, position.unwrap_or_default()).map_err(refusal)?;
        let userdata = self.instances.userdata(body);
        // The player has the new body by now, so a handler that spawns again replaces that one.
        let removed = old.map_or(Ok(()), |old| self.instances.destroy(old));
        if self.of(player) == Some(body) {
            self.instances.set_parent(body, Some(InstanceId::WORLD))?;
        }
        removed.and(userdata)
    }

    /// Fires `spawned` for the player's body, unless it has fired for that one.
    pub fn announce_spawn(&self, player: InstanceId) -> Result<()> {
        let Some(body) = self.of(player) else {
            // A body that comes back into a client's view has its old id, but is a new instance.
            self.announced.borrow_mut().remove(&player);
            return Ok(());
        };
        if self.announced.borrow_mut().insert(player, body) == Some(body) {
            return Ok(());
        }
        self.kernel
            .signals
            .fire(&self.spawned, (self.instances.arg(player), self.instances.arg(body)))
    }

    pub fn schedule_respawn(&self, player: InstanceId) {
        let due = self.kernel.time.now().saturating_add(self.respawn_time.get());
        self.respawns.borrow_mut().insert(player, due);
    }

    pub fn respawn_due(&self) {
        let now = self.kernel.time.now();
        let due: Vec<_> = self.respawns.borrow_mut().extract_if(.., |_, due| *due <= now).collect();
        for (player, _) in due {
            if self.auto_spawn.get() && self.of(player).is_none() {
                self.kernel.log.or_log(self.respawn(player, None));
            }
        }
    }

    pub fn forget(&self, player: InstanceId) {
        self.respawns.borrow_mut().remove(&player);
        self.announced.borrow_mut().remove(&player);
    }

    /// A body is not named after its player, who could otherwise shadow a child of the world.
    fn assemble(&self, player: InstanceId, position: Vec3) -> Result<InstanceId, TreeError> {
        let mut tree = self.instances.tree_mut();
        let owner = tree.property(player, "id").clone();
        let body = tree.create(Class::Character);
        let humanoid = tree.create(Class::Humanoid);
        tree.set_parent(humanoid, Some(body))?;
        tree.set(body, "owner", owner)?;
        tree.set(body, "position", Value::Vec3(position))?;
        tree.set(player, "character", Value::Instance(body))?;
        Ok(body)
    }
}
