//! The keys that this server wants or has, and on whose behalf.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use mlua::{AnyUserData, Lua};
use outrigger_tree::InstanceId;

use super::protocol::{Answer, Key, Request};
use super::sessions::{self, LockId, SESSION_BYTES};
use super::{Caller, ask};
use crate::Result;
use crate::vm::memory::{self, Charge};
use crate::vm::state;

#[derive(Default)]
struct Locks(BTreeMap<Key, Lock>);

struct Lock {
    stage: Stage,
    /// It is released when the last of them has left. There are two while one login replaces another.
    players: BTreeSet<InstanceId>,
    /// Whether `store:session` has asked for it too.
    is_borrowed: bool,
}

enum Stage {
    /// The default is the first caller's.
    Awaited {
        callers: Vec<Caller>,
        default: Option<Bytes>,
        _charge: Charge,
    },
    Held(LockId),
}

pub fn install(lua: &Lua) {
    lua.set_app_data(Locks::default());
}

/// Gives the key's session if this server has it, and otherwise parks the calling thread until it does.
pub fn open(
    lua: &Lua,
    key: Key,
    default: Option<Bytes>,
    player: Option<InstanceId>,
) -> Result<Option<AnyUserData>> {
    if let Some(lock) = state::<Locks>(lua).0.get_mut(&key)
        && let Stage::Held(id) = lock.stage
    {
        lock.give_to(player);
        return Ok(Some(sessions::object(lua, id)));
    }
    let bytes = SESSION_BYTES + default.as_ref().map_or(0, Bytes::len);
    memory::make_room(lua, bytes)?;
    let caller = Caller::park(lua)?;
    let mut locks = state::<Locks>(lua);
    let lock = locks.0.entry(key).or_insert_with_key(|key| {
        let wanted = key.clone();
        ask(lua, Request::Lock(key.clone()), move |lua, answer| granted(lua, wanted, answer));
        let stage =
            Stage::Awaited { callers: Vec::new(), default, _charge: memory::charge(lua, bytes) };
        Lock { stage, players: BTreeSet::new(), is_borrowed: false }
    });
    lock.give_to(player);
    if let Stage::Awaited { callers, .. } = &mut lock.stage {
        callers.push(caller);
    }
    Ok(None)
}

/// Returns whether it has. A script that borrows a player's session cannot end it under them.
pub fn give_up(lua: &Lua, key: &Key) -> bool {
    let locks = &mut state::<Locks>(lua).0;
    let is_kept = locks.get(key).is_some_and(|lock| lock.is_borrowed && !lock.players.is_empty());
    !is_kept && locks.remove(key).is_some()
}

pub fn has_any(lua: &Lua, player: InstanceId) -> bool {
    state::<Locks>(lua).0.values().any(|lock| lock.players.contains(&player))
}

/// Gives the sessions that were the player's alone. A lock that is still awaited is returned when it comes.
pub fn give_up_for(lua: &Lua, player: InstanceId) -> Vec<LockId> {
    let mut ended = Vec::new();
    state::<Locks>(lua).0.retain(|_, lock| {
        let was_last = lock.players.remove(&player) && lock.players.is_empty();
        let Stage::Held(id) = lock.stage else { return true };
        ended.extend(was_last.then_some(id));
        !was_last
    });
    ended
}

pub fn forget_held(lua: &Lua) {
    state::<Locks>(lua).0.retain(|_, lock| matches!(lock.stage, Stage::Awaited { .. }));
}

fn granted(lua: &Lua, key: Key, answer: Result<Answer, String>) {
    let lock = state::<Locks>(lua).0.remove(&key);
    let Some(Lock { stage: Stage::Awaited { callers, default, .. }, players, is_borrowed }) = lock
    else {
        return;
    };
    let is_wanted =
        !players.is_empty() || (is_borrowed && callers.iter().any(|it| it.is_parked(lua)));
    let opened = answer.and_then(|answer| {
        let opened = match is_wanted {
            true => sessions::begin(lua, &key, answer.into_value(), default),
            false => Err("the player has left".to_owned()),
        };
        opened.inspect_err(|_| sessions::hand_back(lua, key.clone()))
    });
    if let Ok(id) = opened {
        state::<Locks>(lua).0.insert(key, Lock { stage: Stage::Held(id), players, is_borrowed });
    }
    let object = opened.map(|id| sessions::object(lua, id));
    callers.into_iter().for_each(|caller| caller.wake(lua, object.clone()));
}

impl Lock {
    fn give_to(&mut self, player: Option<InstanceId>) {
        self.players.extend(player);
        self.is_borrowed |= player.is_none();
    }
}
