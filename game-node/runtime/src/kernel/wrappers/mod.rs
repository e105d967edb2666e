//! The few of Luau's own functions that the sandbox has to stand in front of.
//!
//! Each wrapper is a C function with the stock one's name, and calls the stock one in its own frame.
//! So arguments, results, stack levels and the text and line of errors are all Luau's own, which no
//! wrapper in Luau or through mlua could give. That takes `unsafe` code.
//!
//! It is sound on these conditions, which are to be checked when Luau is updated:
//!
//! - The wrappers use only Luau's public C API, as its own libraries do: on their own frame, within the
//!   20 free slots that a C function starts with unless they have asked for more.
//! - They hold nothing with a destructor and do not panic, so Luau's errors may unwind through them.
//! - A stock function that runs in a wrapper's frame has no upvalues. If it yields, the wrapper's
//!   continuation is called in place of its own. Only `pcall` and `xpcall` do, as long as there is no
//!   debugger and no `coroutine.finally`.
#![allow(unsafe_code)]

mod catching;
mod pattern_cost;
mod slow;
mod stacks;
mod threads;

use std::ffi::{CStr, c_int};

use mlua::ffi::{self, lua_CFunction, lua_Continuation, lua_State};
use mlua::{Function, Lua, Table};

use crate::Result;

/// The engine's functions that wrappers call.
pub struct Hooks {
    /// Turns an error into what scripts may catch.
    pub plain: Function,
    /// Hears that a thread has ended, with what `coroutine.resume` gives.
    pub ended: Function,
    /// Hears that a script has got hold of its own thread.
    pub escaped: Function,
}

/// A wrapper's upvalues are the stock function, `plain`, and any other hook that it needs.
const STOCK: c_int = ffi::lua_upvalueindex(1);
const PLAIN: c_int = ffi::lua_upvalueindex(2);

pub fn install(lua: &Lua, Hooks { plain, ended, escaped }: Hooks) -> Result<()> {
    type Wrapper<'a> =
        (&'static CStr, lua_CFunction, Option<lua_Continuation>, Option<&'a Function>);
    let wrap = |library: Table, wrappers: &[Wrapper]| -> Result<()> {
        for &(name, wrapper, continuation, hook) in wrappers {
            let key = name.to_string_lossy();
            let upvalues = (library.raw_get::<Function>(&*key)?, &plain, hook);
            let push = |state| unsafe {
                ffi::lua_pushcclosurek(state, wrapper, name.as_ptr(), 3, continuation)
            };
            library.raw_set(key, unsafe { lua.exec_raw::<Function>(upvalues, push) }?)?;
        }
        Ok(())
    };
    let library = |name| lua.globals().raw_get::<Table>(name);
    assert!(!library("coroutine")?.contains_key("finally")?, "resume and close need continuations");
    wrap(
        lua.globals(),
        &[
            (c"error", catching::error, None, None),
            (c"pcall", stock, Some(catching::after_pcall), None),
            (c"xpcall", catching::xpcall, Some(catching::after_xpcall), None),
        ],
    )?;
    wrap(
        library("coroutine")?,
        &[
            (c"resume", threads::resume, None, Some(&ended)),
            (c"close", threads::close, None, Some(&ended)),
            (c"running", threads::running, None, Some(&escaped)),
        ],
    )?;
    wrap(
        library("debug")?,
        &[(c"info", stacks::info, None, None), (c"traceback", stacks::traceback, None, None)],
    )?;
    wrap(
        library("string")?,
        &[
            (c"find", slow::find, None, None),
            (c"match", slow::by_pattern, None, None),
            (c"gmatch", slow::by_pattern, None, None),
            (c"gsub", slow::by_pattern, None, None),
            (c"split", slow::split, None, None),
        ],
    )?;
    wrap(
        library("table")?,
        &[(c"find", slow::find_item, None, None), (c"sort", slow::sort, None, None)],
    )
}

/// The table that a script has raised, if `message` is what mlua has made of it.
pub fn take_raised_table(lua: &Lua, message: &str) -> Result<Option<Table>> {
    let name = catching::RAISED_TABLE.to_string_lossy();
    let table: Option<Table> = lua.named_registry_value(&name)?;
    lua.unset_named_registry_value(&name)?;
    Ok(table.filter(|it| message.ends_with(&format!(": {:p}", it.to_pointer()))))
}

/// Calls its first argument with the rest, and gives one result. Nothing that it calls can wait.
pub fn without_waiting(lua: &Lua) -> Result<Function> {
    unsafe extern "C-unwind" fn call(state: *mut lua_State) -> c_int {
        unsafe {
            ffi::luaL_checkany(state, 1);
            ffi::lua_call(state, ffi::lua_gettop(state) - 1, 1);
        }
        1
    }
    unsafe { lua.create_c_function(call) }
}

unsafe extern "C-unwind" fn stock(state: *mut lua_State) -> c_int {
    unsafe { ffi::lua_tocfunction(state, STOCK).map_or(0, |stock| stock(state)) }
}

/// The value at `index`, if it is a string. A number is not taken for one.
///
/// # Safety
///
/// The slice may be used only while the string stays on the stack.
unsafe fn string_at<'a>(state: *mut lua_State, index: c_int) -> Option<&'a [u8]> {
    unsafe {
        (ffi::lua_type(state, index) == ffi::LUA_TSTRING).then(|| {
            let mut length = 0;
            let start = ffi::lua_tolstring(state, index, &mut length);
            std::slice::from_raw_parts(start.cast(), length)
        })
    }
}

unsafe fn push_string(state: *mut lua_State, bytes: &[u8]) {
    unsafe { ffi::lua_pushlstring_(state, bytes.as_ptr().cast(), bytes.len()) }
}
