//! Storable values as JSON, which is how they travel between servers.

use bytes::Bytes;
use outrigger_tree::Value;
use serde::{Serialize, Serializer};

use super::capture::{self, Bound};
use crate::vm::refuse;

pub const MAX_LEVELS: usize = 32;
pub const MAX_BYTES: usize = 256 << 10;
pub const TOO_DEEP: &str = "tables are nested too deep: the limit is 32 levels";
pub const TOO_LARGE: &str = "too large: the limit is 256 KB as JSON";

/// `name` starts the path in an error.
pub fn encode(value: &mlua::Value, name: &str) -> mlua::Result<Bytes> {
    let value = capture::one(value, Bound::Json, name)?;
    let json = serde_json::to_vec(&Json(&value)).map_err(mlua::Error::external)?;
    if json.len() > MAX_BYTES { refuse!("{name}: {TOO_LARGE}") } else { Ok(json.into()) }
}

pub fn decode(json: &[u8]) -> Result<Value, String> {
    if json.len() > MAX_BYTES {
        return Err(TOO_LARGE.to_owned());
    }
    convert(serde_json::from_slice(json).map_err(|error| format!("not JSON: {error}"))?, 0)
}

fn convert(json: serde_json::Value, level: usize) -> Result<Value, String> {
    use serde_json::Value as Parsed;
    Ok(match json {
        Parsed::Null => Value::Nil,
        Parsed::Bool(flag) => Value::Bool(flag),
        Parsed::Number(number) => Value::Number(number.as_f64().unwrap_or_default()),
        Parsed::String(text) => Value::Text(text),
        _ if level == MAX_LEVELS => return Err(TOO_DEEP.to_owned()),
        Parsed::Array(items) => Value::List(
            items.into_iter().map(|item| convert(item, level + 1)).collect::<Result<_, _>>()?,
        ),
        Parsed::Object(entries) => {
            let entries =
                entries.into_iter().map(|(key, item)| Ok((key, convert(item, level + 1)?)));
            Value::Table(entries.collect::<Result<_, String>>()?)
        }
    })
}

struct Json<'a>(&'a Value);

impl Serialize for Json<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Value::Bool(flag) => out.serialize_bool(*flag),
            // Other languages read `1` as an integer, and `1.0` as something else.
            Value::Number(n)
                if n.abs() < 2f64.powi(53) && (*n as i64 as f64).to_bits() == n.to_bits() =>
            {
                out.serialize_i64(*n as i64)
            }
            Value::Number(number) => out.serialize_f64(*number),
            Value::Text(text) => out.serialize_str(text),
            Value::List(items) => out.collect_seq(items.iter().map(Json)),
            Value::Table(entries) => {
                out.collect_map(entries.iter().map(|(key, item)| (key, Json(item))))
            }
            _ => out.serialize_unit(),
        }
    }
}
