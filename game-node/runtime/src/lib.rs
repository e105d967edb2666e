//! Runs a game's Luau scripts, as a [`Server`] or as a [`Client`].
//!
//! Inputs and the time go in, and each tick's outputs come out: this crate does no I/O, and uses
//! neither tokio nor tonic. It is the only one that knows mlua.
//!
//! Each module keeps its state as app data of the VM (see `vm::state`), and others reach that state
//! through the module's functions. No borrow of it is held while a script runs.

mod client;
mod events;
mod game;
mod game_object;
mod instances;
mod output;
mod players;
mod remotes;
mod scripts;
mod server;
mod side;
mod store;
mod tasks;
mod tick;
mod topics;
mod values;
mod vm;

pub use client::{Client, ClientTick};
pub use game::{Game, Limits, Place, SyntaxError, is_for_clients};
pub use output::{DropReason, Log, Report};
pub use players::Parting;
pub use server::fleet::{FleetAnswer, FleetCall, FleetRequest};
pub use server::{Admission, Server, ServerConfig, ServerTick, SessionId};
pub use server::{Condition, StartUp};
pub use side::Fault;
pub use tick::Clock;
pub use topics::{PublishRoom, TopicChanges, check_message};
pub use vm::STACK_BYTES;
pub use vm::thread_cpu_time;

/// The script API, for editors and type checkers.
pub const TYPE_DEFINITIONS: &str = include_str!("../outrigger.d.luau");

/// An error of this kind reaches a script as a plain string.
type Result<T, E = mlua::Error> = std::result::Result<T, E>;
