//! Stops a script that runs too long without waiting.
//!
//! One thread watches every VM in the process, so a script that behaves pays next to nothing. It
//! interrupts a run that has lasted for the limit. The run ends only if it has also had that much CPU
//! time, since it may have been waiting for a core. The same thread paces the profiler.

use std::cell::Cell;
use std::rc::{self, Rc};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Once, Weak};
use std::time::{Duration, Instant};

use mlua::{InterruptHandle, Lua, VmState};
use parking_lot::Mutex;

use super::bind::refuse;
use super::cpu::thread_cpu_time;
use super::profiler::Profiler;
use crate::Result;

const ROUND: Duration = Duration::from_millis(25);
/// While somebody is recording a profile.
const QUICK_ROUND: Duration = Duration::from_millis(1);
/// A tick is overdue once it has taken this many times the limit.
const TICK_TIMEOUTS: u32 = 3;

static WATCHED: Mutex<Vec<Watched>> = Mutex::new(Vec::new());

/// A run is one outermost resume. Runs have odd numbers; an even number means idle.
struct Runs {
    current: AtomicU64,
    /// The run that has lasted long enough to be looked at.
    suspect: AtomicU64,
    timeout: Duration,
    /// The time that a run has yet to put down to a line, and that run.
    unattributed: Mutex<(Duration, u64)>,
    profiler: Arc<Profiler>,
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
    looked: Instant,
}

impl Watchdog {
    pub fn new(lua: &Lua, timeout: Duration) -> Rc<Self> {
        static THREAD: Once = Once::new();
        THREAD.call_once(|| drop(std::thread::spawn(watch)));
        Rc::new_cyclic(|me: &rc::Weak<Self>| {
            let me = me.clone();
            let interrupt = lua.set_interrupt_oneshot(move |lua| {
                if let Some(this) = me.upgrade() {
                    this.take_sample(lua);
                    // Raising again at every chance keeps `pcall` from swallowing the error.
                    this.check().inspect_err(|_| _ = this.interrupt.arm())?;
                }
                Ok(VmState::Continue)
            });
            let runs = Arc::new(Runs {
                current: AtomicU64::new(2),
                suspect: AtomicU64::new(0),
                timeout,
                unattributed: Mutex::default(),
                profiler: Arc::default(),
            });
            WATCHED.lock().push(Watched {
                runs: Arc::downgrade(&runs),
                interrupt: interrupt.clone(),
                last_seen: 0,
                seen_for: Duration::ZERO,
                looked: Instant::now(),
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
        let Runs { current, suspect, timeout, .. } = &*self.runs;
        let is_suspect = suspect.load(Ordering::SeqCst) == current.load(Ordering::SeqCst);
        if !is_suspect || thread_cpu_time() - self.began.get() < *timeout {
            return Ok(());
        }
        refuse!("script timeout: it ran for {timeout:?} without waiting")
    }

    pub fn profiler(&self) -> &Arc<Profiler> {
        &self.runs.profiler
    }

    /// An interrupt that comes after its run has ended says nothing of the next.
    fn take_sample(&self, lua: &Lua) {
        let (time, run) = std::mem::take(&mut *self.runs.unattributed.lock());
        if run == self.runs.current.load(Ordering::SeqCst) {
            self.runs.profiler.attribute(lua, time);
        }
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
    let mut round = ROUND;
    loop {
        std::thread::sleep(std::mem::replace(&mut round, ROUND));
        WATCHED.lock().retain_mut(|watched| {
            let Some(runs) = watched.runs.upgrade() else { return false };
            let is_recording = runs.profiler.is_recording();
            if is_recording {
                round = QUICK_ROUND;
            }
            if is_recording || watched.looked.elapsed() >= ROUND - QUICK_ROUND {
                watched.look_at(&runs);
            }
            true
        });
    }
}

impl Watched {
    fn look_at(&mut self, runs: &Runs) {
        let passed = std::mem::replace(&mut self.looked, Instant::now()).elapsed();
        let run = runs.current.load(Ordering::SeqCst);
        let is_running = run % 2 == 1;
        let is_same = std::mem::replace(&mut self.last_seen, run) == run;
        self.seen_for = if is_running && is_same { self.seen_for + passed } else { Duration::ZERO };
        runs.profiler.pass(passed, is_running);
        if is_running {
            if is_same && self.seen_for >= runs.timeout {
                runs.suspect.store(run, Ordering::SeqCst);
            }
            let mut unattributed = runs.unattributed.lock();
            *unattributed = (if is_same { unattributed.0 + passed } else { passed }, run);
            self.interrupt.arm();
        }
    }
}
