//! A headless player.
//!
//! A [`Connection`] joins a fleet and stays in it: it resumes after a dropped link, follows
//! transfers, and joins another server if its own dies. [`play`] runs the game's client scripts over
//! one. This crate depends on `runtime` and `transport`, and on neither the gateway nor the node.

mod connection;
mod joiner;
mod player;
mod stay;

pub use connection::{ClientError, Connection, Event};
pub use joiner::{JoinOptions, Traffic};
pub use player::{Observer, play};
