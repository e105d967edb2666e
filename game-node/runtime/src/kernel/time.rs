//! The time as scripts know it, which moves only from one tick to the next.

use std::cell::Cell;
use std::time::Duration;

const SLICE: Duration = Duration::from_millis(250);

/// The time of a tick.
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
        Self { tick: Cell::new(0), clock: Cell::new(clock), step: Cell::default(), cpu }
    }

    pub fn advance(&self, clock: Clock) {
        let step = clock.elapsed.saturating_sub(self.now());
        self.clock.set(Clock { elapsed: self.now() + step, ..clock });
        self.step.set(step);
        self.tick.set(self.tick() + 1);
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
