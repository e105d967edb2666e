//! The members of `game.players`, and of each `Player`.

use std::rc::Rc;

use mlua::{
    AnyUserData, MetaMethod, UserDataFields, UserDataMethods, UserDataRegistry, Value, Vector,
};
use outrigger_proto::{Goodbye, PlayerId, goodbye::Reason};
use outrigger_storable::quote_inexact_numbers;
use outrigger_tree::InstanceId;

use super::{PlayerState, Players};
use crate::instances::{Fresh, Player};
use crate::kernel::{self, Members, Seconds, Signal, Text, refuse};
use crate::side::Role;
use crate::{Result, values};

/// `game.players`.
pub struct PlayersObject;

pub fn add_players_members(players: &Rc<Players>, registry: &mut UserDataRegistry<PlayersObject>) {
    registry.add_meta_field(MetaMethod::Type, "Players");
    let mut members = Members::new(players, registry);
    members.constant("joined", Signal(players.joined.clone()));
    members.constant("spawned", Signal(players.bodies.spawned.clone()));
    members.constant("leaving", Signal(players.leaving.clone()));
    members.getter("localPlayer", |players, _| {
        players.instances.userdata(local_player(players, "localPlayer")?)
    });
    members.getter("autoSpawn", |Players { side, bodies, .. }, _| {
        side.server_only("game.players.autoSpawn").map(|()| bodies.auto_spawn.get())
    });
    members.setter("autoSpawn", |Players { side, bodies, .. }, _, value: Value| {
        side.server_only("game.players.autoSpawn")?;
        let Value::Boolean(on) = value else {
            return refuse!("autoSpawn must be a boolean, got {}", kernel::type_name(&value));
        };
        bodies.auto_spawn.set(on);
        Ok(())
    });
    members.getter("respawnTime", |Players { side, bodies, .. }, _| {
        side.server_only("game.players.respawnTime")
            .map(|()| bodies.respawn_time.get().as_secs_f64())
    });
    members.setter("respawnTime", |Players { side, bodies, .. }, _, Seconds(time)| {
        side.server_only("game.players.respawnTime")?;
        let Some(time) = time else { return refuse!("respawnTime must be a number, got nil") };
        bodies.respawn_time.set(time);
        Ok(())
    });
    members.method("list", |players, _, ()| players.list());
    members.method("byId", |Players { instances, directory, .. }, _, Text(id)| {
        instances.userdata(directory.by_id(&PlayerId::new(id)))
    });
    members.method("playerOf", |Players { instances, directory, .. }, _, body: Value| {
        instances.userdata(directory.owner_of(&body)?.and_then(|id| directory.by_id(&id)))
    });
    members.method("me", |players, _, ()| {
        players.instances.userdata(players.bodies.of(local_player(players, "me")?))
    });
}

