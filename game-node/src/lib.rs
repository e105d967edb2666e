//! Loads a game, and drives the cores of its servers with threads and sockets.
//!
//! Each server has a `thread`, which also reads and writes its players' `links`. Gateways reserve seats through `rpc`, and `uplink` keeps them told. What is to be
//! done is decided in `outrigger-node-core`. A node knows gateways only through `proto`.

mod changes;
mod gateways;
mod handle;
mod handshake;
mod history;
mod inspector;
mod links;
mod loader;
mod memory;
mod meters;
mod node;
mod overview;
mod probes;
mod recent;
mod repeats;
mod reporter;
mod rpc;
mod servers;
mod services;
mod thread;
mod topics;
mod uplink;
mod visit_link;

pub use loader::{Exposure, LoadError, check, edit, load, load_script, load_tests, may_matter};
pub use node::{Capacity, Node, NodeConfig, NodeError};
pub use outrigger_node_core::{LoadedGame, Pace, PlaceSettings};
pub use services::{LogSink, LogSource};
pub use topics::Topics;
