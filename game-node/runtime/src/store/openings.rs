//! The scripts that wait for a session: for its key's lock, for its last session here to be released,
//! or for their player's earlier login to finish leaving.

use std::collections::BTreeMap;

use bytes::Bytes;
use mlua::{AnyUserData, Lua};
use outrigger_store_core::{Failure, Key, Request};
use outrigger_tree::InstanceId;

use super::calls::{self, Caller};
use super::sessions::{self, Holder, SESSION_BYTES};
use crate::Result;
use crate::remotes::calls::PLAYER_LEFT;
use crate::vm::memory::{self, Charge};
use crate::vm::{self, state};

#[derive(Default)]
struct Openings(BTreeMap<Key, Opening>);

#[derive(Default)]
struct Opening {
    openers: Vec<Opener>,
    is_lock_asked_for: bool,
}

struct Opener {
    caller: Caller,
    /// It is `None` for a player who has left since asking.
    holder: Option<Holder>,
    default: Option<Bytes>,
    _charge: Charge,
}

pub fn install(lua: &Lua) {
    lua.set_app_data(Openings::default());
}

/// Parks the calling thread until it can be given a handle.
pub fn wait(lua: &Lua, key: Key, holder: Holder, default: Option<Bytes>) -> Result<()> {
    let bytes = SESSION_BYTES + default.as_ref().map_or(0, Bytes::len);
    memory::make_room(lua, bytes)?;
    let (caller, _charge) = (Caller::park(lua)?, memory::charge(lua, bytes));
    let opener = Opener { caller, holder: Some(holder), default, _charge };
    state::<Openings>(lua).0.entry(key.clone()).or_default().openers.push(opener);
    ask_for_lock(lua, &key);
    Ok(())
}

/// Serves those whose way has cleared.
pub fn advance(lua: &Lua) {
    let openings = state::<Openings>(lua);
    let keys: Vec<_> =
        openings.0.iter().filter(|it| !it.1.is_lock_asked_for).map(|it| it.0.clone()).collect();
    drop(openings);
    keys.iter().for_each(|key| serve(lua, key));
}

pub fn end_player(lua: &Lua, player: InstanceId) {
    for opener in state::<Openings>(lua).0.values_mut().flat_map(|it| &mut it.openers) {
        opener.holder.take_if(|holder| *holder == Holder::Player(player));
    }
}

/// Tells those who wait for a release that the database does not answer.
pub fn report_delay(lua: &Lua) {
    let held_up: Vec<_> =
        state::<Openings>(lua).0.extract_if(.., |key, _| sessions::is_closing(lua, key)).collect();
    for opener in held_up.into_iter().flat_map(|(_, opening)| opening.openers) {
        opener.caller.fail(lua, Failure::Unreachable);
    }
}

fn ask_for_lock(lua: &Lua, key: &Key) {
    if !sessions::is_locked(lua, key)
        && let Some(opening) = state::<Openings>(lua).0.get_mut(key)
        && !std::mem::replace(&mut opening.is_lock_asked_for, true)
    {
        let wanted = key.clone();
        calls::ask_value(lua, Request::Lock, key, move |lua, value| granted(lua, wanted, value));
    }
}

fn granted(lua: &Lua, key: Key, stored: Result<Option<Bytes>, Failure>) {
    let openers = state::<Openings>(lua).0.remove(&key).unwrap_or_default().openers;
    let default = openers.iter().filter(|it| it.is_waiting(lua)).find_map(|it| it.default.as_ref());
    let stored = stored.map_err(|failure| failure.to_string());
    match stored.and_then(|stored| sessions::begin(lua, &key, stored.as_ref(), default)) {
        Ok(()) => {
            let opening = Opening { openers, is_lock_asked_for: false };
            state::<Openings>(lua).0.insert(key.clone(), opening);
            serve(lua, &key);
        }
        Err(why) => openers.into_iter().for_each(|opener| opener.caller.fail(lua, &why)),
    }
}

/// All who can have a handle get it before any of them runs, so that none can close it on the rest.
fn serve(lua: &Lua, key: &Key) {
    let Some(mut opening) = state::<Openings>(lua).0.remove(key) else { return };
    let mut served: Vec<(Caller, Result<AnyUserData, String>)> = Vec::new();
    for opener in std::mem::take(&mut opening.openers) {
        let handle = match opener.holder.filter(|_| opener.is_waiting(lua)) {
            Some(holder) => sessions::handle(lua, key, holder).map_err(|it| vm::message(&it)),
            None => Err(PLAYER_LEFT.to_owned()),
        };
        match handle.transpose() {
            Some(result) => served.push((opener.caller, result)),
            None => opening.openers.push(opener),
        }
    }
    if !opening.openers.is_empty() || opening.is_lock_asked_for {
        state::<Openings>(lua).0.insert(key.clone(), opening);
        ask_for_lock(lua, key);
    }
    served.into_iter().for_each(|(caller, result)| caller.tell(lua, result));
}

impl Opener {
    fn is_waiting(&self, lua: &Lua) -> bool {
        self.holder.is_some() && self.caller.is_waiting(lua)
    }
}
