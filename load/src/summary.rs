//! A test's figures, as data and as text.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::atomic::Ordering;

use serde::Serialize;

use crate::bots::Swarm;
use crate::checks::{Check, Judge, Verdict};
use crate::tally::{Percentiles, Times};

/// Above this share of the machine, the figures say more about the generator than about the fleet.
const BUSY_GENERATOR: f64 = 0.6;

/// One second of a test. Times are in milliseconds, and traffic in bytes a second.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Sample {
    pub second: f64,
    pub playing: u64,
    pub round_trip_p50: Option<f64>,
    pub round_trip_p99: Option<f64>,
    pub tick_p99: Option<f64>,
    pub bytes_down: f64,
    pub bytes_up: f64,
    pub own_cores: f64,
}

#[derive(Debug, Serialize)]
pub struct Moment {
    pub second: f64,
    pub fault: &'static str,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub passed: bool,
    pub bots: usize,
    pub seconds: f64,
    pub join_ms: Percentiles,
    pub round_trip_ms: Percentiles,
    /// By node.
    pub tick_ms: BTreeMap<String, Percentiles>,
    pub resumes: u64,
    pub transfers: u64,
    pub rejoins: u64,
    pub failures: BTreeMap<String, u64>,
    pub client_script_errors: u64,
    pub first_client_script_error: Option<String>,
    pub server_script_errors: u64,
    pub first_server_script_error: Option<String>,
    pub bytes_down: u64,
    pub bytes_up: u64,
    /// How many cores the test itself kept busy, and how many the machine has.
    pub own_cores: f64,
    pub cores: usize,
    pub checks: Vec<Check>,
    pub faults: Vec<Moment>,
    pub timeline: Vec<Sample>,
}

impl Summary {
    pub(crate) fn new(
        swarm: &Swarm,
        judge: &Judge,
        tick_times: &BTreeMap<String, Times>,
        timeline: Vec<Sample>,
        faults: Vec<Moment>,
        checks: Vec<Check>,
    ) -> Self {
        let tally = swarm.tally.lock();
        Self {
            passed: checks.iter().all(|check| check.verdict != Verdict::Failed),
            bots: swarm.plan.bots,
            seconds: timeline.last().map_or(0.0, |sample| sample.second),
            join_ms: tally.join_times.percentiles(),
            round_trip_ms: tally.round_trips.percentiles(),
            tick_ms: tick_times
                .iter()
                .map(|(node, times)| (node.clone(), times.percentiles()))
                .collect(),
            resumes: tally.resumes,
            transfers: tally.transfers,
            rejoins: tally.rejoins,
            failures: tally.failures.clone(),
            client_script_errors: tally.script_errors,
            first_client_script_error: tally.first_script_error.clone(),
            server_script_errors: judge.nodes.values().map(|node| node.script_errors).sum(),
            first_server_script_error: judge
                .nodes
                .values()
                .map(|node| node.first_script_error.clone())
                .find(|it| !it.is_empty()),
            bytes_down: swarm.traffic.received.load(Ordering::Relaxed),
            bytes_up: swarm.traffic.sent.load(Ordering::Relaxed),
            own_cores: timeline.iter().map(|it| it.own_cores).sum::<f64>()
                / timeline.len().max(1) as f64,
            cores: std::thread::available_parallelism().map_or(1, usize::from),
            checks,
            faults,
            timeline,
        }
    }

    /// Each kind of time that was measured.
    pub(crate) fn times(&self) -> Vec<(String, Percentiles)> {
        let ticks = self.tick_ms.iter().map(|(node, times)| (format!("tick on {node}"), *times));
        [("join".to_owned(), self.join_ms), ("round trip".to_owned(), self.round_trip_ms)]
            .into_iter()
            .chain(ticks)
            .collect()
    }

    /// The other figures, each with its label.
    pub(crate) fn facts(&self) -> Vec<(&'static str, String)> {
        let rate = |bytes: u64| bytes as f64 / self.seconds.max(1.0) / 1e3;
        let is_busy = self.own_cores > BUSY_GENERATOR * self.cores as f64;
        let caution = if is_busy { ": it may be measuring itself" } else { "" };
        let mut facts = vec![
            (
                "joins",
                format!(
                    "{} of {} bots, in a test of {:.0} s",
                    self.join_ms.count, self.bots, self.seconds
                ),
            ),
            (
                "moves",
                format!(
                    "{} resumed, {} transferred, {} joined again",
                    self.resumes, self.transfers, self.rejoins
                ),
            ),
            (
                "traffic",
                format!(
                    "{:.1} kB/s down, {:.1} kB/s up",
                    rate(self.bytes_down),
                    rate(self.bytes_up)
                ),
            ),
            (
                "script errors",
                format!(
                    "{} on servers, {} on bots",
                    self.server_script_errors, self.client_script_errors
                ),
            ),
            ("generator", format!("{:.2} of {} cores{caution}", self.own_cores, self.cores)),
        ];
        for (name, error) in [
            ("a server's error", &self.first_server_script_error),
            ("first bot error", &self.first_client_script_error),
        ] {
            facts.extend(error.iter().map(|it| (name, it.lines().take(1).collect())));
        }
        facts.extend(
            self.failures.iter().map(|(why, count)| ("failed", format!("{count} × {why}"))),
        );
        facts.extend(
            self.faults.iter().map(|it| ("fault", format!("{} at {:.1} s", it.fault, it.second))),
        );
        facts
    }

    /// The summary for a terminal. The lines hold text from the game and its servers.
    pub fn lines(&self) -> Vec<String> {
        let mut lines: Vec<_> =
            self.facts().into_iter().map(|(label, fact)| format!("{label:<22}{fact}")).collect();
        lines.extend([
            String::new(),
            format!(
                "{:<22}{:>9}{:>9}{:>9}{:>9}{:>9}",
                "milliseconds", "count", "p50", "p90", "p99", "max"
            ),
        ]);
        for (what, Percentiles { count, p50, p90, p99, max }) in self.times() {
            lines.push(format!("{what:<22}{count:>9}{p50:>9.1}{p90:>9.1}{p99:>9.1}{max:>9.1}"));
        }
        lines.push(String::new());
        lines.extend(
            self.checks
                .iter()
                .map(|it| format!("{:<9}{} ({})", it.verdict.to_string(), it.name, it.detail)),
        );
        lines
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Passed => "passed",
            Self::Failed => "FAILED",
            Self::Skipped => "skipped",
        })
    }
}

impl fmt::Display for Sample {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ms = |time: Option<f64>| time.map_or("-".to_owned(), |time| format!("{time:.1} ms"));
        let (round_trip, tick) = (ms(self.round_trip_p99), ms(self.tick_p99));
        write!(
            out,
            "{} playing, p99 round trip {round_trip}, p99 tick {tick}, own CPU {:.2} cores",
            self.playing, self.own_cores
        )
    }
}
