//! Storable values as JSON, which is how they travel between servers.

use std::borrow::Cow;

use bytes::Bytes;
use mlua::{IntoLua, Lua, Table};
use outrigger_tree::Value;
use serde::de::{self, DeserializeSeed};
use serde::{Serialize, Serializer};

use super::capture::{self, Bound};
use crate::vm::refuse;

pub const MAX_LEVELS: usize = 32;
pub const TOO_DEEP: &str = "tables are nested too deep: the limit is 32 levels";

/// How large a value may be, which depends on where it goes.
#[derive(Clone, Copy, PartialEq)]
pub enum Size {
    Message,
    Stored,
}

impl Size {
    pub fn max_bytes(self) -> usize {
        match self {
            Self::Message => 256 << 10,
            Self::Stored => 4 << 20,
        }
    }

    pub fn refusal(self) -> &'static str {
        match self {
            Self::Message => "too large: the limit is 256 KB as JSON",
            Self::Stored => "too large: the limit is 4 MB as JSON",
        }
    }
}

/// `name` starts the path in an error.
pub fn encode(value: &mlua::Value, name: &str, size: Size) -> mlua::Result<Bytes> {
    let value = capture::one(value, Bound::Json(size), name)?;
    let json = serde_json::to_vec(&Json(&value)).map_err(mlua::Error::external)?;
    if json.len() > size.max_bytes() {
        refuse!("{name}: {}", size.refusal())
    } else {
        Ok(json.into())
    }
}

/// Says why scripts could not be handed this text, if they could not.
pub fn check(json: &[u8], size: Size) -> Result<(), String> {
    fn check_at(value: &serde_json::Value, level: usize) -> Result<(), &'static str> {
        use serde_json::Value::{Array, Null, Object};
        match value {
            Array(_) | Object(_) if level == MAX_LEVELS => Err(TOO_DEEP),
            Array(items) if items.contains(&Null) => Err("a list cannot hold null"),
            Array(items) => items.iter().try_for_each(|item| check_at(item, level + 1)),
            Object(entries) => entries.values().try_for_each(|item| check_at(item, level + 1)),
            _ => Ok(()),
        }
    }
    if json.len() > size.max_bytes() {
        return Err(size.refusal().to_owned());
    }
    let value = serde_json::from_slice(json).map_err(|error| format!("not JSON: {error}"))?;
    Ok(check_at(&value, 0)?)
}

/// Builds the value in the VM as it reads, with no copy on the way. Empty text is `nil`.
pub fn decode(lua: &Lua, json: &[u8]) -> mlua::Result<mlua::Value> {
    if json.is_empty() {
        return Ok(mlua::Nil);
    }
    let mut parser = serde_json::Deserializer::from_str(str::from_utf8(json)?);
    let read =
        Reader { lua, level: 0 }.deserialize(&mut parser).and_then(|it| parser.end().map(|()| it));
    match read.map_err(mlua::Error::runtime)? {
        Read::Text(text) => text.into_lua(lua),
        Read::Value(value) => Ok(value),
    }
}

/// Text is left where it lies, so that it can go straight into its table.
enum Read<'json> {
    Text(Cow<'json, str>),
    Value(mlua::Value),
}

impl Read<'_> {
    fn put_in<E: de::Error>(self, table: &Table, key: impl IntoLua) -> Result<(), E> {
        let set = match self {
            Self::Text(text) => table.raw_set(key, &*text),
            Self::Value(value) => table.raw_set(key, value),
        };
        set.map_err(E::custom)
    }
}

/// Reads a value that is inside `level` tables.
#[derive(Clone, Copy)]
struct Reader<'lua> {
    lua: &'lua Lua,
    level: usize,
}

impl Reader<'_> {
    /// A new table with room for some keys, and the reader of what is in it.
    fn open<E: de::Error>(self, keys: usize) -> Result<(Table, Self), E> {
        if self.level == MAX_LEVELS {
            return Err(E::custom(TOO_DEEP));
        }
        let table = self.lua.create_table_with_capacity(0, keys).map_err(E::custom)?;
        Ok((table, Self { level: self.level + 1, ..self }))
    }
}

impl<'json> DeserializeSeed<'json> for Reader<'_> {
    type Value = Read<'json>;

    fn deserialize<D: de::Deserializer<'json>>(self, parser: D) -> Result<Self::Value, D::Error> {
        parser.deserialize_any(self)
    }
}

impl<'json> de::Visitor<'json> for Reader<'_> {
    type Value = Read<'json>;

    fn expecting(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<Self::Value, E> {
        Ok(Read::Value(mlua::Nil))
    }

    fn visit_bool<E>(self, flag: bool) -> Result<Self::Value, E> {
        Ok(Read::Value(mlua::Value::Boolean(flag)))
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<Self::Value, E> {
        self.visit_f64(number as f64)
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<Self::Value, E> {
        self.visit_f64(number as f64)
    }

    fn visit_f64<E>(self, number: f64) -> Result<Self::Value, E> {
        Ok(Read::Value(mlua::Value::Number(number)))
    }

    fn visit_borrowed_str<E>(self, text: &'json str) -> Result<Self::Value, E> {
        Ok(Read::Text(text.into()))
    }

    fn visit_str<E>(self, text: &str) -> Result<Self::Value, E> {
        Ok(Read::Text(text.to_owned().into()))
    }

    fn visit_seq<A: de::SeqAccess<'json>>(self, mut items: A) -> Result<Self::Value, A::Error> {
        let ((list, inner), mut length) = (self.open(0)?, 0);
        while let Some(item) = items.next_element_seed(inner)? {
            length += 1;
            item.put_in(&list, length)?;
        }
        Ok(Read::Value(mlua::Value::Table(list)))
    }

    fn visit_map<A: de::MapAccess<'json>>(self, mut entries: A) -> Result<Self::Value, A::Error> {
        let (table, inner) = self.open(4)?;
        while let Some(Read::Text(key)) = entries.next_key_seed(inner)? {
            entries.next_value_seed(inner)?.put_in(&table, &*key)?;
        }
        Ok(Read::Value(mlua::Value::Table(table)))
    }
}

/// As [`decode`], but what is missing or cannot be read is an empty table.
pub fn decode_table(lua: &Lua, json: &str) -> mlua::Result<Table> {
    match decode(lua, json.as_bytes()) {
        Ok(mlua::Value::Table(table)) => Ok(table),
        _ => lua.create_table(),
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
