//! The fleet's revoked keys. Gateways pass them to each other through nodes, which keep them in the database.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use outrigger_proto as pb;
use outrigger_store::Database;
use parking_lot::Mutex;
use tokio::time::timeout;

/// How long a gateway is kept waiting for the database. It asks again anyway.
const PATIENCE: Duration = Duration::from_millis(500);
/// How often the database is read, however many gateways ask, and for how long a reading counts.
const READ_INTERVAL: Duration = Duration::from_secs(1);
const FRESH_TIME: Duration = Duration::from_secs(5);

pub struct Revocations {
    fleet: String,
    database: Option<Arc<Database>>,
    state: Mutex<State>,
    /// It is locked while the database is being asked.
    asking: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct State {
    known: pb::Revocations,
    /// What the database had, and when it was asked.
    saved: BTreeMap<String, u64>,
    asked: Option<Instant>,
}

impl State {
    fn is_saved_within(&self, time: Duration) -> bool {
        self.saved == self.known.until_ms && self.asked.is_some_and(|at| at.elapsed() < time)
    }
}

impl Revocations {
    pub fn new(fleet: String, database: Option<Arc<Database>>) -> Arc<Self> {
        let known = pb::Revocations { complete_since_ms: u64::MAX, ..Default::default() };
        let state = State { known, ..State::default() }.into();
        Arc::new(Self { fleet, database, state, asking: Default::default() })
    }

    pub async fn share(self: &Arc<Self>, heard: pb::Revocations) -> pb::SharedRevocations {
        self.state.lock().known.merge(heard);
        let _ = timeout(PATIENCE, tokio::spawn(self.clone().save())).await;
        let state = self.state.lock();
        let (has_store, is_saved) = (self.database.is_some(), state.is_saved_within(FRESH_TIME));
        let mut all = state.known.clone();
        // Where there is a database, only that can vouch for the list. This node may have been paused.
        if has_store {
            all.complete_since_ms = if is_saved { 0 } else { u64::MAX };
        }
        pb::SharedRevocations { all: Some(all), has_store, is_saved }
    }

    async fn save(self: Arc<Self>) {
        let (Some(database), Ok(_asking)) = (&self.database, self.asking.try_lock()) else {
            return;
        };
        let (asked, unsaved) = {
            let state = self.state.lock();
            if state.is_saved_within(READ_INTERVAL) {
                return;
            }
            let mut unsaved = state.known.until_ms.clone();
            unsaved.retain(|name, until| state.saved.get(name) != Some(until));
            (Some(Instant::now()), unsaved)
        };
        if let Ok(saved) = database.revoked_keys(&self.fleet, &unsaved).await {
            let state = &mut *self.state.lock();
            state
                .known
                .merge(pb::Revocations { until_ms: saved.clone(), complete_since_ms: u64::MAX });
            (state.saved, state.asked) = (saved, asked);
        }
    }
}
