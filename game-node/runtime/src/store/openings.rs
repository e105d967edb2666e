//! The scripts that wait for a session: for its key's lock, for its last session here to be released,
//! or for their player's earlier login to finish leaving.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::{Rc, Weak};

use bytes::Bytes;
use mlua::AnyUserData;
use outrigger_store_core::{Failure, Key, Request};
use outrigger_tree::InstanceId;

use super::requests::Requests;
use super::sessions::{Holder, SESSION_BYTES, Sessions};
use crate::Result;
use crate::kernel::{self, Charge, Kernel, weakly};
use crate::outside::Caller;
use crate::remotes::PLAYER_LEFT;

pub struct Openings {
    me: Weak<Self>,
    kernel: Rc<Kernel>,
    requests: Rc<Requests>,
    sessions: Rc<Sessions>,
    all: RefCell<BTreeMap<Key, Opening>>,
}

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

impl Openings {
    pub fn new(kernel: &Rc<Kernel>, requests: &Rc<Requests>, sessions: &Rc<Sessions>) -> Rc<Self> {
        Rc::new_cyclic(|me| Self {
            me: me.clone(),
            kernel: kernel.clone(),
            requests: requests.clone(),
            sessions: sessions.clone(),
            all: RefCell::default(),
        })
    }

    /// Parks the calling thread until it can be given a handle.
    pub fn wait(&self, key: Key, holder: Holder, default: Option<Bytes>) -> Result<()> {
        let bytes = SESSION_BYTES + default.as_ref().map_or(0, Bytes::len);
        self.kernel.memory.make_room(bytes)?;
        let (caller, _charge) = (self.requests.park()?, self.kernel.memory.charge(bytes));
        let opener = Opener { caller, holder: Some(holder), default, _charge };
        self.all.borrow_mut().entry(key.clone()).or_default().openers.push(opener);
        self.ask_for_lock(&key);
        Ok(())
    }

    /// Serves those whose way has cleared.
    pub fn advance(&self) {
        let openings = self.all.borrow_mut();
        let keys: Vec<_> =
            openings.iter().filter(|it| !it.1.is_lock_asked_for).map(|it| it.0.clone()).collect();
        drop(openings);
        keys.iter().for_each(|key| self.serve(key));
    }

    pub fn end_player(&self, player: InstanceId) {
        for opener in self.all.borrow_mut().values_mut().flat_map(|it| &mut it.openers) {
            opener.holder.take_if(|holder| *holder == Holder::Player(player));
        }
    }

    /// Tells those who wait for a release that the database does not answer.
    pub fn report_delay(&self) {
        let held_up: Vec<_> =
            self.all.borrow_mut().extract_if(.., |key, _| self.sessions.is_closing(key)).collect();
        for opener in held_up.into_iter().flat_map(|(_, opening)| opening.openers) {
            opener.caller.fail(Failure::Unreachable);
        }
    }

    fn ask_for_lock(&self, key: &Key) {
        if !self.sessions.is_locked(key)
            && let Some(opening) = self.all.borrow_mut().get_mut(key)
            && !std::mem::replace(&mut opening.is_lock_asked_for, true)
        {
            let wanted = key.clone();
            self.requests.ask_value(
                Request::Lock,
                key,
                weakly(&self.me, move |this, value| this.granted(wanted, value)),
            );
        }
    }

    fn granted(&self, key: Key, stored: Result<Option<Bytes>, Failure>) {
        let openers = self.all.borrow_mut().remove(&key).unwrap_or_default().openers;
        let default =
            openers.iter().filter(|it| it.is_waiting()).find_map(|it| it.default.as_ref());
        let stored = stored.map_err(|failure| failure.to_string());
        match stored.and_then(|stored| self.sessions.begin(&key, stored.as_ref(), default)) {
            Ok(()) => {
                let opening = Opening { openers, is_lock_asked_for: false };
                self.all.borrow_mut().insert(key.clone(), opening);
                self.serve(&key);
            }
            Err(why) => openers.into_iter().for_each(|opener| opener.caller.fail(&why)),
        }
    }

    /// All who can have a handle get it before any of them runs, so that none can close it on the rest.
    fn serve(&self, key: &Key) {
        let Some(mut opening) = self.all.borrow_mut().remove(key) else { return };
        let mut served: Vec<(Caller, Result<AnyUserData, String>)> = Vec::new();
        for opener in std::mem::take(&mut opening.openers) {
            let handle = match opener.holder.filter(|_| opener.is_waiting()) {
                Some(holder) => {
                    self.sessions.handle(key, holder).map_err(|it| kernel::message(&it))
                }
                None => Err(PLAYER_LEFT.to_owned()),
            };
            match handle.transpose() {
                Some(result) => served.push((opener.caller, result)),
                None => opening.openers.push(opener),
            }
        }
        if !opening.openers.is_empty() || opening.is_lock_asked_for {
            self.all.borrow_mut().insert(key.clone(), opening);
            self.ask_for_lock(key);
        }
        served.into_iter().for_each(|(caller, result)| caller.tell(result));
    }
}

impl Opener {
    fn is_waiting(&self) -> bool {
        self.holder.is_some() && self.caller.is_waiting()
    }
}
