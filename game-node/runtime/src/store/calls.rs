//! Requests to the node's keeper, and the scripts' threads that wait for the store.

use std::collections::BTreeMap;
use std::rc::Rc;

use bytes::Bytes;
use mlua::{IntoLuaMulti, Lua, Value};
use outrigger_storable::Size;
use outrigger_store_core::{Answer, Call, Failure, Key, Request};

use crate::Result;
use crate::tasks::{WaitId, scheduler};
use crate::values::storable;
use crate::vm::{self, refuse, state};

const MAX_WAITING: usize = 4096;

type Continuation = Box<dyn FnOnce(&Lua, Result<Answer, Failure>)>;

#[derive(Default)]
struct Calls {
    last: u64,
    requests: Vec<(Call, Request)>,
    pending: BTreeMap<Call, Continuation>,
    /// Each [`Caller`] has a clone, which counts them.
    callers: Rc<()>,
    have_scripts_ended: bool,
}

/// One call from a script. It counts against the limit until it is dropped, since a write goes on
/// after its script has been told that the database does not answer.
pub struct Caller {
    wait: Option<WaitId>,
    _counted: Rc<()>,
}

pub fn install(lua: &Lua) {
    lua.set_app_data(Calls::default());
}

pub fn ask(
    lua: &Lua,
    request: Request,
    then: impl FnOnce(&Lua, Result<Answer, Failure>) + 'static,
) -> Call {
    let mut calls = state::<Calls>(lua);
    calls.last += 1;
    let call = Call(calls.last);
    calls.requests.push((call, request));
    calls.pending.insert(call, Box::new(then));
    call
}

/// Makes a request that is answered with a key's value.
pub fn ask_value(
    lua: &Lua,
    request: fn(Key) -> Request,
    key: &Key,
    then: impl FnOnce(&Lua, Result<Option<Bytes>, Failure>) + 'static,
) -> Call {
    let value = |answer| if let Answer::Value(value) = answer { value } else { None };
    ask(lua, request(key.clone()), move |lua, answer| then(lua, answer.map(value)))
}

/// Its answer is ignored, if it has one.
pub fn cancel(lua: &Lua, call: Call) {
    let mut calls = state::<Calls>(lua);
    if calls.pending.remove(&call).is_some() {
        calls.requests.push((call, Request::Cancel));
    }
}

pub fn answer(lua: &Lua, call: Call, answer: Result<Answer, Failure>) {
    let then = state::<Calls>(lua).pending.remove(&call);
    if let Some(then) = then {
        then(lua, answer);
    }
}

pub fn take(lua: &Lua) -> Vec<(Call, Request)> {
    std::mem::take(&mut state::<Calls>(lua).requests)
}

pub fn stop_waking(lua: &Lua) {
    state::<Calls>(lua).have_scripts_ended = true;
}

pub fn have_scripts_ended(lua: &Lua) -> bool {
    state::<Calls>(lua).have_scripts_ended
}

/// For a default, or a value to be set. It gives `None` for `nil`.
pub fn encode(lua: &Lua, value: &Value, name: &str) -> Result<Option<Bytes>> {
    (!value.is_nil()).then(|| storable::encode(lua, value, name, Size::Stored)).transpose()
}

/// What cannot be read is an error, and never `nil`.
pub fn decode(lua: &Lua, json: Option<&Bytes>) -> Result<Value, String> {
    let decoded = json.map_or(Ok(Value::Nil), |json| storable::decode_stored(lua, json));
    decoded.map_err(|error| format!("the stored value cannot be read: {}", vm::message(&error)))
}

impl Caller {
    /// Parks the calling thread.
    pub fn park(lua: &Lua) -> Result<Self> {
        let _counted = state::<Calls>(lua).callers.clone();
        if Rc::strong_count(&_counted) > MAX_WAITING + 1 {
            return refuse!("too many calls to stores are waiting: the limit is {MAX_WAITING}");
        }
        Ok(Self { wait: scheduler::park_for(lua, crate::tasks::Awaited::Outside)?, _counted })
    }

    /// Whether the thread is still there to be told.
    pub fn is_waiting(&self, lua: &Lua) -> bool {
        !have_scripts_ended(lua) && self.wait.is_some_and(|wait| scheduler::is_parked(lua, wait))
    }

    /// Stands in for this caller where it is to be told, while the call itself goes on.
    pub fn hand_over(&mut self) -> Self {
        Self { wait: self.wait.take(), _counted: Rc::default() }
    }

    /// Resumes the thread, if it is waiting, with values or with an error to raise. An error never
    /// waits for its turn, so that a payment for what has failed is given back before the next save.
    pub fn tell(self, lua: &Lua, result: Result<impl IntoLuaMulti, impl ToString>) {
        let Some(wait) = self.wait.filter(|_| self.is_waiting(lua)) else { return };
        drop(self);
        let values = |it: _| IntoLuaMulti::into_lua_multi(it, lua).map_err(|it| vm::message(&it));
        match result.map_err(|why| why.to_string()).and_then(values) {
            Ok(values) => scheduler::wake_in_turn(lua, wait, values),
            failed => scheduler::wake(lua, wait, failed),
        }
    }

    /// Gives the thread `nil` for a write that was not made, as promptly as an error.
    pub fn decline(self, lua: &Lua) {
        let Some(wait) = self.wait.filter(|_| self.is_waiting(lua)) else { return };
        drop(self);
        scheduler::wake(lua, wait, Ok([Value::Nil].into_iter().collect()));
    }

    /// Ends the thread, with no answer.
    pub fn end(self, lua: &Lua) {
        self.wait.into_iter().for_each(|wait| scheduler::abandon(lua, wait));
    }

    pub fn fail(self, lua: &Lua, why: impl ToString) {
        self.tell(lua, Err::<(), _>(why));
    }
}
