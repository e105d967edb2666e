//! Relays topics between a fleet's servers over Redis pub/sub, and keeps the fleet's [`Directory`].
//!
//! # The promise
//!
//! An [`Endpoint`] hears what each other endpoint publishes on its topics exactly once, in order for
//! each publisher and topic. That holds through outages of up to 60 seconds, even if Redis comes
//! back empty. Where messages may be lost for good, it hears a [`Delivery::Gap`].
//!
//! `lane` keeps that promise as a state machine with no I/O. `driver` runs one against a backend,
//! `redis` or `memory`. This is the only crate that connects to Redis, and it depends on no other
//! crate of Outrigger's.

mod backend;
mod broker;
mod directory;
mod driver;
mod endpoint;
mod lane;
mod memory;
mod redis;

pub use backend::{Backend, Unavailable};
pub use broker::Broker;
pub use directory::{Claim, Directory, Lease};
pub use endpoint::{Delivery, Endpoint};
pub use redis::{BadUrl, RedisUrl};

/// A topic's name. No character in it is special.
pub type Topic = std::sync::Arc<str>;
