//! Remembers the errors that the engine has lately raised, so that they can be told from a script's own
//! words even after a script has caught one and raised it again.

use std::cell::RefCell;
use std::collections::VecDeque;

/// The codes that scripts may act on. An error that has one is `code: sentence`.
const CODES: [&str; 9] =
    ["busy", "failed", "full", "locked", "lost", "refused", "undone", "unknown", "unreachable"];
const REMEMBERED: usize = 1024;
/// No more than this of an error is remembered, which is over what the other side is ever told.
const REMEMBERED_BYTES: usize = 2048;

#[derive(Default)]
pub struct EngineErrors(RefCell<VecDeque<String>>);

pub fn code_of(error: &str) -> Option<&str> {
    error.split_once(": ").map(|(code, _)| code).filter(|code| CODES.contains(code))
}

impl EngineErrors {
    pub fn remember(&self, error: &str) {
        let (mut all, error) =
            (self.0.borrow_mut(), &error[..error.floor_char_boundary(REMEMBERED_BYTES)]);
        let known = all.iter().position(|it| it == error).and_then(|at| all.remove(at));
        all.push_front(known.unwrap_or_else(|| error.to_owned()));
        all.truncate(REMEMBERED);
    }

    /// Replaces each of the engine's errors in `message` with its code, or with `failed`.
    pub fn reduce_to_codes(&self, message: &str) -> String {
        let (all, mut message) = (
            self.0.borrow(),
            message[..message.floor_char_boundary(8 * REMEMBERED_BYTES)].to_owned(),
        );
        let mut found =
            Vec::from_iter(all.iter().filter(|it| !it.is_empty() && message.contains(*it)));
        // One error may be part of another.
        found.sort_by_key(|error| std::cmp::Reverse(error.len()));
        for error in found {
            if let Some(start) = message.find(error).filter(|_| error.len() > REMEMBERED_BYTES - 4)
            {
                message.truncate(start + error.len());
            }
            message = message.replace(error, code_of(error).unwrap_or("failed"));
        }
        message
    }
}
