//! Finds admitted players by their ids and by their bodies, on either side.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use mlua::Value;
use outrigger_proto::PlayerId;
use outrigger_tree::{Class, InstanceId};

use crate::Result;
use crate::instances::{Instance, Instances, Player};
use crate::kernel::{self, refuse};

pub struct Directory {
    instances: Rc<Instances>,
    by_id: RefCell<HashMap<PlayerId, InstanceId>>,
}

impl Directory {
    pub fn new(instances: &Rc<Instances>) -> Rc<Self> {
        Rc::new(Self { instances: instances.clone(), by_id: RefCell::default() })
    }

    pub fn enrol(&self, player: InstanceId) {
        self.by_id.borrow_mut().insert(self.id_of(player), player);
    }

    /// A later login with the same id stays.
    pub(super) fn strike_off(&self, player: InstanceId) {
        let id = self.id_of(player);
        if self.by_id(&id) == Some(player) {
            self.by_id.borrow_mut().remove(&id);
        }
    }

    pub fn by_id(&self, id: &PlayerId) -> Option<InstanceId> {
        self.by_id.borrow().get(id).copied()
    }

    /// The player that an argument names, by a `Player` or by a body. `None` if the player has left.
    pub fn named_by(&self, value: &Value) -> Result<Option<InstanceId>> {
        if let Some(player) = value.as_userdata().and_then(|data| data.borrow::<Player>().ok()) {
            return Ok(player.0.live().ok());
        }
        match self.owner_of(value)? {
            Some(id) => Ok(self.by_id(&id)),
            None => {
                refuse!("expected a Player or a player's body, got {}", kernel::type_name(value))
            }
        }
    }

    /// The players in a list, leaving out those who have left.
    pub fn list_of(&self, list: &Value) -> Result<Vec<InstanceId>> {
        let Value::Table(list) = list else {
            return refuse!("expected a list of players, got {}", kernel::type_name(list));
        };
        let mut players = Vec::new();
        list.for_each(|_: Value, player: Value| {
            self.named_by(&player).map(|id| players.extend(id))
        })?;
        players.sort_unstable();
        players.dedup();
        Ok(players)
    }

    /// The id of the player whose body `value` is or was.
    pub(super) fn owner_of(&self, value: &Value) -> Result<Option<PlayerId>> {
        let Some(body) = value.as_userdata().and_then(|data| data.borrow::<Instance>().ok()) else {
            return Ok(None);
        };
        self.instances.read(&body.0, |node| {
            let owner = node.property("owner").filter(|_| node.class() == Class::Character);
            owner.map(|owner| owner.as_text()).filter(|owner| !owner.is_empty()).map(PlayerId::new)
        })
    }

    fn id_of(&self, player: InstanceId) -> PlayerId {
        PlayerId::new(self.instances.tree().property(player, "id").as_text())
    }
}
