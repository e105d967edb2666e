//! The `outrigger` binary and real Redis servers, as processes on loopback.

mod broker;
mod commands;
mod deploy;
mod drain;
mod explaining;
mod folders;
pub mod harness;
mod headless;
mod health;
mod hostile;
mod load;
mod logins;
mod membership;
mod operations;
mod playing;
mod promptness;
mod proxies;
mod public_keys;
mod resume;
mod routing;
mod services;
mod slow_links;
mod starting;
mod store;
mod testing;
mod tooling;
mod transfer;
