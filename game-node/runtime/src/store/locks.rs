//! The keys that this server wants or has, and on whose behalf.
//!
//! Everyone on a server who opens a key shares one session, so it ends only when none of them would
//! lose a change by that.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use bytes::Bytes;
use mlua::{AnyUserData, Lua};
use outrigger_tree::InstanceId;

use super::ending::StoreSessionId;
use super::protocol::{Answer, Key, Request};
use super::sessions::{self, SESSION_BYTES};
use super::{Caller, ask};
use crate::remotes::calls::PLAYER_LEFT;
use crate::scripts::{self, Owner};
use crate::tasks::{ThreadId, scheduler, spares};
use crate::vm::memory::{self, Charge};
use crate::vm::state;
use crate::{Result, output, tick};

/// How long a thread may keep the session of a player who has left. With the time that `leaving`
/// handlers get, it is less than the player's next server waits.
const BORROWING_TIME: Duration = Duration::from_secs(5);

#[derive(Default)]
struct Locks(BTreeMap<Key, Lock>);

#[derive(Default)]
struct Lock {
    /// `None` until the database has granted it.
    session: Option<StoreSessionId>,
    /// They wait for that, or for an earlier login of their player to finish leaving.
    openers: Vec<Opener>,
    player: Option<InstanceId>,
    /// The scripts that have opened it as that player's.
    player_scripts: BTreeSet<Owner>,
    /// The scripts that have opened it by its key, each with whether it has yet to release it.
    scripts: BTreeMap<Owner, bool>,
    /// The threads that did so and have not ended.
    threads: BTreeMap<ThreadId, Claim>,
    /// How many of those openings, by threads that have ended too, no release has matched.
    unreleased: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Claim {
    Held,
    /// The session's player has left, and their next server may be waiting.
    Until(Duration),
    Released,
}

struct Opener {
    caller: Caller,
    user: User,
    default: Option<Bytes>,
    _charge: Charge,
}

#[derive(Clone, Copy, PartialEq)]
enum User {
    Player(Owner, InstanceId),
    Script(Owner, ThreadId),
    /// A player who has left since asking.
    Gone,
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
    let owner = scheduler::context(lua).owner;
    let user =
        player.map_or_else(|| User::Script(owner, thread(lua)), |id| User::Player(owner, id));
    if let Some(lock) = state::<Locks>(lua).0.get_mut(&key)
        && let Some(id) = lock.session
        && lock.admit(user)
    {
        return Ok(Some(sessions::object(lua, id)));
    }
    let bytes = SESSION_BYTES + default.as_ref().map_or(0, Bytes::len);
    memory::make_room(lua, bytes)?;
    let opener =
        Opener { caller: Caller::park(lua)?, user, default, _charge: memory::charge(lua, bytes) };
    enqueue(lua, key, opener);
    Ok(None)
}

/// Hears a script's `release`. The session goes on if that only ends one borrowing of several, or one
/// of a player's own session.
pub fn give_up(lua: &Lua, key: &Key) {
    let mut locks = state::<Locks>(lua);
    let Some(lock) = locks.0.get_mut(key) else { return };
    let is_over = lock.release(scheduler::context(lua).owner, thread(lua));
    drop(locks);
    if is_over {
        free(lua, key);
    }
}

pub fn has_any(lua: &Lua, player: InstanceId) -> bool {
    state::<Locks>(lua).0.values().any(|lock| lock.player == Some(player))
}

/// The player's sessions end with the next [`sweep`], unless a thread has borrowed them.
pub fn give_up_for(lua: &Lua, player: InstanceId) {
    let deadline = Claim::Until(tick::now(lua) + BORROWING_TIME);
    for lock in state::<Locks>(lua).0.values_mut() {
        if lock.player.take_if(|holder| *holder == player).is_some() {
            lock.release_for_scripts();
            lock.threads
                .values_mut()
                .filter(|it| **it == Claim::Held)
                .for_each(|it| *it = deadline);
        }
        for opener in &mut lock.openers {
            if matches!(opener.user, User::Player(_, id) if id == player) {
                opener.user = User::Gone;
            }
        }
    }
}

/// Ends the sessions that nobody is left to use. No script is running.
pub fn sweep(lua: &Lua) {
    let (now, mut unused) = (tick::now(lua), Vec::new());
    let has_lapsed = |claim: &Claim| matches!(claim, Claim::Until(deadline) if now >= *deadline);
    for (key, lock) in &mut state::<Locks>(lua).0 {
        lock.threads.retain(|&id, _| scheduler::is_waiting(lua, id));
        let lapsed = lock.threads.extract_if(.., |_, claim| has_lapsed(claim)).count();
        lock.scripts.retain(|&owner, _| scripts::is_alive(lua, owner));
        lock.player_scripts.retain(|&owner| scripts::is_alive(lua, owner));
        // A player who has logged in again does not wait for borrowers.
        let is_done = !lock.is_in_use() || !lock.openers.is_empty();
        if lock.session.is_some() && lock.player.is_none() && is_done {
            unused.push((key.clone(), lapsed > 0));
        }
    }
    for (key, is_cut_short) in unused {
        if is_cut_short {
            let why = format!(
                "a thread still has {key} open {BORROWING_TIME:?} after its player left, so the session ends without it"
            );
            output::error(lua, why);
        }
        free(lua, &key);
    }
}

/// For when every session is lost.
pub fn free_all(lua: &Lua) {
    let locks = state::<Locks>(lua);
    let held: Vec<_> =
        locks.0.iter().filter_map(|(key, lock)| lock.session.map(|_| key.clone())).collect();
    drop(locks);
    held.iter().for_each(|key| free(lua, key));
}

/// Whoever is waiting gets a new session, read after this one's last save.
fn free(lua: &Lua, key: &Key) {
    let Some(lock) = state::<Locks>(lua).0.remove(key) else { return };
    if let Some(id) = lock.session {
        sessions::release(lua, id);
    }
    lock.openers.into_iter().for_each(|opener| enqueue(lua, key.clone(), opener));
}

fn enqueue(lua: &Lua, key: Key, opener: Opener) {
    let mut locks = state::<Locks>(lua);
    let lock = locks.0.entry(key).or_insert_with_key(|key| {
        let wanted = key.clone();
        ask(lua, Request::Lock(key.clone()), move |lua, answer| granted(lua, wanted, answer));
        Lock::default()
    });
    lock.openers.push(opener);
}

fn granted(lua: &Lua, key: Key, answer: Result<Answer, String>) {
    let Some(mut lock) = state::<Locks>(lua).0.remove(&key) else { return };
    let (mut openers, gone): (Vec<_>, Vec<_>) =
        lock.openers.drain(..).partition(|it| it.user != User::Gone && it.caller.is_parked(lua));
    let opened = answer.and_then(|answer| {
        let first = openers.first().ok_or(PLAYER_LEFT.to_owned());
        let default = openers.iter().find_map(|it| it.default.clone());
        let begun = first.and_then(|_| sessions::begin(lua, &key, answer.into_value(), default));
        begun.inspect_err(|_| sessions::hand_back(lua, key.clone()))
    });
    if let Ok(id) = opened {
        lock.session = Some(id);
        lock.openers = openers.extract_if(.., |it| !lock.admit(it.user)).collect();
        state::<Locks>(lua).0.insert(key, lock);
    }
    let object = opened.map(|id| sessions::object(lua, id));
    openers.into_iter().for_each(|it| it.caller.wake(lua, object.clone()));
    gone.into_iter().for_each(|it| it.caller.wake(lua, Err::<(), _>(PLAYER_LEFT.to_owned())));
}

/// The calling thread, which is then never lent to another handler.
fn thread(lua: &Lua) -> ThreadId {
    spares::note_escape(lua);
    ThreadId::of(&lua.current_thread())
}

impl Lock {
    fn is_in_use(&self) -> bool {
        self.scripts.values().any(|is_holding| *is_holding)
            || self.threads.values().any(|claim| *claim != Claim::Released)
    }

