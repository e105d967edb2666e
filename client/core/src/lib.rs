//! What a player's client decides, with no I/O and no Luau.
//!
//! A [`Client`] joins a fleet and stays in it: it resumes after a dropped link, follows transfers, and
//! joins another server if its own dies. It gives whole ticks, which a [`Game`] turns into a mirror,
//! messages and the answers to calls. The TypeScript client follows the same rules. Of tonic, this
//! crate uses only `Status`.

mod client;
mod game;
mod joining;
mod receipts;
mod visit;

pub use client::{Client, ClientError, Event, Input, Output, Route};
pub use game::{CallId, Game, Heard, SendError};
pub use joining::PATIENCE;
pub use receipts::{Receipts, Undelivered};
