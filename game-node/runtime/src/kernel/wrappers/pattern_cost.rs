//! Tells which patterns could run for long without Luau looking at the time.

/// About half a second's worth of comparing a character with a member of a set.
const MAX_SET_STEPS: usize = 1 << 29;

/// Whether `pattern` repeats a set that could take too long over `text`. Luau goes through the whole
/// set for each character of a run, and looks at the time only between runs.
pub fn is_costly(text: &[u8], pattern: &[u8]) -> bool {
    let is_too_long = |set: usize| set.saturating_mul(text.len()) > MAX_SET_STEPS;
    is_too_long(pattern.len()) && is_too_long(longest_repeated_set(pattern))
}

fn longest_repeated_set(pattern: &[u8]) -> usize {
    let (mut longest, mut at, mut opened) = (0, 0, None);
    while let Some(&byte) = pattern.get(at) {
        match (byte, opened) {
            (b'%', None) if pattern.get(at + 1) == Some(&b'b') => at += 3,
            (b'%', _) => at += 1,
            (b'[', None) => opened = Some(at + 1 + usize::from(pattern.get(at + 1) == Some(&b'^'))),
            // A set's first member may be a bracket.
            (b']', Some(first)) if at > first => {
                if matches!(pattern.get(at + 1), Some(b'*' | b'+')) {
                    longest = longest.max(at - first);
                }
                opened = None;
            }
            _ => {}
        }
        at += 1;
    }
    longest
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_set_is_measured_as_luau_reads_it() {
        let patterns =
            ["[abc]*", "[^]bc]+x", "[a%]]*", "%[abc]*", "[abc]-[a]+", "%b[][ab]+", "[ab"];
        let lengths = patterns.map(|it| super::longest_repeated_set(it.as_bytes()));
        assert_eq!(lengths, [3, 3, 3, 0, 1, 2, 0]);
    }
}
