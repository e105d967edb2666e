//! The data of the keys that this server has locked, and the handles that scripts have on it.
//!
//! A session is open while any handle on it lasts. It then stays here, closed, until the commit that
//! releases it has been made. Losing one lock loses them all, so the database always holds the
//! server's sessions as they stood at one instant, with no trade cut in half.

mod checkpoint;

use std::cell::Cell;
use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use mlua::{AnyUserData, Lua, Table};
use outrigger_storable::{Recorder, Snapshot};
use outrigger_store_core::{Failure, Key, MailId};
use outrigger_tree::InstanceId;

pub use checkpoint::Checkpoint;

use super::calls;
use crate::scripts::{self, Owner};
use crate::tasks::signal::{self, Source};
use crate::values::storable::{self, Unstorable};
use crate::vm::memory::{self, Charge};
use crate::vm::{self, state};
use crate::{Result, output, tick};

/// About how many bytes a session takes outside the VM, beyond its last save.
pub const SESSION_BYTES: usize = 4 << 10;
/// How long scripts' handles may keep the key of a player who has left. With the time that `leaving`
/// handlers get, it is less than the player's next server waits.
const BORROWING_TIME: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct StoreSessionId(u64);

/// What all the handles on a session share, and keep after it has gone.
pub struct Shared {
    pub id: StoreSessionId,
    pub key: Key,
    /// A Luau table that has the data at index 1.
    pub cell: Table,
    ending: Cell<Option<Ending>>,
}

#[derive(Clone, Copy)]
enum Ending {
    /// With the hash of its last snapshot.
    Saved(u64),
    Lost,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Holder {
    Script(Owner),
    Player(InstanceId),
}

pub struct Handle {
    pub session: Rc<Shared>,
    holder: Holder,
    has_ended: Cell<bool>,
}

/// A handle, as scripts have it.
#[derive(Clone)]
pub struct HandleObject(pub Rc<Handle>);

struct Session {
    shared: Rc<Shared>,
    /// What the database has. It is `None` if that is nothing, and `data` is to be stored as it is.
    saved: Option<Snapshot>,
    /// Whether the key is missing, and `saved` only stands in for it.
    is_missing: bool,
    _charge: Charge,
    /// How many handles each script has yet to release.
    scripts: BTreeMap<Owner, usize>,
    /// The latest handle of each login of the key's player, until that login has left.
    players: BTreeMap<InstanceId, (Rc<Handle>, AnyUserData)>,
    /// When it closes whatever handles are left, once its player has gone.
    deadline: Option<Duration>,
    is_open: bool,
    /// The letters whose effects are in the data, and which are still in the mailbox.
    taken: Vec<MailId>,
    /// What was left out of the last snapshot, which is logged only when it is news.
    left_out: Option<Unstorable>,
}

#[derive(Default)]
struct Sessions {
    last_id: u64,
    all: BTreeMap<StoreSessionId, Session>,
    by_key: BTreeMap<Key, StoreSessionId>,
}

pub fn install(lua: &Lua) {
    lua.set_app_data(Sessions::default());
}

/// Starts the session of a key that has just been locked. Unless it is given a handle, it closes at
/// the end of the tick. If `stored` cannot be read it is closed already, so that the key is released.
pub fn begin(
    lua: &Lua,
    key: &Key,
    stored: Option<&Bytes>,
    default: Option<&Bytes>,
) -> Result<(), String> {
    // With no default either, the key stays missing until the empty table is changed or saved.
    let is_missing = stored.is_none() && default.is_none();
    let data = calls::decode(lua, stored.or(default).or(Some(&Bytes::from_static(b"[]"))));
    let cell = memory::beyond_limit(lua, || lua.create_sequence_from(data.as_ref().ok()));
    let cell = cell.map_err(|error| vm::message(&error))?;
    let is_default = stored.is_none() && default.is_some() && data.is_ok();
    let saved =
        (!is_default).then(|| snapshot(lua, &cell)).transpose().map_err(|it| vm::message(&it))?;

    let mut sessions = state::<Sessions>(lua);
    sessions.last_id += 1;
    let id = StoreSessionId(sessions.last_id);
    let session = Session {
        shared: Rc::new(Shared { id, key: key.clone(), cell, ending: Cell::new(None) }),
        _charge: charge_for(lua, saved.as_ref()),
        saved,
        is_missing,
        scripts: BTreeMap::new(),
        players: BTreeMap::new(),
        deadline: None,
        is_open: data.is_ok(),
        taken: Vec::new(),
        left_out: None,
    };
    sessions.all.insert(id, session);
    sessions.by_key.insert(key.clone(), id);
    data.map(drop)
}

/// Whether this server has the key's lock.
pub fn is_locked(lua: &Lua, key: &Key) -> bool {
    state::<Sessions>(lua).by_key.contains_key(key)
}

pub fn is_open(lua: &Lua, id: StoreSessionId) -> bool {
    state::<Sessions>(lua).all.get(&id).is_some_and(|session| session.is_open)
}

pub fn is_closing(lua: &Lua, key: &Key) -> bool {
    let sessions = state::<Sessions>(lua);
    sessions.by_key.get(key).is_some_and(|id| !sessions.all[id].is_open)
}

pub fn is_any_closing(lua: &Lua) -> bool {
    state::<Sessions>(lua).all.values().any(|session| !session.is_open)
}

pub fn is_empty(lua: &Lua) -> bool {
    state::<Sessions>(lua).all.is_empty()
}

/// Gives a handle on the key's session, unless it has none that is open, or an earlier login of this
/// player has yet to finish leaving. Of two logins, the later has the greater id.
pub fn handle(lua: &Lua, key: &Key, holder: Holder) -> Result<Option<AnyUserData>> {
    let sessions = &mut *state::<Sessions>(lua);
    let session = sessions.by_key.get(key).and_then(|id| sessions.all.get_mut(id));
    let Some(session) = session.filter(|session| session.is_open) else { return Ok(None) };
    if let Holder::Player(player) = holder {
        let mut lasting = session.players.range(..=player).filter(|(_, it)| !it.0.has_ended.get());
        if let Some((login, (_, object))) = lasting.next_back() {
            return Ok((*login == player).then(|| object.clone()));
        }
    }
    let handle =
        Rc::new(Handle { session: session.shared.clone(), holder, has_ended: Cell::new(false) });
    let object = lua.create_userdata(HandleObject(handle.clone()))?;
    match holder {
        Holder::Script(owner) => *session.scripts.entry(owner).or_default() += 1,
        Holder::Player(player) => {
            session.players.insert(player, (handle, object.clone()));
            session.deadline = None;
        }
    }
    Ok(Some(object))
}

impl Handle {
    pub fn is_active(&self, lua: &Lua) -> bool {
        let has_holder = !matches!(self.holder, Holder::Script(it) if !scripts::is_alive(lua, it));
        has_holder && !self.has_ended.get() && is_open(lua, self.session.id)
    }

