//! The runtime on a virtual clock, with no sockets.

mod budget;
mod core;
mod definitions;
mod hostile;
mod lifetimes;
mod manual;
mod rate;
mod rig;
mod services;
mod starting;
mod stock;
pub mod store;
mod topics;

pub use rig::*;
