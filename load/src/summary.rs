//! A test's figures, as its JSON has them.

use std::collections::BTreeMap;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::checks::{Check, Verdict};
use crate::costs::FaultCost;
use crate::limits::Limits;
use crate::times::{Times, Written};

/// Which test this was.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct About {
    /// When the first bot was due to join.
    #[serde(with = "humantime_serde")]
    pub date: SystemTime,
    /// With no admin port, a running fleet's game is not known.
    pub game: Option<String>,
    pub game_version: Option<String>,
    pub outrigger_version: String,
    pub seed: u64,
    /// Of several generators, each has a line.
    pub command: String,
    /// One, unless results have been merged.
    pub generators: Vec<Generator>,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Generator {
    /// It is random, and keeps a run from being merged in twice.
    pub id: u32,
    pub seed: u64,
}

/// One second of a test. Times are in milliseconds, and traffic in bytes a second. What was not
/// measured in it is `None`.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Sample {
    pub second: f64,
    /// The fewest at any moment.
    pub playing: u64,
    pub round_trip_p50: Option<f64>,
    pub round_trip_p99: Option<f64>,
    pub round_trip_ms: Written,
    pub tick_p99: Option<f64>,
    pub bytes_down: f64,
    pub bytes_up: f64,
    pub own_cores: f64,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub passed: bool,
    /// Whether it was stopped, or could not start.
    pub ended_early: bool,
    #[serde(flatten)]
    pub about: About,
    pub bots: usize,
    pub seconds: f64,
    pub join_ms: Times,
    pub round_trip_ms: Times,
    /// By node.
    pub tick_ms: BTreeMap<String, Times>,
    pub resumes: u64,
    pub transfers: u64,
    pub rejoins: u64,
    pub failures: BTreeMap<String, u64>,
    pub client_script_errors: u64,
    pub first_client_script_error: Option<String>,
    pub server_script_errors: u64,
    pub first_server_script_error: Option<String>,
    /// Within `seconds`.
    pub bytes_down: u64,
    pub bytes_up: u64,
    /// How many cores the test itself kept busy, and how many the machine has. Of several generators,
    /// it is the busiest.
    pub own_cores: f64,
    pub cores: usize,
    pub limits: Limits,
    pub checks: Vec<Check>,
    pub faults: Vec<FaultCost>,
    pub timeline: Vec<Sample>,
}

pub const RAN_TO_ITS_END: &str = "the test runs to its end";

impl Sample {
    pub(crate) fn add_round_trips(&mut self, mut times: Times) {
        times.add(&Times::try_from(std::mem::take(&mut self.round_trip_ms)).unwrap_or_default());
        let measured = times.measured();
        self.round_trip_ms = times.into();
        (self.round_trip_p50, self.round_trip_p99) =
            (measured.map(|it| it.p50), measured.map(|it| it.p99));
    }
}

impl Summary {
    /// That of a test which has measured nothing, for this reason.
    pub fn unfinished(about: About, why: String) -> Self {
        Self {
            ended_early: true,
            ..Self::with_checks(about, vec![Check::new(RAN_TO_ITS_END, Some(why), String::new())])
        }
    }

    /// Checks the figures against `limits`, in place of any earlier checks of the same limits.
    pub(crate) fn judged_by(mut self, limits: Limits) -> Self {
        // A bot that has given up on getting in has no drop to its name.
        let never_in = (self.bots as u64).saturating_sub(self.join_ms.percentiles().count);
        let drops = self.rejoins + never_in.min(self.failures.values().sum());
        for check in limits.checks(&self.round_trip_ms, drops) {
            self.checks.retain(|it| it.name != check.name);
            self.checks.push(check);
        }
        let passed = self.checks.iter().all(|check| check.verdict != Verdict::Failed);
        Self { passed, limits, ..self }
    }

    /// It has no figures yet.
    pub(crate) fn with_checks(about: About, checks: Vec<Check>) -> Self {
        Self {
            passed: checks.iter().all(|check| check.verdict != Verdict::Failed),
            ended_early: false,
            about,
            bots: 0,
            seconds: 0.0,
            join_ms: Times::default(),
            round_trip_ms: Times::default(),
            tick_ms: BTreeMap::new(),
            resumes: 0,
            transfers: 0,
            rejoins: 0,
            failures: BTreeMap::new(),
            client_script_errors: 0,
            first_client_script_error: None,
            server_script_errors: 0,
            first_server_script_error: None,
            bytes_down: 0,
            bytes_up: 0,
            own_cores: 0.0,
            cores: 0,
            limits: Limits::default(),
            checks,
            faults: Vec::new(),
            timeline: Vec::new(),
        }
    }
}
