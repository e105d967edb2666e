//! Every test that needs more than one crate.
//!
//! `sim` runs servers and clients on a virtual clock, with no sockets. `fleet` runs the `outrigger`
//! binary and real Redis servers as processes.

mod fleet;
mod history;
mod sim;
