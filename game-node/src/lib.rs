//! Loads a game, and drives the cores of its servers with threads and sockets.
//!
//! Each server has a `thread`, which also reads and writes its players' `links`. The node's services
//! have another, in `host`. Gateways reserve seats through `rpc`, and `uplink` keeps them told. What is to be
//! done is decided in `outrigger-node-core`. A node knows gateways only through `proto`.

mod backend;
mod changes;
mod facilities;
mod gateways;
mod handle;
mod handshake;
mod history;
mod host;
mod inspector;
mod links;
mod loader;
mod memory;
mod meters;
mod node;
mod overview;
mod post;
mod probes;
mod queues;
mod recent;
mod repeats;
mod reporter;
mod revocations;
mod rpc;
mod saved_data;
mod servers;
mod thread;
mod topics;
mod uplink;
mod visit_link;
mod web;

pub use facilities::{LogSink, LogSource};
pub use loader::{
    Exposure, LoadError, check, edit, load, load_script, load_tests, may_matter, with_secrets,
};
pub use node::{Capacity, Node, NodeConfig, NodeError};
pub use outrigger_node_core::{LoadedGame, Pace, PlaceSettings};
pub use post::PostOffice;
pub use topics::{Topics, publish};
pub use uplink::HEARTBEAT;
