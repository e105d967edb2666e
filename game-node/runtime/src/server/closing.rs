//! `game:close` and `game:bindToClose`: what scripts want done before their server goes.

use mlua::{Function, Lua, MultiValue};

use crate::scripts::{Hook, resources};
use crate::tasks::ThreadId;
use crate::tasks::scheduler::{self, Context, Outcome};
use crate::vm::memory::{self, Charge};
use crate::vm::state;
use crate::{Result, output};

/// About how many bytes a bound function takes outside the VM.
const HOOK_BYTES: usize = 64;

#[derive(Default)]
struct Closing {
    hooks: Vec<(Hook, Charge)>,
    /// Those that have started and not ended.
    running: usize,
    /// The `OnResourceStop` handlers that were waiting when last seen.
    stopping: Vec<ThreadId>,
    is_wanted: bool,
}

pub fn install(lua: &Lua) {
    lua.set_app_data(Closing::default());
}

/// Asks the host to close the server.
pub fn request(lua: &Lua) {
    state::<Closing>(lua).is_wanted = true;
}

pub fn is_requested(lua: &Lua) -> bool {
    state::<Closing>(lua).is_wanted
}

pub fn bind(lua: &Lua, function: Function) -> Result<()> {
    memory::make_room(lua, HOOK_BYTES)?;
    let mut hook = Hook::default();
    hook.assign(lua, Some(function))?;
    let bound = (hook, memory::charge(lua, HOOK_BYTES));
    let hooks = &mut state::<Closing>(lua).hooks;
    // Before the list grows, it loses the functions of scripts that have ended.
    if hooks.len() == hooks.capacity() {
        hooks.retain(|(hook, _)| hook.is_live(lua));
    }
    hooks.push(bound);
    Ok(())
}

/// Starts each bound function that has not run, in its own thread, and tells resources that they stop.
pub fn run(lua: &Lua) {
    let hooks = std::mem::take(&mut state::<Closing>(lua).hooks);
    for (hook, _) in hooks {
        output::or_log(lua, start(lua, &hook));
    }
    let handlers = resources::announce_close(lua);
    let stopping = &mut state::<Closing>(lua).stopping;
    stopping.extend(handlers);
    stopping.retain(|&thread| scheduler::is_waiting(lua, thread));
}

pub fn is_done(lua: &Lua) -> bool {
    let closing = state::<Closing>(lua);
    let has_stopped = closing.stopping.is_empty() && !resources::is_any_lingering(lua);
    closing.running == 0 && closing.hooks.is_empty() && has_stopped
}

fn start(lua: &Lua, hook: &Hook) -> Result<()> {
    let Some((owner, function)) = hook.get(lua)? else { return Ok(()) };
    let thread = lua.create_thread(function)?;
    state::<Closing>(lua).running += 1;
    scheduler::supervise(lua, &thread, Context::of(owner), MultiValue::new(), |lua, outcome| {
        state::<Closing>(lua).running -= 1;
        if let Outcome::Failed(failure) = outcome {
            output::error(lua, failure.for_log());
        }
    });
    Ok(())
}
