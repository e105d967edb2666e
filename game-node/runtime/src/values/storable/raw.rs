//! Reads Luau values where they lie in the VM's memory.
//!
//! Every save reads all the data of every open session, since Luau cannot tell which tables have been
//! written to. For the benchmark's 4.5 MB, mlua's API takes over 90 ms and Luau's C API over 20 ms,
//! where a save may take 10. So this module has `unsafe` code.
//!
//! It is sound because:
//! - The structs here mirror those in `lobject.h` of the one version of Luau that `Cargo.toml` allows,
//!   and a test compares what they read with what mlua does. A union is read as the type in its tag.
//! - Every value that is read can be reached from the root, which is on the stack, and Luau never
//!   moves an object. Nothing changes or is freed during [`inspect`]: its closure is `Send`, so it
//!   holds no handle on the VM, and the C functions that are called here run no script, raise no
//!   error and do not step the collector. No borrow outlives the closure.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::slice;

use mlua::state::RawLua;
use mlua::{Lua, Table, Value, ffi};
use outrigger_storable::{MAX_LEVELS, Math};

use super::math::{self, Components};
use crate::Result;
use crate::kernel::{self, prefetch};

#[repr(C)]
union Payload {
    object: *const c_void,
    number: f64,
    flag: c_int,
    xy: [f32; 2],
}

/// Luau's `TValue`, and also its `TKey`, which keeps a link above the lowest four bits of its tag.
#[repr(C)]
pub struct Tagged {
    payload: Payload,
    z: f32,
    tag: c_int,
}

#[repr(C)]
struct Node {
    value: Tagged,
    key: Tagged,
}

/// The start of Luau's `LuaTable`.
#[repr(C)]
struct TableHeader {
    _flags: [u8; 6],
    log_nodes: u8,
    _node_mask: u8,
    array_length: c_int,
    _last_free: c_int,
    _metatable: *const c_void,
    array: *const Tagged,
    nodes: *const Node,
}

/// The bytes of a string follow this.
#[repr(C)]
struct StringHeader {
    _flags: [u8; 6],
    _next: *const c_void,
    _hash: u32,
    length: u32,
}

/// The bytes of a buffer follow this.
#[repr(C)]
struct BufferHeader {
    _flags: [u8; 4],
    length: u32,
}

const _: () = assert!(cfg!(target_endian = "little"), "a key's tag is read from its low bits");

#[derive(Clone, Copy)]
pub enum Raw<'vm> {
    Nil,
    Bool(bool),
    Number(f64),
    Vector([f32; 3]),
    Text(&'vm [u8]),
    Buffer(&'vm [u8]),
    Table(RawTable<'vm>),
    /// [`Inspector::identify`] can tell more.
    Other,
}

#[derive(Clone, Copy)]
pub struct RawTable<'vm> {
    array: &'vm [Tagged],
    nodes: &'vm [Node],
    pub address: *const c_void,
}

/// One step from a table to something in it.
#[derive(Clone, Copy)]
pub struct Step {
    /// As [`RawTable::try_for_each`] gives it.
    pub slot: usize,
    pub is_key: bool,
}

/// Answers what only the VM can, about the value that some steps lead to from the root.
pub struct Inspector<'vm> {
    lua: &'vm RawLua,
    /// The stack index of the set of objects. The root is just above it.
    objects: c_int,
}

/// Hands `root` to `read`. `objects` is the set that [`Inspector::is_object`] looks in.
pub fn inspect<T>(
    lua: &Lua,
    root: &Value,
    objects: &Table,
    read: impl for<'vm> FnOnce(Raw<'vm>, &Inspector<'vm>) -> T + Send,
) -> Result<T> {
    // SAFETY: See the module's comment. The stack has room for two slots at each level and a few more,
    // and is left as it was found.
    lua.exec_raw_lua(|lua| unsafe {
        let (state, top) = (lua.state(), ffi::lua_gettop(lua.state()));
        if ffi::lua_checkstack(state, 2 * MAX_LEVELS as c_int + 8) == 0 {
            return Err(mlua::Error::MemoryError(String::new()));
        }
        let pushed = lua.push(objects).and_then(|()| lua.push_value(root));
        let result = pushed.map(|()| {
            let payload = match root {
                Value::Boolean(flag) => Payload { flag: (*flag).into() },
                Value::Integer(number) => Payload { number: *number as f64 },
                Value::Number(number) => Payload { number: *number },
                Value::Vector(vector) => Payload { xy: [vector.x(), vector.y()] },
                _ => Payload { object: ffi::lua_topointer(state, -1) },
            };
            let z = if let Value::Vector(vector) = root { vector.z() } else { 0.0 };
            let root = Tagged { payload, z, tag: ffi::lua_type(state, -1) };
            read(root.read(), &Inspector { lua, objects: top + 1 })
        });
        ffi::lua_settop(state, top);
        result
    })
}

