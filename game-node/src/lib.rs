//! Loads a game, and drives the cores of its servers with threads and sockets.
//!
//! Each server has a `thread`, and each player a task (`visit_task`) that moves frames between a link
//! and that thread. Gateways reserve seats through `rpc`, and `uplink` keeps them told. What is to be
//! done is decided in `outrigger-node-core`. A node knows gateways only through `proto`.

mod changes;
mod gateways;
mod handle;
mod handshake;
mod history;
mod inspector;
mod loader;
mod memory;
mod meters;
mod node;
mod overview;
mod probes;
mod read_budget;
mod recent;
mod repeats;
mod reporter;
mod rpc;
mod servers;
mod services;
mod thread;
mod topics;
mod uplink;
mod visit_task;

pub use loader::{Exposure, LoadError, check, edit, load, load_script, load_tests, may_matter};
pub use node::{Capacity, Node, NodeConfig, NodeError};
pub use outrigger_node_core::{LoadedGame, Pace, PlaceSettings};
pub use services::{LogSink, LogSource};
pub use topics::Topics;
