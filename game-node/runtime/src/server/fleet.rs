//! `game.fleet`: what a server's scripts ask of the rest of the fleet. The host does the asking.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use mlua::{
    FromLua, Function, IntoLuaMulti, Lua, MultiValue, Table, UserData, UserDataFields,
    UserDataMethods, Value,
};
use outrigger_proto as pb;
use outrigger_storable::Size;

use super::{SessionId, roster};
use crate::tasks::{Awaited, WaitId, scheduler};
use crate::values::storable;
use crate::vm::{self, Text, refuse, state};
use crate::{Result, players};

/// Every gateway holds every server's info, so it has to be small.
const MAX_INFO_BYTES: usize = 4 << 10;
const MAX_CALLS_IN_FLIGHT: usize = 1024;
const MAX_INVITED: usize = 10_000;

/// It is shared by all VMs, so that one that has been reloaded takes no answer meant for the last.
static LAST_CALL: AtomicU64 = AtomicU64::new(0);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct FleetCall(u64);

/// Text that a script left out is empty.
#[derive(Debug, PartialEq)]
pub enum FleetRequest {
    Servers {
        place: String,
    },
    Find {
        player_id: String,
    },
    Reserve(pb::OpenRequest),
    /// The host dismisses the party, if it has found them seats.
    Transfer {
        party: Vec<SessionId>,
        place: String,
        server_id: String,
        data_json: String,
    },
}

#[derive(Debug)]
pub enum FleetAnswer {
    Servers(Vec<pb::ServerInfo>),
    ServerId(Option<String>),
    Moved,
}

struct Fleet {
    requests: Vec<(FleetCall, FleetRequest)>,
    /// The thread that waits for each answer, unless it has ended.
    waiting: BTreeMap<FleetCall, Option<WaitId>>,
    new_info: Option<String>,
    methods: BTreeMap<&'static str, Function>,
}

pub fn install(lua: &Lua) -> Result<()> {
    let methods = [
        ("servers", asking(lua, servers)?),
        ("find", asking(lua, |_, Text(player_id)| Ok(FleetRequest::Find { player_id }))?),
        ("reserve", asking(lua, reserve)?),
        ("transfer", asking(lua, transfer)?),
    ];
    let (requests, waiting) = Default::default();
    lua.set_app_data(Fleet { requests, waiting, new_info: None, methods: methods.into() });
    Ok(())
}

/// This tick's requests, and the server's info if it has been set.
pub fn take(lua: &Lua) -> (Vec<(FleetCall, FleetRequest)>, Option<String>) {
    let mut fleet = state::<Fleet>(lua);
    (std::mem::take(&mut fleet.requests), fleet.new_info.take())
}

pub fn answer(lua: &Lua, call: FleetCall, answer: Result<FleetAnswer, String>) {
    let Some(wait) = state::<Fleet>(lua).waiting.remove(&call).flatten() else { return };
    let values = |answer| match answer {
        FleetAnswer::Servers(servers) => {
            let servers: Result<Vec<_>> =
                servers.iter().map(|server| describe(lua, server)).collect();
            servers?.into_lua_multi(lua)
        }
        FleetAnswer::ServerId(id) => id.into_lua_multi(lua),
        FleetAnswer::Moved => true.into_lua_multi(lua),
    };
    match answer.and_then(|it| values(it).map_err(|error| vm::message(&error))) {
        Ok(values) => scheduler::wake_in_turn(lua, wait, values),
        failed => scheduler::wake(lua, wait, failed),
    }
}

/// Makes a method that sends a request and waits for the answer.
fn asking<A: mlua::FromLuaMulti>(
    lua: &Lua,
    request: impl Fn(&Lua, A) -> Result<FleetRequest> + 'static,
) -> Result<Function> {
    vm::waiting(lua, move |lua, (this, args): (Value, MultiValue)| {
        if !this.as_userdata().is_some_and(|this| this.is::<FleetObject>()) {
            return refuse!("call the methods of game.fleet with a colon");
        }
        let request = request(lua, A::from_lua_multi(args, lua)?)?;
        if state::<Fleet>(lua).waiting.len() >= MAX_CALLS_IN_FLIGHT {
            return refuse!("too many calls to game.fleet are waiting");
        }
        let wait = scheduler::park_for(lua, Awaited::Outside)?;
        let mut fleet = state::<Fleet>(lua);
        let call = FleetCall(LAST_CALL.fetch_add(1, Ordering::Relaxed));
        fleet.waiting.insert(call, wait);
        fleet.requests.push((call, request));
        vm::parked(lua)
    })
}