    /// Returns whether the session is over.
    fn release(&mut self, owner: Owner, thread: ThreadId) -> bool {
        let holders = self.scripts.values().filter(|is_holding| **is_holding).count();
        let is_held_by_others =
            holders > 0 || (self.player.is_some() && !self.player_scripts.contains(&owner));
        match (self.threads.insert(thread, Claim::Released), self.scripts.get_mut(&owner)) {
            // A repeated release does not stand in for somebody else's.
            (Some(Claim::Released), _) => return false,
            (None, Some(false)) if is_held_by_others => return false,
            (_, Some(is_holding)) => *is_holding = false,
            // This script was handed the session, and acts for whoever opened it, if that is clear.
            (_, None) if holders == 1 => self.release_for_scripts(),
            (_, None) => {}
        }
        let is_borrowed = self.player.is_some() && self.unreleased > 0;
        self.unreleased = self.unreleased.saturating_sub(1);
        let is_shared = self.unreleased > 0 && self.is_in_use();
        !is_shared && !is_borrowed
    }

    fn release_for_scripts(&mut self) {
        self.scripts.values_mut().for_each(|is_holding| *is_holding = false);
    }

    /// Returns whether `user` may have the session now. Of two logins, the later has the greater id.
    fn admit(&mut self, user: User) -> bool {
        match user {
            User::Player(owner, player) => {
                self.player_scripts.insert(owner);
                return *self.player.get_or_insert(player) >= player;
            }
            User::Script(owner, thread) => {
                self.scripts.insert(owner, true);
                let before = self.threads.insert(thread, Claim::Held);
                self.unreleased += usize::from(before.is_none_or(|it| it == Claim::Released));
            }
            User::Gone => {}
        }
        true
    }
}
