//! Who listens to what, and the one dispatch that signals, topics and events all go through.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

use mlua::{Function, IntoLuaMulti, Lua, MultiValue, RegistryKey, Value};
use outrigger_tree::InstanceId;
use rustc_hash::FxHashMap;

use super::scheduler::{self, Context};
use super::{Due, WaitId};
use crate::scripts::{self, Owner};
use crate::vm::memory::{self, Charge};
use crate::vm::{self, refuse, state, watchdog};
use crate::{Result, instances, remotes, store, topics};

/// How many dispatches may be under way at once, one inside the other.
const MAX_NESTING: usize = 64;
/// About how many bytes a listener takes outside the VM.
const LISTENER_BYTES: usize = 640;
/// About how many more the broker takes for a topic, besides its copies of the name.
const TOPIC_BYTES: usize = 1024;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    Of(InstanceId, InstanceSignal),
    Stepped,
    Joined,
    Spawned,
    Leaving,
    Draining,
    Gap,
    Lost(store::StoreSessionId),
    Topic(Rc<str>),
    Event(Rc<str>),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum InstanceSignal {
    Changed,
    AttributeChanged,
    ChildAdded,
    ChildRemoved,
    Destroying,
    Died,
    OnServer,
    OnServerPlayer,
    OnClient,
    /// A child of this name has appeared.
    Child(Rc<str>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Always,
    Once,
    /// An event handler that messages from the other side may reach.
    Net,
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
struct Signals {
    last_id: u64,
    listeners: FxHashMap<ListenerId, Listener>,
    by_source: BTreeMap<Source, BTreeSet<ListenerId>>,
    by_owner: BTreeSet<(Owner, ListenerId)>,
    nesting: usize,
}

pub fn install(lua: &Lua) {
    lua.set_app_data(Signals::default());
}

/// If the owner has ended or the instance is destroyed, the listener is born disconnected.
pub fn connect(
    lua: &Lua,
    source: Source,
    owner: Owner,
    handler: Function,
    mode: Mode,
) -> Result<ListenerId> {
    if !scripts::is_alive(lua, owner) || !can_fire(lua, &source) {
        return Ok(ListenerId(0));
    }
    memory::make_room(lua, source.size())?;
    Ok(listen(lua, source, owner, Target::Handler(lua.create_registry_value(handler)?, mode)))
}

/// Parks the calling thread until `source` fires, or gives it `nil` after `timeout`.
pub fn wait(lua: &Lua, source: Source, timeout: Option<Duration>) -> Result<MultiValue> {
    if let Some(wait) = scheduler::park(lua, timeout.map(|timeout| (timeout, Due::Nil)))? {
        if can_fire(lua, &source) {
            let id = listen(lua, source, scheduler::context(lua).owner, Target::Thread(wait));
            scheduler::on_unpark(lua, wait, Box::new(move |lua| disconnect(lua, id)));
        } else {
            scheduler::strand(lua, wait);
        }
    }
    vm::parked(lua)
}

pub fn is_connected(lua: &Lua, id: ListenerId) -> bool {
    state::<Signals>(lua).listeners.contains_key(&id)
}

pub fn is_heard(lua: &Lua, source: &Source) -> bool {
    state::<Signals>(lua).by_source.contains_key(source)
}

pub fn is_dispatching(lua: &Lua) -> bool {
    state::<Signals>(lua).nesting > 0
}

/// The first listener that `owner` has on `source`.
pub fn find(lua: &Lua, source: &Source, owner: Owner) -> Option<ListenerId> {
    let signals = state::<Signals>(lua);
    signals.by_source.get(source)?.iter().copied().find(|id| signals.listeners[id].owner == owner)
}

pub fn disconnect(lua: &Lua, id: ListenerId) {
    let mut signals = state::<Signals>(lua);
    let Some(Listener { source, owner, target, .. }) = signals.listeners.remove(&id) else {
        return;
    };
    signals.by_owner.remove(&(owner, id));
    let others = signals.by_source.entry(source.clone()).or_default();
    others.remove(&id);
    let was_last = others.is_empty();
    if was_last {
        signals.by_source.remove(&source);
    }
    drop(signals);
    if let (true, Source::Topic(topic)) = (was_last, &source) {
        topics::set_subscribed(lua, topic, false);
    }
    match (target, source) {
        (Target::Thread(wait), Source::Of(_, InstanceSignal::Child(_))) => {
            scheduler::wake_soon(lua, wait, Due::Nil)
        }
        (Target::Thread(wait), _) => scheduler::strand(lua, wait),
        _ => {}
    }
}

pub fn end_owner(lua: &Lua, owner: Owner) {
    let range = (owner, ListenerId(0))..=(owner, ListenerId(u64::MAX));
    let owned: Vec<_> = state::<Signals>(lua).by_owner.range(range).map(|&(_, id)| id).collect();
    owned.into_iter().for_each(|id| disconnect(lua, id));
}

/// Marks this moment, for [`mute`].
pub fn mark(lua: &Lua) -> ListenerId {
    ListenerId(state::<Signals>(lua).last_id)
}

/// Disconnects the handlers that `owner` connected before `mark`. Its waiting threads go on waiting.
pub fn mute(lua: &Lua, owner: Owner, mark: ListenerId) {
    let signals = state::<Signals>(lua);
    let owned = signals.by_owner.range((owner, ListenerId(0))..=(owner, mark)).map(|&(_, id)| id);
    let handlers: Vec<_> =
        owned.filter(|id| matches!(signals.listeners[id].target, Target::Handler(..))).collect();
    drop(signals);
    handlers.into_iter().for_each(|id| disconnect(lua, id));
}

/// Disconnects the listeners of something that will not fire again.
pub fn forget(lua: &Lua, source: &Source) {
    let listeners = state::<Signals>(lua).by_source.get(source).cloned();
    listeners.into_iter().flatten().for_each(|id| disconnect(lua, id));
}

pub fn forget_instance(lua: &Lua, instance: InstanceId) {
    let listeners: Vec<_> = (state::<Signals>(lua).by_source)
        .range(Source::Of(instance, InstanceSignal::Changed)..)
        .take_while(|(source, _)| matches!(source, Source::Of(id, _) if *id == instance))
        .flat_map(|(_, listeners)| listeners.iter().copied())
        .collect();
    listeners.into_iter().for_each(|id| disconnect(lua, id));
}

/// Runs every listener with the same arguments, which are converted only if somebody listens.
pub fn fire(lua: &Lua, source: &Source, args: impl IntoLuaMulti) -> Result<()> {
    if !is_heard(lua, source) {
        return Ok(());
    }
    let args = args.into_lua_multi(lua)?;
    dispatch(lua, source, |owner, _| Ok(Some((Context::handler(owner), args.clone()))))
}

/// Fails if one more dispatch would nest too deep.
pub fn check_nesting(lua: &Lua) -> Result<()> {
    if state::<Signals>(lua).nesting < MAX_NESTING {
        return Ok(());
    }
    refuse!("dispatches are nested too deep: the limit is {MAX_NESTING} levels")
}

/// Runs the listeners of `source` in the order in which they connected. `prepare` gives each its
/// context and arguments, or skips it. Listeners that connect meanwhile are left out, and so are
/// those that disconnect before their turn.
pub fn dispatch(
    lua: &Lua,
    source: &Source,
    mut prepare: impl FnMut(Owner, Mode) -> Result<Option<(Context, MultiValue)>>,
) -> Result<()> {
    check_nesting(lua)?;
    let mut unserved = ListenerId(0)..ListenerId(state::<Signals>(lua).last_id + 1);
    let next = std::iter::from_fn(|| {
        let id = *state::<Signals>(lua).by_source.get(source)?.range(unserved.clone()).next()?;
        unserved.start = ListenerId(id.0 + 1);
        Some(id)
    });
    state::<Signals>(lua).nesting += 1;
    let result = { next }.try_for_each(|id| serve(lua, id, &mut prepare));
    state::<Signals>(lua).nesting -= 1;
    result
}

fn serve(
    lua: &Lua,
    id: ListenerId,
    prepare: &mut impl FnMut(Owner, Mode) -> Result<Option<(Context, MultiValue)>>,
) -> Result<()> {
    watchdog::check(lua)?;
    let signals = state::<Signals>(lua);
    let Listener { owner, target, .. } = &signals.listeners[&id];
    let owner = *owner;
    match *target {
        Target::Handler(ref key, mode) => {
            let handler = lua.registry_value(key)?;
            drop(signals);
            if mode == Mode::Once {
                disconnect(lua, id);
            }
            if let Some((context, args)) = prepare(owner, mode)? {
                scheduler::spawn(lua, context, handler, args)?;
            }
        }
        Target::Thread(wait) => {
            drop(signals);
            if let Some((_, mut args)) = prepare(owner, Mode::Once)? {
                if args.is_empty() {
                    args.push_back(Value::Boolean(true));
                }
                scheduler::wake(lua, wait, Ok(args));
            }
        }
    }
    Ok(())
}

fn listen(lua: &Lua, source: Source, owner: Owner, target: Target) -> ListenerId {
    match &source {
        Source::Topic(topic) if !is_heard(lua, &source) => topics::set_subscribed(lua, topic, true),
        Source::Of(remote, InstanceSignal::OnClient) => remotes::connected(lua, *remote),
        _ => {}
    }
    let _charge = memory::charge(lua, source.size());
    let mut signals = state::<Signals>(lua);
    signals.last_id += 1;
    let id = ListenerId(signals.last_id);
    signals.by_owner.insert((owner, id));
    signals.by_source.entry(source.clone()).or_default().insert(id);
    signals.listeners.insert(id, Listener { source, owner, target, _charge });
    id
}

fn can_fire(lua: &Lua, source: &Source) -> bool {
    match source {
        Source::Of(id, _) => instances::tree(lua).get(*id).is_some(),
        Source::Lost(session) => store::is_open(lua, *session),
        _ => true,
    }
}

impl Source {
    /// About how many bytes a listener on this source takes.
    fn size(&self) -> usize {
        match self {
            Self::Topic(name) => LISTENER_BYTES + TOPIC_BYTES + 4 * name.len(),
            Self::Event(name) | Self::Of(_, InstanceSignal::Child(name)) => {
                LISTENER_BYTES + name.len()
            }
            _ => LISTENER_BYTES,
        }
    }
}
