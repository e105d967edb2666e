//! Stores and sessions as scripts see them.

use std::collections::BTreeMap;

use mlua::{
    AnyUserData, FromLuaMulti, Function, IntoLuaMulti, Lua, MultiValue, Table, UserData,
    UserDataFields, UserDataMethods, UserDataRef, Value,
};

use super::ending::SessionObject;
use super::protocol::{Key, Request};
use super::writes::{self, Change};
use super::{Caller, ask, decode, departures, encode, locks, sessions};
use crate::Result;
use crate::players::Player;
use crate::side::{Role, Side, server_only};
use crate::tasks::Signal;
use crate::tasks::signal::Source;
use crate::vm::{self, Text, refuse, state};

const NO_STORE: &str =
    "this node has no store: start it with --store postgres://… or --store sqlite:FILE";
const ENDED: &str = "the session has been released or lost";

/// The methods that wait, which have to be made once for each VM.
struct Methods(BTreeMap<&'static str, Function>);

struct Store(String);

pub fn install(lua: &Lua, globals: &Table) -> Result<()> {
    let set = |lua: &Lua, key, value: Value| write(lua, key, Change::Set(encode(&value, "value")?));
    let methods = [
        ("get", on_key(lua, get)?),
        ("set", on_key(lua, set)?),
        ("remove", on_key(lua, |lua, key, ()| write(lua, key, Change::Set(None)))?),
        ("update", on_key(lua, |lua, key, function| write(lua, key, Change::Update(function)))?),
        ("session", on_key(lua, |lua, key, default| open(lua, key, &default, None))?),
        ("save", vm::waiting(lua, |lua, this| save(lua, &this, false))?),
        ("release", vm::waiting(lua, |lua, this| save(lua, &this, true))?),
        ("player", vm::waiting(lua, open_for_player)?),
    ];
    lua.set_app_data(Methods(methods.into()));
    let store = |lua: &Lua, Text(name)| Ok(Store(key_in(lua, "store", name, String::new())?.store));
    globals.raw_set("store", lua.create_function(store)?)
}

/// `player.session`.
pub fn player_session(lua: &Lua) -> Function {
    method(lua, "player")
}

fn method(lua: &Lua, name: &str) -> Function {
    state::<Methods>(lua).0[name].clone()
}

fn key_in(lua: &Lua, what: &str, store: String, key: String) -> Result<Key> {
    server_only(lua, what)?;
    match Side::of(lua).role {
        Role::Server { has_store: true, .. } => Key::new(store, key).map_err(mlua::Error::runtime),
        _ => refuse!("{NO_STORE}"),
    }
}

fn this<T: 'static>(value: &Value) -> Result<UserDataRef<T>> {
    let found = value.as_userdata().and_then(|data| data.borrow().ok());
    found.map_or_else(|| refuse!("a method must be called with a colon, as in object:method()"), Ok)
}

fn on_key<A: FromLuaMulti>(
    lua: &Lua,
    act: impl Fn(&Lua, Key, A) -> Result<MultiValue> + 'static,
) -> Result<Function> {
    vm::waiting(lua, move |lua, (store, args): (Value, MultiValue)| {
        let name = this::<Store>(&store)?.0.clone();
        let (Text(key), rest) = <(Text, A)>::from_lua_multi(args, lua)?;
        act(lua, key_in(lua, "store", name, key)?, rest)
    })
}

fn get(lua: &Lua, key: Key, (): ()) -> Result<MultiValue> {
    let caller = Caller::park(lua)?;
    ask(lua, Request::Read(key), |lua, answer| {
        caller.wake(lua, answer.and_then(|it| decode(lua, it.into_value().as_ref())));
    });
    vm::parked(lua)
}

fn write(lua: &Lua, key: Key, change: Change) -> Result<MultiValue> {
    writes::queue(lua, key, change).and_then(|()| vm::parked(lua))
}

fn open(
    lua: &Lua,
    key: Key,
    default: &Value,
    player: Option<outrigger_tree::InstanceId>,
) -> Result<MultiValue> {
    match locks::open(lua, key, encode(default, "default")?, player)? {
        Some(session) => session.into_lua_multi(lua),
        None => vm::parked(lua),
    }
}

fn open_for_player(
    lua: &Lua,
    (player, Text(store), default): (Value, Text, Value),
) -> Result<MultiValue> {
    let (instance, id) = {
        let player = this::<Player>(&player)?;
        (
            player.0.id,
            player.0.read(lua, |node| node.property("id").map(|id| id.as_text().to_owned()))?,
        )
    };
    let key = key_in(lua, "player:session", store, id.unwrap_or_default())?;
    if departures::is_gone(lua, instance) {
        return refuse!("{}", crate::remotes::calls::PLAYER_LEFT);
    }
    open(lua, key, &default, Some(instance))
}

/// Releasing what has ended already tells whether its last save was made.
fn save(lua: &Lua, session: &Value, and_release: bool) -> Result<MultiValue> {
    let id = this::<SessionObject>(session)?.id;
    match sessions::is_open(lua, id) {
        true if and_release => locks::give_up(lua, &sessions::save(lua, id)?),
        true => sessions::save(lua, id).map(|_| sessions::create_key(lua, id))?,
        false if !and_release => return refuse!("{ENDED}"),
        false if !sessions::await_last_save(lua, &lua.convert(session)?)? => {
            return Ok(MultiValue::new());
        }
        false => {}
    }
    vm::parked(lua)
}

impl UserData for Store {
    fn add_fields<F: UserDataFields<Self>>(fields: &mut F) {
        for name in ["get", "set", "remove", "update", "session"] {
            fields.add_field_function_get(name, move |lua, _| Ok(method(lua, name)));
        }
    }

    fn add_methods<M: UserDataMethods<Self>>(methods: &mut M) {
        vm::refuse_other_members(methods, "a store");
    }
}

impl UserData for SessionObject {
    fn add_fields<F: UserDataFields<Self>>(fields: &mut F) {
        for name in ["save", "release"] {
            fields.add_field_function_get(name, move |lua, _| Ok(method(lua, name)));
        }
        fields.add_field_method_get("lost", |_, this| Ok(Signal(Source::Lost(this.id))));
        fields.add_field_method_get("active", |lua, this| Ok(sessions::is_active(lua, this.id)));
        fields.add_field_function_get("data", |_, this| this.user_value::<Value>());
        fields.add_field_function_set("data", |lua, this: AnyUserData, data: Value| {
            let is_open = sessions::is_open(lua, this.borrow::<Self>()?.id);
            if is_open { this.set_user_value(data) } else { refuse!("{ENDED}") }
        });
    }

    fn add_methods<M: UserDataMethods<Self>>(methods: &mut M) {
        vm::refuse_other_members(methods, "a session");
    }
}
