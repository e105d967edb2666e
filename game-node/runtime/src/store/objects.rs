//! Stores and sessions as scripts see them.

use std::rc::Rc;

use mlua::{
    AnyUserData, FromLuaMulti, Function, IntoLuaMulti, MetaMethod, MultiValue, UserDataFields,
    UserDataRegistry, Value,
};
use outrigger_storable::Size;
use outrigger_store_core::{Failure, Found, Key, PAGE, Query, Request};

use super::Store;
use super::refunds::{RefundOption, payable_method};
use super::sessions::{Handle, HandleObject, Holder};
use super::writes::Change;
use crate::Result;
use crate::instances::Player;
use crate::kernel::receiver;
use crate::kernel::{self, Members, Signal, Text, read_options, refuse};
use crate::remotes::PLAYER_LEFT;
use crate::values::storable;

const ENDED: &str = "the session has been released or lost";
const LIST_LIMIT: u32 = 100;

/// What `store(name)` gives.
struct StoreObject {
    name: String,
    refund: RefundOption,
}

pub fn define(store: &Rc<Store>) -> Result<()> {
    let (kernel, lua) = (&store.kernel, store.kernel.lua());
    kernel::define::<StoreObject>(&lua, "a store", |registry| {
        registry.add_meta_field(MetaMethod::Type, "Store");
        registry.add_field("get", on_key(store, get)?);
        registry.add_field("set", writer(store, set)?);
        registry.add_field("remove", writer(store, |_, ()| Ok(Change::Set(None)))?);
        registry.add_field("update", writer(store, |_, function| Ok(Change::Update(function)))?);
        registry.add_field("send", writer(store, send)?);
        registry.add_field("list", store.kernel.waiting(store, list)?);
        registry.add_field("session", on_key(store, open_for_script)?);
        Ok(())
    })?;
    kernel::define::<HandleObject>(&lua, "a session", |registry| {
        let mut members = Members::new(store, registry);
        members.constant("save", kernel.waiting(store, save)?);
        members.constant("release", kernel.waiting(store, release)?);
        members.getter("lost", |store, HandleObject(it)| {
            Ok(Signal(store.sessions.lost(it.session.id)))
        });
        members.getter("active", |store, HandleObject(handle)| Ok(use_session(store, handle)));
        members.getter("data", |store, HandleObject(handle)| {
            use_session(store, handle);
            store.undo.protect(&handle.session.cell)?;
            handle.session.cell.raw_get::<Value>(1)
        });
        members.setter("data", |store, HandleObject(handle), data: Value| {
            check_active(store, handle)?;
            storable::check_kind(&data, "data")?;
            store.undo.protect(&handle.session.cell)?;

            handle.session.cell.raw_set(1, data)
        });
        members.getter("onMail", |store, HandleObject(handle)| Ok(store.mail.handler(handle)));
        members.setter("onMail", |store, HandleObject(handle), function: Option<Function>| {
            check_active(store, handle).map(|()| store.mail.set_handler(handle, function))
        });
        Ok(())
    })?;
    let named = |store: &Store, (Text(name), options): (Text, Value)| {
        let name = key_in(store, "store", name, String::new())?.store;
        let [refund] = read_options(options.as_table().cloned(), ["refund"])?;
        Ok(AnyUserData::wrap(StoreObject { name, refund: RefundOption::read(store, refund)? }))
    };
    kernel.globals.raw_set("store", kernel.function(store, named)?)
}

pub fn add_player_members(
    store: &Rc<Store>,
    registry: &mut UserDataRegistry<Player>,
) -> Result<()> {
    registry.add_field("session", store.kernel.waiting(store, open_for_player)?);
    Ok(())
}

fn key_in(Store { side, .. }: &Store, what: &str, name: String, key: String) -> Result<Key> {
    side.needs_store(what)?;
    Key::new(name, key).map_err(mlua::Error::runtime)
}

/// Gives whether it is active.
fn use_session(store: &Store, handle: &Handle) -> bool {
    let is_active = store.sessions.is_active(handle);
    if let (Holder::Player(player), true) = (handle.holder, is_active) {
        store.payments.hear_use(player);
    }
    is_active
}

fn on_key<A: FromLuaMulti + 'static>(
    store: &Rc<Store>,
    act: fn(&Store, Key, A) -> Result<MultiValue>,
) -> Result<Function> {
    store.kernel.waiting(store, move |store, (object, args): (Value, MultiValue)| {
        let (key, rest) = read_key(store, &*receiver(&object)?, args)?;
        act(store, key, rest)
    })
}

fn writer<A: FromLuaMulti + 'static>(
    store: &Rc<Store>,
    change: fn(&Store, A) -> Result<Change>,
) -> Result<Function> {
    payable_method(
        store,
        |it: &StoreObject| &it.refund,
        move |store, object, args, refund| {
            let (key, rest) = read_key(store, object, args)?;
            store.writes.push(key, change(store, rest)?, refund).map(|()| kernel::parked())
        },
    )
}

