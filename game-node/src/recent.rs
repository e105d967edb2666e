//! What a node keeps for the console: its last five minutes, and its scripts' latest errors.

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use outrigger_proto as pb;
use parking_lot::Mutex;

const MAX_SAMPLES: usize = 300;
const MAX_ERRORS: usize = 50;
const MAX_ERROR_BYTES: usize = 4 << 10;
/// By then even a server with one tick a second has handed that second in.
const SETTLED_SECONDS: u64 = 2;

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
    pub fn record(&mut self, recent: &Recent, traffic: &Traffic, took: Duration, players: usize) {
        let (second, took) = (unix_seconds(), took.as_secs_f64() * 1e3);
        if second != self.0.second && self.0.ticks > 0 {
            let [bytes_sent, bytes_received] =
                [&traffic.sent, &traffic.received].map(|bytes| bytes.swap(0, Ordering::Relaxed));
            let whole = pb::Sample { bytes_sent, bytes_received, ..std::mem::take(&mut self.0) };
            let mut samples = recent.samples.lock();
            samples.entry(whole.second).or_default().add(&whole);
            if samples.len() > MAX_SAMPLES {
                samples.pop_first();
            }
            *traffic.last.lock() = whole;
        }
        self.0.add(&pb::Sample {
            second,
            ticks: 1,
            total_tick_ms: took,
            slowest_tick_ms: took,
            ..Default::default()
        });
        self.0.players = players as u32;
    }
}

impl Traffic {
    pub fn mean_tick_ms(&self) -> f64 {
        self.last.lock().mean_tick_ms()
    }
}

impl Recent {
    /// The seconds from `since` on that no server will add to.
    pub fn samples(&self, since: u64) -> Vec<pb::Sample> {
        let settled = unix_seconds().saturating_sub(SETTLED_SECONDS);
        self.samples
            .lock()
            .range(since..)
            .map(|(_, it)| *it)
            .take_while(|it| it.second <= settled)
            .collect()
    }

    pub fn errors(&self) -> Vec<pb::ScriptError> {
        self.errors.lock().iter().cloned().collect()
    }

    /// One that repeats is counted, so that it does not push the others out.
    pub fn add_error(&self, server_id: &str, text: &str) {
        let (text, mut errors) =
            (&text[..text.floor_char_boundary(MAX_ERROR_BYTES)], self.errors.lock());
        let earlier = errors.iter().rposition(|it| it.server_id == server_id && it.text == text);
        let count = 1 + earlier.and_then(|index| errors.remove(index)).map_or(0, |it| it.count);
        let (server_id, text) = (server_id.to_owned(), text.to_owned());
        errors.push_back(pb::ScriptError { server_id, text, count, at: unix_seconds() });
        if errors.len() > MAX_ERRORS {
            errors.pop_front();
        }
    }
}

fn unix_seconds() -> u64 {
    std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}
