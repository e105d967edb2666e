//! A value as a person would want to read it: a table by its contents.

use std::fmt::Write;

use mlua::{Table, Value};

const MAX_DEPTH: usize = 6;
const MAX_BYTES: usize = 4 << 10;
const MAX_ENTRIES: usize = 200;

/// It runs no script, so a `__tostring` within a table is not used.
pub fn contents(table: &Table) -> String {
    let mut text = String::new();
    write_table(&mut text, table, &mut Vec::new());
    text
}

/// As [`contents`], for any value. Text is in quotes.
pub fn value(value: &Value) -> String {
    let mut text = String::new();
    write_value(&mut text, value, &mut Vec::new());
    text
}

fn write_table(text: &mut String, table: &Table, above: &mut Vec<Table>) {
    if above.len() == MAX_DEPTH || above.contains(table) {
        return text.push_str("{…}");
    }
    above.push(table.clone());
    let mut entries = Vec::from_iter(table.pairs::<Value, Value>().flatten().take(MAX_ENTRIES + 1));
    let listed = (1..)
        .zip(&entries)
        .take_while(|(index, (key, _))| key.as_integer() == Some(*index))
        .count();
    entries[listed..].sort_by_cached_key(|(key, _)| {
        key.as_string().map(|it| it.as_bytes().iter().take(64).copied().collect::<Vec<_>>())
    });
    text.push('{');
    for (index, (key, value)) in entries.iter().enumerate() {
        text.push_str(if index == 0 { " " } else { ", " });
        if index == MAX_ENTRIES || text.len() > MAX_BYTES {
            text.push('…');
            break;
        }
        match key.as_string().and_then(|it| it.to_str().ok()).filter(|it| is_name(it)) {
            _ if index < listed => {}
            Some(name) => _ = write!(text, "{name} = "),
            None => {
                text.push('[');
                write_value(text, key, above);
                text.push_str("] = ");
            }
        }
        write_value(text, value, above);
    }
    text.push_str(if entries.is_empty() { "}" } else { " }" });
    above.pop();
}

fn write_value(text: &mut String, value: &Value, above: &mut Vec<Table>) {
    match value {
        Value::Table(table) => write_table(text, table, above),
        Value::String(string) => {
            let bytes = string.as_bytes();
            let shown = String::from_utf8_lossy(&bytes[..bytes.len().min(MAX_BYTES)]);
            let _ = write!(
                text,
                "{}{}",
                serde_json::Value::from(shown),
                if bytes.len() > MAX_BYTES { "…" } else { "" }
            );
        }
        // A script's own userdata may have a script for its `__tostring`.
        Value::UserData(data) if data.type_id().is_none() => text.push_str("userdata"),
        other => text.push_str(&other.to_string().unwrap_or_default()),
    }
}

pub fn is_name(text: &str) -> bool {
    text.len() <= 64
        && text.starts_with(|c: char| !c.is_ascii_digit())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}
