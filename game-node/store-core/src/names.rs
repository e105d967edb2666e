//! What the rows of the database are known by.

use std::fmt;

/// Together they fit in one of PostgreSQL's index entries, however they are spelt.
const MAX_NAME_CHARS: usize = 128;
const MAX_KEY_CHARS: usize = 512;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub store: String,
    pub key: String,
}

impl Key {
    pub fn new(store: String, key: String) -> Result<Self, String> {
        check_lengths("store", &store, &key).map(|()| Self { store, key })
    }
}

impl fmt::Display for Key {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:?} in the store {:?}", self.key, self.store)
    }
}

/// The number of a lease, under which one server holds all its locks. It is never used again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Fence(pub i64);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Lease {
    pub fence: Fence,
    /// Whether its node has failed to renew it. The keeper that finds it so will soon revoke it.
    pub has_lapsed: bool,
}

/// `kind` is what has the name, such as "store".
pub fn check_lengths(kind: &str, name: &str, key: &str) -> Result<(), String> {
    if name.chars().nth(MAX_NAME_CHARS).is_some() {
        Err(format!("a {kind}'s name is too long: the limit is {MAX_NAME_CHARS} characters"))
    } else if key.chars().nth(MAX_KEY_CHARS).is_some() {
        Err(format!("a key is too long: the limit is {MAX_KEY_CHARS} characters"))
    } else {
        Ok(())
    }
}
