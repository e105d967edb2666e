//! Records a Luau value as a snapshot, in full.

use std::ffi::c_void;

use mlua::{Lua, Table, Value};
use outrigger_storable::{MAX_LEVELS, Math, Recorder, escaping_bytes};

use super::raw::{self, Inspector, Raw, RawTable, Step, Tagged};
use super::{Unstorable, math};

/// Tables that all refer to each other would be written out along every path between them. After this
/// many references back, the value counts as too large.
const MAX_CYCLES: usize = 1000;
/// A shorter string is not worth searching for what JSON would have to escape.
const LONG_TEXT_BYTES: usize = 64;

pub struct Walk<'a> {
    /// The tables that are objects even when they are empty.
    pub objects: &'a Table,
    pub max_bytes: usize,
    /// Whether to stop at the first entry that cannot be stored, and not leave it out.
    pub is_strict: bool,
}

pub enum Stop {
    /// With the path to the table.
    TooDeep(String),
    TooLarge,
    Failed(mlua::Error),
}

/// Why a value was not recorded.
enum Skip {
    Unstorable,
    /// The whole walk is over, for the reason in [`Walker::stop`].
    Stopped,
}

/// A table that the walk is in.
struct Level {
    address: *const c_void,
    at: Step,
    /// The position of the entry that it is at.
    entry: usize,
}

struct Walker<'a, 'vm> {
    inspector: &'a Inspector<'vm>,
    recorder: &'a mut Recorder,
    /// What is left out, and what JSON will add, are taken off this as the walk goes.
    max_bytes: usize,
    is_strict: bool,
    /// Outermost first.
    levels: Vec<Level>,
    cycles: usize,
    first_unstorable: Option<Unstorable>,
    stop: Option<Stop>,
}

impl Walk<'_> {
    /// Gives the first entry that cannot be stored, if there is one.
    pub fn record(
        &self,
        lua: &Lua,
        value: &Value,
        recorder: &mut Recorder,
    ) -> Result<Option<Unstorable>, Stop> {
        let Self { objects, max_bytes, is_strict } = *self;
        let walked = raw::inspect(lua, value, objects, move |root, inspector| {
            let (levels, cycles, first_unstorable, stop) = Default::default();
            let mut walker = Walker {
                inspector,
                recorder,
                max_bytes,
                is_strict,
                levels,
                cycles,
                first_unstorable,
                stop,
            };
            let _ = walker.value(root);
            walker.stop.map_or(Ok(walker.first_unstorable), Err)
        });
        walked.map_err(Stop::Failed)?
    }
}

impl Walker<'_, '_> {
    /// Records the value if it is of a kind that cannot fail, as nearly all are.
    #[inline(always)]
    fn plain(recorder: &mut Recorder, value: Raw) -> bool {
        match value {
            Raw::Text(text) if text.len() < LONG_TEXT_BYTES => recorder.text(text),
            Raw::Number(number) => recorder.number(number),
            Raw::Bool(flag) => recorder.bool(flag),
            _ => return false,
        }
        true
    }

    fn value(&mut self, value: Raw) -> Result<(), Skip> {
        match value {
            _ if Self::plain(self.recorder, value) => {}
            Raw::Table(table) => return self.table(table),
            Raw::Text(text) => {
                self.make_room(text.len())?;
                self.max_bytes = self.max_bytes.saturating_sub(escaping_bytes(text));
                self.recorder.text(text);
            }
            Raw::Buffer(bytes) => {
                self.make_room(bytes.len())?;
                self.recorder.buffer(bytes);
            }
            Raw::Vector(vector) => self.recorder.math(Math::Vector3, &math::of_vector(vector)),
            Raw::Other => match self.inspector.identify(self.steps()) {
                Ok((kind, components)) => self.recorder.math(kind, &components),
                Err(name) => return Err(self.leave_out(|path| Unstorable::new(path, &name))),
            },
            _ => self.recorder.nil(),
        }
        Ok(())
    }

    fn table(&mut self, table: RawTable) -> Result<(), Skip> {
        if self.levels.iter().any(|level| level.address == table.address) {
            self.cycles += 1;
            let why = "the table contains itself".to_owned();
            return Err(match self.cycles {
                ..MAX_CYCLES => self.leave_out(|path| Unstorable { path, why }),
                _ => self.halt(Stop::TooLarge),
            });
        }
        if self.levels.len() == MAX_LEVELS {
            return Err(self.halt(Stop::TooDeep(self.path())));
        }
        let start = self.recorder.open();
        self.levels.push(Level {
            address: table.address,
            at: Step { slot: 0, is_key: true },
            entry: 0,
        });
        table.try_for_each(
            #[inline(always)]
            |slot, key, value| {
                let entry = self.recorder.position();
                let recorder = &mut *self.recorder;
                if !(Self::plain(recorder, key.read()) && Self::plain(recorder, value.read())) {
                    self.recorder.rewind(entry);
                    self.entry(slot, key, value)?;
                }
                self.make_room(0)
            },
        )?;
        self.levels.pop();
        if self.recorder.close(start) && self.inspector.is_object(self.steps()) {
            self.recorder.rewind(start);
            self.recorder.empty_object();
        }
        Ok(())
    }

    /// Keeps track of the path to the entry, in case some of it cannot be stored.
    #[inline(never)]
    fn entry(&mut self, slot: usize, key: &Tagged, value: &Tagged) -> Result<(), Skip> {
        let (entry, depth) = (self.recorder.position(), self.levels.len() - 1);
        (self.levels[depth].at, self.levels[depth].entry) = (Step { slot, is_key: true }, entry);
        let recorded = self.value(key.read()).and_then(|()| {
            self.levels[depth].at.is_key = false;
            self.value(value.read())
        });
        if let Err(Skip::Unstorable) = recorded {
            self.take_back(entry);
            return Ok(());
        }
        recorded
    }

    #[inline(always)]
    fn make_room(&mut self, bytes: usize) -> Result<(), Skip> {
        if self.recorder.position() + bytes > self.max_bytes {
            return Err(self.halt(Stop::TooLarge));
        }
        Ok(())
    }

    /// An entry that is left out still counts against the size. Otherwise a table that is in the value
    /// many times over could keep the walk going for ever, while it recorded nothing.
    #[cold]
    fn take_back(&mut self, entry: usize) {
        self.max_bytes = self.max_bytes.saturating_sub(self.recorder.position() - entry + 16);
        self.recorder.rewind(entry);
    }

    #[cold]
    fn halt(&mut self, stop: Stop) -> Skip {
        self.stop = Some(stop);
        Skip::Stopped
    }

    #[cold]
    fn leave_out(&mut self, describe: impl FnOnce(String) -> Unstorable) -> Skip {
        if self.first_unstorable.is_none() {
            self.first_unstorable = Some(describe(self.path()));
        }
        if self.is_strict { Skip::Stopped } else { Skip::Unstorable }
    }

    fn steps(&self) -> impl Iterator<Item = Step> {
        self.levels.iter().map(|level| level.at)
    }

    fn path(&self) -> String {
        let step = |level: &Level| match level.at.is_key {
            true => "[a key]".to_owned(),
            false => self.recorder.describe_key(level.entry),
        };
        self.levels.iter().map(step).collect()
    }
}
