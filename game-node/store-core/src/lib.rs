//! The rules of saved data, with no I/O and no Luau.
//!
//! A server makes [`Request`]s. Its node's [`Keeper`] turns those of all its servers into
//! [`Operation`]s, each of which is one round trip to the database, and keeps the node's leases.
//! Of the project, this crate depends only on `storable`.

mod boards;
mod keeper;
mod memory;
mod names;
mod operations;
mod queries;
mod requests;
mod services;

pub use boards::{
    Board, BoardChange, BoardEdit, BoardPlan, BoardSummary, MAX_SCORE, Mode, Order, RankedRow,
    Submission, Window,
};
pub use keeper::{HandleId, Input, JobId, Keeper, Output};
pub use memory::{LeaseRow, MemoryDatabase};
pub use names::{Fence, Key, Lease};
pub use operations::{Fault, Grants, KeeperId, LEASE_TIME, Operation, Outcome, Turn};
pub use queries::{Found, PAGE, Query, SHOWN_TIMERS};
pub use requests::{
    Answer, Call, Commit, Event, Expected, Failure, Letter, MAILBOX_SIZE, MailId, MailQuery,
    Obstacle, OutgoingLetter, Refusal, Request, Write,
};
pub use services::{
    KeyChanges, PARTITIONS, Partition, Recalled, Recorded, Refund, ServiceCallId, ServiceChanges,
    ServiceKey, Standing, Survey, Timer, TimerPosition, Willingness,
};

/// How many operations a node has under way. With one for renewals and one for mail, it has five connections.
pub const MAX_JOBS: usize = 3;
/// How long a node that is closing waits for its saves to make progress.
pub const SAVING_TIME: std::time::Duration = std::time::Duration::from_secs(30);
