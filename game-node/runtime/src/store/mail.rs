//! `session.onMail`: fetching a session's letters, and handling each exactly once.
//!
//! A letter that has been handled is noted in its session, and leaves the mailbox in the commit that
//! saves the handler's changes. If that commit is never made, the key's next session gets it again.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, VecDeque};
use std::rc::{Rc, Weak};
use std::time::Duration;

use mlua::Function;
use outrigger_store_core::{Answer, Fence, Letter, MailQuery, Request};

use super::callbacks;
use super::requests::Requests;
use super::saves::Saves;
use super::sessions::{Handle, SessionId, Sessions, Shared};
use super::undo::Undo;
use crate::Result;
use crate::kernel::{self, Charge, Context, Kernel, Owner, weakly};
use crate::outside::CallId;

/// How many letters a server handles in one tick. The rest wait for the next.
const LETTERS_A_TICK: usize = 100;
/// Being ready to undo a handler takes as long as a save. So letters get one part in this many of the
/// server's time, and may run this far ahead of that.
const REST_FACTOR: u32 = 4;
const BURST: Duration = Duration::from_millis(100);
/// A letter whose handler has failed is tried again after the first of these, and then after twice as
/// long each time, up to the second.
const RETRY_DELAYS: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(60));

pub struct Mail {
    me: Weak<Self>,
    kernel: Rc<Kernel>,
    requests: Rc<Requests>,
    sessions: Rc<Sessions>,
    saves: Rc<Saves>,
    undo: Rc<Undo>,
    mailboxes: RefCell<BTreeMap<SessionId, Mailbox>>,
    /// When the time that has gone on letters will have been made up for.
    rested_at: Cell<Duration>,
}

struct Mailbox {
    session: Rc<Shared>,
    /// The latest whose handle and script both last gets the mail.
    handlers: Vec<Handler>,
    fetched: VecDeque<(Letter, Charge)>,
    /// The request for more, while there is one.
    query: Option<CallId>,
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

impl Mail {
    pub fn new(
        kernel: &Rc<Kernel>,
        requests: &Rc<Requests>,
        sessions: &Rc<Sessions>,
        saves: &Rc<Saves>,
        undo: &Rc<Undo>,
    ) -> Rc<Self> {
        Rc::new_cyclic(|me| Self {
            me: me.clone(),
            kernel: kernel.clone(),
            requests: requests.clone(),
            sessions: sessions.clone(),
            saves: saves.clone(),
            undo: undo.clone(),
            mailboxes: RefCell::default(),
            rested_at: Cell::default(),
        })
    }

    pub fn handler(&self, handle: &Rc<Handle>) -> Option<Function> {
        let mailboxes = self.mailboxes.borrow();
        let handlers = &mailboxes.get(&handle.session.id)?.handlers;
        let own = handlers.iter().find(|it| Rc::ptr_eq(&it.handle, handle) && self.lasts(it));
        own.map(|handler| handler.function.clone())
    }

    /// Mail that has failed is tried again at once with the new handler.
    pub fn set_handler(&self, handle: &Rc<Handle>, function: Option<Function>) {
        let mut mailboxes = self.mailboxes.borrow_mut();
        let mailbox = mailboxes.entry(handle.session.id).or_insert_with(|| Mailbox {
            session: handle.session.clone(),
            handlers: Vec::new(),
            fetched: VecDeque::new(),
            query: None,
            held: BTreeMap::new(),
        });
        let owner = self.kernel.threads.context().owner;
        mailbox.handlers.retain(|it| !Rc::ptr_eq(&it.handle, handle) && self.lasts(it));
        mailbox.handlers.extend(function.map(|function| Handler {
            handle: handle.clone(),
            owner,
            function,
        }));
        if !std::mem::take(&mut mailbox.held).is_empty() {
            self.withdraw_query(mailbox);
        }
    }

