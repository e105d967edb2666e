//! The data of the keys that this server has locked, and when it is saved.
//!
//! Every save is of all the sessions that have changed, and losing one lock loses them all. Either way
//! the database holds the server's sessions as they stood at one instant, with no trade cut in half.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use mlua::{AnyUserData, Lua};

use super::ending::{self, SessionObject, StoreSessionId};
use super::protocol::{Checkpoint, Key, LOST, Request};
use super::{Caller, ask, decode, encode};
use crate::tasks::signal::{self, Source};
use crate::vm::memory::{self, Charge};
use crate::vm::{self, state};
use crate::{Result, output, tick};

const AUTOSAVE_INTERVAL: Duration = Duration::from_secs(30);
/// About how many bytes a session takes outside the VM, beyond its last save.
pub const SESSION_BYTES: usize = 4 << 10;

struct Session {
    key: Key,
    object: AnyUserData,
    /// What was read, or last handed over to be saved.
    saved: Option<Bytes>,
    /// Whether the key is missing, and `saved` only stands in for it.
    is_missing: bool,
    charge: Charge,
    /// Why it could not be saved when that was last tried.
    fault: Option<String>,
    is_released: bool,
}

/// Hears how a save went.
type Saver = Box<dyn FnOnce(&Lua, Result<(), String>)>;

#[derive(Default)]
struct Sessions {
    last_id: u64,
    /// Those that have been released stay until the end of the tick.
    all: BTreeMap<StoreSessionId, Session>,
    /// Each with the session, if any, whose data must be in the save.
    savers: Vec<(Option<StoreSessionId>, Saver)>,
    /// Released at the end of the tick, though they never became sessions.
    unwanted: Vec<Key>,
    last_save: Duration,
    losses: u64,
}

pub fn install(lua: &Lua) {
    lua.set_app_data(Sessions::default());
}

pub fn begin(
    lua: &Lua,
    key: &Key,
    saved: Option<Bytes>,
    default: Option<Bytes>,
) -> Result<StoreSessionId, String> {
    // With no default either, the key stays missing until the empty table is changed or saved.
    let is_missing = saved.is_none() && default.is_none();
    let saved = saved.or(is_missing.then_some(Bytes::from_static(b"[]")));
    let data = decode(lua, saved.as_ref().or(default.as_ref()))?;
    let (id, losses) = {
        let mut sessions = state::<Sessions>(lua);
        sessions.last_id += 1;
        (StoreSessionId(sessions.last_id), sessions.losses)
    };
    let object = lua.create_userdata(SessionObject::new(id, losses));
    let object = object.and_then(|it| it.set_user_value(data).map(|()| it));
    let session = Session {
        key: key.clone(),
        object: object.map_err(|error| vm::message(&error))?,
        charge: charge_for(lua, saved.as_ref()),
        saved,
        is_missing,
        fault: None,
        is_released: false,
    };
    state::<Sessions>(lua).all.insert(id, session);
    Ok(id)
}

/// Frees a key that has been locked and has no session.
pub fn hand_back(lua: &Lua, key: Key) {
    state::<Sessions>(lua).unwanted.push(key);
}

pub fn object(lua: &Lua, id: StoreSessionId) -> AnyUserData {
    state::<Sessions>(lua).all[&id].object.clone()
}

pub fn is_open(lua: &Lua, id: StoreSessionId) -> bool {
    state::<Sessions>(lua).all.get(&id).is_some_and(|session| !session.is_released)
}

/// Whether changes will be saved, as far as is known. A trade with a session that is being passed over
/// would be saved by half.
pub fn is_active(lua: &Lua, id: StoreSessionId) -> bool {
    is_open(lua, id) && {
        let was_good = state::<Sessions>(lua).all[&id].fault.is_none();
        was_good || data_of(&object(lua, id)).is_ok()
    }
}

/// Parks the calling thread until the session is saved, and gives its key. Data that cannot be saved
/// is an error now.
pub fn save(lua: &Lua, id: StoreSessionId) -> Result<Key> {
    data_of(&object(lua, id))?;
    park_until_saved(lua, id)?;
    Ok(state::<Sessions>(lua).all[&id].key.clone())
}

/// Makes the next save store a missing key, even if its table is still empty.
pub fn create_key(lua: &Lua, id: StoreSessionId) {
    state::<Sessions>(lua).all.entry(id).and_modify(|session| {
        if std::mem::take(&mut session.is_missing) {
            session.saved = None;
        }
    });
}

/// For a session that has ended. Returns whether the calling thread is parked until its last save is made.
pub fn await_last_save(lua: &Lua, object: &AnyUserData) -> Result<bool> {
    let (ended, losses) = (*object.borrow::<SessionObject>()?, state::<Sessions>(lua).losses);
    match ended.is_saved(&data_of(object)?, losses)? {
        true => Ok(false),
        false => park_until_saved(lua, ended.id).map(|()| true),
    }
}

