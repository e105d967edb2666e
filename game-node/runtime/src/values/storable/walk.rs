//! Records a Luau value as a snapshot, through Luau's C API.
//!
//! Every save reads all the data of every open session, since Luau cannot tell which tables have been
//! written to. mlua's safe API makes a handle for each string and table on the way, which makes that
//! several times as slow as a save may be. So this is the project's one module with `unsafe` code.
//!
//! It is sound because:
//! - The stack is grown once, for the deepest walk. Each level takes two slots, the depth is checked
//!   before each table, and [`SPARE_SLOTS`] covers what is pushed in passing.
//! - None of the C functions that it calls can raise an error, run a metamethod or step the collector,
//!   so nothing unwinds through it, and no table or buffer changes while it is being read.
//! - A slot is read as a type only after `lua_type` has named that type, and a string's or a buffer's
//!   bytes are borrowed only while the value is on the stack.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::{ptr, slice};

use mlua::state::RawLua;
use mlua::{Lua, Table, Value, ffi};
use outrigger_storable::{MAX_LEVELS, Math, Recorder};

use super::{Unstorable, math};

const SPARE_SLOTS: c_int = 8;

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

struct Walker<'a> {
    is_strict: bool,
    lua: &'a RawLua,
    state: *mut ffi::lua_State,
    objects_slot: c_int,
    max_bytes: usize,
    recorder: &'a mut Recorder,
    /// The tables that the walk is in, outermost first. Each has the position of the key that it is
    /// at, once that key has been recorded.
    open: Vec<(*const c_void, Option<usize>)>,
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
        // SAFETY: See the module's comment. The stack is left as it was found.
        lua.exec_raw_lua(|lua| unsafe {
            let (state, slots) = (lua.state(), 2 * MAX_LEVELS as c_int + SPARE_SLOTS);
            if ffi::lua_checkstack(state, slots) == 0 {
                return Err(Stop::Failed(mlua::Error::MemoryError(String::new())));
            }
            let top = ffi::lua_gettop(state);
            let mut walker = Walker {
                is_strict: self.is_strict,
                lua,
                state,
                objects_slot: top + 1,
                max_bytes: self.max_bytes,
                recorder,
                open: Vec::new(),
                first_unstorable: None,
                stop: None,
            };
            match lua.push(self.objects).and_then(|()| lua.push_value(value)) {
                Ok(()) => drop(walker.value(top + 2)),
                Err(error) => walker.stop = Some(Stop::Failed(error)),
            }
            ffi::lua_settop(state, top);
            walker.stop.map_or(Ok(walker.first_unstorable), Err)
        })
    }
}

impl Walker<'_> {
    /// # Safety
    /// `slot` must be an absolute index that is on the stack.
    #[inline(always)]
    unsafe fn value(&mut self, slot: c_int) -> Result<(), Skip> {
        // SAFETY: Each arm reads the slot as the type that it has.
        unsafe {
            match ffi::lua_type(self.state, slot) {
                ffi::LUA_TSTRING => {
                    let mut length = 0;
                    let text =
                        ffi::lua_tolstringatom(self.state, slot, &mut length, ptr::null_mut());
                    self.make_room(length)?;
                    self.recorder.text(slice::from_raw_parts(text.cast(), length));
                }
                ffi::LUA_TNUMBER => {
                    self.recorder.number(ffi::lua_tonumberx(self.state, slot, ptr::null_mut()));
                }
                ffi::LUA_TBOOLEAN => self.recorder.bool(ffi::lua_toboolean(self.state, slot) != 0),
                ffi::LUA_TTABLE => return self.table(slot),
                kind => return self.rarer_value(slot, kind),
            }
        }
        Ok(())
    }

    /// # Safety
    /// `slot` must be an absolute index that holds a value of the type `kind`.
    unsafe fn rarer_value(&mut self, slot: c_int, kind: c_int) -> Result<(), Skip> {
        // SAFETY: Each arm reads the slot as the type that it has. A vector has at least three floats.
        unsafe {
            match kind {
                ffi::LUA_TNIL => self.recorder.nil(),
                ffi::LUA_TVECTOR => {
                    let vector = *ffi::lua_tovector(self.state, slot).cast::<[f32; 3]>();
                    self.recorder.math(Math::Vector3, &math::of_vector(vector));
                }
                ffi::LUA_TBUFFER => {
                    let mut length = 0;
                    let bytes = ffi::lua_tobuffer(self.state, slot, &mut length);
                    self.make_room(length)?;
                    self.recorder.buffer(slice::from_raw_parts(bytes.cast(), length));
                }
                _ => {
                    ffi::lua_pushvalue(self.state, slot);
                    let value =
                        self.lua.pop::<Value>().map_err(|it| self.halt(Stop::Failed(it)))?;
                    match value.as_userdata().and_then(math::of_userdata) {
                        Some((kind, components)) => self.recorder.math(kind, &components),
                        None => return Err(self.leave_out(|path| Unstorable::new(path, &value))),
                    }
                }
            }
        }
        Ok(())
    }

    /// # Safety
    /// `slot` must be an absolute index that holds a table.
    unsafe fn table(&mut self, slot: c_int) -> Result<(), Skip> {
        // SAFETY: The slot is on the stack.
        let (address, top) =
            unsafe { (ffi::lua_topointer(self.state, slot), ffi::lua_gettop(self.state)) };
        if self.open.iter().any(|(open, _)| *open == address) {
            let why = "the table contains itself".to_owned();
            return Err(self.leave_out(|path| Unstorable { path, why }));
        }
        if self.open.len() == MAX_LEVELS {
            return Err(self.halt(Stop::TooDeep(self.path())));
        }
        let (start, level, mut next) = (self.recorder.open(), self.open.len(), 0);
        self.open.push((address, None));
        loop {
            // SAFETY: The depth has been checked, so there is room for the key and the value, which
            // `lua_rawiter` puts just above `top`.
            unsafe {
                next = ffi::lua_rawiter(self.state, slot, next);
                if next < 0 {
                    break;
                }
                let entry = self.recorder.position();
                self.open[level].1 = None;
                let recorded = self.value(top + 1).and_then(|()| {
                    self.open[level].1 = Some(entry);
                    self.value(top + 2)
                });
                ffi::lua_settop(self.state, top);
                match recorded {
                    Ok(()) => {}
                    Err(Skip::Unstorable) => self.take_back(entry),
                    Err(Skip::Stopped) => return Err(Skip::Stopped),
                }
                self.make_room(0)?;
            }
        }
        self.open.pop();
        // SAFETY: The slot is still on the stack.
        if self.recorder.close(start) && unsafe { self.is_object(slot) } {
            self.recorder.rewind(start);
            self.recorder.empty_object();
        }
        Ok(())
    }

    /// # Safety
    /// `slot` must be an absolute index that is on the stack.
    unsafe fn is_object(&self, slot: c_int) -> bool {
        // SAFETY: `objects_slot` holds a table for the whole walk, and what is pushed is popped.
        unsafe {
            ffi::lua_pushvalue(self.state, slot);
            let kind = ffi::lua_rawget(self.state, self.objects_slot);
            ffi::lua_pop(self.state, 1);
            kind != ffi::LUA_TNIL
        }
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

    fn path(&self) -> String {
        let step = |key: Option<usize>| {
            key.map_or("[a key]".to_owned(), |at| self.recorder.describe_key(at))
        };
        self.open.iter().map(|(_, key)| step(*key)).collect()
    }
}
