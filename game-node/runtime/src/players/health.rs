//! Damage and death.

use mlua::Lua;
use outrigger_tree::{Class, InstanceId, Value};

use super::bodies;
use crate::events::{self, BuiltIn};
use crate::instances::{Lazy, class, edit, tree};
use crate::tasks::signal::{self, InstanceSignal, Source};
use crate::{Result, side};

pub fn humanoid(lua: &Lua, body: InstanceId) -> Option<InstanceId> {
    let tree = tree(lua);
    tree.children(body).find(|&id| tree.get(id).is_some_and(|node| node.class() == Class::Humanoid))
}

pub fn set_health(lua: &Lua, humanoid: InstanceId, mut health: f64) -> Result<()> {
    let before = number(lua, humanoid, "health");
    let damage = before - health.max(0.0);
    if let Some(player) = player_of(lua, humanoid).filter(|_| damage > 0.0 && side::is_server(lua))
    {
        let allowed = events::raise(lua, BuiltIn::PlayerDamage, (Lazy(player), damage))?;
        if !allowed || class(lua, humanoid).is_none() {
            return Ok(());
        }
        // A handler may have healed or hurt the player meanwhile.
        let after = number(lua, humanoid, "health");
        health = if after == before { health } else { after - damage };
    }
    store_health(lua, humanoid, health)
}

pub fn set_max_health(lua: &Lua, humanoid: InstanceId, max_health: f64) -> Result<()> {
    edit::set(lua, humanoid, "maxHealth", Value::Number(max_health))?;
    match class(lua, humanoid) {
        Some(_) => store_health(lua, humanoid, number(lua, humanoid, "health")),
        None => Ok(()),
    }
}

/// Fires `died` if the health that has just changed is 0.
pub fn announce_death(lua: &Lua, humanoid: InstanceId) -> Result<()> {
    match number(lua, humanoid, "health") {
        0.0 => signal::fire(lua, &Source::Of(humanoid, InstanceSignal::Died), ()),
        _ => Ok(()),
    }
}

fn store_health(lua: &Lua, humanoid: InstanceId, health: f64) -> Result<()> {
    let health = health.min(number(lua, humanoid, "maxHealth")).max(0.0);
    let dies = health == 0.0 && number(lua, humanoid, "health") > 0.0;
    let (body, player) = (body_of(lua, humanoid), player_of(lua, humanoid));
    let stored = edit::set(lua, humanoid, "health", Value::Number(health));
    if !dies {
        return stored;
    }
    let announced = signal::fire(lua, &Source::Of(humanoid, InstanceSignal::Died), ());
    if !side::is_server(lua) {
        return stored.and(announced);
    }
    if let Some(player) = player {
        bodies::schedule_respawn(lua, player);
    }
    stored.and(announced).and(body.map_or(Ok(()), |body| edit::destroy(lua, body)))
}

fn number(lua: &Lua, humanoid: InstanceId, property: &str) -> f64 {
    tree(lua).property(humanoid, property).as_number()
}

fn body_of(lua: &Lua, humanoid: InstanceId) -> Option<InstanceId> {
    let parent = tree(lua).get(humanoid)?.parent();
    parent.filter(|&parent| class(lua, parent) == Some(Class::Character))
}

fn player_of(lua: &Lua, humanoid: InstanceId) -> Option<InstanceId> {
    let body = body_of(lua, humanoid)?;
    let owner = tree(lua).property(body, "owner").as_text().to_owned();
    super::by_id(lua, &owner).filter(|&player| bodies::of(lua, player) == Some(body))
}
