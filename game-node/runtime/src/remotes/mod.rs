//! Messages between a server and its clients.
//!
//! A script's verb (`members`) checks its `arguments` and puts a message in the `outbox`. On the other
//! side `inbox` checks it again and runs the handlers. `calls` matches answers with questions.

pub mod arguments;
pub mod calls;
pub mod inbox;
pub mod members;
pub mod message;
pub mod outbox;

use std::cell::Cell;
use std::collections::VecDeque;
use std::rc::{Rc, Weak};

use bytes::Bytes;
use mlua::Lua;
use outrigger_tree::{Accepts, InstanceId};
use rustc_hash::FxHashMap;

use crate::Result;
use crate::instances::tree;
use crate::output::{self, DropReason};
use crate::scripts::Hook;
use crate::vm::memory::{self, Charge};
use crate::vm::state;

pub const REMOTE_DESTROYED: &str = "the remote function was destroyed";

/// How many messages wait on a remote for its first `onClient` connection.
const MAX_EARLY: usize = 64;

/// What one side knows about a remote, beyond its properties.
#[derive(Default)]
struct Remote {
    dropped: Rc<Cell<u64>>,
    handler: Hook,
    /// The text of `accepts` when it was last used, and what that means.
    accepts: (String, Accepts),
    /// Whether anything has ever connected to `onClient`.
    connected: bool,
    early: VecDeque<(Bytes, Charge)>,
}

#[derive(Default)]
struct Remotes {
    all: FxHashMap<InstanceId, Remote>,
    /// Those with early messages that now have a listener.
    releasable: Vec<InstanceId>,
    /// The counts of destroyed remotes that scripts can still read.
    destroyed: FxHashMap<InstanceId, Weak<Cell<u64>>>,
}

pub fn install(lua: &Lua) -> Result<()> {
    lua.set_app_data(Remotes::default());
    outbox::install(lua);
    calls::install(lua);
    members::install(lua)
}

/// Counts a message that was not delivered, in the metrics and on its remote.
pub fn count_drop(lua: &Lua, remote: Option<InstanceId>, reason: DropReason) {
    output::count_drop(lua, reason);
    let is_remote = |id: &_| tree(lua).get(*id).is_some_and(|node| node.class().is_remote());
    let count = match remote {
        Some(id) if is_remote(&id) => Some(with(lua, id, |remote| remote.dropped.clone())),
        _ => remote.and_then(|id| state::<Remotes>(lua).destroyed.get(&id)?.upgrade()),
    };
    count.inspect(|count| count.set(count.get() + 1));
}

/// The count of a remote that is being destroyed. It goes on rising for as long as it is held.
pub fn keep_count(lua: &Lua, id: InstanceId) -> Rc<Cell<u64>> {
    let count = with(lua, id, |remote| remote.dropped.clone());
    let destroyed = &mut state::<Remotes>(lua).destroyed;
    // Before the table grows, it loses the counts that nobody holds.
    if destroyed.len() == destroyed.capacity() {
        destroyed.retain(|_, count| count.strong_count() > 0);
    }
    destroyed.insert(id, Rc::downgrade(&count));
    count
}

/// Hears that a script has connected to a remote's `onClient`.
pub fn connected(lua: &Lua, id: InstanceId) {
    if with(lua, id, |remote| !std::mem::replace(&mut remote.connected, true)) {
        state::<Remotes>(lua).releasable.push(id);
    }
}

/// Delivers the messages that were waiting for a connection that has now been made.
pub fn release_early(lua: &Lua) {
    let releasable = std::mem::take(&mut state::<Remotes>(lua).releasable);
    for id in releasable {
        let early = state::<Remotes>(lua).all.get_mut(&id).map(|it| std::mem::take(&mut it.early));
        for (args, _) in early.into_iter().flatten() {
            output::or_log(lua, inbox::fire_on_client(lua, id, args));
        }
    }
}

/// Hears that a remote has been destroyed.
pub fn forget(lua: &Lua, id: InstanceId) {
    let remote = state::<Remotes>(lua).all.remove(&id);
    remote
        .iter()
        .flat_map(|it| &it.early)
        .for_each(|_| count_drop(lua, Some(id), DropReason::Gone));
    calls::fail_on_remote(lua, id);
}

/// Keeps a message until a first connection is made. Hands it back if one has been.
fn hold_if_early(lua: &Lua, id: InstanceId, args: Bytes) -> Option<Bytes> {
    match with(lua, id, |remote| (remote.connected, remote.early.len())) {
        (true, _) => return Some(args),
        (false, MAX_EARLY) => count_drop(lua, Some(id), DropReason::Unheard),
        (false, _) => {
            // A copy, so as not to hold on to the whole frame.
            let held = (Bytes::copy_from_slice(&args), memory::charge(lua, args.len()));
            with(lua, id, |remote| remote.early.push_back(held));
        }
    }
    None
}

fn with<T>(lua: &Lua, id: InstanceId, use_it: impl FnOnce(&mut Remote) -> T) -> T {
    use_it(state::<Remotes>(lua).all.entry(id).or_default())
}
