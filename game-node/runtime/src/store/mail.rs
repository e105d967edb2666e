//! `session.onMail`: fetching a session's letters, and handling each exactly once.
//!
//! A letter that has been handled is noted in its session, and leaves the mailbox in the commit that
//! saves the handler's changes. If that commit is never made, the key's next session gets it again.

use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;
use std::time::Duration;

use mlua::{Function, Lua};
use outrigger_store_core::{Answer, Call, Fence, Letter, MailQuery, Request};

use super::sessions::{self, Handle, Shared, StoreSessionId};
use super::{callbacks, calls, saves, undo};
use crate::scripts::{self, Owner};
use crate::tasks::scheduler::{self, Context};
use crate::vm::memory::{self, Charge};
use crate::vm::{self, state};
use crate::{Result, output, tick};

/// How many letters a server handles in one tick. The rest wait for the next.
const LETTERS_A_TICK: usize = 100;
/// Being ready to undo a handler takes as long as a save. So letters get one part in this many of the
/// server's time, and may run this far ahead of that.
const REST_FACTOR: u32 = 4;
const BURST: Duration = Duration::from_millis(100);
/// A letter whose handler has failed is tried again after the first of these, and then after twice as
/// long each time, up to the second.
const RETRY_DELAYS: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(60));

struct Mailboxes {
    all: BTreeMap<StoreSessionId, Mailbox>,
    cpu_time: fn() -> Duration,
    /// When the time that has gone on letters will have been made up for.
    rested_at: Duration,
}

struct Mailbox {
    session: Rc<Shared>,
    /// The latest whose handle and script both last gets the mail.
    handlers: Vec<Handler>,
    fetched: VecDeque<(Letter, Charge)>,
    /// The request for more, while there is one.
    query: Option<Call>,
    /// The senders whose oldest letter has failed. The rest of their mail waits behind it.
    held: BTreeMap<Fence, Hold>,
}

#[derive(Clone)]
struct Handler {
    handle: Rc<Handle>,
    owner: Owner,
    function: Function,
}

struct Hold {
    /// It is `None` while the letter is being tried again.
    until: Option<Duration>,
    delay: Duration,
}

pub fn install(lua: &Lua, cpu_time: fn() -> Duration) {
    lua.set_app_data(Mailboxes { all: BTreeMap::new(), cpu_time, rested_at: Duration::ZERO });
}

pub fn handler(lua: &Lua, handle: &Rc<Handle>) -> Option<Function> {
    let mailboxes = state::<Mailboxes>(lua);
    let handlers = &mailboxes.all.get(&handle.session.id)?.handlers;
    let own = handlers.iter().find(|it| Rc::ptr_eq(&it.handle, handle) && it.lasts(lua));
    own.map(|handler| handler.function.clone())
}

/// Mail that has failed is tried again at once with the new handler.
pub fn set_handler(lua: &Lua, handle: &Rc<Handle>, function: Option<Function>) {
    let mut mailboxes = state::<Mailboxes>(lua);
    let mailbox = mailboxes.all.entry(handle.session.id).or_insert_with(|| Mailbox {
        session: handle.session.clone(),
        handlers: Vec::new(),
        fetched: VecDeque::new(),
        query: None,
        held: BTreeMap::new(),
    });
    let owner = scheduler::context(lua).owner;
    mailbox.handlers.retain(|it| !Rc::ptr_eq(&it.handle, handle) && it.lasts(lua));
    mailbox.handlers.extend(function.map(|function| Handler {
        handle: handle.clone(),
        owner,
        function,
    }));
    if !std::mem::take(&mut mailbox.held).is_empty() {
        mailbox.withdraw_query(lua);
    }
}

