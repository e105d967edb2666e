//! `set`, `remove` and `update`, which wait in line for each key.
//!
//! All that are waiting are applied in turn to one reading of the value, and the result is written if
//! the value is still the same. So a busy key costs a round trip for each batch, and a server never
//! competes with itself.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::rc::Rc;

use bytes::Bytes;
use mlua::{Function, IntoLuaMulti, Lua, Value};

use super::protocol::{Answer, Expected, Key, Request};
use super::{Caller, ask, decode, encode};
use crate::Result;
use crate::tasks::scheduler::{self, Context, Outcome};
use crate::vm::memory::{self, Charge};
use crate::vm::{self, state};

/// How often a batch may lose to other servers' writes.
const MAX_ATTEMPTS: u32 = 600;

pub enum Change {
    Set(Option<Bytes>),
    Update(Function),
}

struct Write {
    change: Change,
    caller: Caller,
    context: Context,
    _charge: Charge,
}

#[derive(Default)]
struct Line {
    waiting: Vec<Write>,
    /// Whether a batch is under way.
    is_busy: bool,
}

#[derive(Default)]
struct Lines(BTreeMap<Key, Line>);

/// The writes to one key that go to the database together.
struct Batch {
    key: Key,
    writes: Vec<Write>,
    /// For each write, what it gives its caller as of the last attempt.
    results: Vec<Result<Option<Bytes>, String>>,
    /// For the values in `results`.
    charges: Vec<Charge>,
    attempts: u32,
}

pub fn install(lua: &Lua) {
    lua.set_app_data(Lines::default());
}

/// Parks the calling thread until the change is durable.
pub fn queue(lua: &Lua, key: Key, change: Change) -> Result<()> {
    let bytes = if let Change::Set(Some(json)) = &change { json.len() } else { 0 };
    let (_charge, context) =
        (memory::borrow(lua, bytes)?, Context::of(scheduler::context(lua).owner));
    let write = Write { change, caller: Caller::park(lua)?, context, _charge };
    state::<Lines>(lua).0.entry(key).or_default().waiting.push(write);
    Ok(())
}

pub fn is_idle(lua: &Lua) -> bool {
    state::<Lines>(lua).0.is_empty()
}

/// Starts a batch on each key that has none under way. It runs no script.
pub fn start(lua: &Lua) {
    let mut batches = Vec::new();
    for (key, line) in state::<Lines>(lua).0.iter_mut().filter(|(_, line)| !line.is_busy) {
        line.is_busy = true;
        let (results, charges, attempts) = Default::default();
        let writes = std::mem::take(&mut line.waiting);
        batches.push(Batch { key: key.clone(), writes, results, charges, attempts });
    }
    for batch in batches {
        if batch.writes.iter().all(|write| matches!(write.change, Change::Set(_))) {
            batch.attempt(lua, Expected::Anything);
        } else {
            ask(lua, Request::Read(batch.key.clone()), |lua, answer| batch.go_on(lua, answer));
        }
    }
}

impl Batch {
    fn attempt(mut self, lua: &Lua, expected: Expected) {
        let mut value = if let Expected::Value(value) = &expected { value.clone() } else { None };
        let mut is_changed = false;
        (self.results, self.charges, self.attempts) = (Vec::new(), Vec::new(), self.attempts + 1);
        for write in &self.writes {
            self.results.push(match &write.change {
                Change::Set(new) => {
                    (value, is_changed) = (new.clone(), true);
                    Ok(None)
                }
                Change::Update(function) => run(lua, function, write.context, value.as_ref())
                    .and_then(|new| {
                        if let Some(new) = new {
                            memory::make_room(lua, new.len()).map_err(|it| vm::message(&it))?;
                            self.charges.push(memory::charge(lua, new.len()));
                            (value, is_changed) = (Some(new), true);
                        }
                        Ok(value.clone())
                    }),
            });
        }
        if !is_changed {
            return self.finish(lua);
        }
        let request = Request::Write { key: self.key.clone(), expected, value };
        ask(lua, request, |lua, answer| self.go_on(lua, answer));
    }

    fn go_on(mut self, lua: &Lua, answer: Result<Answer, String>) {
        let why = match answer {
            Ok(Answer::Done) => return self.finish(lua),
            Ok(Answer::Value(value)) if self.attempts < MAX_ATTEMPTS => {
                return self.attempt(lua, Expected::Value(value));
            }
            Ok(_) => format!("busy: other servers keep changing {}", self.key),
            Err(why) => why,
        };
        self.results = vec![Err(why); self.writes.len()];
        self.finish(lua);
    }

    fn finish(self, lua: &Lua) {
        let mut lines = state::<Lines>(lua);
        match lines.0.get_mut(&self.key) {
            Some(line) if !line.waiting.is_empty() => line.is_busy = false,
            _ => drop(lines.0.remove(&self.key)),
        }
        drop((lines, self.charges));
        memory::tidy(lua);
        for (write, result) in self.writes.into_iter().zip(self.results) {
            write.caller.wake(lua, result.and_then(|json| decode(lua, json.as_ref())));
        }
    }
}

/// Calls an update's function, under the time limit and from where it cannot wait.
fn run(
    lua: &Lua,
    function: &Function,
    context: Context,
    old: Option<&Bytes>,
) -> Result<Option<Bytes>, String> {
    let text = |error| vm::message(&error);
    let call = lua.create_function(|_, (function, old): (Function, Value)| {
        function
            .call::<Value>(old)
            .map_err(|error| mlua::Error::runtime(vm::Failure::new(&error).message))
    });
    let thread = call.and_then(|call| lua.create_thread(call)).map_err(text)?;
    let args = (function, decode(lua, old)?).into_lua_multi(lua).map_err(text)?;
    let outcome = Rc::new(Cell::new(None));
    let ended = outcome.clone();
    scheduler::supervise(lua, &thread, context, args, move |_, outcome| ended.set(Some(outcome)));
    match outcome.take() {
        Some(Outcome::Returned(mut new)) => {
            encode(&new.pop_front().unwrap_or_default(), "the new value").map_err(text)
        }
        Some(Outcome::Failed(failure)) => Err(failure.message),
        _ => Err("the script that was updating stopped".to_owned()),
    }
}
