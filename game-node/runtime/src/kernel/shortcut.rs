//! A way for scripts to read and write a userdata's simplest members without going through mlua.
//!
//! mlua's way costs several times what the work does, for checks that a number or a vector does not need.
//! So a C function stands in front of mlua's, which takes `unsafe` code. It is sound because:
//!
//! - It uses only Luau's public C API, on its own frame, and pushes at most one value, which needs no memory.
//! - mlua's function finds its closure in its first upvalue, so it can run in a frame that has the same.
//!   That is so in the one version of mlua that `Cargo.toml` allows, and every member test depends on it.
//! - That closure holds the [`Shortcut`], so it lives as long as the pointer to it does.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::rc::Rc;

use mlua::ffi::{self, lua_CFunction, lua_State, lua_upvalueindex};
use mlua::{FromLuaMulti, Function, IntoLuaMulti, LightUserData, Lua};

use super::bind;
use crate::Result;

/// Where a userdata or a string lies. Luau never moves one, and keeps one copy of each string.
pub type Address = *const c_void;

/// A value that Luau keeps on its stack.
#[derive(Clone, Copy)]
pub enum Plain {
    Bool(bool),
    Number(f64),
    Vector([f32; 3]),
}

/// Neither method may use the VM, and a panic in one would end the server's thread. Whatever they decline takes the usual way.
pub trait Shortcut: 'static {
    fn get(&self, object: Address, name: Address) -> Option<Plain>;

    fn set(&self, object: Address, name: Address, value: Plain) -> Option<()>;
}

/// The upvalues that follow mlua's own.
const SHORTCUT: c_int = lua_upvalueindex(2);
const USUAL: c_int = lua_upvalueindex(3);

/// Makes an `__index`.
pub fn getter<S: Shortcut, A: FromLuaMulti, R: IntoLuaMulti>(
    lua: &Lua,
    shortcut: &Rc<S>,
    usual: impl Fn(&S, A) -> Result<R> + 'static,
) -> Result<Function> {
    in_front(lua, get::<S>, shortcut, bind::function(lua, shortcut, usual)?)
}

/// Makes a `__newindex`.
pub fn setter<S: Shortcut, A: FromLuaMulti>(
    lua: &Lua,
    shortcut: &Rc<S>,
    usual: impl Fn(&S, A) -> Result<()> + 'static,
) -> Result<Function> {
    in_front(lua, set::<S>, shortcut, bind::function(lua, shortcut, usual)?)
}

fn in_front<S>(
    lua: &Lua,
    function: lua_CFunction,
    shortcut: &Rc<S>,
    usual: Function,
) -> Result<Function> {
    let pointer = LightUserData(Rc::as_ptr(shortcut).cast_mut().cast());
    // SAFETY: See the module's comment. The stack goes from the two arguments to the one closure.
    unsafe {
        lua.exec_raw((pointer, usual), |state| {
            ffi::lua_getupvalue(state, 2, 1);
            ffi::lua_insert(state, 1);
            ffi::lua_pushcclosure(state, function, 3);
        })
    }
}

unsafe extern "C-unwind" fn get<S: Shortcut>(state: *mut lua_State) -> c_int {
    // SAFETY: See the module's comment.
    unsafe {
        let shortcut = &*ffi::lua_tolightuserdata(state, SHORTCUT).cast::<S>();
        match shortcut.get(ffi::lua_topointer(state, 1), name(state)) {
            Some(Plain::Bool(flag)) => ffi::lua_pushboolean(state, flag.into()),
            Some(Plain::Number(number)) => ffi::lua_pushnumber(state, number),
            Some(Plain::Vector([x, y, z])) => ffi::lua_pushvector(state, x, y, z),
            None => return usual(state),
        }
    }
    1
}

unsafe extern "C-unwind" fn set<S: Shortcut>(state: *mut lua_State) -> c_int {
    // SAFETY: See the module's comment. Each value is read as the type that Luau says it has.
    unsafe {
        let value = match ffi::lua_type(state, 3) {
            ffi::LUA_TVECTOR => {
                Plain::Vector(ffi::lua_tovector(state, 3).cast::<[f32; 3]>().read())
            }
            ffi::LUA_TNUMBER => Plain::Number(ffi::lua_tonumber(state, 3)),
            ffi::LUA_TBOOLEAN => Plain::Bool(ffi::lua_toboolean(state, 3) != 0),
            _ => return usual(state),
        };
        let shortcut = &*ffi::lua_tolightuserdata(state, SHORTCUT).cast::<S>();
        match shortcut.set(ffi::lua_topointer(state, 1), name(state), value) {
            Some(()) => 0,
            None => usual(state),
        }
    }
}

/// Where the key's text lies, as `LuaString::to_pointer` gives it, or null if it is not a string.
unsafe fn name(state: *mut lua_State) -> Address {
    // SAFETY: See the module's comment. Unlike `lua_tostring`, this converts nothing.
    unsafe { ffi::lua_tostringatom(state, 2, std::ptr::null_mut()).cast() }
}

unsafe fn usual(state: *mut lua_State) -> c_int {
    // SAFETY: See the module's comment.
    unsafe { ffi::lua_tocfunction(state, USUAL).map_or(0, |function| function(state)) }
}
