//! Saved data on a virtual clock: real servers and keepers, over a model of the database.
//! `fleet/store` checks that model against the real ones.

pub mod database;
mod economy;
mod mail;
mod sessions;
mod values;
mod world;
mod writes;

pub use world::World;
