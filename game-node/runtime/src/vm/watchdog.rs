//! Stops a script that runs too long without waiting.
//!
//! One thread watches every VM in the process, so a script that behaves pays next to nothing. It
//! interrupts a run that has lasted for the limit. The run ends only if it has also had that much CPU
//! time, since it may have been waiting for a core.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Once, Weak};
use std::time::Duration;

use mlua::{InterruptHandle, Lua, VmState};
use parking_lot::Mutex;

use super::{refuse, state, thread_cpu_time};
use crate::Result;

const ROUND: Duration = Duration::from_millis(25);
/// A tick is overdue once it has taken this many times the limit.
const TICK_TIMEOUTS: u32 = 3;

static WATCHED: Mutex<Vec<Watched>> = Mutex::new(Vec::new());

/// A run is one outermost resume. Runs have odd numbers; an even number means idle.
struct Runs {
    current: AtomicU64,
    /// The run that has lasted long enough to be looked at.
    suspect: AtomicU64,
    timeout: Duration,
}

/// One resume, between [`enter`] and [`leave`].
pub struct Timing {
    is_outermost: bool,
    began: Duration,
}

struct Watchdog {
    /// Whether the current run has been given its time again.
    reprieved: bool,
    /// The thread's CPU time when the current run began.
    began: Duration,
    /// The same for the tick's first run, once there has been one.
    tick_began: Option<Duration>,
    runs: Arc<Runs>,
    interrupt: InterruptHandle,
}

struct Watched {
    runs: Weak<Runs>,
    interrupt: InterruptHandle,
    last_seen: u64,
    seen_for: Duration,
}

pub fn install(lua: &Lua, timeout: Duration) {
    let interrupt = lua.set_interrupt_oneshot(|lua| {
        // Raising again at every chance keeps `pcall` from swallowing the error.
        check(lua).inspect_err(|_| _ = state::<Watchdog>(lua).interrupt.arm())?;
        Ok(VmState::Continue)
    });
    let runs = Arc::new(Runs { current: AtomicU64::new(2), suspect: AtomicU64::new(0), timeout });
    WATCHED.lock().push(Watched {
        runs: Arc::downgrade(&runs),
        interrupt: interrupt.clone(),
        last_seen: 0,
        seen_for: Duration::ZERO,
    });
    lua.set_app_data(Watchdog {
        reprieved: false,
        began: Duration::ZERO,
        tick_began: None,
        runs,
        interrupt,
    });

    static THREAD: Once = Once::new();
    THREAD.call_once(|| drop(std::thread::spawn(watch)));
}

pub fn enter(lua: &Lua, is_outermost: bool) -> Timing {
    let (mut watchdog, began) = (state::<Watchdog>(lua), thread_cpu_time());
    if is_outermost {
        (watchdog.reprieved, watchdog.began) = (false, began);
        watchdog.tick_began.get_or_insert(began);
        watchdog.runs.current.fetch_add(1, Ordering::SeqCst);
    }
    Timing { is_outermost, began }
}

/// Returns whether the time ran out. If a nested resume had used most of it, whoever set that off is
/// not to blame and starts afresh, but only once in a run.
pub fn leave(lua: &Lua, timing: Timing) -> bool {
    let is_overdue = check(lua).is_err();
    let Watchdog { reprieved, began, runs, .. } = &mut *state::<Watchdog>(lua);
    let took = || thread_cpu_time() - timing.began;
    if timing.is_outermost {
        runs.current.fetch_add(1, Ordering::SeqCst);
    } else if is_overdue && took() > runs.timeout / 2 && !std::mem::replace(reprieved, true) {
        runs.current.fetch_add(2, Ordering::SeqCst);
        *began = thread_cpu_time();
    }
    is_overdue
}

/// Fails if the current run is overdue. Rust code that loops for a script calls it too.
pub fn check(lua: &Lua) -> Result<()> {
    let Watchdog { began, runs, .. } = &*state::<Watchdog>(lua);
    let is_suspect = runs.suspect.load(Ordering::SeqCst) == runs.current.load(Ordering::SeqCst);
    if !is_suspect || thread_cpu_time() - *began < runs.timeout {
        return Ok(());
    }
    refuse!("script timeout: it ran for {:?} without waiting", runs.timeout)
}

pub fn begin_tick(lua: &Lua) {
    state::<Watchdog>(lua).tick_began = None;
}

/// Whether the tick had taken far too long by the time that the latest run began.
pub fn is_tick_overdue(lua: &Lua) -> bool {
    let Watchdog { began, tick_began, runs, .. } = &*state::<Watchdog>(lua);
    tick_began.is_some_and(|first| *began - first >= runs.timeout.saturating_mul(TICK_TIMEOUTS))
}

fn watch() {
    loop {
        std::thread::sleep(ROUND);
        WATCHED.lock().retain_mut(|watched| {
            let Some(runs) = watched.runs.upgrade() else { return false };
            let run = runs.current.load(Ordering::SeqCst);
            let still_running = run % 2 == 1 && run == watched.last_seen;
            watched.seen_for =
                if still_running { watched.seen_for + ROUND } else { Duration::ZERO };
            watched.last_seen = run;
            if still_running && watched.seen_for >= runs.timeout {
                runs.suspect.store(run, Ordering::SeqCst);
                watched.interrupt.arm();
            }
            true
        });
    }
}
