//! Threads for handlers. A new one is most of the garbage that a handler makes, so they are used again.
//!
//! That is safe only if nothing still refers to one. A handler's thread gets out in two ways, by
//! waiting and through `coroutine.running`, and both are reported here.

use mlua::{Function, Lua, Thread};

use crate::Result;
use crate::vm::state;

#[derive(Default)]
struct Spares {
    /// No more than dispatches can nest.
    threads: Vec<Thread>,
    /// How often any thread has got out.
    escapes: u64,
}

pub fn install(lua: &Lua) {
    lua.set_app_data(Spares::default());
}

pub fn note_escape(lua: &Lua) {
    state::<Spares>(lua).escapes += 1;
}

/// Gives `run` a thread that is ready to start `function`.
pub fn lend(lua: &Lua, function: Function, run: impl FnOnce(&Thread)) -> Result<()> {
    let (spare, escapes) = {
        let mut spares = state::<Spares>(lua);
        (spares.threads.pop(), spares.escapes)
    };
    let thread = match spare {
        Some(thread) => thread.reset(function).map(|()| thread)?,
        None => lua.create_thread(function)?,
    };
    run(&thread);
    let mut spares = state::<Spares>(lua);
    if spares.escapes == escapes && thread.is_finished() {
        spares.threads.push(thread);
    }
    Ok(())
}
