//! `store`: saved data. This side keeps the scripts' view of it, and the host talks to the database.

mod departures;
mod ending;
mod locks;
mod objects;
pub mod protocol;
mod sessions;
mod writes;

use std::collections::BTreeMap;

use bytes::Bytes;
use mlua::{IntoLuaMulti, Lua, MultiValue, Value};

use crate::Result;
use crate::tasks::{WaitId, scheduler};
use crate::values::json::{self, Size};
use crate::vm::{self, refuse, state};
pub use departures::{is_saving, see_off};
pub use ending::StoreSessionId;
pub use objects::{install as install_global, player_session};
use protocol::{Answer, Call, Event, Request};
pub use sessions::is_open;

const MAX_WAITING: usize = 4096;

type Continuation = Box<dyn FnOnce(&Lua, Result<Answer, String>)>;

#[derive(Default)]
struct Calls {
    last: u64,
    requests: Vec<(Call, Request)>,
    pending: BTreeMap<Call, Continuation>,
    /// How many calls from scripts have not ended.
    waiting: usize,
}

/// One call from a script. It must be ended with [`Caller::wake`].
struct Caller(Option<WaitId>);

pub fn install(lua: &Lua) {
    lua.set_app_data(Calls::default());
    departures::install(lua);
    locks::install(lua);
    sessions::install(lua);
    writes::install(lua);
}

pub fn hear(lua: &Lua, event: Event) {
    match event {
        Event::Lost => {
            locks::free_all(lua);
            sessions::lose_all(lua);
        }
        Event::Answered(call, answer) => {
            let then = state::<Calls>(lua).pending.remove(&call);
            if let Some(then) = then {
                then(lua, answer);
            }
        }
    }
}

/// This tick's requests. No script is running, so no trade is half done. With `is_last`, every
/// session is released.
pub fn take(lua: &Lua, is_last: bool) -> Vec<(Call, Request)> {
    departures::advance(lua);
    locks::sweep(lua);
    sessions::checkpoint(lua, is_last);
    writes::start(lua);
    std::mem::take(&mut state::<Calls>(lua).requests)
}

/// Whether closing now would cut no write short, and no `leaving` handler that may be about to write.
pub fn is_settled(lua: &Lua) -> bool {
    writes::is_idle(lua) && departures::is_idle(lua)
}

fn ask(lua: &Lua, request: Request, then: impl FnOnce(&Lua, Result<Answer, String>) + 'static) {
    let mut calls = state::<Calls>(lua);
    calls.last += 1;
    let call = Call(calls.last);
    calls.requests.push((call, request));
    calls.pending.insert(call, Box::new(then));
}

impl Caller {
    /// Parks the calling thread.
    fn park(lua: &Lua) -> Result<Self> {
        if state::<Calls>(lua).waiting == MAX_WAITING {
            return refuse!("too many calls to stores are waiting: the limit is {MAX_WAITING}");
        }
        let wait = scheduler::park(lua, None)?;
        state::<Calls>(lua).waiting += 1;
        Ok(Self(wait))
    }

    /// Whether the thread is still there to be woken.
    fn is_parked(&self, lua: &Lua) -> bool {
        self.0.is_some_and(|wait| scheduler::is_parked(lua, wait))
    }

    fn wake(self, lua: &Lua, result: Result<impl IntoLuaMulti, String>) {
        state::<Calls>(lua).waiting -= 1;
        let values =
            |it: _| IntoLuaMulti::into_lua_multi(it, lua).map_err(|error| vm::message(&error));
        let result: Result<MultiValue, String> = result.and_then(values);
        if let Some(wait) = self.0 {
            scheduler::wake(lua, wait, result);
        }
    }
}

fn encode(value: &Value, name: &str) -> Result<Option<Bytes>> {
    (!value.is_nil()).then(|| json::encode(value, name, Size::Stored)).transpose()
}

/// What cannot be read is an error, and never `nil`.
fn decode(lua: &Lua, json: Option<&Bytes>) -> Result<Value, String> {
    let decoded = json.map_or(Ok(Value::Nil), |json| json::decode(lua, json));
    decoded.map_err(|error| format!("the stored value cannot be read: {}", vm::message(&error)))
}

impl Answer {
    fn into_value(self) -> Option<Bytes> {
        if let Self::Value(value) = self { value } else { None }
    }
}
