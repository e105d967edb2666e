//! A script's thread that is parked until a call ends.

use std::cell::Cell;
use std::rc::Rc;

use mlua::{IntoLuaMulti, MultiValue, Value};

use crate::kernel::{self, Kernel, WaitId};

/// It counts against its callee's limit until it is dropped.
pub struct Caller {
    pub(super) kernel: Rc<Kernel>,
    pub(super) have_scripts_ended: Rc<Cell<bool>>,
    pub(super) wait: Option<WaitId>,
    pub(super) _counted: Option<Rc<()>>,
}

impl Caller {
    /// Whether the thread is still there to be told.
    pub fn is_waiting(&self) -> bool {
        !self.have_scripts_ended.get()
            && self.wait.is_some_and(|it| self.kernel.threads.is_parked(it))
    }

    pub fn wait(&self) -> Option<WaitId> {
        self.wait
    }

    /// Takes the thread out, so that it can be told early. What is left still counts against the limit.
    pub fn hand_over(&mut self) -> Self {
        let (kernel, have_scripts_ended) = (self.kernel.clone(), self.have_scripts_ended.clone());
        Self { kernel, have_scripts_ended, wait: self.wait.take(), _counted: None }
    }

    /// Resumes the thread, if it is waiting, with values or with an error to raise. An error never
    /// waits for its turn, so that a payment for what has failed is given back before the next save.
    pub fn tell(self, result: Result<impl IntoLuaMulti, impl ToString>) {
        let Some((kernel, wait)) = self.into_wait() else { return };
        let values =
            |it| IntoLuaMulti::into_lua_multi(it, &kernel.lua()).map_err(|it| kernel::message(&it));
        match result.map_err(|why| why.to_string()).and_then(values) {
            Ok(values) => kernel.threads.wake_in_turn(wait, values),
            Err(why) => {
                kernel.engine_errors.remember(&why);
                kernel.threads.wake(wait, Err(why));
            }
        }
    }

    /// As [`Caller::tell`], whether or not the tick has time for the thread. An error is taken for a
    /// script's own, so it may be passed on to players.
    pub fn tell_at_once(self, result: Result<MultiValue, String>) {
        if let Some((kernel, wait)) = self.into_wait() {
            kernel.threads.wake(wait, result);
        }
    }

    /// Gives the thread `nil`, as promptly as an error.
    pub fn decline(self) {
        self.tell_at_once(Ok(MultiValue::from_iter([Value::Nil])));
    }

    pub fn fail(self, why: impl ToString) {
        self.tell(Err::<(), _>(why));
    }

    /// Ends the thread, with no answer.
    pub fn end(self) {
        self.wait.into_iter().for_each(|wait| self.kernel.threads.abandon(wait));
    }

    /// Gives up its share of the limit first, since the thread may make another call at once.
    fn into_wait(self) -> Option<(Rc<Kernel>, WaitId)> {
        self.wait.filter(|_| self.is_waiting()).map(|wait| (self.kernel, wait))
    }
}
