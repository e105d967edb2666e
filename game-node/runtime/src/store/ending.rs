//! What a session's object remembers, so that a late `release` can tell whether its data was saved.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use bytes::Bytes;
use mlua::AnyUserData;

use super::protocol::LOST;
use crate::Result;
use crate::vm::refuse;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct StoreSessionId(pub u64);

/// Its user value is the data.
#[derive(Clone, Copy)]
pub struct SessionObject {
    pub id: StoreSessionId,
    /// The server's count of losses when it began. No save of it is made after that has changed.
    losses: u64,
    /// Of the data that it ended with.
    last_hash: Option<u64>,
    is_confirmed: bool,
}

impl SessionObject {
    pub fn new(id: StoreSessionId, losses: u64) -> Self {
        Self { id, losses, last_hash: None, is_confirmed: false }
    }

    /// For one that has ended: whether `data` is saved, or else is on its way. It is an error if neither.
    pub fn is_saved(&self, data: &Option<Bytes>, losses: u64) -> Result<bool> {
        if !self.is_confirmed && self.losses != losses {
            return refuse!("{LOST}");
        }
        if self.last_hash.is_some_and(|last| last != hash(data)) {
            return refuse!("the session had ended already, so its latest changes are not saved");
        }
        Ok(self.is_confirmed)
    }
}

pub fn note_last_data(object: &AnyUserData, data: &Option<Bytes>) {
    if let Ok(mut object) = object.borrow_mut::<SessionObject>() {
        object.last_hash = Some(hash(data));
    }
}

pub fn confirm(object: &AnyUserData) {
    if let Ok(mut object) = object.borrow_mut::<SessionObject>() {
        object.is_confirmed = true;
    }
}

fn hash(data: &Option<Bytes>) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(data)
}
