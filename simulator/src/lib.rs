//! Runs a game's tests against a whole fleet in one process, on a virtual clock and with no socket.
//!
//! It drives what a real fleet runs: the cores of nodes, servers, visits and clients, a gateway's
//! placement, the broker's lanes and the store's keeper. It stands in for links, Redis, the database,
//! and the calls by which nodes report, log players in and find them. Time moves a tick at a time, and everything takes its turn in a fixed order, so a seed
//! repeats a run.
//!
//! It may depend on any crate that a fleet is made of. The modules are listed from the bottom up, and each uses only those before it.

mod clock;
mod journal;
mod pipe;
mod web;

mod cluster;
mod gateway;
mod saving;

mod player;
mod server;

mod fleet;

mod commands;
mod run;

pub use run::{Verdict, is_test, run_test};
