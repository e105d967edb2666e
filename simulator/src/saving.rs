//! Drives one node's keeper against the database in memory.

use std::collections::VecDeque;
use std::time::Duration;

use outrigger_node_core::{self as node, Run};
use outrigger_store_core::{
    Call, HandleId, Input, JobId, Keeper, KeeperId, MemoryDatabase, Operation, Output, Request,
};

/// As many as a real node has under way.
const MAX_JOBS: usize = 6;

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
    /// When the database last answered.
    pub answered: Duration,
}

impl Saving {
    pub fn new(id: KeeperId) -> Self {
        Self { keeper: Keeper::new(id, MAX_JOBS), jobs: VecDeque::new(), answered: Duration::ZERO }
    }

    pub fn request(&mut self, Run(run): Run, requests: Vec<(Call, Request)>, now: Duration) {
        self.keeper.handle(Input::Requests(HandleId(run.into()), requests), now);
    }

    pub fn close(&mut self, Run(run): Run, now: Duration) {
        self.keeper.handle(Input::Closed(HandleId(run.into())), now);
    }

    pub fn is_finished(&self) -> bool {
        self.keeper.is_finished()
    }

    /// The next thing that the server is to be told.
    pub fn poll(&mut self, database: &mut Database, now: Duration) -> Option<node::Input> {
        loop {
            match self.keeper.poll_output(now) {
                Some(Output::Tell(HandleId(run), event)) => {
                    return Some(node::Input::Store(Run(run as u32), event));
                }
                Some(Output::Run(job, operation)) => self.jobs.push_back((now, job, operation)),
                Some(Output::SessionsLost(_)) => {}
                None => {
                    let (_, job, operation) =
                        self.jobs.pop_front_if(|job| now >= job.0 + database.delay)?;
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
