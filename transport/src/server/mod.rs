//! The listening end.

mod accept;
mod admin;
mod guard;
mod listener;
mod socket;
mod wire;

pub use accept::{PLAY_SERVICE, play_routes, read_hello, refuse};
pub use admin::{Health, Metrics, admin_routes, public_routes};
pub use guard::require_secret;
pub use listener::{ListenError, Listener, Peer, Tls};
pub use socket::upgrade;