/// Runs the handlers of the letters that have been fetched, taking the mailboxes in turn.
pub fn deliver(lua: &Lua) {
    let (now, mailboxes) = (tick::now(lua), state::<Mailboxes>(lua));
    let with_mail = mailboxes.all.iter().filter(|(_, mailbox)| !mailbox.fetched.is_empty());
    let (mut turns, cpu_time) =
        (VecDeque::from_iter(with_mail.map(|(id, _)| *id)), mailboxes.cpu_time);
    drop(mailboxes);
    for _ in 0..LETTERS_A_TICK {
        let is_rested = state::<Mailboxes>(lua).rested_at <= now + BURST;
        let Some(id) = turns.pop_front().filter(|_| is_rested) else { return };
        let Some((handler, letter)) = with(lua, id, |mailbox| mailbox.next(lua)).flatten() else {
            continue;
        };
        turns.push_back(id);
        let began = cpu_time();
        match handle(lua, &handler, &letter) {
            Ok(()) => {
                sessions::take_letter(lua, id, letter.id);
                with(lua, id, |mailbox| mailbox.held.remove(&letter.sender));
                saves::ask(lua);
            }
            Err(why) => {
                let key = &handler.handle.session.key;
                output::error(lua, format!("a letter for {key} stays in its mailbox: {why}"));
                with(lua, id, |mailbox| mailbox.hold(letter.sender, now));
            }
        }
        let mut mailboxes = state::<Mailboxes>(lua);
        mailboxes.rested_at =
            mailboxes.rested_at.max(now) + cpu_time().saturating_sub(began) * REST_FACTOR;
    }
}

/// Asks for the mail of each session that has a handler, and forgets the rest.
pub fn listen(lua: &Lua) {
    state::<Mailboxes>(lua).all.retain(|&id, mailbox| {
        mailbox.handlers.retain(|handler| handler.lasts(lua));
        let due =
            mailbox.held.values_mut().filter_map(|it| it.until.take_if(|at| tick::now(lua) >= *at));
        if due.count() > 0 || mailbox.handlers.is_empty() {
            mailbox.withdraw_query(lua);
        }
        if !mailbox.handlers.is_empty() && mailbox.query.is_none() && mailbox.fetched.is_empty() {
            let held = mailbox.held.iter().filter(|(_, hold)| hold.until.is_some());
            let query = MailQuery {
                key: mailbox.session.key.clone(),
                taken: sessions::taken_letters(lua, id),
                held_senders: held.map(|(sender, _)| *sender).collect(),
            };
            mailbox.query = Some(calls::ask(lua, Request::Mail(query), move |lua, answer| {
                let letters =
                    if let Ok(Answer::Mail(letters)) = answer { letters } else { Vec::new() };
                with(lua, id, |mailbox| mailbox.receive(lua, letters));
            }));
        }
        !mailbox.handlers.is_empty()
    });
}

fn with<T>(lua: &Lua, id: StoreSessionId, use_it: impl FnOnce(&mut Mailbox) -> T) -> Option<T> {
    state::<Mailboxes>(lua).all.get_mut(&id).map(use_it)
}

/// Runs a handler. If it fails, its changes have been undone, and the error is as it is to be logged.
fn handle(lua: &Lua, handler: &Handler, letter: &Letter) -> Result<(), String> {
    let text = |error| vm::message(&error);
    let message = calls::decode(lua, Some(&letter.json))?;
    let run = || {
        undo::protect(lua, &handler.handle.session.cell).map_err(text)?;
        let context = Context::handler(handler.owner);
        callbacks::call(lua, handler.function.clone(), context, message).map_err(|it| it.for_log())
    };
    undo::attempt(lua, run).map_err(text)?.map(drop)
}

impl Handler {
    fn lasts(&self, lua: &Lua) -> bool {
        self.handle.is_active(lua) && scripts::is_alive(lua, self.owner)
    }
}

impl Mailbox {
    fn receive(&mut self, lua: &Lua, letters: Vec<Letter>) {
        self.query = None;
        for letter in letters {
            let charge = memory::charge(lua, letter.json.len());
            self.fetched.push_back((letter, charge));
        }
    }

    fn next(&mut self, lua: &Lua) -> Option<(Handler, Letter)> {
        let handler = self.handlers.iter().rfind(|handler| handler.lasts(lua))?.clone();
        Some((handler, self.fetched.pop_front()?.0))
    }

    fn hold(&mut self, sender: Fence, now: Duration) {
        let (first, longest) = RETRY_DELAYS;
        let delay = self.held.get(&sender).map_or(first, |hold| longest.min(hold.delay * 2));
        self.held.insert(sender, Hold { until: Some(now + delay), delay });
        self.fetched.retain(|(letter, _)| letter.sender != sender);
    }

    fn withdraw_query(&mut self, lua: &Lua) {
        self.query.take().into_iter().for_each(|call| calls::cancel(lua, call));
    }
}