pub fn add_player_members(players: &Rc<Players>, registry: &mut UserDataRegistry<Player>) {
    let [namer, spawner, writer] = [(); 3].map(|()| players.clone());
    registry.add_meta_method(MetaMethod::ToString, move |_, this, ()| name(&namer, this));
    // A handler that this sets off may destroy the player, so it must not stay borrowed.
    registry.add_function("spawn", move |_, (this, position): (AnyUserData, Option<Vector>)| {
        spawner.side.server_only("player:spawn")?;
        spawner.bodies.respawn(present(&spawner, &this)?, position.map(values::of_native))
    });
    registry.add_function(
        "setAttribute",
        move |_, (this, Text(name), value): (AnyUserData, Text, Value)| {
            let id = this.borrow::<Player>()?.0.live()?;
            writer.instances.set_attribute(id, &name, &value)
        },
    );
    let mut members = Members::new(players, registry);
    members.method("getAttribute", |players, this, Text(name)| {
        players.instances.attribute(&this.0, &name)
    });
    members.method("getAttributes", |players, this, ()| players.instances.attributes(&this.0));
    members.getter("attributeChanged", |players, this| {
        Ok(players.instances.attribute_changed(&this.0))
    });
    members.getter("id", |players, this| property(players, this, "id"));
    members.getter("name", name);
    members.getter("character", |players, this| {
        players.instances.userdata(players.bodies.of(this.0.id))
    });
    for name in ["joinData", "transferData"] {
        members.userdata_getter(name, move |players, this| {
            players.storable.decode(brought(players, &this, name)?.as_bytes())
        });
    }
    members.userdata_getter("claims", |players, this| {
        players.storable.decode_table(&quote_inexact_numbers(&brought(players, &this, "claims")?))
    });
    for name in ["kick", "Kick"] {
        members.method(name, move |players, this, reason: Option<Text>| {
            players.side.server_only(&format!("player:{name}"))?;
            let reason = reason.map_or("kicked by the game".to_owned(), |reason| {
                players.side.without_engine_details(&players.kernel, &reason.0)
            });
            players.roster.dismiss(this.0.id, Goodbye::new(Reason::Kicked, reason));
            Ok(())
        });
    }
    members.method("ping", |players, this, ()| ping(players, this, "player:ping"));
    members.method("GetPing", |players, this, ()| {
        Ok((ping(players, this, "player:GetPing")? * 1000.0).round())
    });
    members.method("GetName", |players, this, ()| name(players, this));
    members.method("GetUserId", |players, this, ()| property(players, this, "id"));
    members.method("GetNetId", |players, this, ()| property(players, this, "netId"));
}

impl Players {
    /// The id of a `Player`, who may have left.
    pub fn id_of(&self, value: &Value) -> Option<String> {
        let player = value.as_userdata()?.borrow::<Player>().ok()?;
        property(self, &player, "id").ok()?.to_string().ok()
    }
}

/// Keeps what a leaving player came with, for the scripts that still have them.
pub fn remember(players: &Players, player: InstanceId, state: &PlayerState) -> Result<()> {
    let Value::UserData(player) = players.instances.userdata(player)? else { return Ok(()) };
    player.set_named_user_value("claims", &*state.claims_json)?;
    player.set_named_user_value("joinData", &*state.join_json)?;
    player.set_named_user_value("transferData", &*state.transfer_json)
}

fn local_player(players: &Players, member: &str) -> Result<InstanceId> {
    match players.side.role {
        Role::Client { player } => Ok(player),
        _ => refuse!("game.players.{member} can only be used on a client"),
    }
}

fn name(players: &Players, player: &Player) -> Result<String> {
    players.instances.read(&player.0, |node| node.name().to_owned())
}

fn property(Players { instances, .. }: &Players, player: &Player, name: &str) -> Result<Value> {
    Fresh::one(
        instances,
        &instances.read(&player.0, |node| node.property(name).cloned())?.unwrap_or_default(),
    )
}

fn ping(players: &Players, player: &Player, what: &str) -> Result<f64> {
    players.side.server_only(what)?;
    Ok(players.roster.with(player.0.id, |state| state.latency.as_secs_f64()).unwrap_or_default())
}

fn present(players: &Players, player: &AnyUserData) -> Result<InstanceId> {
    let player = player.borrow::<Player>()?;
    match players.roster.with(player.0.id, |state| state.is_admitted()) {
        Some(true) => Ok(player.0.id),
        Some(false) => refuse!("{} has not been admitted yet", name(players, &player)?),
        None => refuse!("{} has left", name(players, &player)?),
    }
}

/// The JSON of `claims`, `joinData` or `transferData`.
fn brought(players: &Players, player: &AnyUserData, name: &str) -> Result<String> {
    players.side.server_only(&format!("player.{name}"))?;
    let pick = |it: &mut PlayerState| match name {
        "claims" => it.claims_json.clone(),
        "joinData" => it.join_json.clone(),
        _ => it.transfer_json.clone(),
    };
    match players.roster.with(player.borrow::<Player>()?.0.id, pick) {
        Some(json) => Ok(json),
        None => Ok(player.named_user_value::<Option<String>>(name)?.unwrap_or_default()),
    }
}
