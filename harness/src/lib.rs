//! Starts a fleet as child processes on loopback, for `outrigger load`, the benchmarks and the tests.
//!
//! Each process is killed when it is dropped. This crate knows the fleet only from outside.

mod fleet;
mod part;
mod postgres;
mod process;
mod redis;
mod waiting;

pub use fleet::{Fleet, Setup};
pub use part::{Part, http};
pub use postgres::Postgres;
pub use process::Process;
pub use redis::Redis;
pub use rustix::process::Signal;
pub use waiting::{HarnessError, PATIENCE, free_port, wait_for, wait_until};
