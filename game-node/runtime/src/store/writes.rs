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

/// For each write of a batch, the value after it, or the error of its own function.
type Results = Vec<Result<Option<Bytes>, String>>;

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
        batches.push((key.clone(), std::mem::take(&mut line.waiting)));
    }
    for (key, batch) in batches {
        if batch.iter().all(|write| matches!(write.change, Change::Set(_))) {
            attempt(lua, key, batch, Expected::Anything, 1);
        } else {
            ask(lua, Request::Read(key.clone()), move |lua, answer| {
                go_on(lua, key, batch, Vec::new(), answer, 0)
            });
        }
    }
}

fn attempt(lua: &Lua, key: Key, batch: Vec<Write>, expected: Expected, attempts: u32) {
    let mut value = if let Expected::Value(value) = &expected { value.clone() } else { None };
    let (mut results, mut is_changed) = (Results::new(), false);
    for write in &batch {
        let new = match &write.change {
            Change::Set(new) => Ok(Some(new.clone())),
            Change::Update(function) => {
                run(lua, function, write.context, value.as_ref()).map(|new| new.map(Some))
            }
        };
        if let Ok(Some(new)) = &new {
            (value, is_changed) = (new.clone(), true);
        }
        // Only `update` gives a value back.
        results
            .push(new.map(|_| value.clone().filter(|_| matches!(write.change, Change::Update(_)))));
    }
    if !is_changed {
        return finish(lua, &key, batch, results);
    }
    let request = Request::Write { key: key.clone(), expected, value };
    ask(lua, request, move |lua, answer| go_on(lua, key, batch, results, answer, attempts));
}

fn go_on(
    lua: &Lua,
    key: Key,
    batch: Vec<Write>,
    results: Results,
    answer: Result<Answer, String>,
    attempts: u32,
) {
    let why = match answer {
        Ok(Answer::Done) => return finish(lua, &key, batch, results),
        Ok(Answer::Value(value)) if attempts < MAX_ATTEMPTS => {
            return attempt(lua, key, batch, Expected::Value(value), attempts + 1);
        }
        Ok(_) => format!("busy: other servers keep changing {key}"),
        Err(why) => why,
    };
    let results = vec![Err(why); batch.len()];
    finish(lua, &key, batch, results);
}

fn finish(lua: &Lua, key: &Key, batch: Vec<Write>, results: Results) {
    let mut lines = state::<Lines>(lua);
    match lines.0.get_mut(key) {
        Some(line) if !line.waiting.is_empty() => line.is_busy = false,
        _ => drop(lines.0.remove(key)),
    }
    drop(lines);
    for (write, result) in batch.into_iter().zip(results) {
        write.caller.wake(lua, result.and_then(|json| decode(lua, json.as_ref())));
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
    let call =
        lua.create_function(|_, (function, old): (Function, Value)| function.call::<Value>(old));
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