impl Tagged {
    #[inline(always)]
    fn kind(&self) -> c_int {
        self.tag & 0xf
    }

    #[inline(always)]
    pub fn read(&self) -> Raw<'_> {
        // SAFETY: See the module's comment. A `Tagged` is only ever borrowed during `inspect`.
        unsafe {
            match self.kind() {
                ffi::LUA_TSTRING => {
                    let header = self.payload.object.cast::<StringHeader>();
                    Raw::Text(slice::from_raw_parts(
                        header.add(1).cast(),
                        (*header).length as usize,
                    ))
                }
                ffi::LUA_TNUMBER => Raw::Number(self.payload.number),
                ffi::LUA_TBOOLEAN => Raw::Bool(self.payload.flag != 0),
                ffi::LUA_TTABLE => {
                    let header = &*self.payload.object.cast::<TableHeader>();
                    let array = match header.array_length {
                        0 => &[],
                        length => slice::from_raw_parts(header.array, length as usize),
                    };
                    let nodes = slice::from_raw_parts(header.nodes, 1 << header.log_nodes);
                    Raw::Table(RawTable { array, nodes, address: self.payload.object })
                }
                ffi::LUA_TNIL => Raw::Nil,
                ffi::LUA_TVECTOR => Raw::Vector([self.payload.xy[0], self.payload.xy[1], self.z]),
                ffi::LUA_TBUFFER => {
                    let header = self.payload.object.cast::<BufferHeader>();
                    Raw::Buffer(slice::from_raw_parts(
                        header.add(1).cast(),
                        (*header).length as usize,
                    ))
                }
                _ => Raw::Other,
            }
        }
    }
}

impl RawTable<'_> {
    /// Visits each entry, with its slot, its key and its value. The key of a `nil` is never given
    /// out, since it may have been freed.
    #[inline(always)]
    pub fn try_for_each<E>(
        self,
        mut visit: impl FnMut(usize, &Tagged, &Tagged) -> Result<(), E>,
    ) -> Result<(), E> {
        for (slot, value) in self.array.iter().enumerate() {
            look_ahead(|distance| self.array.get(slot + distance));
            if value.kind() != ffi::LUA_TNIL {
                let payload = Payload { number: (slot + 1) as f64 };
                visit(slot, &Tagged { payload, z: 0.0, tag: ffi::LUA_TNUMBER }, value)?;
            }
        }
        for (index, Node { key, value }) in self.nodes.iter().enumerate() {
            look_ahead(|distance| self.nodes.get(index + distance).map(|node| &node.value));
            if value.kind() != ffi::LUA_TNIL {
                visit(self.array.len() + index, key, value)?;
            }
        }
        Ok(())
    }
}

/// Has the processor fetch what the walk will come to: far ahead, the values' headers, and nearer, the
/// entries that those lead to. That memory is cold, and waiting for it would take most of the time.
#[inline(always)]
fn look_ahead<'vm>(value_at: impl Fn(usize) -> Option<&'vm Tagged>) {
    const CACHE_LINE: usize = 64;
    let Some(near) = value_at(8) else { return };
    if let Raw::Table(table) = near.read() {
        let lines = (0..size_of_val(table.nodes) + CACHE_LINE).step_by(CACHE_LINE).take(5);
        lines.for_each(|offset| prefetch(table.nodes.as_ptr().wrapping_byte_add(offset)));
        prefetch(table.array.as_ptr());
    }
    if let Some(far) = value_at(24).filter(|far| far.kind() >= ffi::LUA_TSTRING) {
        // SAFETY: A value of such a type is held by its address.
        let header = unsafe { far.payload.object };
        prefetch(header);
        prefetch(header.wrapping_byte_add(size_of::<TableHeader>() - 1));
    }
}