fn read_key<A: FromLuaMulti>(
    store: &Store,
    StoreObject { name, .. }: &StoreObject,
    args: MultiValue,
) -> Result<(Key, A)> {
    let (Text(key), rest) = <(Text, A)>::from_lua_multi(args, &store.kernel.lua())?;
    Ok((key_in(store, "store", name.clone(), key)?, rest))
}

fn get(store: &Store, key: Key, (): ()) -> Result<MultiValue> {
    let (caller, requests) = (store.requests.park()?, Rc::downgrade(&store.requests));
    store.saves.after_write(&key.clone(), move |written| match (written, requests.upgrade()) {
        (Err(Failure::Unreachable), _) | (_, None) => caller.fail(Failure::Unreachable),
        (_, Some(asked)) => {
            let then = kernel::weakly(&requests, |requests, value: Result<Option<_>, Failure>| {
                let value = value.map_err(|failure| failure.to_string());
                caller.tell(value.and_then(|json| requests.decode(json.as_ref())));
            });
            asked.ask_value(Request::Read, &key, then);
        }
    });
    Ok(kernel::parked())
}

fn list(
    store: &Store,
    (object, prefix, after, limit): (Value, Option<Text>, Option<Text>, Option<f64>),
) -> Result<MultiValue> {
    let name = receiver::<StoreObject>(&object)?.name.clone();
    let key = |text: Text| key_in(store, "store", name.clone(), text.0).map(|it| it.key);
    let prefix = prefix.map(key).transpose()?.unwrap_or_default();
    let start = after.map(key).transpose()?.map(|after| after + "\0").unwrap_or_default();
    let limit = limit.map_or(Ok(LIST_LIMIT), |it| page_size("limit", it))?;
    let (from, kernel) = (Key { store: name, key: start }, store.kernel.clone());
    store.requests.query(Query::Keys { from, prefix, limit }, move |found| {
        let names = if let Found::Names(names) = found { names } else { Vec::new() };
        names.into_lua_multi(&kernel.lua())
    })
}

pub fn page_size(name: &str, number: f64) -> Result<u32> {
    whole(name, number, PAGE as u64).map(|it| it as u32)
}

pub fn whole(name: &str, number: f64, most: u64) -> Result<u64> {
    match number.fract() == 0.0 && (0.0..=most as f64).contains(&number) {
        true => Ok(number as u64),
        false => refuse!("{name} must be a whole number from 0 to {most}"),
    }
}

fn set(store: &Store, value: Value) -> Result<Change> {
    store.requests.encode(&value, "value").map(Change::Set)
}

fn send(store: &Store, message: Value) -> Result<Change> {
    store.requests.storable.encode(&message, "message", Size::Mail).map(Change::Send)
}

fn open(store: &Store, key: Key, default: &Value, holder: Holder) -> Result<MultiValue> {
    if let Some(handle) = store.sessions.handle(&key, holder)? {
        return Ok(MultiValue::from_iter([Value::UserData(handle)]));
    }
    store.openings.wait(key, holder, store.requests.encode(default, "default")?)?;
    Ok(kernel::parked())
}

fn open_for_script(store: &Store, key: Key, default: Value) -> Result<MultiValue> {
    open(store, key, &default, Holder::Script(store.kernel.threads.context().owner))
}

fn open_for_player(
    store: &Store,
    (player, Text(name), default): (Value, Text, Value),
) -> Result<MultiValue> {
    let (player, id, has_left) = {
        let Player(player) = &*receiver::<Player>(&player)?;
        let id = store
            .instances
            .read(player, |node| node.property("id").map(|id| id.as_text().to_owned()))?;
        (player.id, id.unwrap_or_default(), player.is_destroyed())
    };
    let key = key_in(store, "player:session", name, id)?;
    if has_left && !store.departures.is_leaving(player) {
        return refuse!("{PLAYER_LEFT}");
    }
    open(store, key, &default, Holder::Player(player))
}

fn save(store: &Store, handle: Value) -> Result<MultiValue> {
    let HandleObject(handle) = &*receiver(&handle)?;
    check_active(store, handle)?;
    store.saves.save_for(store.requests.park()?, handle.session.clone());
    store.sessions.create_key(handle.session.id);
    Ok(kernel::parked())
}

/// Releasing a handle that has ended already tells whether its data is saved.
fn release(store: &Store, handle: Value) -> Result<MultiValue> {
    let HandleObject(handle) = &*receiver(&handle)?;
    if let Some(saved) = store.sessions.final_result(&handle.session) {
        return saved.map(|()| MultiValue::new()).map_err(mlua::Error::runtime);
    }
    store.saves.save_for(store.requests.park()?, handle.session.clone());
    store.sessions.release(handle);
    Ok(kernel::parked())
}

fn check_active(store: &Store, handle: &Handle) -> Result<()> {
    if store.sessions.is_active(handle) { Ok(()) } else { refuse!("{ENDED}") }
}
