//! What belongs to the whole process: its signals and its metrics.

use std::sync::Arc;
use std::time::Duration;

use metrics_exporter_prometheus::{Matcher, PrometheusBuilder};
use outrigger_transport::Metrics;
use tokio::signal::unix::{Signal, SignalKind, signal};

/// In seconds, for how long tickets wait.
const WAIT_BUCKETS: [f64; 9] = [1.0, 2.0, 5.0, 10.0, 20.0, 30.0, 60.0, 120.0, 300.0];
/// In seconds, for tick times.
const BUCKETS: [f64; 11] = [0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 5.0];

/// SIGTERM and SIGINT, from when this is made.
pub struct Signals([Signal; 2]);

impl Signals {
    pub fn new() -> std::io::Result<Self> {
        Ok(Self([signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?]))
    }

    pub async fn next(&mut self) {
        let [terminate, interrupt] = &mut self.0;
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    }

    /// Waits for a signal, or until `limit` has passed.
    pub async fn next_within(&mut self, limit: Option<humantime::Duration>) {
        let _ = tokio::time::timeout(limit.map_or(Duration::MAX, Into::into), self.next()).await;
    }
}

/// Starts recording metrics, and returns what renders them.
pub fn record_metrics() -> anyhow::Result<Metrics> {
    let handle = PrometheusBuilder::new()
        .set_buckets(&BUCKETS)?
        .set_buckets_for_metric(Matcher::Suffix("_wait_seconds".to_owned()), &WAIT_BUCKETS)?
        .install_recorder()?;
    metrics::counter!(crate::spool::DROPPED).increment(0);
    let kept = handle.clone();
    tokio::spawn(async move {
        loop {
            tokio::time::sleep(Duration::from_secs(5)).await;
            kept.run_upkeep();
        }
    });
    Ok(Arc::new(move || handle.render()))
}
