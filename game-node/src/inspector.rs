//! What a node keeps for the load tests that are under way. With none, a tick only reads a flag.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use outrigger_broker::Endpoint;
use outrigger_proto as pb;
use outrigger_runtime::QueueEvent;
use parking_lot::Mutex;

#[derive(Default)]
pub struct Inspector {
    /// The tests, by name.
    tests: Mutex<HashMap<String, LoadTest>>,
    has_runs: AtomicBool,
}

pub struct LoadTest {
    pub asked: Instant,
    pub is_probing: bool,
    pub endpoint: Endpoint,
    pub found: pb::Inspection,
}

impl Inspector {
    pub fn with_tests<T>(&self, use_them: impl FnOnce(&mut HashMap<String, LoadTest>) -> T) -> T {
        let mut tests = self.tests.lock();
        let result = use_them(&mut tests);
        self.has_runs.store(!tests.is_empty(), Ordering::Relaxed);
        result
    }

    /// `first` is one of them, if it was logged.
    pub fn record_errors(&self, count: u64, first: &str) {
        self.record(|found| {
            found.script_errors += count;
            if found.first_script_error.is_empty() {
                found.first_script_error = format!("{first:.1000}");
            }
        });
    }

    pub fn record_tick(&self, took: Duration) {
        self.record(|found| {
            found.tick_micros.push(took.as_micros().try_into().unwrap_or(u32::MAX))
        });
    }

    pub fn record_queue(&self, news: &QueueEvent) {
        self.record(|found| match news {
            QueueEvent::Waiting { longest: waited, .. } | QueueEvent::Ended { waited, .. } => {
                found.longest_wait_ms = found.longest_wait_ms.max(Some(waited.as_millis() as u64));
            }
            QueueEvent::Matched { players, server, since, at } => {
                found.matched.push(pb::MatchedTicket {
                    player_ids: players.clone(),
                    server_id: server.clone(),
                    made_ms: since.as_millis() as u64,
                    matched_ms: at.as_millis() as u64,
                })
            }
        });
    }

    fn record(&self, note: impl Fn(&mut pb::Inspection)) {
        if self.has_runs.load(Ordering::Relaxed) {
            self.tests.lock().values_mut().for_each(|run| note(&mut run.found));
        }
    }
}