    /// Runs the handlers of the letters that have been fetched, taking the mailboxes in turn.
    pub fn deliver(&self) {
        let (time, mailboxes) = (&self.kernel.time, self.mailboxes.borrow());
        let with_mail = mailboxes.iter().filter(|(_, mailbox)| !mailbox.fetched.is_empty());
        let (mut turns, now) = (VecDeque::from_iter(with_mail.map(|(id, _)| *id)), time.now());
        drop(mailboxes);
        for _ in 0..LETTERS_A_TICK {
            let is_rested = self.rested_at.get() <= now + BURST;
            let Some(id) = turns.pop_front().filter(|_| is_rested) else { return };
            let Some((handler, letter)) = self.with(id, |mailbox| self.next(mailbox)).flatten()
            else {
                continue;
            };
            turns.push_back(id);
            let began = time.cpu();
            match self.handle(&handler, &letter) {
                Ok(()) => {
                    self.sessions.take_letter(id, letter.id);
                    self.with(id, |mailbox| mailbox.held.remove(&letter.sender));
                    self.saves.ask();
                }
                Err(why) => {
                    let key = &handler.handle.session.key;
                    self.kernel
                        .log
                        .error(format!("a letter for {key} stays in its mailbox: {why}"));
                    self.with(id, |mailbox| mailbox.hold(letter.sender, now));
                }
            }
            self.rested_at
                .update(|at| at.max(now) + time.cpu().saturating_sub(began) * REST_FACTOR);
        }
    }

    /// Asks for the mail of each session that has a handler, and forgets the rest.
    pub fn listen(&self) {
        let now = self.kernel.time.now();
        self.mailboxes.borrow_mut().retain(|&id, mailbox| {
            mailbox.handlers.retain(|handler| self.lasts(handler));
            let due = mailbox.held.values_mut().filter_map(|it| it.until.take_if(|at| now >= *at));
            if due.count() > 0 || mailbox.handlers.is_empty() {
                self.withdraw_query(mailbox);
            }
            if !mailbox.handlers.is_empty() && mailbox.query.is_none() && mailbox.fetched.is_empty()
            {
                let held = mailbox.held.iter().filter(|(_, hold)| hold.until.is_some());
                let query = MailQuery {
                    key: mailbox.session.key.clone(),
                    taken: self.sessions.taken_letters(id),
                    held_senders: held.map(|(sender, _)| *sender).collect(),
                };
                let then = weakly(&self.me, move |this, answer| {
                    this.receive(
                        id,
                        if let Ok(Answer::Mail(letters)) = answer { letters } else { Vec::new() },
                    );
                });
                mailbox.query = Some(self.requests.ask(Request::Mail(query), then));
            }
            !mailbox.handlers.is_empty()
        });
    }

    fn with<T>(&self, id: SessionId, use_it: impl FnOnce(&mut Mailbox) -> T) -> Option<T> {
        self.mailboxes.borrow_mut().get_mut(&id).map(use_it)
    }

    fn receive(&self, id: SessionId, letters: Vec<Letter>) {
        self.with(id, |mailbox| {
            mailbox.query = None;
            for letter in letters {
                let charge = self.kernel.memory.charge(letter.json.len());
                mailbox.fetched.push_back((letter, charge));
            }
        });
    }

    fn next(&self, mailbox: &mut Mailbox) -> Option<(Handler, Letter)> {
        let handler = mailbox.handlers.iter().rfind(|handler| self.lasts(handler))?.clone();
        Some((handler, mailbox.fetched.pop_front()?.0))
    }

    /// Runs a handler. If it fails, its changes have been undone, and the error is as it is to be logged.
    fn handle(&self, handler: &Handler, letter: &Letter) -> Result<(), String> {
        let text = |error| kernel::message(&error);
        let message = self.requests.decode(Some(&letter.json))?;
        let run = || {
            self.undo.protect(&handler.handle.session.cell).map_err(text)?;
            let context = Context::handler(handler.owner);
            callbacks::call(&self.kernel, handler.function.clone(), context, message)
                .map_err(|it| it.for_log())
        };
        self.undo.attempt(run).map_err(text)?.map(drop)
    }

    /// A player who has left gets their letters on their next server, where the handler can use the `Player`.
    fn lasts(&self, handler: &Handler) -> bool {
        self.sessions.is_active(&handler.handle)
            && !handler.handle.is_leaving.get()
            && self.kernel.owners.is_alive(handler.owner)
    }

    fn withdraw_query(&self, mailbox: &mut Mailbox) {
        mailbox.query.take().into_iter().for_each(|call| self.requests.outside.cancel(call));
    }
}

impl Mailbox {
    fn hold(&mut self, sender: Fence, now: Duration) {
        let (first, longest) = RETRY_DELAYS;
        let delay = self.held.get(&sender).map_or(first, |hold| longest.min(hold.delay * 2));
        self.held.insert(sender, Hold { until: Some(now + delay), delay });
        self.fetched.retain(|(letter, _)| letter.sender != sender);
    }
}
