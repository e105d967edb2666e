//! Takes back what a failed handler did: its changes to sessions, its writes and the threads it began.
//!
//! Scripts keep references into their data, so tables are put back in place and not replaced. The
//! tables of each session whose `data` the handler reaches for are copied first, and come back exactly.
//! That is too slow to do for every session, so a checkpoint covers any that it changes through a
//! reference from before.

use mlua::{Function, Lua, Table, Value};

use super::sessions::Checkpoint;
use super::writes;
use crate::Result;
use crate::tasks::scheduler;
use crate::vm::{self, memory, state};

struct Undo {
    copy_all: Function,
    /// While a handler runs, a copy of each table and buffer that it may change, by the original.
    copies: Option<Table>,
}

pub fn install(lua: &Lua) -> Result<()> {
    let copy_all = vm::engine_script(lua, include_str!("undo.luau")).eval()?;
    lua.set_app_data(Undo { copy_all, copies: None });
    Ok(())
}

/// Runs `action`, and undoes it if it fails. No script may be running.
pub fn attempt<T, E>(lua: &Lua, action: impl FnOnce() -> Result<T, E>) -> Result<Result<T, E>> {
    let (before, copies, queued) =
        (Checkpoint::take(lua)?, lua.create_table()?, writes::queue_length(lua));
    state::<Undo>(lua).copies = Some(copies.clone());
    let (result, threads) = scheduler::threads_begun(lua, action);
    if result.is_err() {
        threads.into_iter().for_each(|thread| scheduler::abandon(lua, thread));
        // These are of older threads that it woke. Whatever they pay back is undone with the rest.
        for caller in writes::withdraw(lua, queued) {
            caller.fail(lua, "undone: the onMail handler that led to this has failed");
        }
        writes::withdraw(lua, queued).into_iter().for_each(|caller| caller.end(lua));
    }
    state::<Undo>(lua).copies = None;
    if result.is_err() {
        memory::beyond_limit(lua, || copies.for_each(restore))?;
        before.roll_back(lua)?;
    }
    Ok(result)
}

/// During an [`attempt`], notes `table` and all that it leads to as they are now.
pub fn protect(lua: &Lua, table: &Table) -> Result<()> {
    let undo = state::<Undo>(lua);
    let Some(copies) = undo.copies.clone() else { return Ok(()) };
    let copy_all = undo.copy_all.clone();
    drop(undo);
    copy_all.call((table, copies))
}

fn restore(original: Value, copy: Value) -> Result<()> {
    match (original, copy) {
        (Value::Table(original), Value::Table(copy)) => {
            let is_frozen = original.is_readonly();
            original.set_readonly(false);
            original.clear()?;
            copy.for_each(|key: Value, value: Value| original.raw_set(key, value))?;
            original.set_readonly(is_frozen);
        }
        (Value::Buffer(original), Value::String(copy)) => original.write_bytes(0, &copy.as_bytes()),
        _ => {}
    }
    Ok(())
}