    /// Ends this handle, and closes the session if it was the last.
    pub fn release(&self, lua: &Lua) {
        let mut sessions = state::<Sessions>(lua);
        if !self.has_ended.replace(true)
            && let Some(session) = sessions.all.get_mut(&self.session.id)
        {
            if let Holder::Script(owner) = self.holder {
                session.scripts.entry(owner).and_modify(|count| *count -= 1);
            }
            session.is_open &= session.has_handles(lua);
        }
    }
}

impl Shared {
    /// Makes the next save store a missing key, even if its table is still empty.
    pub fn create_key(&self, lua: &Lua) {
        let mut sessions = state::<Sessions>(lua);
        if let Some(session) = sessions.all.get_mut(&self.id).filter(|session| session.is_missing) {
            (session.saved, session.is_missing) = (None, false);
        }
    }

    /// Once the session has gone, whether its data is saved as it now stands.
    pub fn final_result(&self, lua: &Lua) -> Option<Result<(), String>> {
        Some(match self.ending.get()? {
            Ending::Lost => Err(Failure::Lost.to_string()),
            Ending::Saved(last)
                if snapshot(lua, &self.cell).is_ok_and(|it| hash(Some(&it)) == last) =>
            {
                Ok(())
            }
            Ending::Saved(_) => {
                Err("the session had ended already, so its latest changes are not saved".to_owned())
            }
        })
    }
}

/// Notes that a letter's effects are in the session's data.
pub fn take_letter(lua: &Lua, id: StoreSessionId, letter: MailId) {
    state::<Sessions>(lua).all.entry(id).and_modify(|session| session.taken.push(letter));
}

pub fn taken_letters(lua: &Lua, id: StoreSessionId) -> Vec<MailId> {
    state::<Sessions>(lua).all.get(&id).map(|session| session.taken.clone()).unwrap_or_default()
}

pub fn has_any(lua: &Lua, player: InstanceId) -> bool {
    state::<Sessions>(lua).all.values().any(|session| session.players.contains_key(&player))
}

/// Ends the handles of a player who has left.
pub fn end_player(lua: &Lua, player: InstanceId) {
    for session in state::<Sessions>(lua).all.values_mut() {
        if let Some((handle, _)) = session.players.remove(&player) {
            handle.has_ended.set(true);
            session.deadline = session.players.is_empty().then(|| tick::now(lua) + BORROWING_TIME);
        }
    }
}

/// Closes the sessions that have no handle left, or whose player has been gone too long.
pub fn sweep(lua: &Lua) {
    let mut overdue = Vec::new();
    for session in state::<Sessions>(lua).all.values_mut().filter(|session| session.is_open) {
        session.is_open = session.has_handles(lua);
        if session.is_open && session.deadline.is_some_and(|deadline| tick::now(lua) >= deadline) {
            session.is_open = false;
            overdue.push(session.shared.key.clone());
        }
    }
    for key in overdue {
        let why = format!(
            "a script still has {key} open {BORROWING_TIME:?} after its player left, so the session ends without it"
        );
        output::error(lua, why);
    }
}

pub fn end_all(lua: &Lua) {
    state::<Sessions>(lua).all.values_mut().for_each(|session| session.is_open = false);
}

pub fn lose_all(lua: &Lua) {
    let lost = {
        let mut sessions = state::<Sessions>(lua);
        sessions.by_key.clear();
        std::mem::take(&mut sessions.all)
    };
    lost.values().for_each(|session| session.shared.ending.set(Some(Ending::Lost)));
    for id in lost.into_keys() {
        if !calls::have_scripts_ended(lua) {
            output::or_log(lua, signal::fire(lua, &Source::Lost(id), ()));
        }
        signal::forget(lua, &Source::Lost(id));
    }
}

impl Session {
    fn has_handles(&mut self, lua: &Lua) -> bool {
        self.scripts.retain(|owner, count| *count > 0 && scripts::is_alive(lua, *owner));
        !self.scripts.is_empty() || self.players.values().any(|(handle, _)| !handle.has_ended.get())
    }
}

fn snapshot(lua: &Lua, cell: &Table) -> Result<Snapshot> {
    let mut recorder = Recorder::default();
    storable::record(lua, &cell.raw_get(1)?, 0, &mut recorder).map(|_| recorder.snapshot())
}

fn hash(snapshot: Option<&Snapshot>) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(snapshot)
}

fn charge_for(lua: &Lua, saved: Option<&Snapshot>) -> Charge {
    memory::charge(lua, SESSION_BYTES + saved.map_or(0, Snapshot::size))
}
