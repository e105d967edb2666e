//! Storable values on their way out of and into Luau. `outrigger_storable` defines them.

mod build;
mod math;
mod parts;
mod raw;
mod restore;
mod walk;

use std::rc::Rc;

use bytes::Bytes;
use mlua::{Table, Value};
use outrigger_storable::{Recorder, Size, TOO_DEEP};

use crate::Result;
use crate::kernel::{self, Kernel, refuse};
use build::{Noted, TableBuilder};
pub use restore::restore;
use walk::{Stop, Walk};

const STORABLE: &str = "what may be stored or published is nil, a boolean, a number, a string, a buffer, \
    a math type, and tables of those";

pub struct Storable {
    kernel: Rc<Kernel>,
    /// The tables that were objects in the JSON that they came from, as the weak keys of a table. One
    /// of them is written as `{}` when it is empty, and any other table as `[]`.
    objects: Table,
}

/// An entry that cannot be stored.
#[derive(Clone, Debug, PartialEq)]
pub struct Unstorable {
    /// From the value that holds it, as in `.bag[2]`.
    path: String,
    why: String,
}

impl Unstorable {
    /// `kind` is as in "a function".
    fn new(path: String, kind: &str) -> Self {
        Self { path, why: format!("{kind} is not allowed; {STORABLE}") }
    }

    /// `name` starts the path.
    pub fn describe(&self, name: &str) -> String {
        format!("{name}{}: {}", self.path, self.why)
    }
}

impl Storable {
    pub fn new(kernel: &Rc<Kernel>) -> Result<Rc<Self>> {
        let lua = kernel.lua();
        let objects = lua.create_table()?;
        objects.set_metatable(Some(lua.create_table_from([("__mode", "ks")])?))?;
        Ok(Rc::new(Self { kernel: kernel.clone(), objects }))
    }

    /// Refuses a value unless all of it is storable and within the limits. `name` starts the path in an error.
    pub fn encode(&self, value: &Value, name: &str, size: Size) -> Result<Bytes> {
        let mut recorder = Recorder::default();
        let walk =
            Walk { objects: &self.objects, max_bytes: size.max_snapshot_bytes(), is_strict: true };
        let json = match walk.record(&self.kernel.lua(), value, &mut recorder) {
            Ok(None) => Some(recorder.snapshot().to_json()),
            Ok(Some(entry)) => return refuse!("{}", entry.describe(name)),
            Err(Stop::TooDeep(path)) => return refuse!("{name}{path}: {TOO_DEEP}"),
            Err(Stop::TooLarge) => None,
            Err(Stop::Failed(error)) => return Err(error),
        };
        let json = json.filter(|json| json.len() <= size.max_bytes());
        json.map_or_else(|| refuse!("{name}: {}", size.refusal()), Ok)
    }

    /// Records a value of any depth and size in place of what `recorder` held. Entries that cannot be
    /// stored are left out, and it gives the first of them. It fails only if the machine has no memory.
    ///
    /// `spent` is how many bytes have been recorded of other values for the same save. Together they may
    /// take twice what the VM does. Past that, they must hold the same things many times over, and a
    /// large value is recorded in parts.
    pub fn record(
        &self,
        value: &Value,
        spent: usize,
        recorder: &mut Recorder,
    ) -> Result<Option<Unstorable>> {
        let (lua, objects) = (&self.kernel.lua(), &self.objects);
        let share = (2 * lua.used_memory()).saturating_sub(spent);
        let share =
            share.clamp(Size::Stored.max_bytes() * 3 / 2, Size::Stored.max_snapshot_bytes());
        // Only a table can be written in parts.
        let max_bytes = if value.is_table() { share } else { usize::MAX };
        self.kernel.memory.beyond_limit(|| {
            recorder.rewind(0);
            match (Walk { objects, max_bytes, is_strict: false }).record(lua, value, recorder) {
                Ok(left_out) => Ok(left_out),
                Err(Stop::Failed(error)) => Err(error),
                Err(Stop::TooDeep(_) | Stop::TooLarge) => {
                    recorder.rewind(0);
                    parts::record(lua, value, objects, recorder)
                }
            }
        })
    }

    /// Reads a message. Empty text is `nil`.
    pub fn decode(&self, json: &[u8]) -> Result<Value> {
        if json.is_empty() {
            Ok(Value::Nil)
        } else {
            self.read(str::from_utf8(json)?, Noted::Empty)
        }
    }

    /// As [`Storable::decode`], but what is missing or cannot be read is an empty table.
    pub fn decode_table(&self, json: &str) -> Result<Table> {
        match self.decode(json.as_bytes()) {
            Ok(Value::Table(table)) => Ok(table),
            _ => self.kernel.lua().create_table(),
        }
    }

    /// Reads a value from a store, to which a script may write it back with some changes.
    pub fn decode_stored(&self, json: &[u8]) -> Result<Value> {
        self.read(&outrigger_storable::quote_inexact_numbers(str::from_utf8(json)?), Noted::All)
    }

    fn read(&self, json: &str, noted: Noted) -> Result<Value> {
        TableBuilder { lua: &self.kernel.lua(), objects: &self.objects, noted }.read(json)
    }
}

/// Fails if nothing at all could be stored of this value.
pub fn check_kind(value: &Value, name: &str) -> Result<()> {
    if parts::is_storable_kind(value) {
        return Ok(());
    }
    refuse!("{}", Unstorable::new(String::new(), &kernel::a_type_name(value)).describe(name))
}
