//! The `Player` userdata.

use mlua::{
    AnyUserData, IntoLua, Lua, MetaMethod, UserData, UserDataFields, UserDataMethods, Vector,
};
use outrigger_proto::{Goodbye, goodbye::Reason};
use outrigger_storable::quote_inexact_numbers;
use outrigger_tree::InstanceId;

use super::bodies;
use crate::Result;
use crate::instances::{Handle, Lazy};
use crate::server::roster::{self, Member};
use crate::side::{self, server_only};
use crate::values::{self, Fresh, storable};
use crate::vm::{self, Text, refuse};

pub struct Player(pub Handle);

impl Player {
    fn name(&self, lua: &Lua) -> Result<String> {
        self.0.read(lua, |node| node.name().to_owned())
    }

    fn property(&self, lua: &Lua, name: &str) -> Result<mlua::Value> {
        let value = self.0.read(lua, |node| node.property(name).cloned())?;
        Fresh(&value.unwrap_or_default()).into_lua(lua)
    }

    fn ping(&self, lua: &Lua, what: &str) -> Result<f64> {
        server_only(lua, what)?;
        Ok(roster::with(lua, self.0.id, |member| member.latency.as_secs_f64()).unwrap_or_default())
    }
}

impl UserData for Player {
    fn add_fields<F: UserDataFields<Self>>(fields: &mut F) {
        fields.add_field_method_get("id", |lua, this| this.property(lua, "id"));
        fields.add_field_method_get("name", |lua, this| this.name(lua));
        fields.add_field_method_get("character", |lua, this| {
            Ok(bodies::of(lua, this.0.id).map(Lazy))
        });
        fields.add_field_function_get("session", |lua, _| Ok(crate::store::player_session(lua)));
        fields.add_field_function_get("transferData", |lua, this| {
            storable::decode(lua, brought(lua, &this, "transferData")?.as_bytes())
        });
        fields.add_field_function_get("claims", |lua, this| {
            storable::decode_table(lua, &quote_inexact_numbers(&brought(lua, &this, "claims")?))
        });
    }

    fn add_methods<M: UserDataMethods<Self>>(methods: &mut M) {
        methods.add_function("spawn", |lua, (this, position): (AnyUserData, Option<Vector>)| {
            server_only(lua, "player:spawn")?;
            bodies::respawn(lua, present(lua, &this)?, position.map(values::of_native))
        });
        for name in ["kick", "Kick"] {
            methods.add_method(name, move |lua, this, reason: Option<Text>| {
                side::server_only(lua, &format!("player:{name}"))?;
                let reason = reason.map_or("kicked by the game".to_owned(), |reason| reason.0);
                roster::dismiss(lua, this.0.id, Goodbye::new(Reason::Kicked, reason));
                Ok(())
            });
        }
        methods.add_method("ping", |lua, this, ()| this.ping(lua, "player:ping"));
        methods.add_method("GetPing", |lua, this, ()| {
            Ok((this.ping(lua, "player:GetPing")? * 1000.0).round())
        });
        methods.add_method("GetName", |lua, this, ()| this.name(lua));
        methods.add_method("GetUserId", |lua, this, ()| this.property(lua, "id"));
        methods.add_method("GetNetId", |lua, this, ()| this.property(lua, "netId"));
        methods.add_meta_method(MetaMethod::ToString, |lua, this, ()| this.name(lua));
        vm::refuse_other_members(methods, "Player");
    }
}

fn present(lua: &Lua, player: &AnyUserData) -> Result<InstanceId> {
    let player = player.borrow::<Player>()?;
    match roster::with(lua, player.0.id, |member| member.is_admitted()) {
        Some(true) => Ok(player.0.id),
        Some(false) => refuse!("{} has not been admitted yet", player.name(lua)?),
        None => refuse!("{} has left", player.name(lua)?),
    }
}

/// Keeps what a leaving player came with, for the scripts that still have them.
pub fn remember(lua: &Lua, player: InstanceId, member: &Member) -> Result<()> {
    let player: AnyUserData = lua.convert(Lazy(player))?;
    player.set_named_user_value("claims", &*member.claims_json)?;
    player.set_named_user_value("transferData", &*member.transfer_json)
}

/// The JSON of `claims` or of `transferData`.
fn brought(lua: &Lua, player: &AnyUserData, name: &str) -> Result<String> {
    server_only(lua, &format!("player.{name}"))?;
    let pick = |it: &mut Member| {
        if name == "claims" { &it.claims_json } else { &it.transfer_json }.clone()
    };
    match roster::with(lua, player.borrow::<Player>()?.0.id, pick) {
        Some(json) => Ok(json),
        None => Ok(player.named_user_value::<Option<String>>(name)?.unwrap_or_default()),
    }
}
