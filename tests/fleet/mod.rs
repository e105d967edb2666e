//! The `outrigger` binary and real Redis servers, as processes on loopback.

mod broker;
mod commands;
mod deploy;
mod drain;
mod harness;
mod hostile;
mod load;
mod logins;
mod membership;
mod operations;
mod playing;
mod resume;
mod routing;
mod store;
mod tooling;
mod transfer;
