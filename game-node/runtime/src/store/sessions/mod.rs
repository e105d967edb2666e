//! The data of the keys that this server has locked, and the handles that scripts have on it.
//!
//! A session is open while any handle on it lasts. It then stays here, closed, until the commit that
//! releases it has been made. Losing one lock loses them all, so the database always holds the
//! server's sessions as they stood at one instant, with no trade cut in half.

mod checkpoint;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use mlua::{AnyUserData, Table};
use outrigger_storable::{Recorder, Snapshot};
use outrigger_store_core::{Failure, Key, MailId};
use outrigger_tree::InstanceId;

pub use checkpoint::Checkpoint;

use super::requests::Requests;
use crate::Result;
use crate::kernel::{self, Charge, Kernel, Owner, SignalKind, SignalRules, Source, Subject};
use crate::values::storable::Unstorable;

/// About how many bytes a session takes outside the VM, beyond its last save.
pub const SESSION_BYTES: usize = 4 << 10;
/// How long scripts' handles may keep the key of a player who has left. With the time that `leaving`
/// handlers get, it is less than the player's next server waits.
const BORROWING_TIME: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SessionId(u64);

/// What all the handles on a session share, and keep after it has gone.
pub struct Shared {
    pub id: SessionId,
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
    pub holder: Holder,
    /// Whether it is a player's, and they have left. Its last changes may still be to come.
    pub is_leaving: Cell<bool>,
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
struct Tables {
    last_id: u64,
    all: BTreeMap<SessionId, Session>,
    by_key: BTreeMap<Key, SessionId>,
}

pub struct Sessions {
    kernel: Rc<Kernel>,
    requests: Rc<Requests>,
    lost: SignalKind,
    tables: RefCell<Tables>,
}

impl Sessions {
    pub fn new(kernel: &Rc<Kernel>, requests: &Rc<Requests>) -> Rc<Self> {
        Rc::new_cyclic(|me| Self {
            kernel: kernel.clone(),
            requests: requests.clone(),
            lost: kernel.signals.register_with(me),
            tables: RefCell::default(),
        })
    }

