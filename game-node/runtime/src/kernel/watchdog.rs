//! Stops a script that runs too long without waiting.
//!
//! One thread watches every VM in the process, so a script that behaves pays next to nothing. It
//! interrupts a run that has lasted for the limit. The run ends only if it has also had that much CPU
//! time, since it may have been waiting for a core.

use std::cell::Cell;
use std::rc::{self, Rc};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Once, Weak};
use std::time::Duration;

use mlua::{InterruptHandle, Lua, VmState};
use parking_lot::Mutex;

use super::bind::refuse;
use super::cpu::thread_cpu_time;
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

/// One resume, between [`Watchdog::enter`] and [`Watchdog::leave`].
pub struct Timing {
    is_outermost: bool,
    began: Duration,
}

pub struct Watchdog {
    /// Whether the current run has been given its time again.
    is_reprieved: Cell<bool>,
    /// The thread's CPU time when the current run began.
    began: Cell<Duration>,
    /// The same for the tick's first run, once there has been one.
    tick_began: Cell<Option<Duration>>,
    runs: Arc<Runs>,
    interrupt: InterruptHandle,
}

struct Watched {
    runs: Weak<Runs>,
    interrupt: InterruptHandle,
    last_seen: u64,
    seen_for: Duration,
}

impl Watchdog {
    pub fn new(lua: &Lua, timeout: Duration) -> Rc<Self> {
        static THREAD: Once = Once::new();
        THREAD.call_once(|| drop(std::thread::spawn(watch)));
        Rc::new_cyclic(|me: &rc::Weak<Self>| {
            let me = me.clone();
            let interrupt = lua.set_interrupt_oneshot(move |_| {
                if let Some(this) = me.upgrade() {
                    // Raising again at every chance keeps `pcall` from swallowing the error.
                    this.check().inspect_err(|_| _ = this.interrupt.arm())?;
                }
                Ok(VmState::Continue)
            });
            let runs =
                Arc::new(Runs { current: AtomicU64::new(2), suspect: AtomicU64::new(0), timeout });
            WATCHED.lock().push(Watched {
                runs: Arc::downgrade(&runs),
                interrupt: interrupt.clone(),
                last_seen: 0,
                seen_for: Duration::ZERO,
            });
            let (is_reprieved, began, tick_began) = Default::default();
            Self { is_reprieved, began, tick_began, runs, interrupt }
        })
    }

    pub(super) fn enter(&self, is_outermost: bool) -> Timing {
        let began = thread_cpu_time();
        if is_outermost {
            self.is_reprieved.set(false);
            self.began.set(began);
            self.tick_began.set(self.tick_began.get().or(Some(began)));
            self.runs.current.fetch_add(1, Ordering::SeqCst);
        }
        Timing { is_outermost, began }
    }

    /// Returns whether the time ran out. If a nested resume had used most of it, whoever set that off
    /// is not to blame and starts afresh, but only once in a run.
    pub(super) fn leave(&self, timing: Timing) -> bool {
        let is_overdue = self.check().is_err();
        let took = || thread_cpu_time() - timing.began;
        if timing.is_outermost {
            self.runs.current.fetch_add(1, Ordering::SeqCst);
        } else if is_overdue && took() > self.runs.timeout / 2 && !self.is_reprieved.replace(true) {
            self.runs.current.fetch_add(2, Ordering::SeqCst);
            self.began.set(thread_cpu_time());
        }
        is_overdue
    }

    /// Fails if the current run is overdue. Rust code that loops for a script calls it too.
    pub fn check(&self) -> Result<()> {
        let Runs { current, suspect, timeout } = &*self.runs;
        let is_suspect = suspect.load(Ordering::SeqCst) == current.load(Ordering::SeqCst);
        if !is_suspect || thread_cpu_time() - self.began.get() < *timeout {
            return Ok(());
        }
        refuse!("script timeout: it ran for {timeout:?} without waiting")
    }

    pub fn begin_tick(&self) {
        self.tick_began.set(None);
    }

    /// Whether the tick had taken far too long by the time that the latest run began.
    pub fn is_tick_overdue(&self) -> bool {
        let longest = self.runs.timeout.saturating_mul(TICK_TIMEOUTS);
        self.tick_began.get().is_some_and(|first| self.began.get() - first >= longest)
    }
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
