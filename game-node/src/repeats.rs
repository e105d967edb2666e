//! Folds the repeats of a server's errors, so that no player can fill the log by causing them.

use std::collections::HashMap;
use std::hash::Hash;
use std::time::{Duration, Instant};

/// Errors are logged in full again after this long.
const WINDOW: Duration = Duration::from_secs(10);
/// How many different errors one location in the scripts may log in a window.
const TEXTS_PER_LOCATION: usize = 10;
const WINDOW_BYTES: usize = 64 << 10;
const MAX_HEADLINE_BYTES: usize = 200;

/// The open window of each server that has had errors lately.
pub struct Repeats<Server>(HashMap<Server, Window>);

impl<Server> Default for Repeats<Server> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

struct Window {
    ends: Instant,
    bytes: usize,
    /// What has been logged, by the last line, which is where its thread began.
    locations: HashMap<String, Location>,
    /// How many were left out that are like none of those.
    others: u64,
}

#[derive(Default)]
struct Location {
    texts: Vec<String>,
    folded: u64,
}

impl<Server: Clone + Eq + Hash> Repeats<Server> {
    /// Returns whether the error is to be logged.
    pub fn admit(&mut self, now: Instant, server: Server, text: &str) -> bool {
        let new = || Window { ends: now + WINDOW, bytes: 0, locations: HashMap::new(), others: 0 };
        let window = self.0.entry(server).or_insert_with(new);
        let (key, has_room) =
            (text.lines().last().unwrap_or_default(), window.bytes < WINDOW_BYTES);
        if !has_room && !window.locations.contains_key(key) {
            window.others += 1;
            return false;
        }
        let Location { texts, folded } = window.locations.entry(key.to_owned()).or_default();
        if !has_room || texts.len() == TEXTS_PER_LOCATION || texts.iter().any(|it| it == text) {
            *folded += 1;
            return false;
        }
        window.bytes += text.len();
        texts.push(text.to_owned());
        true
    }

    /// Closes the windows that are over, or with no time all of them. Gives lines that say what they
    /// left out, each with its server.
    pub fn sum_up(&mut self, now: Option<Instant>) -> Vec<(Server, String)> {
        let mut lines = Vec::new();
        for (server, window) in self.0.extract_if(|_, it| now.is_none_or(|now| now >= it.ends)) {
            let folded =
                window.locations.values().filter(|location| location.folded > 0).map(|location| {
                    let first = location.texts[0].lines().next().unwrap_or_default();
                    let first = &first[..first.floor_char_boundary(MAX_HEADLINE_BYTES)];
                    format!("{} more errors like this one: {first}", location.folded)
                });
            let others = (window.others > 0).then(|| format!("{} more errors", window.others));
            lines.extend(folded.chain(others).map(|line| (server.clone(), line)));
        }
        lines
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repeats_are_counted_even_if_their_text_varies() {
        let (mut repeats, now) = (Repeats::default(), Instant::now());
        let mut logged = |server, text: fn(u32) -> String| {
            (0..1000).filter(|&number| repeats.admit(now, server, &text(number))).count()
        };
        assert_eq!(logged("a", |_| "same\n  main:1".to_owned()), 1);
        assert_eq!(logged("a", |number| format!("no item {number}\n  main:2")), 10);
        assert_eq!(logged("b", |number| format!("{number:1024}")), 64);
        assert_eq!(repeats.sum_up(Some(now)), []);
        let mut lines =
            Vec::from_iter(repeats.sum_up(Some(now + WINDOW)).into_iter().map(|it| it.1));
        lines.sort();
        let expected = [
            "936 more errors",
            "990 more errors like this one: no item 0",
            "999 more errors like this one: same",
        ];
        assert_eq!(lines, expected);
        assert!(repeats.admit(now + WINDOW, "a", "same\n  main:1"));
    }
}