    /// Starts the session of a key that has just been locked. Unless it is given a handle, it closes at
    /// the end of the tick. If `stored` cannot be read it is closed already, so that the key is released.
    pub fn begin(
        &self,
        key: &Key,
        stored: Option<&Bytes>,
        default: Option<&Bytes>,
    ) -> Result<(), String> {
        // With no default either, the key stays missing until the empty table is changed or saved.
        let is_missing = stored.is_none() && default.is_none();
        let data = self.requests.decode(stored.or(default).or(Some(&Bytes::from_static(b"[]"))));
        let cell = self
            .kernel
            .memory
            .beyond_limit(|| self.kernel.lua().create_sequence_from(data.as_ref().ok()));
        let cell = cell.map_err(|error| kernel::message(&error))?;
        let is_default = stored.is_none() && default.is_some() && data.is_ok();
        let saved = (!is_default)
            .then(|| self.snapshot(&cell))
            .transpose()
            .map_err(|it| kernel::message(&it))?;

        let mut sessions = self.tables.borrow_mut();
        sessions.last_id += 1;
        let id = SessionId(sessions.last_id);
        let session = Session {
            shared: Rc::new(Shared { id, key: key.clone(), cell, ending: Cell::new(None) }),
            _charge: self.charge_for(saved.as_ref()),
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
    pub fn is_locked(&self, key: &Key) -> bool {
        self.tables.borrow().by_key.contains_key(key)
    }

    pub fn is_open(&self, id: SessionId) -> bool {
        self.tables.borrow().all.get(&id).is_some_and(|session| session.is_open)
    }

    pub fn is_closing(&self, key: &Key) -> bool {
        let sessions = self.tables.borrow_mut();
        sessions.by_key.get(key).is_some_and(|id| !sessions.all[id].is_open)
    }

    pub fn is_any_closing(&self) -> bool {
        self.tables.borrow().all.values().any(|session| !session.is_open)
    }

    pub fn is_empty(&self) -> bool {
        self.tables.borrow().all.is_empty()
    }

    /// Gives a handle on the key's session, unless it has none that is open, or an earlier login of this
    /// player has yet to finish leaving. Of two logins, the later has the greater id.
    pub fn handle(&self, key: &Key, holder: Holder) -> Result<Option<AnyUserData>> {
        let sessions = &mut *self.tables.borrow_mut();
        let session = sessions.by_key.get(key).and_then(|id| sessions.all.get_mut(id));
        let Some(session) = session.filter(|session| session.is_open) else { return Ok(None) };
        if let Holder::Player(player) = holder {
            let mut lasting =
                session.players.range(..=player).filter(|(_, it)| !it.0.has_ended.get());
            if let Some((login, (_, object))) = lasting.next_back() {
                return Ok((*login == player).then(|| object.clone()));
            }
        }
        let handle = Rc::new(Handle {
            session: session.shared.clone(),
            holder,
            is_leaving: Cell::new(false),
            has_ended: Cell::new(false),
        });
        let object = self.kernel.lua().create_any_userdata(HandleObject(handle.clone()))?;
        match holder {
            Holder::Script(owner) => *session.scripts.entry(owner).or_default() += 1,
            Holder::Player(player) => {
                session.players.insert(player, (handle, object.clone()));
                session.deadline = None;
            }
        }
        Ok(Some(object))
    }

    pub fn is_active(&self, handle: &Handle) -> bool {
        let has_holder =
            !matches!(handle.holder, Holder::Script(it) if !self.kernel.owners.is_alive(it));
        has_holder && !handle.has_ended.get() && self.is_open(handle.session.id)
    }

    /// Ends a handle, and closes its session if it was the last.
    pub fn release(&self, handle: &Handle) {
        let mut sessions = self.tables.borrow_mut();
        if !handle.has_ended.replace(true)
            && let Some(session) = sessions.all.get_mut(&handle.session.id)
        {
            if let Holder::Script(owner) = handle.holder {
                session.scripts.entry(owner).and_modify(|count| *count -= 1);
            }
            session.is_open &= session.has_handles(&self.kernel);
        }
    }

    /// Makes the next save store a missing key, even if its table is still empty.
    pub fn create_key(&self, id: SessionId) {
        if let Some(session) =
            self.tables.borrow_mut().all.get_mut(&id).filter(|session| session.is_missing)
        {
            (session.saved, session.is_missing) = (None, false);
        }
    }

    /// Once the session has gone, whether its data is saved as it now stands.
    pub fn final_result(&self, session: &Shared) -> Option<Result<(), String>> {
        Some(match session.ending.get()? {
            Ending::Lost => Err(Failure::Lost.to_string()),
            Ending::Saved(last)
                if self.snapshot(&session.cell).is_ok_and(|it| hash(Some(&it)) == last) =>
            {
                Ok(())
            }
            Ending::Saved(_) => {
                Err("the session had ended already, so its latest changes are not saved".to_owned())
            }
        })
    }

    /// The session's `lost`.
    pub fn lost(&self, id: SessionId) -> Source {
        self.lost.about(Subject::Numbered(id.0))
    }

    /// Notes that a letter's effects are in the session's data.
    pub fn take_letter(&self, id: SessionId, letter: MailId) {
        self.tables.borrow_mut().all.entry(id).and_modify(|session| session.taken.push(letter));
    }

    pub fn taken_letters(&self, id: SessionId) -> Vec<MailId> {
        self.tables.borrow().all.get(&id).map(|session| session.taken.clone()).unwrap_or_default()
    }

    pub fn has_any(&self, player: InstanceId) -> bool {
        self.tables.borrow().all.values().any(|session| session.players.contains_key(&player))
    }

    pub fn hear_leaving(&self, player: InstanceId) {
        for session in self.tables.borrow().all.values() {
            session.players.get(&player).inspect(|(handle, _)| handle.is_leaving.set(true));
        }
    }

    /// Ends the handles of a player who has left.
    pub fn end_player(&self, player: InstanceId) {
        for session in self.tables.borrow_mut().all.values_mut() {
            if let Some((handle, _)) = session.players.remove(&player) {
                handle.has_ended.set(true);
                session.deadline =
                    session.players.is_empty().then(|| self.kernel.time.now() + BORROWING_TIME);
            }
        }
    }

    /// Closes the sessions that have no handle left, or whose player has been gone too long.
    pub fn sweep(&self) {
        let mut overdue = Vec::new();
        for session in self.tables.borrow_mut().all.values_mut().filter(|session| session.is_open) {
            session.is_open = session.has_handles(&self.kernel);
            if session.is_open
                && session.deadline.is_some_and(|deadline| self.kernel.time.now() >= deadline)
            {
                session.is_open = false;
                overdue.push(session.shared.key.clone());
            }
        }
        for key in overdue {
            let why = format!(
                "a script still has {key} open {BORROWING_TIME:?} after its player left, so the session ends without it"
            );
            self.kernel.log.error(why);
        }
    }

    pub fn end_all(&self) {
        self.tables.borrow_mut().all.values_mut().for_each(|session| session.is_open = false);
    }

    pub fn lose_all(&self) {
        let lost = {
            let mut sessions = self.tables.borrow_mut();
            sessions.by_key.clear();
            std::mem::take(&mut sessions.all)
        };
        lost.values().for_each(|session| session.shared.ending.set(Some(Ending::Lost)));
        for id in lost.into_keys() {
            if !self.requests.outside.have_scripts_ended() {
                self.kernel.log.or_log(self.kernel.signals.fire(&self.lost(id), ()));
            }
            self.kernel.signals.forget(&self.lost(id));
        }
    }

    fn snapshot(&self, cell: &Table) -> Result<Snapshot> {
        let mut recorder = Recorder::default();
        self.requests
            .storable
            .record(&cell.raw_get(1)?, 0, &mut recorder)
            .map(|_| recorder.snapshot())
    }

    fn charge_for(&self, saved: Option<&Snapshot>) -> Charge {
        self.kernel.memory.charge(SESSION_BYTES + saved.map_or(0, Snapshot::size))
    }
}

/// These are the rules of `session.lost`.
impl SignalRules for Sessions {
    fn can_fire(&self, source: &Source) -> bool {
        matches!(source.subject, Subject::Numbered(id) if self.is_open(SessionId(id)))
    }
}

impl Session {
    fn has_handles(&mut self, kernel: &Kernel) -> bool {
        self.scripts.retain(|owner, count| *count > 0 && kernel.owners.is_alive(*owner));
        !self.scripts.is_empty() || self.players.values().any(|(handle, _)| !handle.has_ended.get())
    }
}

fn hash(snapshot: Option<&Snapshot>) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(snapshot)
}
