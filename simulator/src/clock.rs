//! The virtual clock, and futures that wait on it.

use std::cell::Cell;
use std::future::poll_fn;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use outrigger_runtime::Clock;

/// Every test begins as 2030 does, in UTC.
const START: Duration = Duration::from_secs(1_893_456_000);

const MOST_SKIPPED: Duration = Duration::from_secs(100 * 366 * 86_400);

pub struct VirtualClock {
    epoch: Instant,
    elapsed: Cell<Duration>,
    step: Cell<Duration>,
    /// How far the date has been moved on, besides the time that has elapsed.
    skipped: Cell<Duration>,
}

impl VirtualClock {
    pub fn new(step: Duration) -> Self {
        Self {
            epoch: Instant::now(),
            elapsed: Cell::default(),
            step: step.into(),
            skipped: Cell::default(),
        }
    }

    /// Makes the steps short enough for a side that ticks this often.
    pub fn allow_for(&self, period: Duration) {
        self.step.update(|step| step.min(period));
    }

    pub fn step(&self) {
        self.elapsed.update(|elapsed| elapsed + self.step.get());
    }

    /// Moves the date on, with no tick.
    pub fn skip(&self, time: Duration) -> Result<(), &'static str> {
        let total = self.skipped.get().checked_add(time).filter(|it| *it <= MOST_SKIPPED);
        self.skipped.set(total.ok_or("a test can skip 100 years in all")?);
        Ok(())
    }

    pub fn elapsed(&self) -> Duration {
        self.elapsed.get()
    }

    pub fn now(&self) -> Instant {
        self.epoch + self.elapsed()
    }

    pub fn unix(&self) -> Duration {
        START + self.skipped.get() + self.elapsed()
    }

    /// The time for scripts that started when this much had elapsed.
    pub fn since(&self, started: Duration) -> Clock {
        Clock { elapsed: self.elapsed() - started, unix: self.unix() }
    }

    pub async fn sleep(&self, duration: Duration) {
        let end = self.elapsed() + duration;
        until(|| (self.elapsed() >= end).then_some(())).await;
    }
}

/// Waits until `get` gives something. It is asked again at each step.
pub fn until<T>(mut get: impl FnMut() -> Option<T>) -> impl Future<Output = T> {
    poll_fn(move |_| get().map_or(Poll::Pending, Poll::Ready))
}

/// Futures that are all polled at each step, and so need no waker. Each has a label.
pub struct Tasks<L, T>(Vec<(L, LocalBoxFuture<'static, T>)>);

impl<L: PartialEq, T> Tasks<L, T> {
    pub fn new() -> Self {
        Self(Vec::new())
    }

    pub fn spawn(&mut self, label: L, task: impl Future<Output = T> + 'static) {
        self.0.push((label, task.boxed_local()));
    }

    pub fn cancel(&mut self, label: L) {
        self.0.retain(|task| task.0 != label);
    }

    /// Gives the results of those that have finished.
    pub fn poll(&mut self) -> Vec<T> {
        let (mut results, mut context) = (Vec::new(), Context::from_waker(Waker::noop()));
        self.0.retain_mut(|(_, task)| {
            task.poll_unpin(&mut context).map(|it| results.push(it)).is_pending()
        });
        results
    }
}
