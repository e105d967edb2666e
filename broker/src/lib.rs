//! Relays topics between a fleet's servers over Redis pub/sub, and keeps the fleet's [`Directory`].
//!
//! Each server has an [`Endpoint`]. Between two of them, a topic's messages are neither lost, repeated
//! nor reordered, unless the listener is handed a [`Delivery::Gap`]; `docs/broker.md` has the limits.
//!
//! `lane` sees to that as a state machine with no I/O, and `relay` fills inboxes from one. `driver`
//! runs that against a backend, `redis` or `memory`, and `simulated` on a virtual clock.
//! This is the only crate that connects to Redis, and it depends on no other
//! crate of Outrigger's.

mod backend;
mod broker;
mod connection;
mod directory;
mod driver;
mod inbox;
mod lane;
mod memory;
mod redis;
mod relay;
mod simulated;
mod trial;

pub use backend::Backend;
pub use broker::{Broker, Endpoint, FLUSH_TIME, Unflushed};
pub use connection::Unavailable;
pub use directory::{
    Changes, Claim, Directory, FEED_PAGE, FEED_TIME, FeedContent, FeedEntry, Note,
};
pub use inbox::Delivery;
pub use lane::weight;
pub use redis::{BadUrl, RedisUrl};
pub use simulated::SimulatedRedis;

/// A topic's name. No character in it is special.
pub type Topic = std::sync::Arc<str>;
