//! Writes a snapshot as JSON.

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use serde::{Serialize, Serializer};

use crate::snapshot::{Token, Tokens};
use crate::{Size, Snapshot};

impl Snapshot {
    pub fn to_json(&self) -> Bytes {
        let json = serde_json::to_vec(&self.root());
        json.expect("an object's keys are text, and memory can always be written to").into()
    }
}

/// About how many bytes JSON adds to this text, for the control characters in it.
pub fn escaping_bytes(text: &[u8]) -> usize {
    5 * text.iter().filter(|byte| **byte < b' ' && !b"\n\r\t".contains(byte)).count()
}

fn is_mostly_escapes(text: &[u8]) -> bool {
    escaping_bytes(text) > text.len()
}

impl Serialize for Token<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match *self {
            Self::Nil => out.serialize_unit(),
            Self::Bool(flag) => out.serialize_bool(flag),
            Self::Number(number) => write_number(number, out),
            // A session's whole value may be one string, which escapes would make six times as long.
            Self::Text(text)
                if text.len() > Size::Stored.max_bytes() && is_mostly_escapes(text) =>
            {
                Self::Bytes(text).serialize(out)
            }
            Self::Text(text) => match str::from_utf8(text) {
                Ok(text) => out.serialize_str(text),
                Err(_) => Self::Bytes(text).serialize(out),
            },
            Self::Bytes(bytes) => ((), "bytes", BASE64_STANDARD.encode(bytes)).serialize(out),
            Self::Buffer(bytes) => ((), "buffer", BASE64_STANDARD.encode(bytes)).serialize(out),
            Self::Math(kind, bytes) => {
                let components = bytes.as_chunks().0.iter().copied().map(f64::from_le_bytes);
                write_tagged(kind.name(), components.map(Self::Number), out)
            }
            Self::Table(entries) => write_table(entries, out),
            Self::EmptyObject => out.collect_map([((), ()); 0]),
            Self::Parts(parts) => {
                let compact = |part| match part {
                    Self::Text(text) if is_mostly_escapes(text) => Self::Bytes(text),
                    other => other,
                };
                write_tagged("parts", parts.map(compact), out)
            }
            Self::Part(number) => ((), "part", number).serialize(out),
        }
    }
}

fn write_number<S: Serializer>(number: f64, out: S) -> Result<S::Ok, S::Error> {
    let is_whole = (number as i128 as f64).to_bits() == number.to_bits();
    match number {
        f64::INFINITY => ((), "number", "inf").serialize(out),
        f64::NEG_INFINITY => ((), "number", "-inf").serialize(out),
        _ if number.is_nan() => ((), "number", "nan").serialize(out),
        // Other languages read `1` as an integer, and `1.0` as something else.
        _ if is_whole && number.abs() < u64::MAX as f64 => out.serialize_i128(number as i128),
        _ => out.serialize_f64(number),
    }
}

fn write_table<S: Serializer>(mut tokens: Tokens, out: S) -> Result<S::Ok, S::Error> {
    let mut entries = Vec::from_iter(std::iter::from_fn(|| tokens.next().zip(tokens.next())));
    entries.sort_by(|(a, _), (b, _)| match (a, b) {
        (Token::Number(a), Token::Number(b)) => a.total_cmp(b),
        (Token::Text(a), Token::Text(b)) => a.cmp(b),
        _ => rank(a).cmp(&rank(b)),
    });
    let is_at = |index: usize, key: &Token| matches!(key, Token::Number(it) if *it == index as f64);
    let is_name = |key: &Token| matches!(key, Token::Text(it) if str::from_utf8(it).is_ok());
    if (1..).zip(&entries).all(|(index, (key, _))| is_at(index, key)) {
        out.collect_seq(entries.iter().map(|(_, value)| value))
    } else if entries.iter().all(|(key, _)| is_name(key)) {
        out.collect_map(entries)
    } else {
        write_tagged("table", entries.into_iter().flat_map(<[Token; 2]>::from), out)
    }
}

/// Numbers come first among a table's keys, and then text.
fn rank(key: &Token) -> u8 {
    match key {
        Token::Number(_) => 0,
        Token::Text(_) => 1,
        _ => 2,
    }
}

fn write_tagged<'a, S: Serializer>(
    kind: &'static str,
    items: impl Iterator<Item = Token<'a>>,
    out: S,
) -> Result<S::Ok, S::Error> {
    out.collect_seq([Token::Nil, Token::Text(kind.as_bytes())].into_iter().chain(items))
}
