//! What a server asks of its store, and what it is told. A value is JSON, or `None` if there is none.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use bytes::Bytes;

use crate::values::json::{self, Size};

/// Together they fit in one of PostgreSQL's index entries, however they are spelt.
const MAX_NAME_CHARS: usize = 128;
const MAX_KEY_CHARS: usize = 512;

pub const LOST: &str = "lost: another server has taken the session's lock";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub store: String,
    pub key: String,
}

impl Key {
    pub fn new(store: String, key: String) -> Result<Self, String> {
        for (what, text, limit) in
            [("a store's name", &store, MAX_NAME_CHARS), ("a key", &key, MAX_KEY_CHARS)]
        {
            if text.chars().nth(limit).is_some() {
                return Err(format!("{what} is too long: the limit is {limit} characters"));
            }
        }
        Ok(Self { store, key })
    }
}

impl fmt::Display for Key {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:?} in the store {:?}", self.key, self.store)
    }
}

/// Says why scripts could not be handed this as a stored value, if they could not.
pub fn check_value(json: &[u8]) -> Result<(), String> {
    json::check(json, Size::Stored)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Call(pub u64);

#[derive(Debug)]
pub enum Request {
    /// Gives [`Answer::Value`].
    Read(Key),
    /// Gives [`Answer::Done`], or the [`Answer::Value`] that is there if it is not the expected one.
    Write { key: Key, expected: Expected, value: Option<Bytes> },
    /// Gives [`Answer::Value`] once this server has the key's lock. It comes after all that has been
    /// handed over to be saved, in this tick too.
    Lock(Key),
    /// Gives [`Answer::Done`]. After an error it is tried again, until it is saved or the locks are lost.
    Save(Checkpoint),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Expected {
    Anything,
    Value(Option<Bytes>),
}

/// A server's sessions as they stood at one instant. All of it is saved, or none.
#[derive(Debug, Default)]
pub struct Checkpoint {
    pub changed: BTreeMap<Key, Option<Bytes>>,
    pub released: BTreeSet<Key>,
    /// How many of those keep their last good value, since their data cannot be stored.
    pub spoilt: usize,
}

#[derive(Debug, PartialEq)]
pub enum Answer {
    Value(Option<Bytes>),
    Done,
}

#[derive(Debug)]
pub enum Event {
    /// An error is raised in the script that asked, so it must hold no address or credential.
    Answered(Call, Result<Answer, String>),
    /// Another server has taken one of this one's locks, which ends them all.
    Lost,
}
