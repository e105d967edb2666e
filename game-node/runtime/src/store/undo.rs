//! Takes back what a failed handler did to sessions' data.
//!
//! Tables are put back in place and not replaced, since scripts keep references into their data.

use mlua::{Function, Lua, Table, Value};

use crate::Result;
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

/// Runs `action`. If it fails, each table that was [protected](protect) meanwhile is put back.
pub fn attempt<T, E>(lua: &Lua, action: impl FnOnce() -> Result<T, E>) -> Result<Result<T, E>> {
    let copies = lua.create_table()?;
    state::<Undo>(lua).copies = Some(copies.clone());
    let result = action();
    state::<Undo>(lua).copies = None;
    if result.is_err() {
        memory::beyond_limit(lua, || copies.for_each(restore))?;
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
