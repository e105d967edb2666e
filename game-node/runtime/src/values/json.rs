//! Storable values as JSON, which is how they travel between servers.

use std::collections::BTreeMap;

use bytes::Bytes;
use outrigger_tree::Value;
use serde::de::{self, DeserializeSeed};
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
    let mut parser = serde_json::Deserializer::from_slice(json);
    let value = Level(0).deserialize(&mut parser).and_then(|value| parser.end().map(|()| value));
    value.map_err(
        |error| if error.is_data() { TOO_DEEP.to_owned() } else { format!("not JSON: {error}") },
    )
}

/// Reads a value that is inside this many tables.
#[derive(Clone, Copy)]
struct Level(usize);

impl Level {
    fn deeper<E: de::Error>(self) -> Result<Self, E> {
        if self.0 == MAX_LEVELS { Err(E::custom(TOO_DEEP)) } else { Ok(Self(self.0 + 1)) }
    }
}

impl<'de> DeserializeSeed<'de> for Level {
    type Value = Value;

    fn deserialize<D: de::Deserializer<'de>>(self, parser: D) -> Result<Value, D::Error> {
        parser.deserialize_any(self)
    }
}

impl<'de> de::Visitor<'de> for Level {
    type Value = Value;

    fn expecting(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Nil)
    }

    fn visit_bool<E>(self, flag: bool) -> Result<Value, E> {
        Ok(Value::Bool(flag))
    }

    fn visit_i64<E>(self, number: i64) -> Result<Value, E> {
        Ok(Value::Number(number as f64))
    }

    fn visit_u64<E>(self, number: u64) -> Result<Value, E> {
        Ok(Value::Number(number as f64))
    }

    fn visit_f64<E>(self, number: f64) -> Result<Value, E> {
        Ok(Value::Number(number))
    }

    fn visit_str<E>(self, text: &str) -> Result<Value, E> {
        Ok(Value::Text(text.to_owned()))
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        let inner = self.deeper()?;
        std::iter::from_fn(|| items.next_element_seed(inner).transpose())
            .collect::<Result<_, _>>()
            .map(Value::List)
    }

    fn visit_map<A: de::MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let (inner, mut table) = (self.deeper()?, BTreeMap::new());
        while let Some(key) = entries.next_key()? {
            table.insert(key, entries.next_value_seed(inner)?);
        }
        Ok(Value::Table(table))
    }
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
