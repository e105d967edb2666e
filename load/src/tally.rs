//! What the bots have seen, added up.

use std::collections::BTreeMap;
use std::time::Duration;

use hdrhistogram::Histogram;
use serde::Serialize;

/// Times, to three significant figures.
pub struct Times(Histogram<u64>);

/// In milliseconds.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Percentiles {
    pub count: u64,
    pub p50: f64,
    pub p90: f64,
    pub p99: f64,
    pub max: f64,
}

impl Default for Times {
    fn default() -> Self {
        Self(Histogram::new(3).expect("three figures are within the range allowed"))
    }
}

impl Times {
    pub fn record(&mut self, time: Duration) {
        // It grows to fit, so this cannot fail.
        let _ = self.0.record(time.as_micros() as u64);
    }

    pub fn percentiles(&self) -> Percentiles {
        let at = |quantile| self.0.value_at_quantile(quantile) as f64 / 1000.0;
        Percentiles { count: self.0.len(), p50: at(0.5), p90: at(0.9), p99: at(0.99), max: at(1.0) }
    }
}

#[derive(Default)]
pub struct Tally {
    /// How many bots are on a server now.
    pub playing: u64,
    pub join_times: Times,
    pub round_trips: Times,
    /// Since the last sample.
    pub recent_round_trips: Times,
    pub resumes: u64,
    pub transfers: u64,
    /// Stays that ended with no seat to go on to.
    pub rejoins: u64,
    /// Bots that gave up, by reason.
    pub failures: BTreeMap<String, u64>,
    pub script_errors: u64,
    pub first_script_error: Option<String>,
    pub mirrors_checked: u64,
    pub mirrors_wrong: u64,
    /// The most players that any bot has seen on each server.
    pub crowds: BTreeMap<String, u32>,
}
