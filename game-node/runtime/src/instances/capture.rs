//! Copies Luau values out of the VM, refusing what may not cross between a server and a client.
//!
//! The copy stops at the first limit that it passes, so a huge value is refused quickly.

use std::collections::BTreeMap;
use std::ffi::c_void;

use bytes::Bytes;
use mlua::{MultiValue, Table};
use outrigger_tree::Value;
use outrigger_tree::codec::{self, CodecError, Direction};

use crate::kernel::{self, refuse};
use crate::{Result, values};

/// Arguments that may cross, and their encoding.
pub struct Captured {
    pub values: Vec<Value>,
    pub encoded: Bytes,
}

pub fn arguments(args: &MultiValue, direction: Direction, max_values: usize) -> Result<Captured> {
    if args.len() > codec::MAX_ARGUMENTS {
        return refuse!("{}", CodecError::TooManyArguments);
    }
    let mut capture = Capture { max_values, ..Capture::new(direction) };
    let values = args.iter().enumerate().map(|(index, arg)| {
        capture.value(arg).map_err(|refusal| refusal.at(&format!("argument {}", index + 1)))
    });
    let values = values.collect::<Result<Vec<_>>>()?;
    let encoded = codec::encode(&values);
    if encoded.len() > direction.max_bytes() {
        return refuse!("{}", CodecError::TooLarge(direction));
    }
    Ok(Captured { values, encoded })
}

/// One value. `name` starts the path in an error.
pub fn one(value: &mlua::Value, direction: Direction, name: &str) -> Result<Value> {
    Capture::new(direction).value(value).map_err(|refusal| refusal.at(name))
}

struct Refusal {
    why: String,
    /// From the value outwards.
    path: Vec<String>,
}

impl Refusal {
    fn at(self, root: &str) -> mlua::Error {
        let path: String = self.path.into_iter().rev().collect();
        mlua::Error::runtime(format!("{root}{path}: {}", self.why))
    }
}

fn refusal<T>(why: impl ToString) -> Result<T, Refusal> {
    Err(Refusal { why: why.to_string(), path: Vec::new() })
}

struct Capture {
    direction: Direction,
    values: usize,
    max_values: usize,
    /// No more than the encoding will take.
    bytes: usize,
    /// The tables being copied, outermost first.
    open: Vec<*const c_void>,
}

impl Capture {
    fn new(direction: Direction) -> Self {
        Self { direction, values: 0, max_values: codec::MAX_VALUES, bytes: 0, open: Vec::new() }
    }

    fn value(&mut self, value: &mlua::Value) -> Result<Value, Refusal> {
        self.values += 1;
        if self.values > self.max_values {
            return refusal(CodecError::TooManyValues(self.max_values));
        }
        let captured = match value {
            mlua::Value::Nil => Some(Value::Nil),
            mlua::Value::Boolean(flag) => Some(Value::Bool(*flag)),
            mlua::Value::Integer(number) => Some(Value::Number(*number as f64)),
            mlua::Value::Number(number) => Some(Value::Number(*number)),
            mlua::Value::String(text) => Some(Value::Text(self.text(text)?)),
            mlua::Value::Table(table) => Some(self.table(table)?),
            mlua::Value::Vector(vector) => Some(Value::Vec3(values::of_native(*vector))),
            mlua::Value::Buffer(buffer) => {
                self.spend(buffer.len())?;
                Some(Value::Buffer(buffer.to_vec()))
            }
            mlua::Value::UserData(data) => super::of_userdata(data),
            _ => None,
        };
        match captured {
            Some(captured) => self.check(captured),
            None => refusal(format!("{} is not allowed; {CROSSES}", kernel::a_type_name(value))),
        }
    }

    fn check(&self, value: Value) -> Result<Value, Refusal> {
        match self.direction {
            Direction::ToServer if !value.is_finite() => refusal(CodecError::NotFinite),
            Direction::ToServer if value.as_id().is_some_and(|id| id.is_local()) => {
                refusal(format!(
                    "a local instance cannot be sent, since the server has never heard of it; {CROSSES}"
                ))
            }
            _ => Ok(value),
        }
    }

    fn spend(&mut self, bytes: usize) -> Result<(), Refusal> {
        self.bytes += bytes;
        if self.bytes > self.direction.max_bytes() {
            return refusal(CodecError::TooLarge(self.direction));
        }
        Ok(())
    }

    fn text(&mut self, text: &mlua::LuaString) -> Result<String, Refusal> {
        let bytes = text.as_bytes();
        self.spend(bytes.len())?;
        String::from_utf8(bytes.to_vec())
            .or_else(|_| refusal("text must be UTF-8; binary data goes in a buffer"))
    }

    fn table(&mut self, table: &Table) -> Result<Value, Refusal> {
        if self.open.contains(&table.to_pointer()) {
            return refusal("the table contains itself");
        }
        if self.open.len() == codec::MAX_LEVELS {
            return refusal(CodecError::TooDeep);
        }
        self.open.push(table.to_pointer());
        let (mut items, mut entries) = (Vec::new(), BTreeMap::new());
        let mut refused = None;
        let mut take = |key, item| match key {
            mlua::Value::Integer(index @ 1..) if entries.is_empty() => {
                self.within(&item, || format!("[{index}]")).map(|item| items.push((index, item)))
            }
            mlua::Value::String(key) if items.is_empty() => {
                let key = self.text(&key)?;
                let item = self.within(&item, || format!(".{key}"))?;
                entries.insert(key, item);
                Ok(())
            }
            _ => refusal(format!(
                "a table's keys must be all text, or 1, 2, 3 and so on, not mixed or of another kind; {CROSSES}"
            )),
        };
        // This is several times as quick as `pairs`, and only an error of mlua's own kind stops it.
        let walked = table.for_each(|key, item| {
            refused = take(key, item).err();
            if refused.is_some() { Err(mlua::Error::StackError) } else { Ok(()) }
        });
        walked.or_else(|error| refused.map_or_else(|| refusal(kernel::message(&error)), Err))?;
        self.open.pop();
        if entries.is_empty() { list(items) } else { Ok(Value::Table(entries)) }
    }

    fn within(
        &mut self,
        item: &mlua::Value,
        step: impl FnOnce() -> String,
    ) -> Result<Value, Refusal> {
        self.value(item).map_err(|mut refusal| {
            refusal.path.push(step());
            refusal
        })
    }
}

fn list(mut items: Vec<(i64, Value)>) -> Result<Value, Refusal> {
    items.sort_by_key(|(index, _)| *index);
    match (1..).zip(&items).find(|(expected, (index, _))| expected != index) {
        Some((missing, _)) => refusal(format!("the list has a hole at [{missing}]")),
        None => Ok(Value::List(items.into_iter().map(|(_, item)| item).collect())),
    }
}

const CROSSES: &str = "what may cross is nil, a boolean, a number, text, a buffer, a math type, \
    an instance, a player, and lists or text-keyed tables of those";
