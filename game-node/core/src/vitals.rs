//! Judges a server's health from its ticks, with no I/O.
//!
//! A tick's cost is its CPU time, so a busy machine or a paused process makes no server sick.

use std::time::Duration;

use outrigger_runtime::Limits;

/// Ticks are judged by their mean over this long.
const WINDOW: Duration = Duration::from_secs(2);
/// A mean tick is too slow at this many periods, which players' messages alone cannot reach, or at
/// `SLOW_TICK` if that is longer.
const SLOW_PERIODS: u32 = 4;
const SLOW_TICK: Duration = Duration::from_millis(200);
/// A tick that lasts longer than this many times its cost, or its period, was paused for the rest.
const MOST_STRETCH: u32 = 20;
/// How long a server may stay sick, or three script timeouts if that is longer.
const PATIENCE: Duration = Duration::from_secs(20);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sickness {
    Slow,
    OutOfMemory,
}

/// What one tick took, by the clock and in CPU time.
#[derive(Clone, Copy)]
pub struct Cost {
    pub took: Duration,
    pub cpu_time: Duration,
}

#[derive(Default)]
pub struct Vitals {
    window: Duration,
    cpu_time: Duration,
    ticks: u32,
    is_slow: bool,
    sickness: Option<Sickness>,
    sick_for: Duration,
}

impl Vitals {
    pub fn record(
        &mut self,
        limits: &Limits,
        Cost { took, cpu_time }: Cost,
        is_out_of_memory: bool,
    ) {
        let period = limits.tick_period();
        let lasted = took.clamp(period, MOST_STRETCH * cpu_time.max(period));
        self.cpu_time += cpu_time;
        (self.window, self.ticks) = (self.window + lasted, self.ticks + 1);
        // The tick that makes a server sick is not held against it, however long that one took.
        self.sick_for = if self.is_sick() { self.sick_for + lasted } else { Duration::ZERO };
        if self.window >= WINDOW {
            self.is_slow = self.cpu_time / self.ticks > SLOW_TICK.max(SLOW_PERIODS * period);
            (self.window, self.cpu_time, self.ticks) = Default::default();
        }
        self.sickness = (is_out_of_memory.then_some(Sickness::OutOfMemory))
            .or(self.is_slow.then_some(Sickness::Slow));
    }

    pub fn is_sick(&self) -> bool {
        self.sickness.is_some()
    }

    /// What has been wrong for so long that the server should close.
    pub fn verdict(&self, limits: &Limits) -> Option<Sickness> {
        self.sickness.filter(|_| self.sick_for >= PATIENCE.max(3 * limits.script_timeout))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether it is sick, and the verdict, after runs of ticks that each took so many milliseconds.
    fn after(runs: &[(usize, u64)], is_out_of_memory: bool) -> (bool, Option<Sickness>) {
        let (mut vitals, limits) = (Vitals::default(), Limits::default());
        for ms in runs.iter().flat_map(|&(ticks, ms)| std::iter::repeat_n(ms, ticks)) {
            let took = Duration::from_millis(ms);
            vitals.record(&limits, Cost { took, cpu_time: took }, is_out_of_memory);
        }
        (vitals.is_sick(), vitals.verdict(&limits))
    }

    #[test]
    fn only_a_lasting_sickness_closes_a_server() {
        assert_eq!(after(&[(1000, 150)], false), (false, None));
        assert_eq!(after(&[(1, 900), (18, 0)].repeat(100), false), (false, None));
        assert_eq!(after(&[(1, 60_000)], false), (true, None));
        assert_eq!(after(&[(15, 1000), (80, 1), (15, 1000)], false), (true, None));
        assert_eq!(after(&[(22, 1000)], false), (true, Some(Sickness::Slow)));
        assert_eq!(after(&[(400, 1)], true), (true, None));
        assert_eq!(after(&[(401, 1)], true), (true, Some(Sickness::OutOfMemory)));
    }

    #[test]
    fn a_busy_machine_makes_no_server_sick_and_keeps_no_sick_one_open() {
        for (cpu_ms, verdict) in [(100, None), (1000, Some(Sickness::Slow))] {
            let (mut vitals, limits) = (Vitals::default(), Limits::default());
            let cost =
                Cost { took: Duration::from_secs(6), cpu_time: Duration::from_millis(cpu_ms) };
            (0..5).for_each(|_| vitals.record(&limits, cost, false));
            assert_eq!((vitals.is_sick(), vitals.verdict(&limits)), (verdict.is_some(), verdict));
        }
    }
}
