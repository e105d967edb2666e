//! Threads for handlers. A new one is most of the garbage that a handler makes, so they are used again.
//!
//! That is safe only if nothing still refers to one. A handler's thread gets out in two ways, by
//! waiting and through `coroutine.running`, and both are reported here.

use std::cell::{Cell, RefCell};

use mlua::{Function, Lua, Thread};

use crate::Result;

#[derive(Default)]
pub struct ThreadPool {
    /// There are no more of them than dispatches can nest.
    idle: RefCell<Vec<Thread>>,
    /// How often any thread has got out.
    escapes: Cell<u64>,
}

impl ThreadPool {
    pub fn note_escape(&self) {
        self.escapes.set(self.escapes.get() + 1);
    }

    /// Gives `run` a thread that is ready to start `function`.
    pub fn lend(&self, lua: &Lua, function: Function, run: impl FnOnce(&Thread)) -> Result<()> {
        let (idle, escapes) = (self.idle.borrow_mut().pop(), self.escapes.get());
        let thread = match idle {
            Some(thread) => thread.reset(function).map(|()| thread)?,
            None => lua.create_thread(function)?,
        };
        run(&thread);
        if self.escapes.get() == escapes && thread.is_finished() {
            self.idle.borrow_mut().push(thread);
        }
        Ok(())
    }
}
