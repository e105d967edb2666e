//! Players as scripts on both sides see them.
//!
//! A player is an instance of the class `Player` outside the world, so the list of players and each
//! one's body replicate like everything else.

pub mod bodies;
pub mod health;
mod parting;
mod player;

use std::collections::HashMap;

use mlua::{
    Function, IntoLua, Lua, Table, UserData, UserDataFields, UserDataMethods, Value, Variadic,
};
use outrigger_tree::{Class, InstanceId};

use crate::Result;
use crate::events::{self, BuiltIn};
use crate::instances::{Instance, Lazy, tree};
use crate::server::admission;
use crate::side::{self, Role, Side};
use crate::tasks::signal::{self, Source};
use crate::tasks::{Seconds, Signal};
use crate::vm::{self, Text, refuse, state};
pub use parting::Parting;
pub use player::{Player, remember};

/// The `Player` instances of admitted players, by the players' ids.
#[derive(Default)]
struct ById(HashMap<String, InstanceId>);

pub fn install(lua: &Lua, globals: &Table) -> Result<()> {
    lua.set_app_data(ById::default());
    bodies::install(lua);
    let get_players = lua.create_function(|lua, ()| Ok(list(lua)))?;
    globals.raw_set("World", vm::library(lua, [("GetPlayers", get_players)])?)
}

/// Makes `byId` find a player who has been admitted.
pub fn enrol(lua: &Lua, player: InstanceId) {
    let id = tree(lua).property(player, "id").as_text().to_owned();
    state::<ById>(lua).0.insert(id, player);
}

pub fn announce_join(lua: &Lua, player: InstanceId) -> Result<()> {
    signal::fire(lua, &Source::Joined, Lazy(player))?;
    events::raise(lua, BuiltIn::PlayerJoin, Lazy(player))?;
    bodies::announce_spawn(lua, player)
}

/// Only a server knows `why`.
pub fn announce_leave(lua: &Lua, player: InstanceId, why: Option<Parting>) -> Result<()> {
    let why = Variadic::from_iter(why.map(Parting::name));
    let announced = signal::fire(lua, &Source::Leaving, (Lazy(player), why))
        .and(events::raise(lua, BuiltIn::PlayerQuit, Lazy(player)).map(drop));
    let id = tree(lua).property(player, "id").as_text().to_owned();
    if by_id(lua, &id) == Some(player) {
        state::<ById>(lua).0.remove(&id);
    }
    announced
}

pub fn by_id(lua: &Lua, id: &str) -> Option<InstanceId> {
    state::<ById>(lua).0.get(id).copied()
}

/// The player that an argument names, by a `Player` or by a body. `None` if the player has left.
pub fn named_by(lua: &Lua, value: &Value) -> Result<Option<InstanceId>> {
    let data = value.as_userdata();
    if let Some(player) = data.and_then(|data| data.borrow::<Player>().ok()) {
        return Ok(player.0.live().ok());
    }
    match owner_id(lua, value)? {
        Some(id) => Ok(by_id(lua, &id)),
        None => refuse!("expected a Player or a player's body, got {}", vm::type_name(value)),
    }
}

/// The players in a list, leaving out those who have left.
pub fn list_of(lua: &Lua, list: &Value) -> Result<Vec<InstanceId>> {
    let Value::Table(list) = list else {
        return refuse!("expected a list of players, got {}", vm::type_name(list));
    };
    let mut players = Vec::new();
    list.for_each(|_: Value, player: Value| named_by(lua, &player).map(|id| players.extend(id)))?;
    players.sort_unstable();
    players.dedup();
    Ok(players)
}

/// The id of the player whose body `value` is or was.
fn owner_id(lua: &Lua, value: &Value) -> Result<Option<String>> {
    let Some(body) = value.as_userdata().and_then(|data| data.borrow::<Instance>().ok()) else {
        return Ok(None);
    };
    body.0.read(lua, |node| {
        let owner = node.property("owner").filter(|_| node.class() == Class::Character);
        owner.map(|owner| owner.as_text().to_owned()).filter(|owner| !owner.is_empty())
    })
}

fn list(lua: &Lua) -> Vec<Lazy> {
    tree(lua).children(InstanceId::PLAYERS).map(Lazy).collect()
}

fn local_player(lua: &Lua, member: &str) -> Result<InstanceId> {
    match Side::of(lua).role {
        Role::Client { player } => Ok(player),
        Role::Server { .. } => refuse!("game.players.{member} can only be used on a client"),
    }
}

/// `game.players`.
pub struct Players;

impl UserData for Players {
    fn add_fields<F: UserDataFields<Self>>(fields: &mut F) {
        fields.add_field("joined", Signal(Source::Joined));
        fields.add_field("spawned", Signal(Source::Spawned));
        fields.add_field("leaving", Signal(Source::Leaving));
        fields.add_field_method_get("localPlayer", |lua, _| {
            local_player(lua, "localPlayer").map(Lazy)
        });
        fields.add_field_method_get("autoSpawn", |lua, _| {
            side::server_only(lua, "game.players.autoSpawn").map(|()| bodies::rules(lua).auto_spawn)
        });
        fields.add_field_function_set("autoSpawn", |lua, _, value: Value| {
            side::server_only(lua, "game.players.autoSpawn")?;
            let Value::Boolean(on) = value else {
                return refuse!("autoSpawn must be a boolean, got {}", vm::type_name(&value));
            };
            bodies::rules(lua).auto_spawn = on;
            Ok(())
        });
        fields.add_field_method_get("respawnTime", |lua, _| {
            side::server_only(lua, "game.players.respawnTime")?;
            Ok(bodies::rules(lua).respawn_time.as_secs_f64())
        });
        fields.add_field_function_set("respawnTime", |lua, _, Seconds(time)| {
            side::server_only(lua, "game.players.respawnTime")?;
            let Some(time) = time else { return refuse!("respawnTime must be a number, got nil") };
            bodies::rules(lua).respawn_time = time;
            Ok(())
        });
        fields.add_field_method_get("onAdmit", |lua, _| {
            side::server_only(lua, "game.players.onAdmit").and_then(|()| admission::hook(lua))
        });
        fields.add_field_function_set("onAdmit", |lua, _, hook: Option<Function>| {
            side::server_only(lua, "game.players.onAdmit")
                .and_then(|()| admission::set_hook(lua, hook))
        });
    }

    fn add_methods<M: UserDataMethods<Self>>(methods: &mut M) {
        methods.add_method("list", |lua, _, ()| Ok(list(lua)));
        methods.add_method("byId", |lua, _, Text(id)| Ok(by_id(lua, &id).map(Lazy)));
        methods.add_method("playerOf", |lua, _, body: Value| {
            Ok(owner_id(lua, &body)?.and_then(|id| by_id(lua, &id)).map(Lazy))
        });
        methods.add_method("me", |lua, _, ()| {
            bodies::of(lua, local_player(lua, "me")?).map(Lazy).into_lua(lua)
        });
        vm::refuse_other_members(methods, "game.players");
    }
}
