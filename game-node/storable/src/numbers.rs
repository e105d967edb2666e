//! Whole numbers in JSON that Luau would round, such as 64-bit ids.
//!
//! A parser has rounded the largest of them before it hands them over, so they are found in the text.

use std::borrow::Cow;
use std::ops::Range;

/// Every whole number with fewer digits is below 2^53.
const FEWEST_DIGITS: usize = 16;

/// Names the first such number, if there is one.
pub fn check_numbers(json: &str) -> Result<(), String> {
    inexact(json).next().map_or(Ok(()), |place| {
        let number = &json[place];
        Err(format!("Luau cannot hold the number {number:.40} exactly; put it in quotes, as text"))
    })
}

/// Turns each such number into text with the same digits. This is for JSON that it is too late to
/// refuse: what is in the database already, and a login's claims.
pub fn quote_inexact_numbers(json: &str) -> Cow<'_, str> {
    let (mut quoted, mut copied) = (String::new(), 0);
    for place in inexact(json) {
        quoted.extend([&json[copied..place.start], "\"", whole_part(&json[place.clone()]), "\""]);
        copied = place.end;
    }
    if copied == 0 { json.into() } else { (quoted + &json[copied..]).into() }
}

fn inexact(json: &str) -> impl Iterator<Item = Range<usize>> {
    numbers(json.as_bytes()).filter(|place| {
        let digits = whole_part(&json[place.clone()]).trim_start_matches('-');
        digits.len() >= FEWEST_DIGITS
            && digits.bytes().all(|byte| byte.is_ascii_digit())
            && digits.parse::<f64>().is_ok_and(|nearest| format!("{nearest:.0}") != digits)
    })
}

/// The number without its fraction, if that is all zeros.
fn whole_part(number: &str) -> &str {
    number.trim_end_matches('0').strip_suffix('.').unwrap_or(number)
}

/// Where each number is, passing over what is in quotes.
fn numbers(json: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let (mut at, mut is_quoted) = (0, false);
    std::iter::from_fn(move || {
        loop {
            match *json.get(at)? {
                b'\\' => at += 1,
                b'"' => is_quoted = !is_quoted,
                b'-' | b'0'..=b'9' if !is_quoted => {
                    let (start, rest) = (at, json[at..].iter());
                    at +=
                        rest.take_while(|it| it.is_ascii_digit() || b"+-.eE".contains(it)).count();
                    return Some(start..at);
                }
                _ => {}
            }
            at += 1;
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_numbers_that_would_be_rounded_are_found() {
        let exact = r#"[9007199254740992,-9007199254740994,1e22,10000000000000000000000,
            0.30000000000000004441,12345678901234567e3,"76561198012345679","\"9007199254740993"]"#;
        assert_eq!((check_numbers(exact), quote_inexact_numbers(exact)), (Ok(()), exact.into()));

        let rounded = r#"{"a\\":-9007199254740993,"b":[1,123456789012345678901234567890.0]}"#;
        assert!(check_numbers(rounded).unwrap_err().contains("-9007199254740993"));
        assert_eq!(
            quote_inexact_numbers(rounded),
            r#"{"a\\":"-9007199254740993","b":[1,"123456789012345678901234567890"]}"#
        );
    }
}
