//! Who listens to what, and the one dispatch that every kind of signal goes through.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::rc::{Rc, Weak};
use std::time::Duration;

use mlua::{Function, IntoLuaMulti, Lua, MultiValue, RegistryKey, Value, WeakLua};
use outrigger_tree::InstanceId;
use rustc_hash::FxHashMap;

use super::bind::{refuse, weakly};
use super::memory::{Charge, Memory};
use super::owners::{Owner, Owners};
use super::sandbox::parked;
use super::threads::Threads;
use super::waits::{Context, Due, WaitId};
use super::watchdog::Watchdog;
use crate::Result;

/// How many dispatches may be under way at once, one inside the other.
const MAX_NESTING: usize = 64;
/// About how many bytes a listener takes outside the VM, besides its source's name.
const LISTENER_BYTES: usize = 640;

/// A kind of signal, which a feature has registered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct SignalKind(u16);

/// What a signal is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Subject {
    Nothing,
    Instance(InstanceId),
    /// Something that the kind's feature has numbered.
    Numbered(u64),
}

/// One signal.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Source {
    pub subject: Subject,
    kind: SignalKind,
    pub name: Option<Rc<str>>,
}

/// What is particular to a kind of signal. None of these may run a script.
pub trait SignalRules {
    /// A listener on a source that cannot fire is born disconnected.
    fn can_fire(&self, _: &Source) -> bool {
        true
    }

    /// Hears that a source has got its first listener, or lost its last.
    fn set_heard(&self, _: &Source, _is_heard: bool) {}

    /// How many bytes a listener costs, besides what the kernel keeps.
    fn extra_bytes(&self, _: &Source) -> usize {
        0
    }

