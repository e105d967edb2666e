//! Scripts that have ended, kept until the store has all that they left unsaved.
//!
//! Their VM has to stay, since an `update` that loses to another server runs its function again.

use std::time::Duration;

use outrigger_runtime::{Clock, Server};
use outrigger_store::StoreLink;

use crate::services::Services;

/// How often they are attended to, once their server has stopped ticking.
pub const SAVING_INTERVAL: Duration = Duration::from_millis(20);

#[derive(Default)]
pub struct Saving(Vec<(Server, StoreLink)>);

impl Saving {
    /// With no store, there is nothing to wait for.
    pub fn add(&mut self, runtime: Server, store: Option<StoreLink>) {
        self.0.extend(store.map(|store| (runtime, store)));
    }

    pub fn is_done(&self) -> bool {
        self.0.is_empty()
    }

    pub fn advance(&mut self, services: &Services, server_id: &str, clock: Clock) {
        self.0.retain_mut(|(runtime, store)| {
            store.events().for_each(|event| runtime.hear_store(event));
            let output = runtime.end(clock);
            store.send(
                output.requests.into_iter().filter_map(|(call, it)| it.for_store(call)).collect(),
            );
            services.report(server_id, output.report);
            !runtime.has_saved()
        });
    }
}
