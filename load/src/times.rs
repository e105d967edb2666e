//! Times as a histogram, which several generators' results can be added up from.

use std::time::Duration;

use hdrhistogram::Histogram;
use serde::{Deserialize, Serialize};

/// To three significant figures.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(into = "Written", try_from = "Written")]
pub struct Times(Histogram<u64>);

/// In milliseconds.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
pub struct Percentiles {
    pub count: u64,
    pub p50: f64,
    pub p90: f64,
    pub p99: f64,
    pub max: f64,
}

/// [`Times`] as the JSON has them, which takes far less memory.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Written {
    #[serde(flatten)]
    percentiles: Percentiles,
    /// Pairs of `microseconds:count`, with spaces between.
    histogram: String,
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

    pub fn add(&mut self, other: &Self) {
        let _ = self.0.add(&other.0);
    }

    pub fn percentiles(&self) -> Percentiles {
        let at = |quantile| self.0.value_at_quantile(quantile) as f64 / 1000.0;
        Percentiles { count: self.0.len(), p50: at(0.5), p90: at(0.9), p99: at(0.99), max: at(1.0) }
    }

    /// `None` if there are no times.
    pub fn measured(&self) -> Option<Percentiles> {
        Some(self.percentiles()).filter(|it| it.count > 0)
    }
}

impl From<Times> for Written {
    fn from(times: Times) -> Self {
        let pairs = times
            .0
            .iter_recorded()
            .map(|it| format!("{}:{}", it.value_iterated_to(), it.count_at_value()));
        Self { histogram: Vec::from_iter(pairs).join(" "), percentiles: times.percentiles() }
    }
}

impl TryFrom<Written> for Times {
    type Error = &'static str;

    fn try_from(written: Written) -> Result<Self, Self::Error> {
        let mut times = Self::default();
        for pair in written.histogram.split_whitespace() {
            let pair = pair
                .split_once(':')
                .and_then(|(micros, count)| micros.parse().ok().zip(count.parse().ok()));
            pair.and_then(|(micros, count)| times.0.record_n(micros, count).ok())
                .ok_or("a histogram is malformed")?;
        }
        Ok(times)
    }
}
