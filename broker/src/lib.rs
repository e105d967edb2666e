//! Relays topics between a fleet's servers over Redis pub/sub, and keeps the fleet's [`Directory`].
//!
//! Each server has an [`Endpoint`]. Between two of them, a topic's messages are neither lost, repeated
//! nor reordered, unless the listener is handed a [`Delivery::Gap`]; `docs/broker.md` has the limits.
//!
//! `lane` sees to that as a state machine with no I/O. `driver` runs one against a backend,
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
pub use broker::{Broker, Unflushed};
pub use directory::{Claim, Directory, Lease};
pub use endpoint::{Delivery, Endpoint};
pub use lane::weight;
pub use redis::{BadUrl, RedisUrl};

/// A topic's name. No character in it is special.
pub type Topic = std::sync::Arc<str>;
