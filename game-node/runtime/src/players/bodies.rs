//! Spawning and respawning players' bodies.

use std::collections::BTreeMap;
use std::time::Duration;

use glam::Vec3;
use mlua::{AppDataRefMut, IntoLua, Lua};
use outrigger_tree::{Class, InstanceId, TreeError, Value};

use crate::instances::{Lazy, edit, refusal, tree};
use crate::tasks::signal::{self, Source};
use crate::tick;
use crate::vm::state;
use crate::{Result, output};

pub struct Rules {
    pub auto_spawn: bool,
    pub respawn_time: Duration,
}

#[derive(Default)]
struct Bodies {
    /// When each dead player is due to respawn.
    respawns: BTreeMap<InstanceId, Duration>,
    /// Each player's latest body for which `spawned` has fired.
    announced: BTreeMap<InstanceId, InstanceId>,
}

pub fn install(lua: &Lua) {
    lua.set_app_data(Rules { auto_spawn: true, respawn_time: Duration::from_secs(5) });
    lua.set_app_data(Bodies::default());
}

pub fn rules(lua: &Lua) -> AppDataRefMut<'_, Rules> {
    state(lua)
}

pub fn of(lua: &Lua, player: InstanceId) -> Option<InstanceId> {
    let tree = tree(lua);
    tree.property(player, "character").as_id().filter(|&body| tree.get(body).is_some())
}

/// Gives a player a new body, in place of any that they have, and returns it.
pub fn respawn(lua: &Lua, player: InstanceId, position: Option<Vec3>) -> Result<mlua::Value> {
    let body = build(lua, player, position)?;
    announce_spawn(lua, player).map(|()| body)
}

/// As [`respawn`], but `spawned` is left for [`announce_spawn`].
pub fn build(lua: &Lua, player: InstanceId, position: Option<Vec3>) -> Result<mlua::Value> {
    let old = of(lua, player);
    state::<Bodies>(lua).respawns.remove(&player);
    let body = assemble(lua, player, position.unwrap_or_default()).map_err(refusal)?;
    let handle = Lazy(body).into_lua(lua);
    // The player has the new body by now, so a handler that spawns again replaces that one.
    let removed = old.map_or(Ok(()), |old| edit::destroy(lua, old));
    if of(lua, player) == Some(body) {
        edit::set_parent(lua, body, Some(InstanceId::WORLD))?;
    }
    removed.and(handle)
}

/// A body is not named after its player, who could otherwise shadow a child of the world.
fn assemble(lua: &Lua, player: InstanceId, position: Vec3) -> Result<InstanceId, TreeError> {
    let mut tree = tree(lua);
    let owner = tree.property(player, "id").clone();
    let body = tree.create(Class::Character);
    let humanoid = tree.create(Class::Humanoid);
    tree.set_parent(humanoid, Some(body))?;
    tree.set(body, "owner", owner)?;
    tree.set(body, "position", Value::Vec3(position))?;
    tree.set(player, "character", Value::Instance(body))?;
    Ok(body)
}

/// Fires `spawned` for the player's body, unless it has fired for that one.
pub fn announce_spawn(lua: &Lua, player: InstanceId) -> Result<()> {
    let Some(body) = of(lua, player) else { return Ok(()) };
    if state::<Bodies>(lua).announced.insert(player, body) == Some(body) {
        return Ok(());
    }
    signal::fire(lua, &Source::Spawned, (Lazy(player), Lazy(body)))
}

pub fn schedule_respawn(lua: &Lua, player: InstanceId) {
    let due = tick::now(lua).saturating_add(rules(lua).respawn_time);
    state::<Bodies>(lua).respawns.insert(player, due);
}

pub fn respawn_due(lua: &Lua) {
    let now = tick::now(lua);
    let due: Vec<_> = state::<Bodies>(lua).respawns.extract_if(.., |_, due| *due <= now).collect();
    for (player, _) in due {
        let wanted = rules(lua).auto_spawn && of(lua, player).is_none();
        if wanted {
            output::or_log(lua, respawn(lua, player, None));
        }
    }
}

pub fn forget(lua: &Lua, player: InstanceId) {
    let mut bodies = state::<Bodies>(lua);
    bodies.respawns.remove(&player);
    bodies.announced.remove(&player);
}
