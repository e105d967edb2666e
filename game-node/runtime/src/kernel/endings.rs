//! Closes threads, and describes how they have failed.

use std::rc::Rc;

use mlua::{Function, Lua, Table, Thread, WeakLua};

use super::engine_errors::EngineErrors;
use super::errors::{Failure, note_origin};
use super::memory::Memory;
use super::{show, wrappers};
use crate::Result;

pub struct Endings {
    lua: WeakLua,
    memory: Rc<Memory>,
    engine_errors: Rc<EngineErrors>,
    /// Luau's own `coroutine.close` and `debug.traceback`.
    close: Function,
    traceback: Function,
}

impl Endings {
    pub(super) fn new(
        lua: &Lua,
        memory: &Rc<Memory>,
        engine_errors: &Rc<EngineErrors>,
    ) -> Result<Self> {
        let library = |name| lua.globals().get::<Table>(name);
        Ok(Self {
            lua: lua.weak(),
            memory: memory.clone(),
            engine_errors: engine_errors.clone(),
            close: library("coroutine")?.get("close")?,
            traceback: library("debug")?.get("traceback")?,
        })
    }

    /// A failure with this message, at the line where a thread is waiting.
    pub fn failure_at(&self, thread: &Thread, message: &str) -> Failure {
        Failure::new(&mlua::Error::runtime(message)).with_traceback(&self.traceback_of(thread))
    }

    /// If this fails for want of memory, the thread is still never resumed.
    pub(super) fn close(&self, thread: &Thread) {
        let _ = self.close.call::<()>(thread);
    }

    /// The error that `thread` has ended with. After a memory error this frees what the thread held.
    pub(super) fn failure_of(&self, thread: &Thread, error: &mlua::Error) -> Failure {
        note_origin(error, &self.engine_errors);
        let mut failure = Failure::of_thread(error, || self.traceback_of(thread));
        if failure.message.contains(": 0x")
            && let Ok(Some(table)) = self
                .memory
                .beyond_limit(|| wrappers::take_raised_table(&self.lua.upgrade(), &failure.message))
        {
            failure.contents = Some(self.memory.beyond_limit(|| show::contents(&table)));
        }
        if failure.is_out_of_memory() {
            self.memory.beyond_limit(|| self.close(thread));
            self.memory.collect();
        }
        failure
    }

    fn traceback_of(&self, thread: &Thread) -> String {
        self.memory.beyond_limit(|| self.traceback.call(thread)).unwrap_or_default()
    }
}
