//! Saved data on a virtual clock: real servers and keepers, over a model of the database.
//! `fleet/store` checks that model against the real ones.

mod economy;
mod mail;
mod sessions;
mod values;
mod world;
mod writes;

pub use world::World;

pub fn key(store: &str, key: &str) -> outrigger_store_core::Key {
    outrigger_store_core::Key { store: store.to_owned(), key: key.to_owned() }
}
