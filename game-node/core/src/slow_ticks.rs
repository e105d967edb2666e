//! Warns of ticks that overrun, and says where their time went.

use std::time::{Duration, Instant};

use outrigger_runtime::{Level, Log, Samples};

use crate::vitals::Cost;

const WARNING_INTERVAL: Duration = Duration::from_secs(10);
/// A tick that only waited for a core is slow once it has taken this many periods.
const STARVED_PERIODS: u32 = 10;
const MAX_HANDLERS: usize = 3;

/// The slow ticks since the last warning.
#[derive(Default)]
pub struct SlowTicks {
    count: u32,
    slowest: Duration,
    took: Duration,
    cpu_time: Duration,
    samples: Samples,
    next_warning: Option<Instant>,
}

impl SlowTicks {
    /// Takes each tick, with the samples from it.
    pub fn record(
        &mut self,
        now: Instant,
        period: Duration,
        cost: Cost,
        samples: Samples,
    ) -> Option<Log> {
        if cost.cpu_time > period || cost.took > period * STARVED_PERIODS {
            self.count += 1;
            self.slowest = self.slowest.max(cost.took);
            self.took += cost.took;
            self.cpu_time += cost.cpu_time;
            self.samples.merge(samples);
        }
        let is_due = self.count > 0 && self.next_warning.is_none_or(|at| now >= at);
        let next = Self { next_warning: Some(now + WARNING_INTERVAL), ..Self::default() };
        is_due.then(|| Log::new(Level::Warn, std::mem::replace(self, next).explain(period)))
    }

    fn explain(self, period: Duration) -> String {
        let (slowest, period) = (self.slowest.as_millis(), period.as_millis());
        let mut text = match self.count {
            1 => format!("a slow tick took {slowest} ms of its {period}"),
            count => format!("{count} slow ticks took up to {slowest} ms of their {period}"),
        };
        if self.cpu_time < self.took / 2 {
            text += ", mostly waiting for a core on a busy machine";
        }
        let profile = self.samples.profile();
        let share = |ms: f64| (100.0 * ms / (profile.scripts_ms + profile.engine_ms)).round();
        for handler in profile.handlers.iter().take(MAX_HANDLERS) {
            let (at, line) = (&handler.location, self.samples.hottest_line_of(&handler.location));
            text += &format!(
                "; {}% in the handler at {at}, mostly at {}",
                share(handler.ms),
                line.unwrap_or(at)
            );
        }
        if profile.engine_ms > profile.scripts_ms / 4.0 {
            text += &format!("; {}% in replicating, sending and saving", share(profile.engine_ms));
        }
        text
    }
}

#[test]
fn warnings_are_spaced_and_count_every_slow_tick() {
    let (mut slow, began, period) =
        (SlowTicks::default(), Instant::now(), Duration::from_millis(50));
    let warnings = (0..300).filter_map(|tick| {
        let took = Duration::from_millis(if tick < 60 { 200 } else { 5 });
        let now = began + Duration::from_millis(200 * tick);
        slow.record(now, period, Cost { took, cpu_time: took }, Samples::default())
            .map(|log| log.text)
    });
    let expected = [
        "a slow tick took 200 ms of its 50",
        "50 slow ticks took up to 200 ms of their 50",
        "9 slow ticks took up to 200 ms of their 50",
    ];
    assert_eq!(Vec::from_iter(warnings), expected);
}