fn servers(_: &Lua, place: Option<Text>) -> Result<FleetRequest> {
    Ok(FleetRequest::Servers { place: place.map(|place| place.0).unwrap_or_default() })
}

fn reserve(lua: &Lua, (Text(place), options): (Text, Option<Table>)) -> Result<FleetRequest> {
    let [data, players] = read_options(options, ["data", "players"])?;
    let players = Option::<Vec<Text>>::from_lua(players, lua)
        .map_err(|_| mlua::Error::runtime("players must be a list of player ids"))?
        .unwrap_or_default();
    if players.len() > MAX_INVITED {
        return refuse!("too many players are named: the limit is {MAX_INVITED}");
    }
    let player_ids = players.into_iter().map(|id| id.0).collect();
    Ok(FleetRequest::Reserve(pb::OpenRequest {
        place,
        data_json: data_json(lua, &data)?,
        player_ids,
    }))
}

fn transfer(lua: &Lua, (who, options): (Value, Option<Table>)) -> Result<FleetRequest> {
    let [place, server_id, data] = read_options(options, ["place", "serverId", "data"])?;
    let who = match who {
        Value::Table(list) => list.pairs().map(|pair: Result<(Value, _)>| Ok(pair?.1)).collect(),
        one => Ok(vec![one]) as Result<Vec<Value>>,
    };
    let session = |player: &Value| {
        let session =
            players::named_by(lua, player)?.and_then(|id| roster::with(lua, id, |it| it.session));
        session.map_or_else(|| refuse!("refused: a player has left"), Ok)
    };
    let mut party = who?.iter().map(session).collect::<Result<Vec<_>>>()?;
    party.sort_unstable();
    party.dedup();
    if party.is_empty() {
        return refuse!("cannot transfer: the list of players is empty");
    }
    let text = |value| {
        Option::<Text>::from_lua(value, lua).map(|it| it.map(|it| it.0).unwrap_or_default())
    };
    Ok(FleetRequest::Transfer {
        party,
        place: text(place)?,
        server_id: text(server_id)?,
        data_json: data_json(lua, &data)?,
    })
}

/// The values of the named options. Any other is an error, since it is likely a slip.
fn read_options<const N: usize>(options: Option<Table>, names: [&str; N]) -> Result<[Value; N]> {
    let mut values = [const { Value::Nil }; N];
    for pair in options.iter().flat_map(Table::pairs) {
        let (Text(name), value) = pair?;
        match names.iter().position(|known| *known == name) {
            Some(index) => values[index] = value,
            None => {
                return refuse!("there is no option \"{name}\"; there are {}", names.join(", "));
            }
        }
    }
    Ok(values)
}

fn data_json(lua: &Lua, data: &Value) -> Result<String> {
    if data.is_nil() {
        Ok(String::new())
    } else {
        storable::encode(lua, data, "data", Size::Message).map(text)
    }
}

fn text(json: Bytes) -> String {
    String::from_utf8_lossy(&json).into_owned()
}

fn describe(lua: &Lua, server: &pb::ServerInfo) -> Result<Table> {
    let table =
        lua.create_table_from([("serverId", &*server.server_id), ("place", &server.place)])?;
    table.raw_set("players", server.players)?;
    table.raw_set("maxPlayers", server.max_players)?;
    table.raw_set("info", storable::decode_table(lua, &server.info_json)?)?;
    Ok(table)
}

pub struct FleetObject;

impl UserData for FleetObject {
    fn add_fields<F: UserDataFields<Self>>(fields: &mut F) {
        for name in ["servers", "find", "reserve", "transfer"] {
            fields.add_field_function_get(name, move |lua, _| {
                Ok(state::<Fleet>(lua).methods[name].clone())
            });
        }
    }

    fn add_methods<M: UserDataMethods<Self>>(methods: &mut M) {
        methods.add_method("setInfo", |lua, _, info: Table| {
            let json = storable::encode(lua, &Value::Table(info), "info", Size::Message)?;
            if json.len() > MAX_INFO_BYTES {
                return refuse!(
                    "info: too large: the limit is {} KB as JSON",
                    MAX_INFO_BYTES >> 10
                );
            }
            state::<Fleet>(lua).new_info = Some(text(json));
            Ok(())
        });
        vm::refuse_other_members(methods, "game.fleet");
    }
}
