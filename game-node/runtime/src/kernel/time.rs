//! The time as scripts know it, which stands still while they run.

use std::cell::Cell;
use std::time::Duration;

const SLICE: Duration = Duration::from_millis(250);

/// The time of a tick, or of a run of inputs between two.
#[derive(Clone, Copy, Debug, Default)]
pub struct Clock {
    /// The time since any fixed moment. It never goes back.
    pub elapsed: Duration,
    /// The time since the Unix epoch.
    pub unix: Duration,
}

pub struct Time {
    tick: Cell<u64>,
    clock: Cell<Clock>,
    ticked: Cell<Duration>,
    step: Cell<Duration>,
    cpu: fn() -> Duration,
}

/// The CPU time that one tick gives to one queue of work. What does not fit waits for the next.
pub struct TimeSlice {
    cpu: fn() -> Duration,
    /// `None` until the first piece of work begins.
    ends: Option<Duration>,
}

impl Time {
    pub fn new(clock: Clock, cpu: fn() -> Duration) -> Self {
        Self {
            tick: Cell::new(0),
            clock: Cell::new(clock),
            ticked: clock.elapsed.into(),
            step: Cell::default(),
            cpu,
        }
    }

    pub fn advance(&self, clock: Clock) {
        self.pass(clock);
        self.step.set(self.now() - self.ticked.replace(self.now()));
        self.tick.set(self.tick() + 1);
    }

    /// Moves the time on with no tick, so that a wait which begins now is not cut short.
    pub fn pass(&self, clock: Clock) {
        self.clock.set(Clock { elapsed: clock.elapsed.max(self.now()), ..clock });
    }

    /// The number of this tick, counting from 1.
    pub fn tick(&self) -> u64 {
        self.tick.get()
    }

    pub fn now(&self) -> Duration {
        self.clock.get().elapsed
    }

    pub fn unix(&self) -> Duration {
        self.clock.get().unix
    }

    /// How long after the last tick this one is.
    pub fn step(&self) -> Duration {
        self.step.get()
    }

    /// The CPU time that the thread has had.
    pub fn cpu(&self) -> Duration {
        (self.cpu)()
    }

    pub fn slice(&self) -> TimeSlice {
        TimeSlice { cpu: self.cpu, ends: None }
    }
}

impl TimeSlice {
    /// Ask before each piece of work. There is always time for the first.
    pub fn has_time(&mut self) -> bool {
        let now = (self.cpu)();
        now < *self.ends.get_or_insert(now + SLICE)
    }
}
