//! The time, and the order of a tick on either side.

use std::time::Duration;

use mlua::{Lua, MultiValue};

use crate::events::{self, BuiltIn};
use crate::side::Side;
use crate::tasks::scheduler::{self, Context};
use crate::tasks::signal::{self, Source};
use crate::vm::watchdog;
use crate::{output, remotes, scripts, vm};

const STINT: Duration = Duration::from_millis(250);

/// The time of a tick.
#[derive(Clone, Copy, Debug, Default)]
pub struct Clock {
    /// Since any fixed moment. It never goes back.
    pub elapsed: Duration,
    /// Since the Unix epoch.
    pub unix: Duration,
}

struct Ticks {
    count: u64,
    clock: Clock,
    /// Since the tick before.
    step: Duration,
}

/// The CPU time that one tick gives to one queue of work. What does not fit waits for the next.
pub(crate) struct Stint {
    cpu_time: fn() -> Duration,
    /// `None` until the first piece of work begins.
    ends: Option<Duration>,
}

impl Stint {
    pub fn new(lua: &Lua) -> Self {
        Self { cpu_time: Side::of(lua).cpu_time, ends: None }
    }

    /// Ask before each piece of work. There is always time for the first.
    pub fn has_time(&mut self) -> bool {
        let now = (self.cpu_time)();
        now < *self.ends.get_or_insert(now + STINT)
    }
}

pub(crate) fn install(lua: &Lua, clock: Clock) {
    lua.set_app_data(Ticks { count: 0, clock, step: Duration::ZERO });
}

pub(crate) fn unix_time(lua: &Lua) -> Duration {
    vm::state::<Ticks>(lua).clock.unix
}

pub(crate) fn count(lua: &Lua) -> u64 {
    vm::state::<Ticks>(lua).count
}

pub(crate) fn now(lua: &Lua) -> Duration {
    vm::state::<Ticks>(lua).clock.elapsed
}

/// Moves the time on, and runs no script.
pub(crate) fn advance(lua: &Lua, clock: Clock) {
    let mut ticks = vm::state::<Ticks>(lua);
    let step = clock.elapsed.saturating_sub(ticks.clock.elapsed);
    let clock = Clock { elapsed: ticks.clock.elapsed + step, ..clock };
    *ticks = Ticks { count: ticks.count + 1, clock, step };
}

pub(crate) fn begin(lua: &Lua, clock: Clock) {
    advance(lua, clock);
    watchdog::begin_tick(lua);
    output::or_log(lua, events::raise(lua, BuiltIn::PreTick, ()));
}

/// The part of a tick that follows its messages.
pub(crate) fn finish(lua: &Lua) {
    scheduler::run_due(lua);
    settle(lua);
    output::or_log(lua, step(lua));
    output::or_log(lua, events::raise(lua, BuiltIn::PostTick, ()));
    settle(lua);
    vm::memory::tidy(lua);
    vm::memory::relax(lua);
}

/// Fires `game.stepped`. However many slow handlers it has, the tick ends, so the server can be closed.
fn step(lua: &Lua) -> crate::Result<()> {
    let seconds = mlua::Value::Number(vm::state::<Ticks>(lua).step.as_secs_f64());
    signal::dispatch(lua, &Source::Stepped, |owner, _| {
        let call = || (Context::handler(owner), MultiValue::from_iter([seconds.clone()]));
        Ok((!watchdog::is_tick_overdue(lua)).then(call))
    })
}

/// Does what scripts have asked to be done soon, but not inside their own call.
pub(crate) fn settle(lua: &Lua) {
    scheduler::run_deferred(lua);
    scripts::settle(lua);
    remotes::release_early(lua);
}
