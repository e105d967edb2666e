//! Storable values on their way out of and into Luau. `outrigger_storable` defines them.

mod build;
mod math;
mod parts;
mod raw;
mod restore;
mod walk;

use std::rc::Rc;

use bytes::Bytes;
use mlua::{MultiValue, Table, Value};
use outrigger_storable::{MAX_LISTED, Recorder, Size, Snapshot, TOO_DEEP};

use crate::Result;
use crate::kernel::{self, Charge, Kernel, refuse};
use crate::outside::Reply;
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
        within(self.record_whole(value, name, size)?.to_json(), name, size)
    }

    /// As [`Storable::encode`], but it leaves the writing of JSON for later unless the value may be too large.
    pub fn snapshot(&self, value: &Value, name: &str, size: Size) -> Result<Snapshot> {
        let snapshot = self.record_whole(value, name, size)?;
        if snapshot.most_json_bytes() > size.max_bytes() {
            within(snapshot.to_json(), name, size)?;
        }
        Ok(snapshot)
    }

    /// Arguments or results, as a JSON list in which `null` is `nil`. `name` is what one is called.
    pub fn encode_list(&self, values: &MultiValue, name: &str) -> Result<Bytes> {
        if values.len() > MAX_LISTED {
            return refuse!("too many {name}s: the limit is {MAX_LISTED}");
        }
        let mut list = vec![b'['];
        for (number, value) in (1..).zip(values) {
            list.extend((number > 1).then_some(b','));
            list.extend_from_slice(&self.encode(
                value,
                &format!("{name} #{number}"),
                Size::Message,
            )?);
            if list.len() >= Size::Message.max_bytes() {
                return refuse!("the {name}s are {}", Size::Message.refusal());
            }
        }
        list.push(b']');
        Ok(list.into())
    }

    pub fn decode_list(&self, json: &[u8]) -> Result<MultiValue> {
        let items =
            outrigger_storable::split_list(str::from_utf8(json)?).map_err(mlua::Error::runtime)?;
        items.into_iter().map(|item| self.read(item, Noted::Empty)).collect()
    }

    /// Makes what reads the reply to a call, if that is a list. `charge` is for what the call has sent.
    pub fn reading_results(
        self: &Rc<Self>,
        charge: Charge,
    ) -> impl FnOnce(Reply) -> Result<MultiValue> + use<> {
        let this = self.clone();
        move |reply| {
            drop(charge);
            if let Reply::Json(list) = reply {
                this.decode_list(&list)
            } else {
                Err(reply.unexpected())
            }
        }
    }

    fn record_whole(&self, value: &Value, name: &str, size: Size) -> Result<Snapshot> {
        let mut recorder = Recorder::default();
        let walk =
            Walk { objects: &self.objects, max_bytes: size.max_snapshot_bytes(), is_strict: true };
        match walk.record(&self.kernel.lua(), value, &mut recorder) {
            Ok(None) => Ok(recorder.snapshot()),
            Ok(Some(entry)) => refuse!("{}", entry.describe(name)),
            Err(Stop::TooDeep(path)) => refuse!("{name}{path}: {TOO_DEEP}"),
            Err(Stop::TooLarge) => refuse!("{name}: {}", size.refusal()),
            Err(Stop::Failed(error)) => Err(error),
        }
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

fn within(json: Bytes, name: &str, size: Size) -> Result<Bytes> {
    if json.len() <= size.max_bytes() { Ok(json) } else { refuse!("{name}: {}", size.refusal()) }
}

/// Fails if nothing at all could be stored of this value.
pub fn check_kind(value: &Value, name: &str) -> Result<()> {
    if parts::is_storable_kind(value) {
        return Ok(());
    }
    refuse!("{}", Unstorable::new(String::new(), &kernel::a_type_name(value)).describe(name))
}
