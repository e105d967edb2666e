//! What a node keeps for the console: its last five minutes, and its scripts' latest errors.

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use outrigger_proto as pb;
use parking_lot::Mutex;

/// Five minutes, and the seconds that are not yet shown.
const MAX_SAMPLES: usize = 310;
const MAX_ERRORS: usize = 50;
const MAX_ERROR_BYTES: usize = 4 << 10;

#[derive(Default)]
pub struct Recent {
    samples: Mutex<BTreeMap<u64, pb::Sample>>,
    /// The latest is last.
    errors: Mutex<VecDeque<pb::ScriptError>>,
}

/// One server's bytes since its last sample, and that sample.
#[derive(Default)]
pub struct Traffic {
    pub sent: AtomicU64,
    pub received: AtomicU64,
    last: Mutex<pb::Sample>,
}

/// Adds up one server's ticks for the second that it is in.
#[derive(Default)]
pub struct SampleRecorder(pb::Sample);

impl SampleRecorder {
    pub fn record(&mut self, recent: &Recent, traffic: &Traffic, took: Duration) {
        let (second, took) = (unix_seconds(), took.as_secs_f64() * 1e3);
        if second != self.0.second && self.0.ticks > 0 {
            let [bytes_sent, bytes_received] =
                [&traffic.sent, &traffic.received].map(|bytes| bytes.swap(0, Ordering::Relaxed));
            let whole = pb::Sample { bytes_sent, bytes_received, ..std::mem::take(&mut self.0) };
            recent.add(&whole);
            *traffic.last.lock() = whole;
        }
        self.0.add(&pb::Sample {
            second,
            ticks: 1,
            total_tick_ms: took,
            slowest_tick_ms: took,
            ..Default::default()
        });
    }
}

impl Traffic {
    pub fn mean_tick_ms(&self) -> f64 {
        self.last.lock().mean_tick_ms()
    }
}

impl Recent {
    pub fn add(&self, sample: &pb::Sample) {
        let mut samples = self.samples.lock();
        samples.entry(sample.second).or_default().add(sample);
        if samples.len() > MAX_SAMPLES {
            samples.pop_first();
        }
    }

    /// Servers may yet add to the last two.
    pub fn samples(&self, since: u64) -> Vec<pb::Sample> {
        self.samples.lock().range(since..).map(|(_, it)| *it).collect()
    }

    pub fn errors(&self) -> Vec<pb::ScriptError> {
        self.errors.lock().iter().cloned().collect()
    }

    /// One that repeats is counted, so that it does not push the others out.
    pub fn add_error(&self, server_id: &str, text: &str) {
        let kept = &text[..text.floor_char_boundary(MAX_ERROR_BYTES)];
        let text = format!("{kept}{}", if kept.len() < text.len() { "…" } else { "" });
        let (mut errors, at) = (self.errors.lock(), unix_seconds());
        let earlier = errors.iter().rposition(|it| it.server_id == server_id && it.text == text);
        let new = || pb::ScriptError {
            server_id: server_id.to_owned(),
            text,
            count: 0,
            at,
            first_at: at,
        };
        let error = earlier.and_then(|index| errors.remove(index)).unwrap_or_else(new);
        errors.push_back(pb::ScriptError { count: error.count + 1, at, ..error });
        if errors.len() > MAX_ERRORS {
            errors.pop_front();
        }
    }
}

pub fn unix_seconds() -> u64 {
    std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}
