//! The runtime on a virtual clock, with no sockets.

mod budget;
mod definitions;
mod hostile;
mod lifetimes;
mod manual;
mod rate;
mod rig;
mod starting;
pub mod store;
mod topics;

pub use rig::*;
