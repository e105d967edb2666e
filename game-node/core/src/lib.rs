//! All that a node decides, as state machines with no I/O.
//!
//! A [`ServerTable`] decides which servers there are and where players get seats. Each server is a
//! [`ServerCore`], and each player's connection a [`Visit`]. A [`HostCore`] runs the node's share of the
//! services. They take inputs and the time, and give
//! outputs and their next deadline. The node drives them with threads and sockets, and the simulator
//! on a virtual clock. Of tonic, this crate uses only `Status`.

mod backend;
mod calls;
mod exchange;
mod fleet;
mod host;
mod lifecycle;
mod listing;
mod schedule;
mod seats;
mod server;
mod settings;
mod slow_ticks;
mod table;
mod visit;
mod vitals;

pub use backend::{BackendCore, BackendOutput};
pub use calls::{CallKey, Run};
pub use exchange::{PostInput, PostRoom};
pub use fleet::{Gateway, answer_fleet_call, open_private_server};
pub use host::{HostCore, HostFigures, HostInput, HostOutput, PUBLISHER, StaffReply, StaffRequest};
pub use lifecycle::{CLOSING_TIME, Pace};
pub use listing::{Change, Listing, Phase, Purpose};
pub use schedule::Schedule;
pub use seats::Reservation;
pub use server::{Input, MoveId, Output, ServerCore, ServerOptions};
pub use settings::{LoadedGame, PlaceSettings};
pub use table::{Capacity, Launch, START_WAIT, ServerTable, TableOutput};
pub use visit::{Stamped, Timeout, Visit};
