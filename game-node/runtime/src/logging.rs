//! `game:log` and `game:warn`, which write a line with fields.

use std::rc::Rc;

use mlua::{Table, UserDataRegistry, Value};

use crate::Result;
use crate::kernel::{Kernel, Level, Log, Members, Text, refuse, show};
use crate::players::Players;

const MAX_FIELDS: usize = 32;
const MAX_VALUE_BYTES: usize = 4 << 10;

pub fn add_members<T: 'static>(
    kernel: &Rc<Kernel>,
    players: &Rc<Players>,
    registry: &mut UserDataRegistry<T>,
) {
    for (name, level) in [("log", Level::Print), ("warn", Level::Warn)] {
        let kernel = kernel.clone();
        Members::new(players, registry).method(name, move |players, _, (Text(text), fields)| {
            kernel.log.write(Log { level, text, fields: read_fields(players, fields)? });
            Ok(())
        });
    }
}

/// In the order of their names.
fn read_fields(
    players: &Players,
    table: Option<Table>,
) -> Result<Vec<(String, serde_json::Value)>> {
    let mut fields = Vec::new();
    for pair in table.iter().flat_map(Table::pairs::<Value, Value>) {
        let (key, value) = pair?;
        let name = key.as_string().map(|it| it.to_string_lossy()).filter(|it| show::is_name(it));
        let Some(name) = name else {
            return refuse!(
                "a field's name is up to 64 letters, digits and underscores, not {}",
                show::value(&key)
            );
        };
        if fields.len() == MAX_FIELDS {
            return refuse!("a line has at most {MAX_FIELDS} fields");
        }
        fields.push((name, to_json(players, &value)));
    }
    fields.sort_by(|a, b| a.0.cmp(&b.0));
    Ok(fields)
}

/// A player is their id, so that a search for that finds the line.
fn to_json(players: &Players, value: &Value) -> serde_json::Value {
    match value {
        Value::Boolean(flag) => (*flag).into(),
        Value::Integer(number) => (*number).into(),
        Value::Number(number) if number.is_finite() => (*number).into(),
        Value::String(text) => {
            let bytes = text.as_bytes();
            let kept = String::from_utf8_lossy(&bytes[..bytes.len().min(MAX_VALUE_BYTES)]);
            format!("{kept}{}", if bytes.len() > MAX_VALUE_BYTES { "…" } else { "" }).into()
        }
        other => players.id_of(other).unwrap_or_else(|| show::value(other)).into(),
    }
}