pub fn release(lua: &Lua, id: StoreSessionId) {
    state::<Sessions>(lua).all.entry(id).and_modify(|session| session.is_released = true);
}

/// Has everything saved at the end of this tick, and runs `then` once that is made or has failed.
pub fn after_save(lua: &Lua, then: impl FnOnce(&Lua) + 'static) {
    state::<Sessions>(lua).savers.push((None, Box::new(|lua, _| then(lua))));
}

/// Hands over what has changed, if anything has asked for that or it is time.
pub fn checkpoint(lua: &Lua, is_last: bool) {
    let (now, mut sessions) = (tick::now(lua), state::<Sessions>(lua));
    let is_time =
        (is_last || now >= sessions.last_save + AUTOSAVE_INTERVAL) && !sessions.all.is_empty();
    let is_asked = !sessions.savers.is_empty()
        || !sessions.unwanted.is_empty()
        || sessions.all.values().any(|it| it.is_released);
    if !is_time && !is_asked {
        return;
    }
    sessions.last_save = now;
    let mut checkpoint =
        Checkpoint { released: sessions.unwanted.drain(..).collect(), ..Checkpoint::default() };
    let new_faults: Vec<_> =
        sessions.all.values_mut().filter_map(|it| it.add_to(lua, &mut checkpoint)).collect();
    let savers = std::mem::take(&mut sessions.savers).into_iter();
    let fault_of = |id: Option<StoreSessionId>| sessions.all.get(&id?)?.fault.clone();
    let savers: Vec<_> = savers.map(|(id, saver)| (saver, fault_of(id))).collect();
    let ended: Vec<_> = sessions.all.extract_if(.., |_, it| it.is_released || is_last).collect();
    let losses = sessions.losses;
    drop(sessions);

    new_faults.into_iter().for_each(|fault| output::error(lua, fault));
    let mut unconfirmed = Vec::new();
    for (id, Session { key, object, fault, saved, .. }) in ended {
        signal::forget(lua, &Source::Lost(id));
        checkpoint.released.insert(key);
        checkpoint.spoilt += usize::from(fault.is_some());
        ending::note_last_data(&object, &saved);
        unconfirmed.push(object);
    }
    ask(lua, Request::Save(checkpoint), move |lua, answer| {
        let is_lost = state::<Sessions>(lua).losses != losses;
        let answer = if is_lost { Err(LOST.to_owned()) } else { answer.map(drop) };
        if answer.is_ok() {
            unconfirmed.iter().for_each(ending::confirm);
        }
        savers.into_iter().for_each(|(saver, fault)| saver(lua, fault.map_or(answer.clone(), Err)));
    });
}

pub fn lose_all(lua: &Lua) {
    let (lost, savers) = {
        let sessions = &mut *state::<Sessions>(lua);
        sessions.losses += 1;
        (std::mem::take(&mut sessions.all), std::mem::take(&mut sessions.savers))
    };
    for id in lost.into_keys() {
        output::or_log(lua, signal::fire(lua, &Source::Lost(id), ()));
        signal::forget(lua, &Source::Lost(id));
    }
    savers.into_iter().for_each(|(_, saver)| saver(lua, Err(LOST.to_owned())));
}

fn park_until_saved(lua: &Lua, id: StoreSessionId) -> Result<()> {
    let caller = Caller::park(lua)?;
    state::<Sessions>(lua).savers.push((Some(id), Box::new(|lua, saved| caller.wake(lua, saved))));
    Ok(())
}

fn data_of(object: &AnyUserData) -> Result<Option<Bytes>> {
    encode(&object.user_value()?, "data")
}

fn charge_for(lua: &Lua, saved: Option<&Bytes>) -> Charge {
    memory::charge(lua, SESSION_BYTES + saved.map_or(0, Bytes::len))
}

impl Session {
    /// Returns what is wrong with the data, if that is news.
    fn add_to(&mut self, lua: &Lua, checkpoint: &mut Checkpoint) -> Option<String> {
        let known = self.fault.take();
        match data_of(&self.object) {
            Ok(data) if data == self.saved => {}
            Ok(data) => {
                checkpoint.changed.insert(self.key.clone(), data.clone());
                (self.charge, self.saved) = (charge_for(lua, data.as_ref()), data);
                self.is_missing = false;
            }
            Err(error) => {
                self.fault = Some(format!("cannot save {}: {}", self.key, vm::message(&error)))
            }
        }
        self.fault.clone().filter(|_| self.fault != known)
    }
}
