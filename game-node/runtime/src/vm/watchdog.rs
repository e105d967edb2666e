//! Stops a script that runs too long without waiting.
//!
//! One thread watches every VM in the process, so a script that behaves pays nothing. It counts its
//! own rounds and does not read the clock: a process that was paused has not run for that time.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Once, Weak};
use std::time::Duration;

use mlua::{InterruptHandle, Lua, VmState};
use parking_lot::Mutex;

use super::{refuse, state};
use crate::Result;

const ROUND: Duration = Duration::from_millis(25);

static WATCHED: Mutex<Vec<Watched>> = Mutex::new(Vec::new());

/// A run is one outermost resume. Runs have odd numbers; an even number means idle.
struct Runs {
    current: AtomicU64,
    overdue: AtomicU64,
    /// Counts the watchdog's rounds.
    rounds: AtomicU64,
    timeout: Duration,
}

/// One resume, between [`enter`] and [`leave`].
pub struct Timing {
    is_outermost: bool,
    first_round: u64,
}

struct Watchdog {
    /// Whether the current run has been given its time again.
    reprieved: bool,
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
    let runs = Arc::new(Runs {
        current: AtomicU64::new(2),
        overdue: AtomicU64::new(0),
        rounds: AtomicU64::new(0),
        timeout,
    });
    WATCHED.lock().push(Watched {
        runs: Arc::downgrade(&runs),
        interrupt: interrupt.clone(),
        last_seen: 0,
        seen_for: Duration::ZERO,
    });
    lua.set_app_data(Watchdog { reprieved: false, runs, interrupt });

    static THREAD: Once = Once::new();
    THREAD.call_once(|| drop(std::thread::spawn(watch)));
}

pub fn enter(lua: &Lua, is_outermost: bool) -> Timing {
    let mut watchdog = state::<Watchdog>(lua);
    if is_outermost {
        watchdog.reprieved = false;
        watchdog.runs.current.fetch_add(1, Ordering::SeqCst);
    }
    Timing { is_outermost, first_round: watchdog.runs.rounds.load(Ordering::Relaxed) }
}

/// Returns whether the time ran out. If a nested resume had used most of it, whoever set that off is
/// not to blame and starts afresh, but only once in a run.
pub fn leave(lua: &Lua, timing: Timing) -> bool {
    let is_overdue = check(lua).is_err();
    let Watchdog { reprieved, runs, .. } = &mut *state::<Watchdog>(lua);
    let took = || ROUND * (runs.rounds.load(Ordering::Relaxed) - timing.first_round) as u32;
    if timing.is_outermost {
        runs.current.fetch_add(1, Ordering::SeqCst);
    } else if is_overdue && took() > runs.timeout / 2 && !std::mem::replace(reprieved, true) {
        runs.current.fetch_add(2, Ordering::SeqCst);
    }
    is_overdue
}

/// Fails if the current run is overdue. Rust code that loops for a script calls it too.
pub fn check(lua: &Lua) -> Result<()> {
    let runs = &state::<Watchdog>(lua).runs;
    if runs.overdue.load(Ordering::SeqCst) != runs.current.load(Ordering::SeqCst) {
        return Ok(());
    }
    refuse!("script timeout: it ran for {:?} without waiting", runs.timeout)
}

fn watch() {
    loop {
        std::thread::sleep(ROUND);
        WATCHED.lock().retain_mut(|watched| {
            let Some(runs) = watched.runs.upgrade() else { return false };
            runs.rounds.fetch_add(1, Ordering::Relaxed);
            let run = runs.current.load(Ordering::SeqCst);
            let still_running = run % 2 == 1 && run == watched.last_seen;
            watched.seen_for =
                if still_running { watched.seen_for + ROUND } else { Duration::ZERO };
            watched.last_seen = run;
            if still_running && watched.seen_for >= runs.timeout {
                runs.overdue.store(run, Ordering::SeqCst);
                watched.interrupt.arm();
            }
            true
        });
    }
}
