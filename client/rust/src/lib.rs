//! A headless player: `outrigger-client-core`, driven with tokio and sockets.
//!
//! A [`Connection`] joins a fleet and stays in it, and a [`Game`] mirrors what it hears. With the `luau`
//! feature, `play` runs the game's client scripts instead. It has none of a server's code.

mod connection;
mod driver;
mod options;
#[cfg(feature = "luau")]
mod player;
mod seat;

pub use connection::Connection;
pub use options::{JoinOptions, Traffic};
pub use outrigger_client_core::{CallId, ClientError, Event, Game, Heard, SendError, Undelivered};
#[cfg(feature = "luau")]
pub use outrigger_runtime::{Report, STACK_BYTES};
#[cfg(feature = "luau")]
pub use player::{Observer, PlayerLocation, play};
pub use seat::list_servers;
