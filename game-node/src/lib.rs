//! Loads a game and hosts its servers.
//!
//! Each server ticks on a thread of its own (`host`), around a `runtime::Server`. Each player has a
//! task (`session`) that moves frames between a link and that thread. Gateways reserve `seats`
//! through `rpc`, and `uplink` keeps them told. A node knows gateways only through `proto`.

mod host;
mod hosted;
mod inspector;
mod loader;
mod meters;
mod node;
mod overview;
mod repeats;
mod rpc;
mod seats;
mod servers;
mod services;
mod session;
mod uplink;

pub use host::Pace;
pub use loader::{LoadError, LoadedGame, PlaceSettings, check, is_other_file, load, load_script};
pub use node::{Node, NodeConfig, NodeError, Output};
pub use servers::Capacity;
