//! Gives the threads whose waits are over their turns, for as long as the tick has time.

use mlua::{IntoLuaMulti, Value};

use super::{State, Threads};
use crate::kernel::engine_errors::code_of;
use crate::kernel::errors::Failure;
use crate::kernel::waits::{Due, WaitId};

impl Threads {
    pub fn run_due(&self) {
        let due = self.state.borrow_mut().waits.due(self.time.now());
        self.run_in_turn(due);
    }

    /// What these threads defer in turn waits for the next call, so that no chain can hold up a tick.
    pub fn run_deferred(&self) {
        let deferred = self.state.borrow_mut().waits.deferred();
        self.run_in_turn(deferred);
    }

    /// Runs `action`, and then only the threads that it has deferred or brought an answer.
    pub fn run_with_deferred<T>(&self, action: impl FnOnce() -> T) -> T {
        let mark = self.state.borrow().waits.mark();
        let result = action();
        let deferred = self.state.borrow().waits.deferred_since(mark);
        self.run_in_turn(deferred);
        result
    }

    /// Those that there is no time for stay due.
    fn run_in_turn(&self, due: Vec<WaitId>) {
        let mut slice = self.time.slice();
        let due = due.into_iter().filter(|&id| self.is_turn_of(id));
        due.take_while(|_| slice.has_time()).for_each(|id| self.run_when_due(id));
    }

    pub(super) fn is_turn_of(&self, id: WaitId) -> bool {
        let State { waits, timed_out_in, .. } = &mut *self.state.borrow_mut();
        let has_share = waits.get_mut(id).is_some_and(|wait| self.lineages.has_time(&wait.lineage));
        has_share && *timed_out_in != self.time.tick()
    }

    fn run_when_due(&self, id: WaitId) {
        if self.state.borrow_mut().waits.get_mut(id).is_some_and(|wait| wait.lineage.is_stopped()) {
            return self.abandon(id);
        }
        let Some(wait) = self.unpark(id) else { return };
        let values = match &wait.due {
            Due::Elapsed => {
                (self.time.now() - wait.since).as_secs_f64().into_lua_multi(&self.lua())
            }
            Due::Nil => Value::Nil.into_lua_multi(&self.lua()),
            Due::Values { values, .. } => {
                values.iter().map(|key| self.lua().registry_value(key)).collect()
            }
            Due::Error(message) => {
                code_of(message).inspect(|_| self.engine_errors.remember(message));
                Err(mlua::Error::runtime(message))
            }
            Due::Failure(failure) => Err(mlua::Error::external(Failure::clone(failure))),
        };
        self.continue_wait(&wait, values);
    }
}
