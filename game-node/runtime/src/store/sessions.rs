//! The keys that this server has locked, and their data in the VM.
//!
//! Every save is of all the sessions that have changed, and losing one lock loses them all. Either way
//! the database holds the server's sessions as they stood at one instant, with no trade cut in half.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use mlua::{AnyUserData, Lua};
use outrigger_tree::InstanceId;

use super::objects::SessionObject;
use super::protocol::{Checkpoint, Key, Request};
use super::{Caller, ask, decode, departures, encode};
use crate::tasks::signal::{self, Source};
use crate::vm::{self, memory, state};
use crate::{Result, output, tick};

const AUTOSAVE_INTERVAL: Duration = Duration::from_secs(30);
/// About how many bytes a session takes outside the VM, beyond its last save.
const SESSION_BYTES: usize = 4 << 10;
const LOST: &str = "lost: another server has taken the session's lock";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SessionId(u64);

struct Session {
    key: Key,
    /// Its user value is the data.
    object: AnyUserData,
    /// What was read, or last handed over to be saved.
    saved: Option<Bytes>,
    /// Why it cannot be saved, once that has been logged.
    fault: Option<String>,
    is_released: bool,
}

enum Lock {
    /// The callers, and the first one's default.
    Awaited(Vec<Caller>, Option<Bytes>),
    Held(SessionId),
}

#[derive(Default)]
struct Sessions {
    last_id: u64,
    /// Those that have been released stay until the end of the tick.
    all: BTreeMap<SessionId, Session>,
    locks: BTreeMap<Key, Lock>,
    /// The keys that are released when a player has left.
    players: BTreeMap<Key, InstanceId>,
    savers: Vec<Caller>,
    /// Released at the end of the tick, though they never became sessions.
    unwanted: Vec<Key>,
    is_save_due: bool,
    last_save: Duration,
    losses: u64,
}

pub fn install(lua: &Lua) {
    lua.set_app_data(Sessions::default());
}

/// Gives the key's session if this server has it, and otherwise parks the calling thread until it does.
pub fn open(
    lua: &Lua,
    key: Key,
    default: Option<Bytes>,
    player: Option<InstanceId>,
) -> Result<Option<AnyUserData>> {
    let mut sessions = state::<Sessions>(lua);
    if let Some(&Lock::Held(id)) = sessions.locks.get(&key) {
        sessions.give_to(key, player);
        return Ok(Some(sessions.all[&id].object.clone()));
    }
    drop(sessions);
    memory::make_room(lua, SESSION_BYTES)?;
    let caller = Caller::park(lua)?;
    let mut sessions = state::<Sessions>(lua);
    sessions.give_to(key.clone(), player);
    if let Some(Lock::Awaited(callers, _)) = sessions.locks.get_mut(&key) {
        callers.push(caller);
        return Ok(None);
    }
    sessions.locks.insert(key.clone(), Lock::Awaited(vec![caller], default));
    ask(lua, Request::Lock(key.clone()), move |lua, answer| {
        locked(lua, key, answer.map(|it| it.into_value()))
    });
    Ok(None)
}

pub fn is_open(lua: &Lua, id: SessionId) -> bool {
    state::<Sessions>(lua).all.get(&id).is_some_and(|session| !session.is_released)
}

/// Parks the calling thread until the session is saved. Data that cannot be is an error now, and the
/// session then stays open.
pub fn save(lua: &Lua, id: SessionId, and_release: bool) -> Result<()> {
    let object = state::<Sessions>(lua).all[&id].object.clone();
    encode(&object.user_value()?, "data")?;
    let caller = Caller::park(lua)?;
    let mut sessions = state::<Sessions>(lua);
    sessions.savers.push(caller);
    sessions.is_save_due = true;
    if and_release {
        sessions.release(id);
    }
    Ok(())
}

pub fn has_any(lua: &Lua, player: InstanceId) -> bool {
    state::<Sessions>(lua).players.values().any(|owner| *owner == player)
}

/// Returns whether the player had any. One that is still awaited is released when it comes.
pub fn release_for(lua: &Lua, player: InstanceId) -> bool {
    let mut sessions = state::<Sessions>(lua);
    let keys = sessions.players.iter().filter(|(_, owner)| **owner == player);
    let held = keys.filter_map(|(key, _)| {
        if let Some(&Lock::Held(id)) = sessions.locks.get(key) { Some(id) } else { None }
    });
    let held: Vec<_> = held.collect();
    held.iter().for_each(|&id| sessions.release(id));
    !held.is_empty()
}

