//! The listening end.

mod accept;
mod admin;
mod guard;
mod listener;
mod movable;
mod socket;
mod trunk;
mod wakes;
mod wire;

pub use accept::{PLAY_SERVICE, play_routes, read_hello, refuse};
pub use admin::{Health, Metrics, admin_routes, public_routes};
pub use guard::{bearer_token, behind_secret, refusal};
pub use listener::{ListenError, Listener, Peer, Tls};
pub use socket::upgrade;
pub use trunk::{Reader as TrunkReader, Trunk, dial_trunk, trunk_routes};
pub use wakes::Wakes;