    /// Whether a waiting thread gets `nil` when the source is forgotten. Otherwise it ends.
    fn gives_nil_at_the_end(&self, _: &Source) -> bool {
        false
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Always,
    Once,
    /// As `Always`, with a mark that the dispatching feature can read.
    Marked,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ListenerId(u64);

enum Target {
    Handler(RegistryKey, Mode),
    Thread(WaitId),
}

struct Listener {
    source: Source,
    owner: Owner,
    target: Target,
    _charge: Charge,
}

#[derive(Default)]
struct Listeners {
    last_id: u64,
    all: FxHashMap<ListenerId, Listener>,
    by_source: FxHashMap<Source, BTreeSet<ListenerId>>,
    /// The same sources, in the order of their subjects.
    sources: BTreeSet<Source>,
    by_owner: BTreeSet<(Owner, ListenerId)>,
}

pub struct Signals {
    me: Weak<Self>,
    lua: WeakLua,
    memory: Rc<Memory>,
    watchdog: Rc<Watchdog>,
    owners: Rc<Owners>,
    threads: Rc<Threads>,
    /// The rules of each kind, if it has any.
    kinds: RefCell<Vec<Option<Weak<dyn SignalRules>>>>,
    listeners: RefCell<Listeners>,
    nesting: Cell<usize>,
}

impl SignalKind {
    /// The source of a kind that has only one.
    pub fn source(self) -> Source {
        self.about(Subject::Nothing)
    }

    pub fn about(self, subject: Subject) -> Source {
        Source { subject, kind: self, name: None }
    }

    pub fn of(self, instance: InstanceId) -> Source {
        self.about(Subject::Instance(instance))
    }

    pub fn named(self, name: impl Into<Rc<str>>) -> Source {
        self.source().with_name(name)
    }
}

impl Source {
    pub fn with_name(self, name: impl Into<Rc<str>>) -> Self {
        Self { name: Some(name.into()), ..self }
    }
}

impl Signals {
    pub fn new(
        lua: &Lua,
        memory: &Rc<Memory>,
        watchdog: &Rc<Watchdog>,
        owners: &Rc<Owners>,
        threads: &Rc<Threads>,
    ) -> Rc<Self> {
        Rc::new_cyclic(|me| Self {
            me: me.clone(),
            lua: lua.weak(),
            memory: memory.clone(),
            watchdog: watchdog.clone(),
            owners: owners.clone(),
            threads: threads.clone(),
            kinds: RefCell::default(),
            listeners: RefCell::default(),
            nesting: Cell::new(0),
        })
    }

    pub fn register(&self) -> SignalKind {
        self.add_kind(None)
    }

    pub fn register_with(&self, rules: &Weak<impl SignalRules + 'static>) -> SignalKind {
        self.add_kind(Some(rules.clone() as Weak<dyn SignalRules>))
    }

    /// If the owner has ended or the source cannot fire, the listener is born disconnected.
    pub fn connect(
        &self,
        source: Source,
        owner: Owner,
        handler: Function,
        mode: Mode,
    ) -> Result<ListenerId> {
        if !self.owners.is_alive(owner) || !self.can_fire(&source) {
            return Ok(ListenerId(0));
        }
        self.memory.make_room(self.listener_bytes(&source))?;
        let handler = self.lua.upgrade().create_registry_value(handler)?;
        Ok(self.listen(source, owner, Target::Handler(handler, mode)))
    }

    /// Parks the calling thread until `source` fires, or gives it `nil` after `timeout`.
    pub fn wait(&self, source: Source, timeout: Option<Duration>) -> Result<MultiValue> {
        if let Some(wait) = self.threads.park(timeout.map(|timeout| (timeout, Due::Nil)))? {
            if self.can_fire(&source) {
                let id = self.listen(source, self.threads.context().owner, Target::Thread(wait));
                self.threads.on_unpark(wait, weakly(&self.me, move |this, ()| this.disconnect(id)));
            } else {
                self.threads.strand(wait);
            }
        }
        Ok(parked())
    }

    pub fn is_connected(&self, id: ListenerId) -> bool {
        self.listeners.borrow().all.contains_key(&id)
    }

    pub fn is_heard(&self, source: &Source) -> bool {
        self.listeners.borrow().by_source.contains_key(source)
    }

    pub fn is_dispatching(&self) -> bool {
        self.nesting.get() > 0
    }

    /// The first listener that `owner` has on `source`.
    pub fn find(&self, source: &Source, owner: Owner) -> Option<ListenerId> {
        let listeners = self.listeners.borrow();
        listeners.by_source.get(source)?.iter().copied().find(|id| listeners.all[id].owner == owner)
    }

    pub fn disconnect(&self, id: ListenerId) {
        let mut listeners = self.listeners.borrow_mut();
        let Some(Listener { source, owner, target, .. }) = listeners.all.remove(&id) else {
            return;
        };
        listeners.by_owner.remove(&(owner, id));
        let others = listeners.by_source.entry(source.clone()).or_default();
        others.remove(&id);
        let was_last = others.is_empty();
        if was_last {
            listeners.by_source.remove(&source);
            listeners.sources.remove(&source);
        }
        drop(listeners);
        let rules = self.rules(&source);
        if was_last && let Some(rules) = &rules {
            rules.set_heard(&source, false);
        }
        match target {
            Target::Thread(wait) if rules.is_some_and(|it| it.gives_nil_at_the_end(&source)) => {
                self.threads.wake_soon(wait, Due::Nil);
            }
            Target::Thread(wait) => self.threads.strand(wait),
            Target::Handler(..) => {}
        }
    }

    /// Marks this moment, for [`Kernel::retire_run`](super::Kernel::retire_run).
    pub fn mark(&self) -> ListenerId {
        ListenerId(self.listeners.borrow().last_id)
    }

    /// Disconnects the listeners of something that will not fire again.
    pub fn forget(&self, source: &Source) {
        let listeners = self.listeners.borrow().by_source.get(source).cloned();
        listeners.into_iter().flatten().for_each(|id| self.disconnect(id));
    }

    /// Disconnects the listeners of all the signals about something that is gone.
    pub fn forget_subject(&self, subject: Subject) {
        let sources: Vec<_> = (self.listeners.borrow().sources)
            .range(SignalKind(0).about(subject)..)
            .take_while(|source| source.subject == subject)
            .cloned()
            .collect();
        sources.iter().for_each(|source| self.forget(source));
    }

    /// Runs every listener with the same arguments, which are converted only if somebody listens.
    pub fn fire(&self, source: &Source, args: impl IntoLuaMulti) -> Result<()> {
        if !self.is_heard(source) {
            return Ok(());
        }
        self.fire_with(source, &args.into_lua_multi(&self.lua.upgrade())?)
    }

    /// As [`Signals::fire`], for arguments that are in the VM already.
    pub fn fire_with(&self, source: &Source, args: impl IntoLuaMulti + Copy) -> Result<()> {
        self.dispatch(source, |owner, _| Ok(Some((Context::handler(owner), args))))
    }

    /// Fails if one more dispatch would nest too deep.
    pub fn check_nesting(&self) -> Result<()> {
        if self.nesting.get() < MAX_NESTING {
            return Ok(());
        }
        refuse!("dispatches are nested too deep: the limit is {MAX_NESTING} levels")
    }

    /// Runs the listeners of `source` in the order in which they connected. `prepare` gives each its
    /// context and arguments, or skips it. Listeners that connect meanwhile are left out, and so are
    /// those that disconnect before their turn.
    pub fn dispatch<A: IntoLuaMulti>(
        &self,
        source: &Source,
        mut prepare: impl FnMut(Owner, Mode) -> Result<Option<(Context, A)>>,
    ) -> Result<()> {
        self.check_nesting()?;
        let ends = |all: &BTreeSet<_>| all.first().copied().zip(all.last().copied());
        let Some((first, last)) = self.listeners.borrow().by_source.get(source).and_then(ends)
        else {
            return Ok(());
        };
        let after = |served: ListenerId| {
            let listeners = self.listeners.borrow();
            let unserved = ListenerId(served.0 + 1)..=last;
            listeners.by_source.get(source)?.range(unserved).next().copied()
        };
        self.nesting.set(self.nesting.get() + 1);
        let mut next = Some(first);
        let mut result = Ok(());
        while let Some(id) = next.filter(|_| result.is_ok()) {
            result = self.serve(id, &mut prepare);
            next = if id < last { after(id) } else { None };
        }
        self.nesting.set(self.nesting.get() - 1);
        result
    }

    pub(super) fn end_owner(&self, owner: Owner) {
        self.owned(owner, ListenerId(u64::MAX)).into_iter().for_each(|id| self.disconnect(id));
    }

    /// Disconnects the handlers that `owner` connected before `mark`. Its waiting threads go on waiting.
    pub(super) fn mute(&self, owner: Owner, mark: ListenerId) {
        let mut handlers = self.owned(owner, mark);
        handlers.retain(|id| matches!(self.listeners.borrow().all[id].target, Target::Handler(..)));
        handlers.into_iter().for_each(|id| self.disconnect(id));
    }

    fn owned(&self, owner: Owner, last: ListenerId) -> Vec<ListenerId> {
        let range = (owner, ListenerId(0))..=(owner, last);
        self.listeners.borrow().by_owner.range(range).map(|&(_, id)| id).collect()
    }

    fn serve<A: IntoLuaMulti>(
        &self,
        id: ListenerId,
        prepare: &mut impl FnMut(Owner, Mode) -> Result<Option<(Context, A)>>,
    ) -> Result<()> {
        self.watchdog.check()?;
        let listeners = self.listeners.borrow();
        let Listener { owner, target, .. } = &listeners.all[&id];
        let owner = *owner;
        match *target {
            Target::Handler(ref key, mode) => {
                let handler = self.lua.upgrade().registry_value(key)?;
                drop(listeners);
                if let Some((context, args)) = prepare(owner, mode)? {
                    if mode == Mode::Once {
                        self.disconnect(id);
                    }
                    self.threads.spawn(context, handler, args)?;
                }
            }
            Target::Thread(wait) => {
                drop(listeners);
                if let Some((_, args)) = prepare(owner, Mode::Once)? {
                    let mut args = args.into_lua_multi(&self.lua.upgrade())?;
                    if args.is_empty() {
                        args.push_back(Value::Boolean(true));
                    }
                    self.threads.wake(wait, Ok(args));
                }
            }
        }
        Ok(())
    }

    fn listen(&self, source: Source, owner: Owner, target: Target) -> ListenerId {
        if let Some(rules) = self.rules(&source).filter(|_| !self.is_heard(&source)) {
            rules.set_heard(&source, true);
        }
        let _charge = self.memory.charge(self.listener_bytes(&source));
        let mut listeners = self.listeners.borrow_mut();
        listeners.last_id += 1;
        let id = ListenerId(listeners.last_id);
        listeners.by_owner.insert((owner, id));
        listeners.by_source.entry(source.clone()).or_default().insert(id);
        listeners.sources.insert(source.clone());
        listeners.all.insert(id, Listener { source, owner, target, _charge });
        id
    }

    fn add_kind(&self, rules: Option<Weak<dyn SignalRules>>) -> SignalKind {
        let mut kinds = self.kinds.borrow_mut();
        kinds.push(rules);
        SignalKind(kinds.len() as u16 - 1)
    }

    fn rules(&self, source: &Source) -> Option<Rc<dyn SignalRules>> {
        self.kinds.borrow()[usize::from(source.kind.0)].as_ref()?.upgrade()
    }

    fn can_fire(&self, source: &Source) -> bool {
        self.rules(source).is_none_or(|rules| rules.can_fire(source))
    }

    fn listener_bytes(&self, source: &Source) -> usize {
        let extra = self.rules(source).map_or(0, |rules| rules.extra_bytes(source));
        LISTENER_BYTES + source.name.as_deref().map_or(0, str::len) + extra
    }
}
