//! The thresholds that a user sets on a test.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::checks::Check;
use crate::times::Times;

#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Limits {
    /// For round trips.
    #[serde(with = "humantime_serde")]
    pub max_p99: Option<Duration>,
    /// How often bots may lose their visit, or fail to get one.
    pub max_drops: Option<u64>,
}

impl Limits {
    pub(crate) fn stricter(self, other: Self) -> Self {
        Self {
            max_p99: self.max_p99.into_iter().chain(other.max_p99).min(),
            max_drops: self.max_drops.into_iter().chain(other.max_drops).min(),
        }
    }

    pub(crate) fn checks(self, round_trips: &Times, drops: u64) -> Vec<Check> {
        let check = |name: String, is_over: bool, detail: String| {
            Check::new(&name, is_over.then(|| detail.clone()), detail)
        };
        let times = round_trips.percentiles();
        let p99 = self.max_p99.map(|limit| {
            check(
                format!("the p99 round trip is within {limit:?}"),
                times.count == 0 || times.p99 > limit.as_secs_f64() * 1000.0,
                format!("{:.1} ms over {} round trips", times.p99, times.count),
            )
        });
        let drops = self.max_drops.map(|limit| {
            check(
                format!("there are at most {limit} drops"),
                drops > limit,
                format!("there were {drops}"),
            )
        });
        p99.into_iter().chain(drops).collect()
    }
}
