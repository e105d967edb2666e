//! An error that is raised in Rust is a userdata. Whatever catches errors turns it into a string.

use std::ffi::{CStr, c_int};

use mlua::ffi::{self, lua_State, lua_gettop};

use super::{PLAIN, stock, string_at};
use crate::kernel::errors::needs_rewording;

/// The name of the frame between `xpcall` and its handler.
pub const HANDLER_NAME: &CStr = c"<handler>";

/// The registry's key for the table that is on its way up as an error.
pub const RAISED_TABLE: &CStr = c"raised table";

/// Keeps a table that is raised, for the log. mlua would give only its address.
pub unsafe extern "C-unwind" fn error(state: *mut lua_State) -> c_int {
    unsafe {
        if ffi::lua_type(state, 1) == ffi::LUA_TTABLE {
            ffi::lua_pushvalue(state, 1);
            ffi::lua_setfield(state, ffi::LUA_REGISTRYINDEX, RAISED_TABLE.as_ptr());
        }
        stock(state)
    }
}

/// Replaces the error on top of the stack with what scripts may see.
pub unsafe fn make_plain(state: *mut lua_State) {
    unsafe {
        if ffi::lua_type(state, -1) == ffi::LUA_TTABLE {
            ffi::lua_pushnil(state);
            ffi::lua_setfield(state, ffi::LUA_REGISTRYINDEX, RAISED_TABLE.as_ptr());
        } else if ffi::lua_type(state, -1) == ffi::LUA_TUSERDATA
            || string_at(state, -1).is_some_and(needs_rewording)
        {
            ffi::lua_pushvalue(state, PLAIN);
            ffi::lua_insert(state, -2);
            ffi::lua_call(state, 1, 1);
        }
    }
}

/// The stack has the results, or ends in the error.
pub unsafe extern "C-unwind" fn after_pcall(state: *mut lua_State, status: c_int) -> c_int {
    unsafe {
        ffi::lua_rawcheckstack(state, 2);
        if status != ffi::LUA_OK {
            // What the failed frames held must be gone before `plain` collects it.
            ffi::lua_insert(state, 1);
            ffi::lua_settop(state, 1);
            make_plain(state);
        }
        let count = lua_gettop(state);
        ffi::lua_pushboolean(state, (status == ffi::LUA_OK).into());
        ffi::lua_insert(state, -count - 1);
        count + 1
    }
}

pub unsafe extern "C-unwind" fn xpcall(state: *mut lua_State) -> c_int {
    unsafe {
        ffi::luaL_checktype(state, 2, ffi::LUA_TFUNCTION);
        ffi::lua_pushvalue(state, 2);
        ffi::lua_pushvalue(state, PLAIN);
        ffi::lua_pushcclosured(state, handle, HANDLER_NAME.as_ptr(), 2);
        ffi::lua_replace(state, 2);
        stock(state)
    }
}

/// Its upvalues are the script's handler and `plain`.
unsafe extern "C-unwind" fn handle(state: *mut lua_State) -> c_int {
    unsafe {
        make_plain(state);
        ffi::lua_pushvalue(state, ffi::lua_upvalueindex(1));
        ffi::lua_insert(state, -2);
        ffi::lua_call(state, 1, 1);
        1
    }
}

/// As [`after_pcall`], with the handler still at the bottom of the stack.
pub unsafe extern "C-unwind" fn after_xpcall(state: *mut lua_State, status: c_int) -> c_int {
    unsafe {
        ffi::lua_remove(state, 1);
        after_pcall(state, status)
    }
}
