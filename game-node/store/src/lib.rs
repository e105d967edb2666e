//! Keeps a game's saved data in SQLite or PostgreSQL, with the same queries for both.
//!
//! `database` connects and migrates, `entries` reads and writes single keys, and `locks` has the
//! transactions of sessions. Each server has a [`StoreLink`], whose `keeper` holds its locks. Of the
//! project, this crate depends only on the requests that `runtime` defines.

mod database;
mod entries;
mod keeper;
mod link;
mod locks;
mod url;

pub use database::{Database, StoreError};
pub use link::{Store, StoreLink, Unsaved};
pub use url::{BadUrl, StoreUrl};
