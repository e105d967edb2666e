//! Remembers the errors that the engine has lately raised, so that they can be told from a script's own
//! words even after a script has caught one and raised it again.

use std::cell::RefCell;
use std::collections::{BTreeSet, VecDeque};

/// The codes that scripts may act on. An error that has one is `code: sentence`.
const CODES: [&str; 11] = [
    "busy",
    "failed",
    "full",
    "locked",
    "lost",
    "refused",
    "ring",
    "timeout",
    "undone",
    "unknown",
    "unreachable",
];
const REMEMBERED: usize = 1024;
/// No more than this of an error is remembered, which is over what the other side is ever told.
const REMEMBERED_BYTES: usize = 2048;
/// A shorter piece of an error could well be a script's own words.
const TELLING_BYTES: usize = 16;

#[derive(Default)]
pub struct EngineErrors {
    /// The latest comes first.
    recent: RefCell<VecDeque<String>>,
    /// How older ones began, up to the first name in quotes. The engine has only so many sentences.
    openings: RefCell<BTreeSet<String>>,
}

pub fn code_of(error: &str) -> Option<&str> {
    error.split_once(": ").map(|(code, _)| code).filter(|code| CODES.contains(code))
}

impl EngineErrors {
    pub fn remember(&self, error: &str) {
        let error = &error[..error.floor_char_boundary(REMEMBERED_BYTES)];
        let mut recent = self.recent.borrow_mut();
        let known = recent.iter().position(|it| it == error).and_then(|at| recent.remove(at));
        recent.push_front(known.unwrap_or_else(|| error.to_owned()));
        if recent.len() > REMEMBERED
            && let Some(oldest) = recent.pop_back()
            && let Some(quote @ TELLING_BYTES..) = oldest.find('"')
        {
            let mut openings = self.openings.borrow_mut();
            if openings.len() < REMEMBERED || code_of(&oldest).is_some() {
                openings.insert(oldest[..=quote].to_owned());
            }
        }
    }

    /// Replaces each of the engine's errors in `message` with its code, or with `failed`. That includes
    /// one whose code a script has taken off.
    pub fn reduce_to_codes(&self, message: &str) -> String {
        let mut message = message[..message.floor_char_boundary(8 * REMEMBERED_BYTES)].to_owned();
        let (recent, openings) = (self.recent.borrow(), self.openings.borrow());
        let whole = recent.iter().map(|it| (it, it.len() > REMEMBERED_BYTES - 4));
        let mut found = Vec::new();
        for (error, is_cut) in whole.chain(openings.iter().map(|it| (it, true))) {
            let sentence = code_of(error).map(|code| &error[code.len() + 2..]);
            let forms = [error.as_str()]
                .into_iter()
                .chain(sentence.filter(|it| it.len() >= TELLING_BYTES - 4));
            let forms = forms.filter(|it| !it.is_empty() && message.contains(it));
            found.extend(forms.map(|form| (form, code_of(error).unwrap_or("failed"), is_cut)));
        }
        // One error may be part of another.
        found.sort_by_key(|(form, ..)| std::cmp::Reverse(form.len()));
        for (form, code, is_cut) in found {
            if let Some(start) = message.find(form).filter(|_| is_cut) {
                message.truncate(start + form.len());
            }
            message = message.replace(form, code);
        }
        message
    }
}
