//! The rules of saved data, with no I/O and no Luau.
//!
//! A server makes [`Request`]s. Its node's [`Keeper`] turns those of all its servers into
//! [`Operation`]s, each of which is one round trip to the database, and keeps the node's leases.
//! Of the project, this crate depends only on `storable`.

mod keeper;
mod memory;
mod operations;
mod requests;

pub use keeper::{HandleId, Input, JobId, Keeper, Output};
pub use memory::{LeaseRow, MemoryDatabase};
pub use operations::{Fault, Grants, KeeperId, LEASE_TIME, Operation, Outcome, Turn};
pub use requests::{
    Answer, Call, Commit, Event, Expected, Failure, Fence, Key, Lease, Letter, MAILBOX_SIZE,
    MailId, MailQuery, Obstacle, OutgoingLetter, Refusal, Request, Write,
};