impl Inspector<'_> {
    pub fn is_object(&self, path: impl Iterator<Item = Step>) -> bool {
        // SAFETY: `objects` is the index of a table, and a value is on top of the stack.
        let is_in_set = |state| unsafe { ffi::lua_rawget(state, self.objects) != ffi::LUA_TNIL };
        self.with_on_top(path, is_in_set).unwrap_or(false)
    }

    /// Gives the math type that a value is, or else the name of its type.
    pub fn identify(&self, path: impl Iterator<Item = Step>) -> Result<(Math, Components), String> {
        // SAFETY: A value is on top of the stack.
        let value = self.with_on_top(path, |_| unsafe { self.lua.pop::<Value>() });
        let value = value.and_then(Result::ok).unwrap_or_default();
        value.as_userdata().and_then(math::of_userdata).ok_or_else(|| kernel::a_type_name(&value))
    }

    /// Gives `None` if the path leads nowhere.
    fn with_on_top<T>(
        &self,
        path: impl Iterator<Item = Step>,
        use_it: impl FnOnce(*mut ffi::lua_State) -> T,
    ) -> Option<T> {
        let (state, root) = (self.lua.state(), self.objects + 1);
        // SAFETY: Only a table is iterated, `inspect` has made room for this many levels, and the
        // stack is left with the root on top.
        unsafe {
            ffi::lua_pushvalue(state, root);
            let is_found = path.take(MAX_LEVELS).all(|Step { slot, is_key }| {
                let is_table = ffi::lua_type(state, -1) == ffi::LUA_TTABLE;
                let is_there =
                    is_table && ffi::lua_rawiter(state, -1, slot as c_int & c_int::MAX) >= 0;
                ffi::lua_pop(state, c_int::from(is_there && is_key));
                is_there
            });
            let result = is_found.then(|| use_it(state));
            ffi::lua_settop(state, root);
            result
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn show_raw(value: Raw) -> String {
        match value {
            Raw::Nil => "nil".to_owned(),
            Raw::Bool(flag) => flag.to_string(),
            Raw::Number(number) => number.to_string(),
            Raw::Vector(vector) => format!("{vector:?}"),
            Raw::Text(bytes) | Raw::Buffer(bytes) => format!("{bytes:?}"),
            Raw::Other => "other".to_owned(),
            Raw::Table(table) => {
                let mut text = String::new();
                let _ = table.try_for_each(|_, key, value| {
                    text += &format!("{}={},", show_raw(key.read()), show_raw(value.read()));
                    Ok::<(), ()>(())
                });
                format!("{{{text}}}")
            }
        }
    }

    fn show(value: &Value) -> String {
        match value {
            Value::Vector(vector) => format!("{:?}", [vector.x(), vector.y(), vector.z()]),
            Value::String(text) => format!("{:?}", &*text.as_bytes()),
            Value::Buffer(buffer) => format!("{:?}", buffer.to_vec()),
            Value::Function(_) | Value::Thread(_) | Value::UserData(_) => "other".to_owned(),
            Value::Table(table) => {
                let entries =
                    table.pairs().flatten().map(|(k, v)| format!("{}={},", show(&k), show(&v)));
                format!("{{{}}}", String::from_iter(entries))
            }
            simple => simple.to_string().unwrap(),
        }
    }

    #[test]
    fn what_is_read_from_memory_is_what_mlua_reads() {
        let script = "math.randomseed(1)
            local function any(level)
                local kind = math.random(if level < 3 then 11 else 8)
                if kind <= 8 then
                    return ({ true, false, math.random(-5, 40), 0.5, string.rep('a\\0', math.random(0, 20)),
                        vector.create(1, 2, kind), buffer.fromstring('xyz'), print })[kind]
                end
                local made = table.create(math.random(0, 20), 1)
                for _ = 1, math.random(0, 40) do made[any(level + 2)] = any(level + 1) end
                for key in made do if math.random() < 0.3 then made[key] = nil end end
                return made
            end
            local all = {}
            for index = 1, 300 do all[index] = any(0) end
            return all";
        let lua = Lua::new();
        let (all, objects): (Table, _) =
            (lua.load(script).eval().unwrap(), lua.create_table().unwrap());
        lua.gc_collect().unwrap();
        for value in all.sequence_values().flatten().chain([Value::Nil]) {
            assert_eq!(
                inspect(&lua, &value, &objects, |it, _| show_raw(it)).unwrap(),
                show(&value)
            );
        }
    }
}
