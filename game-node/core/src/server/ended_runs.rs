//! Scripts that have ended, kept until the store has all that they left unsaved.
//!
//! Their VM has to stay, since an `update` that loses to another server runs its function again.

use std::collections::{BTreeMap, VecDeque};

use outrigger_runtime::{Clock, Server};
use outrigger_store_core::Event;

use super::protocol::Output;
use crate::calls::Run;

#[derive(Default)]
pub struct EndedRuns(BTreeMap<Run, Server>);

impl EndedRuns {
    pub fn add(&mut self, run: Run, runtime: Server) {
        self.0.insert(run, runtime);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn hear(&mut self, run: Run, event: Event) {
        self.0.entry(run).and_modify(|runtime| runtime.hear_store(event));
    }

    pub fn advance(&mut self, clock: Clock, outputs: &mut VecDeque<Output>) {
        self.0.retain(|&run, runtime| {
            let tick = runtime.end(clock);
            let requests = tick.requests.into_iter().filter_map(|(call, it)| it.for_store(call));
            outputs.extend([Output::Store(run, requests.collect()), Output::Report(tick.report)]);
            outputs.extend(runtime.has_saved().then_some(Output::StoreClosed(run)));
            !runtime.has_saved()
        });
    }
}
