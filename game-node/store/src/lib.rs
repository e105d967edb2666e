//! Keeps a game's saved data in SQLite or PostgreSQL, with the same queries for both.
//!
//! From the top down: `handle` runs a node's keeper and gives each server a way to it, `database`
//! and `committing` carry out the keeper's operations, `queries` has the SQL of each, and `pool` sends
//! it. Of the project, this crate depends only on `store-core`.

mod backend;
mod committing;
mod connection;
mod culprits;
mod database;
mod handle;
mod migrate;
mod pool;
mod queries;
mod script;
mod staff;
mod url;

pub use database::{Database, StoreError};
pub use handle::{Store, StoreHandle, Unsaved};
pub use url::{BadUrl, StoreUrl};
