//! Records a value that is too deep or too large to write out in full.
//!
//! Each table, buffer and long string in it becomes one part, however often it occurs, and the parts
//! refer to each other by number. So the snapshot is flat, and grows no faster than the memory that
//! the value takes. Few values need this, so it uses mlua's safe API.

use std::ffi::c_void;

use mlua::{Lua, Table, Value};
use outrigger_storable::{Math, Recorder};
use rustc_hash::FxHashMap;

use super::{Unstorable, math};
use crate::{Result, kernel};

/// A string that is no longer than this is written wherever it occurs.
const SHORT_TEXT_BYTES: usize = 24;

/// The parts of one sort, in the order in which they were found.
struct Found {
    /// A Luau list, since Rust can hold only so many handles.
    list: Table,
    numbers: FxHashMap<*const c_void, u32>,
}

/// Strings and buffers come first, since a reader can make a table before it knows its contents.
struct Parts {
    leaves: Found,
    tables: Found,
}

/// Gives the first entry that was left out, if any was.
pub fn record(
    lua: &Lua,
    root: &Value,
    objects: &Table,
    recorder: &mut Recorder,
) -> Result<Option<Unstorable>> {
    let parts = Parts::of(lua, root)?;
    let (whole, mut left_out) = (recorder.open_parts(), None);
    for leaf in parts.leaves.list.sequence_values() {
        record_whole(&leaf?, recorder);
    }
    for table in parts.tables.list.sequence_values::<Table>() {
        let (table, start) = (table?, recorder.open());
        table.for_each(|key: Value, value: Value| {
            match [&key, &value].into_iter().find(|it| !is_storable_kind(it)) {
                Some(bad) => {
                    _ = left_out.get_or_insert_with(|| {
                        Unstorable::new(".…".to_owned(), &kernel::a_type_name(bad))
                    })
                }
                None => [&key, &value].iter().for_each(|it| parts.record(it, recorder)),
            }
            Ok(())
        })?;
        if recorder.close(start) && objects.raw_get(table)? {
            recorder.rewind(start);
            recorder.empty_object();
        }
    }
    parts.record(root, recorder);
    recorder.close(whole);
    Ok(left_out)
}

pub fn is_storable_kind(value: &Value) -> bool {
    match value {
        Value::Nil | Value::Boolean(_) | Value::Integer(_) | Value::Number(_) => true,
        Value::Vector(_) | Value::String(_) | Value::Buffer(_) | Value::Table(_) => true,
        other => other.as_userdata().and_then(math::of_userdata).is_some(),
    }
}

impl Found {
    fn new(lua: &Lua) -> Result<Self> {
        Ok(Self { list: lua.create_table()?, numbers: FxHashMap::default() })
    }

    fn add(&mut self, value: &Value) -> Result<()> {
        let next = self.numbers.len() as u32 + 1;
        if *self.numbers.entry(value.to_pointer()).or_insert(next) == next {
            self.list.raw_set(next, value)?;
        }
        Ok(())
    }
}

impl Parts {
    fn of(lua: &Lua, root: &Value) -> Result<Self> {
        let mut parts = Self { leaves: Found::new(lua)?, tables: Found::new(lua)? };
        parts.add(root)?;
        // The list grows as it is gone through.
        for table in parts.tables.list.clone().sequence_values::<Table>() {
            table?.for_each(|key: Value, value: Value| parts.add(&key).and(parts.add(&value)))?;
        }
        Ok(parts)
    }

    fn add(&mut self, value: &Value) -> Result<()> {
        match value {
            Value::Table(_) => self.tables.add(value),
            Value::Buffer(_) => self.leaves.add(value),
            Value::String(text) if text.as_bytes().len() > SHORT_TEXT_BYTES => {
                self.leaves.add(value)
            }
            _ => Ok(()),
        }
    }

    fn record(&self, value: &Value, recorder: &mut Recorder) {
        let address = value.to_pointer();
        let table = || Some(self.leaves.numbers.len() as u32 + self.tables.numbers.get(&address)?);
        match self.leaves.numbers.get(&address).copied().or_else(table) {
            Some(number) => recorder.part(number),
            None => record_whole(value, recorder),
        }
    }
}

/// Records a storable value that is not a table.
fn record_whole(value: &Value, recorder: &mut Recorder) {
    match value {
        Value::Boolean(flag) => recorder.bool(*flag),
        Value::Integer(number) => recorder.number(*number as f64),
        Value::Number(number) => recorder.number(*number),
        Value::String(text) => recorder.text(&text.as_bytes()),
        Value::Buffer(buffer) => recorder.buffer(&buffer.to_vec()),
        Value::Vector(it) => {
            recorder.math(Math::Vector3, &math::of_vector([it.x(), it.y(), it.z()]))
        }
        other => match other.as_userdata().and_then(math::of_userdata) {
            Some((kind, components)) => recorder.math(kind, &components),
            None => recorder.nil(),
        },
    }
}
