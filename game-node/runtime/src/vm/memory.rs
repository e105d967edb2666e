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
    // Luau does not collect when an allocation fails, so garbage must stay a small part of the heap.
    lua.gc_set_mode(GcMode::Incremental(GcIncParams::default().goal(125).step_multiplier(500)));
    lua.set_app_data(Memory { limit, charged: Rc::default() });
    lua.set_memory_limit(limit).map(drop)
}

/// Fails unless `bytes` more can stay for good. That leaves an eighth of the limit free, so that
/// other scripts can still run and send messages after one has filled the tree.
pub fn make_room(lua: &Lua, bytes: usize) -> Result<()> {
    let limit = state::<Memory>(lua).limit;
    fit(lua, bytes, limit - limit / 8)
}

/// Charges for something that is gone by the end of the tick or soon after.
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

/// Lifts the VM's limit while the engine cleans up after a memory error.
pub fn beyond_limit<T>(lua: &Lua, clean_up: impl FnOnce() -> T) -> T {
    let _ = lua.set_memory_limit(0);
    let result = clean_up();
    leave_for_vm(lua, 0);
    result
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
    leave_for_vm(lua, 0);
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
    let limit = state::<Memory>(lua).limit;
    // A limit of 0 would mean none.
    let _ = lua.set_memory_limit(limit.saturating_sub(outside(lua) + coming).max(1));
}

fn outside(lua: &Lua) -> usize {
    state::<Memory>(lua).charged.get() + state::<Tree>(lua).size()
}
