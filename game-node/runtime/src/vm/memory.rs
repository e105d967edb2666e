//! One limit for the VM, the tree, and what the engine holds for scripts.

use std::cell::Cell;
use std::rc::Rc;

use mlua::Lua;
use mlua::state::{GcIncParams, GcMode};
use outrigger_tree::Tree;

use super::{refuse, state};
use crate::Result;

struct Memory {
    limit: usize,
    charged: Rc<Cell<usize>>,
    is_thrifty: bool,
    /// What the rest leaves for the VM.
    for_vm: usize,
}

/// Counts bytes outside the VM against the limit until it is dropped.
#[derive(Debug)]
pub struct Charge {
    bytes: usize,
    total: Rc<Cell<usize>>,
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.total.set(self.total.get() - self.bytes);
    }
}

pub fn install(lua: &Lua, limit: usize) -> Result<()> {
    lua.set_app_data(Memory { limit, charged: Rc::default(), is_thrifty: false, for_vm: limit });
    pace_collector(lua, limit < 64 << 20);
    lua.set_memory_limit(limit).map(drop)
}

/// Fails unless `bytes` more can stay for good. That leaves an eighth of the limit free, so that
/// other scripts can still run and send messages after one has filled the tree.
pub fn make_room(lua: &Lua, bytes: usize) -> Result<()> {
    let limit = state::<Memory>(lua).limit;
    fit(lua, bytes, limit - limit / 8)
}

/// Charges for something that passes, such as a message or a wait. It may use the last eighth.
pub fn borrow(lua: &Lua, bytes: usize) -> Result<Charge> {
    let limit = state::<Memory>(lua).limit;
    fit(lua, bytes, limit)?;
    Ok(charge(lua, bytes))
}

/// Charges for `bytes` whether or not there is room.
pub fn charge(lua: &Lua, bytes: usize) -> Charge {
    let total = state::<Memory>(lua).charged.clone();
    total.set(total.get() + bytes);
    Charge { bytes, total }
}

/// The bytes that count against the limit.
pub fn used(lua: &Lua) -> usize {
    lua.used_memory() + outside(lua)
}

/// Lifts the VM's limit while the engine does something small that must not fail, and runs no script.
pub fn beyond_limit<T>(lua: &Lua, action: impl FnOnce() -> T) -> T {
    let limit = lua.set_memory_limit(0).unwrap_or_default();
    let result = action();
    let _ = lua.set_memory_limit(limit);
    result
}

/// Puts the limit in force, for a script that is about to run.
pub fn enforce(lua: &Lua) {
    let _ = lua.set_memory_limit(state::<Memory>(lua).for_vm);
}

/// Lifts the limit until a script next runs, if it is far off. mlua is much quicker when no
/// allocation can fail, and what the engine makes between two scripts is one message's worth.
pub fn relax(lua: &Lua) {
    if lua.used_memory() < state::<Memory>(lua).for_vm / 2 {
        let _ = lua.set_memory_limit(0);
    }
}

pub fn limit(lua: &Lua) -> usize {
    state::<Memory>(lua).limit
}

/// Whether [`make_room`] is about to fail, unless some of what is used is garbage.
pub fn looks_full(lua: &Lua) -> bool {
    /// What the largest value takes in the tree.
    const LARGEST_VALUE: usize = 3 << 20;
    let limit = limit(lua);
    used(lua) + LARGEST_VALUE.min(limit / 8) > limit - limit / 8 - limit / 64
}

/// Raises the limit a little, for the last words of scripts that have reached it.
pub fn grant_more(lua: &Lua) {
    let limit = limit(lua);
    state::<Memory>(lua).limit = limit + limit / 16;
    leave_for_vm(lua, 0);
}

pub fn collect(lua: &Lua) {
    // The first pass drops userdata, and with them the registry values that they hold.
    for _ in 0..2 {
        tidy(lua);
        let _ = lua.gc_collect();
    }
}

/// Lets go of registry values that are no longer held, and gives the VM what the rest leaves.
pub fn tidy(lua: &Lua) {
    lua.expire_registry_values();
    let (limit, is_thrifty) = {
        let memory = state::<Memory>(lua);
        (memory.limit, memory.is_thrifty)
    };
    if !is_thrifty && used(lua) > limit / 16 {
        pace_collector(lua, true);
    }
    leave_for_vm(lua, 0);
}

/// Luau does not collect when an allocation fails, so near the limit garbage must stay a small part of
/// the heap. Far from it, that would only waste time.
fn pace_collector(lua: &Lua, is_thrifty: bool) {
    let (goal, speed) = if is_thrifty { (125, 500) } else { (200, 200) };
    lua.gc_set_mode(GcMode::Incremental(GcIncParams::default().goal(goal).step_multiplier(speed)));
    state::<Memory>(lua).is_thrifty = is_thrifty;
}

fn fit(lua: &Lua, bytes: usize, ceiling: usize) -> Result<()> {
    if used(lua) + bytes > ceiling {
        collect(lua);
        // Without some slack, each call near the limit would pay for a whole collection.
        if used(lua) + bytes > ceiling - ceiling / 64 {
            return refuse!("not enough memory: the game's memory_limit has been reached");
        }
    }
    leave_for_vm(lua, bytes);
    Ok(())
}

fn leave_for_vm(lua: &Lua, coming: usize) {
    let (taken, mut memory) = (outside(lua) + coming, state::<Memory>(lua));
    // A limit of 0 would mean none.
    memory.for_vm = memory.limit.saturating_sub(taken).max(1);
    let _ = lua.set_memory_limit(memory.for_vm);
}

fn outside(lua: &Lua) -> usize {
    state::<Memory>(lua).charged.get() + state::<Tree>(lua).size()
}
