//! Makes Luau values of JSON as it is read.

use mlua::{IntoLua, Lua, Table, Value};
use outrigger_storable::{Builder, Item};

use super::math;
use crate::values::math_to_lua;
use crate::{Result, kernel};

/// Which of the JSON's objects are remembered as such.
#[derive(Clone, Copy, PartialEq)]
pub enum Noted {
    Empty,
    /// This costs a little for each, and keeps one an object when a script has emptied it.
    All,
}

pub struct TableBuilder<'a> {
    pub lua: &'a Lua,
    pub objects: &'a Table,
    pub noted: Noted,
}

struct Read<'json>(Item<'json, Value>);

impl TableBuilder<'_> {
    pub fn read(&self, json: &str) -> Result<Value> {
        Read(outrigger_storable::read(json, self).map_err(mlua::Error::runtime)?).into_lua(self.lua)
    }
}

impl Builder for TableBuilder<'_> {
    type Value = Value;

    fn table(&self, keys: usize) -> Result<Value, String> {
        self.lua.create_table_with_capacity(0, keys).map(Value::Table).map_err(sentence)
    }

    fn set(&self, table: &Value, key: Item<Value>, value: Item<Value>) -> Result<(), String> {
        let table = as_table(table)?;
        // Text that is given as such goes straight into the table, with no handle made for it.
        match (key, value) {
            (Item::Text(key), Item::Text(value)) => table.raw_set(&*key, &*value),
            (Item::Text(key), value) => table.raw_set(&*key, Read(value)),
            (key, Item::Text(value)) => table.raw_set(Read(key), &*value),
            (key, value) => table.raw_set(Read(key), Read(value)),
        }
        .map_err(sentence)
    }

    fn get_or_make(&self, table: &Value, index: u32) -> Result<Value, String> {
        let table = as_table(table)?;
        match table.raw_get(index).map_err(sentence)? {
            Value::Nil => {
                let made = self.table(0)?;
                table.raw_set(index, &made).map(|()| made).map_err(sentence)
            }
            found => Ok(found),
        }
    }

    fn note_object(&self, table: &Value, is_empty: bool) -> Result<(), String> {
        if is_empty || self.noted == Noted::All {
            self.objects.raw_set(table, true).map_err(sentence)?;
        }
        Ok(())
    }
}

impl IntoLua for Read<'_> {
    fn into_lua(self, lua: &Lua) -> Result<Value> {
        match self.0 {
            Item::Nil => Ok(Value::Nil),
            Item::Bool(flag) => Ok(Value::Boolean(flag)),
            Item::Number(number) => Ok(Value::Number(number)),
            Item::Text(text) => text.into_lua(lua),
            Item::Bytes(bytes) => lua.create_string(bytes).map(Value::String),
            Item::Buffer(bytes) => lua.create_buffer(bytes).map(Value::Buffer),
            Item::Math(kind, components) => math_to_lua(lua, &math::value(kind, &components)),
            Item::Built(value) => Ok(value),
        }
    }
}

fn as_table(value: &Value) -> Result<&Table, String> {
    value.as_table().ok_or_else(|| "a part is given twice".to_owned())
}

fn sentence(error: mlua::Error) -> String {
    kernel::message(&error)
}