/// Hands over what has changed, if anything has asked for that or it is time.
pub fn checkpoint(lua: &Lua, is_last: bool) {
    let (now, mut sessions) = (tick::now(lua), state::<Sessions>(lua));
    let is_time = is_last || now >= sessions.last_save + AUTOSAVE_INTERVAL;
    if !std::mem::take(&mut sessions.is_save_due) && (!is_time || sessions.all.is_empty()) {
        return;
    }
    sessions.last_save = now;
    let mut checkpoint =
        Checkpoint { released: sessions.unwanted.drain(..).collect(), ..Checkpoint::default() };
    let faults: Vec<_> =
        sessions.all.values_mut().filter_map(|session| session.add_to(&mut checkpoint)).collect();
    let ended: Vec<_> =
        sessions.all.extract_if(.., |_, session| session.is_released || is_last).collect();
    let (savers, losses) = (std::mem::take(&mut sessions.savers), sessions.losses);
    drop(sessions);
    faults.into_iter().for_each(|fault| output::error(lua, fault));
    for (id, session) in ended {
        signal::forget(lua, &Source::Lost(id));
        checkpoint.released.insert(session.key);
    }
    let leavers = departures::being_saved(lua);
    ask(lua, Request::Save(checkpoint), move |lua, answer| {
        let answer = if state::<Sessions>(lua).losses == losses {
            answer.map(drop)
        } else {
            Err(LOST.to_owned())
        };
        departures::saved(lua, &leavers);
        savers.into_iter().for_each(|saver| saver.wake(lua, answer.clone()));
    });
}

pub fn lose_all(lua: &Lua) {
    let (lost, savers) = {
        let sessions = &mut *state::<Sessions>(lua);
        sessions.losses += 1;
        sessions.locks.retain(|_, lock| matches!(lock, Lock::Awaited(..)));
        sessions.players.retain(|key, _| sessions.locks.contains_key(key));
        (std::mem::take(&mut sessions.all), std::mem::take(&mut sessions.savers))
    };
    for id in lost.into_keys() {
        output::or_log(lua, signal::fire(lua, &Source::Lost(id), ()));
        signal::forget(lua, &Source::Lost(id));
    }
    savers.into_iter().for_each(|saver| saver.wake(lua, Err::<(), _>(LOST.to_owned())));
}

fn locked(lua: &Lua, key: Key, answer: Result<Option<Bytes>, String>) {
    let Some(Lock::Awaited(callers, default)) = state::<Sessions>(lua).locks.remove(&key) else {
        return;
    };
    let opened = answer.and_then(|saved| {
        begin(lua, &key, saved, default).inspect_err(|_| {
            let mut sessions = state::<Sessions>(lua);
            sessions.unwanted.push(key.clone());
            sessions.is_save_due = true;
        })
    });
    if opened.is_err() {
        state::<Sessions>(lua).players.remove(&key);
    }
    callers.into_iter().for_each(|caller| caller.wake(lua, opened.clone()));
}

fn begin(
    lua: &Lua,
    key: &Key,
    saved: Option<Bytes>,
    default: Option<Bytes>,
) -> Result<AnyUserData, String> {
    let player = state::<Sessions>(lua).players.get(key).copied();
    if player.is_some_and(|player| departures::is_gone(lua, player)) {
        return Err("the player has left".to_owned());
    }
    let data = decode(
        lua,
        Some(saved.as_ref().or(default.as_ref()).unwrap_or(&Bytes::from_static(b"[]"))),
    )?;
    let id = SessionId(state::<Sessions>(lua).last_id + 1);
    let object = lua.create_userdata(SessionObject(id));
    let object = object
        .and_then(|it| it.set_user_value(data).map(|()| it))
        .map_err(|error| vm::message(&error))?;
    let mut sessions = state::<Sessions>(lua);
    sessions.last_id = id.0;
    sessions.all.insert(
        id,
        Session {
            key: key.clone(),
            object: object.clone(),
            saved,
            fault: None,
            is_released: false,
        },
    );
    sessions.locks.insert(key.clone(), Lock::Held(id));
    Ok(object)
}

impl Sessions {
    /// Of two logins of one player, the later keeps the key, even if the earlier asks again as it leaves.
    fn give_to(&mut self, key: Key, player: Option<InstanceId>) {
        let latest = self.players.get(&key).copied().max(player);
        self.players.extend(latest.map(|player| (key, player)));
    }

    fn release(&mut self, id: SessionId) {
        let Some(session) = self.all.get_mut(&id) else { return };
        (session.is_released, self.is_save_due) = (true, true);
        self.locks.remove(&session.key);
        self.players.remove(&session.key);
    }
}

impl Session {
    /// Returns what is wrong with the data, if that is news.
    fn add_to(&mut self, checkpoint: &mut Checkpoint) -> Option<String> {
        let data = self.object.user_value().and_then(|data| encode(&data, "data"));
        let fault = data
            .as_ref()
            .err()
            .map(|error| format!("cannot save {}: {}", self.key, vm::message(error)));
        if let Some(data) = data.ok().filter(|data| *data != self.saved) {
            self.saved.clone_from(&data);
            checkpoint.changed.insert(self.key.clone(), data);
        }
        let known = std::mem::replace(&mut self.fault, fault.clone());
        fault.filter(|fault| Some(fault) != known.as_ref())
    }
}
