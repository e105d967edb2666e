//! Stores and sessions as scripts see them.

use std::collections::BTreeMap;

use mlua::{
    FromLuaMulti, Function, IntoLuaMulti, Lua, MultiValue, Table, UserData, UserDataFields,
    UserDataMethods, UserDataRef, Value,
};
use outrigger_storable::Size;
use outrigger_store_core::{Failure, Key, Request};

use super::calls::{self, Caller};
use super::sessions::{self, Handle, HandleObject, Holder};
use super::writes::{self, Change};
use super::{departures, mail, openings, saves, undo};
use crate::Result;
use crate::players::Player;
use crate::side::{Role, Side, server_only};
use crate::tasks::signal::Source;
use crate::tasks::{Signal, scheduler};
use crate::values::storable;
use crate::vm::{self, Text, refuse, state};

const NO_STORE: &str =
    "this node has no store: start it with --store postgres://… or --store sqlite:FILE";
const ENDED: &str = "the session has been released or lost";

/// The methods that wait, which have to be made once for each VM.
struct Methods(BTreeMap<&'static str, Function>);

struct Store(String);

pub fn install(lua: &Lua, globals: &Table) -> Result<()> {
    let set =
        |lua: &Lua, key, value| write(lua, key, Change::Set(calls::encode(lua, &value, "value")?));
    let open_for_script = |lua: &Lua, key, default| {
        open(lua, key, &default, Holder::Script(scheduler::context(lua).owner))
    };
    let methods = [
        ("get", on_key(lua, get)?),
        ("set", on_key(lua, set)?),
        ("remove", on_key(lua, |lua, key, ()| write(lua, key, Change::Set(None)))?),
        ("update", on_key(lua, |lua, key, function| write(lua, key, Change::Update(function)))?),
        ("send", on_key(lua, send)?),
        ("session", on_key(lua, open_for_script)?),
        ("save", vm::waiting(lua, save)?),
        ("release", vm::waiting(lua, release)?),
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
    saves::after_write(lua, &key.clone(), move |lua, written| {
        if let Err(Failure::Unreachable) = written {
            return caller.fail(lua, Failure::Unreachable);
        }
        calls::ask_value(lua, Request::Read, &key, |lua, value| {
            let value = value.map_err(|failure| failure.to_string());
            caller.tell(lua, value.and_then(|json| calls::decode(lua, json.as_ref())));
        });
    });
    vm::parked(lua)
}

fn send(lua: &Lua, key: Key, message: Value) -> Result<MultiValue> {
    write(lua, key, Change::Send(storable::encode(lua, &message, "message", Size::Mail)?))
}

fn write(lua: &Lua, key: Key, change: Change) -> Result<MultiValue> {
    writes::queue(lua, key, change).and_then(|()| vm::parked(lua))
}

fn open(lua: &Lua, key: Key, default: &Value, holder: Holder) -> Result<MultiValue> {
    if let Some(handle) = sessions::handle(lua, &key, holder)? {
        return handle.into_lua_multi(lua);
    }
    openings::wait(lua, key, holder, calls::encode(lua, default, "default")?)?;
    vm::parked(lua)
}

fn open_for_player(
    lua: &Lua,
    (player, Text(store), default): (Value, Text, Value),
) -> Result<MultiValue> {
    let (player, id, has_left) = {
        let Player(player) = &*this::<Player>(&player)?;
        let id = player.read(lua, |node| node.property("id").map(|id| id.as_text().to_owned()))?;
        (player.id, id.unwrap_or_default(), player.is_destroyed())
    };
    let key = key_in(lua, "player:session", store, id)?;
    if has_left && !departures::is_leaving(lua, player) {
        return refuse!("{}", crate::remotes::calls::PLAYER_LEFT);
    }
    open(lua, key, &default, Holder::Player(player))
}

fn save(lua: &Lua, handle: Value) -> Result<MultiValue> {
    let HandleObject(handle) = &*this(&handle)?;
    check_active(lua, handle)?;
    saves::save_for(lua, Caller::park(lua)?, handle.session.clone());
    handle.session.create_key(lua);
    vm::parked(lua)
}

/// Releasing a handle that has ended already tells whether its data is saved.
fn release(lua: &Lua, handle: Value) -> Result<MultiValue> {
    let HandleObject(handle) = &*this(&handle)?;
    if let Some(saved) = handle.session.final_result(lua) {
        return saved.map(|()| MultiValue::new()).map_err(mlua::Error::runtime);
    }
    saves::save_for(lua, Caller::park(lua)?, handle.session.clone());
    handle.release(lua);
    vm::parked(lua)
}

fn check_active(lua: &Lua, handle: &Handle) -> Result<()> {
    if handle.is_active(lua) { Ok(()) } else { refuse!("{ENDED}") }
}

impl UserData for Store {
    fn add_fields<F: UserDataFields<Self>>(fields: &mut F) {
        for name in ["get", "set", "remove", "update", "send", "session"] {
            fields.add_field_function_get(name, move |lua, _| Ok(method(lua, name)));
        }
    }

    fn add_methods<M: UserDataMethods<Self>>(methods: &mut M) {
        vm::refuse_other_members(methods, "a store");
    }
}

impl UserData for HandleObject {
    fn add_fields<F: UserDataFields<Self>>(fields: &mut F) {
        for name in ["save", "release"] {
            fields.add_field_function_get(name, move |lua, _| Ok(method(lua, name)));
        }
        fields.add_field_method_get("lost", |_, Self(it)| Ok(Signal(Source::Lost(it.session.id))));
        fields.add_field_method_get("active", |lua, Self(handle)| Ok(handle.is_active(lua)));
        fields.add_field_method_get("data", |lua, Self(handle)| {
            undo::protect(lua, &handle.session.cell)?;
            handle.session.cell.raw_get::<Value>(1)
        });
        fields.add_field_method_set("data", |lua, Self(handle), data: Value| {
            check_active(lua, handle)?;
            storable::check_kind(&data, "data")?;
            undo::protect(lua, &handle.session.cell)?;
            handle.session.cell.raw_set(1, data)
        });
        fields.add_field_method_get("onMail", |lua, Self(handle)| Ok(mail::handler(lua, handle)));
        fields.add_field_method_set("onMail", |lua, Self(handle), function: Option<Function>| {
            check_active(lua, handle).map(|()| mail::set_handler(lua, handle, function))
        });
    }

    fn add_methods<M: UserDataMethods<Self>>(methods: &mut M) {
        vm::refuse_other_members(methods, "a session");
    }
}
