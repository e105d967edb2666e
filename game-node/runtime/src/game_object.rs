//! `game`, as scripts see it.

use mlua::{UserData, UserDataFields, UserDataMethods};
use outrigger_tree::InstanceId;

use crate::server::closing;
use crate::server::fleet::FleetObject;
use crate::side::{Side, is_server, server_only};
use crate::tasks::Signal;
use crate::tasks::signal::Source;
use crate::{instances, players, tick, values, vm};

pub struct GameObject;

impl UserData for GameObject {
    fn add_fields<F: UserDataFields<Self>>(fields: &mut F) {
        fields.add_field("players", players::Players);
        fields.add_field("stepped", Signal(Source::Stepped));
        fields.add_field_method_get("world", |lua, _| instances::handle(lua, InstanceId::WORLD));
        fields.add_field_method_get("isServer", |lua, _| Ok(is_server(lua)));
        fields.add_field_method_get("isClient", |lua, _| Ok(!is_server(lua)));
        fields.add_field_method_get("serverId", |lua, _| Ok(Side::of(lua).server_id.clone()));
        fields.add_field_method_get("place", |lua, _| Ok(Side::of(lua).place.clone()));
        fields.add_field_method_get("tick", |lua, _| Ok(tick::count(lua)));
        fields.add_field_method_get("fleet", |lua, _| {
            server_only(lua, "game.fleet").map(|()| FleetObject)
        });
        fields.add_field_method_get("draining", |lua, _| {
            server_only(lua, "game.draining").map(|()| Signal(Source::Draining))
        });
        fields.add_field_method_get("reservedData", |lua, _| {
            server_only(lua, "game.reservedData")?;
            values::storable::decode(lua, Side::of(lua).data_json.as_bytes())
        });
    }

    fn add_methods<M: UserDataMethods<Self>>(methods: &mut M) {
        methods.add_method("now", |lua, _, ()| Ok(tick::unix_time(lua).as_secs_f64()));
        methods.add_method("bindToClose", |lua, _, function| {
            server_only(lua, "game:bindToClose").and_then(|()| closing::bind(lua, function))
        });
        methods.add_method("close", |lua, _, ()| {
            server_only(lua, "game:close").map(|()| closing::request(lua))
        });
        vm::refuse_other_members(methods, "game");
    }
}
