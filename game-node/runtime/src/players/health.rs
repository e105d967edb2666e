//! Damage and death.

use std::rc::Rc;

use mlua::{AnyUserData, IntoLua};
use outrigger_proto::PlayerId;
use outrigger_tree::{Class, InstanceId, Value};

use super::bodies::Bodies;
use super::directory::Directory;
use crate::Result;
use crate::events::{BuiltIn, Events};
use crate::instances::{ClassRules, Handle, Instances};
use crate::kernel::{Kernel, Signal, SignalKind, refuse};
use crate::side::Side;

pub struct Health {
    pub(super) kernel: Rc<Kernel>,
    pub(super) side: Rc<Side>,
    pub(super) instances: Rc<Instances>,
    pub(super) events: Rc<Events>,
    pub(super) directory: Rc<Directory>,
    pub(super) bodies: Rc<Bodies>,
    pub(super) died: SignalKind,
}

impl Health {
    /// Fires `died` if the health that has just changed is 0.
    pub fn announce_death(&self, humanoid: InstanceId) -> Result<()> {
        match self.number(humanoid, "health") {
            0.0 => self.kernel.signals.fire(&self.died.of(humanoid), ()),
            _ => Ok(()),
        }
    }

    fn set_health(&self, humanoid: InstanceId, mut health: f64) -> Result<()> {
        let before = self.number(humanoid, "health");
        let damage = before - health.max(0.0);
        if let Some(player) =
            self.player_of(humanoid).filter(|_| damage > 0.0 && self.side.is_server())
        {
            let allowed =
                self.events.raise(BuiltIn::PlayerDamage, (self.instances.arg(player), damage))?;
            if !allowed || self.instances.class(humanoid).is_none() {
                return Ok(());
            }
            // A handler may have healed or hurt the player meanwhile.
            let after = self.number(humanoid, "health");
            health = if after == before { health } else { after - damage };
        }
        self.store_health(humanoid, health)
    }

    fn set_max_health(&self, humanoid: InstanceId, max_health: f64) -> Result<()> {
        self.instances.set(humanoid, "maxHealth", Value::Number(max_health))?;
        match self.instances.class(humanoid) {
            Some(_) => self.store_health(humanoid, self.number(humanoid, "health")),
            None => Ok(()),
        }
    }

    fn store_health(&self, humanoid: InstanceId, health: f64) -> Result<()> {
        let health = health.min(self.number(humanoid, "maxHealth")).max(0.0);
        let dies = health == 0.0 && self.number(humanoid, "health") > 0.0;
        let (body, player) = (self.body_of(humanoid), self.player_of(humanoid));
        if dies {
            // It is destroyed in this tick, yet its players should see it die.
            self.instances.tree_mut().keep_last_value(humanoid, "health", Value::Number(0.0));
        }
        let stored = self.instances.set(humanoid, "health", Value::Number(health));
        if !dies {
            return stored;
        }
        let announced = self.kernel.signals.fire(&self.died.of(humanoid), ());
        if !self.side.is_server() {
            return stored.and(announced);
        }
        if let Some(player) = player {
            self.bodies.schedule_respawn(player);
        }
        stored.and(announced).and(body.map_or(Ok(()), |body| self.instances.destroy(body)))
    }

    fn number(&self, humanoid: InstanceId, property: &str) -> f64 {
        self.instances.tree().property(humanoid, property).as_number()
    }

    fn humanoid_of(&self, body: InstanceId) -> Result<mlua::Value> {
        let is_humanoid = |id: &InstanceId| self.instances.class(*id) == Some(Class::Humanoid);
        let humanoid = self.instances.tree().children(body).find(is_humanoid);
        self.instances.userdata(humanoid)
    }

    fn body_of(&self, humanoid: InstanceId) -> Option<InstanceId> {
        let parent = self.instances.tree().get(humanoid)?.parent();
        parent.filter(|&parent| self.instances.class(parent) == Some(Class::Character))
    }

    fn player_of(&self, humanoid: InstanceId) -> Option<InstanceId> {
        let body = self.body_of(humanoid)?;
        let owner = PlayerId::new(self.instances.tree().property(body, "owner").as_text());
        self.directory.by_id(&owner).filter(|&player| self.bodies.of(player) == Some(body))
    }
}

impl ClassRules for Health {
    fn member(
        &self,
        data: &AnyUserData,
        this: &Handle,
        class: Class,
        name: &str,
    ) -> Result<Option<mlua::Value>> {
        let member = match (class, name) {
            (Class::Character, "humanoid") if this.is_destroyed() => data.user_value(),
            (Class::Character, "humanoid") => self.humanoid_of(this.id),
            (Class::Humanoid, "died") => {
                Signal(self.died.of(this.current_id())).into_lua(&self.kernel.lua())
            }
            _ => return Ok(None),
        };
        member.map(Some)
    }

    fn assign(&self, _: InstanceId, class: Class, name: &str, _: &mlua::Value) -> Result<bool> {
        match (class, name) {
            (Class::Humanoid, "died") => refuse!("{class}.{name} cannot be assigned"),
            _ => Ok(false),
        }
    }

    fn write(&self, id: InstanceId, _: Class, property: &str, value: &Value) -> Result<bool> {
        match property {
            "health" => self.set_health(id, value.as_number()).map(|()| true),
            "maxHealth" => self.set_max_health(id, value.as_number()).map(|()| true),
            _ => Ok(false),
        }
    }

    /// Lets `body.humanoid` be read after the blow that destroyed the body.
    fn keepsake(&self, id: InstanceId, class: Class) -> Result<mlua::Value> {
        if class == Class::Character { self.humanoid_of(id) } else { Ok(mlua::Nil) }
    }
}
