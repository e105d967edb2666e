//! The deep copy of its arguments that each event handler gets.

use std::ffi::c_void;

use mlua::{Lua, MultiValue, Table, Value};

use crate::kernel::{self, refuse};
use crate::{Result, instances};

const MAX_LEVELS: usize = 64;
const MAX_VALUES: usize = 1_000_000;

pub fn deeply(lua: &Lua, args: &MultiValue) -> Result<MultiValue> {
    let mut copier = Copier { lua, values: 0, open: Vec::new() };
    args.iter().map(|arg| copier.value(arg.clone())).collect()
}

struct Copier<'a> {
    lua: &'a Lua,
    values: usize,
    /// The tables being copied, outermost first.
    open: Vec<*const c_void>,
}

impl Copier<'_> {
    fn value(&mut self, value: Value) -> Result<Value> {
        self.values += 1;
        if self.values > MAX_VALUES {
            return refuse!("too many values for an event: the limit is 1,000,000");
        }
        Ok(match &value {
            Value::Boolean(_) | Value::Integer(_) | Value::Number(_) => value,
            Value::String(_) | Value::Vector(_) => value,
            // Math types are immutable, so they need no copy.
            Value::UserData(data) if instances::of_userdata(data).is_some() => value,
            Value::Table(table) => Value::Table(self.table(table)?),
            _ => Value::Nil,
        })
    }

    fn table(&mut self, table: &Table) -> Result<Table> {
        if self.open.contains(&table.to_pointer()) {
            return refuse!("a table that contains itself cannot be passed to an event");
        }
        if self.open.len() == MAX_LEVELS {
            return refuse!(
                "tables are nested too deep for an event: the limit is {MAX_LEVELS} levels"
            );
        }
        self.open.push(table.to_pointer());
        let copy = self.lua.create_table_with_capacity(table.raw_len().min(MAX_VALUES), 0)?;
        table.for_each(|key: Value, item: Value| match key {
            Value::String(_) | Value::Integer(_) | Value::Number(_) => {
                copy.raw_set(key, self.value(item)?)
            }
            _ => {
                refuse!(
                    "a table's keys must be strings or numbers, got a {}",
                    kernel::type_name(&key)
                )
            }
        })?;
        self.open.pop();
        Ok(copy)
    }
}
