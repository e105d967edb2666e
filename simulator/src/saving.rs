//! Drives one node's keeper against the database in memory.

use std::collections::VecDeque;
use std::time::Duration;

use outrigger_node_core::{self as node, Run};
use outrigger_store_core::{
    Call, Event, HandleId, Input, JobId, Keeper, KeeperId, MAX_JOBS, MemoryDatabase, Operation,
    Output, Request,
};

#[derive(Default)]
pub struct Database {
    pub tables: MemoryDatabase,
    /// How long each operation takes.
    pub delay: Duration,
}

pub struct Saving {
    keeper: Keeper,
    /// Each with when it began.
    jobs: VecDeque<(Duration, JobId, Operation)>,
    events: Vec<(HandleId, Event)>,
    /// When the database last answered.
    pub answered: Duration,
}

/// Who has a handle on the keeper.
#[derive(Clone, Copy)]
pub enum Holder {
    Server(Run),
    Services,
}

const SERVICES: HandleId = HandleId(u64::MAX);

impl Holder {
    fn handle(self) -> HandleId {
        if let Self::Server(Run(run)) = self { HandleId(run.into()) } else { SERVICES }
    }
}

impl Saving {
    pub fn new(id: KeeperId) -> Self {
        let (jobs, events, answered) = Default::default();
        Self { keeper: Keeper::new(id, MAX_JOBS), jobs, events, answered }
    }

    pub fn request(&mut self, holder: Holder, requests: Vec<(Call, Request)>, now: Duration) {
        self.keeper.handle(Input::Requests(holder.handle(), requests), now);
    }

    pub fn close(&mut self, holder: Holder, now: Duration) {
        self.keeper.handle(Input::Closed(holder.handle()), now);
    }

    pub fn is_finished(&self) -> bool {
        self.keeper.is_finished()
    }

    /// What the server is to be told.
    pub fn take_for_server(&mut self, database: &mut Database, now: Duration) -> Vec<node::Input> {
        self.advance(database, now);
        let events = self.events.extract_if(.., |(handle, _)| *handle != SERVICES);
        events.map(|(HandleId(run), event)| node::Input::Store(Run(run as u32), event)).collect()
    }

    pub fn take_for_services(&mut self, database: &mut Database, now: Duration) -> Vec<Event> {
        self.advance(database, now);
        self.events
            .extract_if(.., |(handle, _)| *handle == SERVICES)
            .map(|(_, event)| event)
            .collect()
    }

    fn advance(&mut self, database: &mut Database, now: Duration) {
        loop {
            match self.keeper.poll_output(now) {
                Some(Output::Tell(handle, event)) => self.events.push((handle, event)),
                Some(Output::Run(job, operation)) => self.jobs.push_back((now, job, operation)),
                Some(Output::SessionsLost(_)) => {}
                None => {
                    let Some((_, job, operation)) =
                        self.jobs.pop_front_if(|job| now >= job.0 + database.delay)
                    else {
                        return;
                    };
                    self.answered = now;
                    self.keeper.handle(
                        Input::Finished(job, Ok(database.tables.execute(&operation, now))),
                        now,
                    );
                }
            }
        }
    }
}
