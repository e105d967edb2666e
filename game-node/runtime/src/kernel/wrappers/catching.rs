//! An error that is raised in Rust is a userdata. Whatever catches errors turns it into a string, and
//! whatever ends a thread tells the engine.

use std::ffi::{CStr, c_int};

use mlua::ffi::{self, lua_State, lua_gettop};

use super::{HOOK, PLAIN, stock, string_at};
use crate::kernel::errors::needs_rewording;

/// The name of the frame between `xpcall` and its handler.
pub const HANDLER_NAME: &CStr = c"<handler>";

/// A key in the registry.
pub const RAISED_TABLE: &CStr = c"raised table";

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
unsafe fn make_plain(state: *mut lua_State) {
    unsafe {
        if ffi::lua_type(state, -1) == ffi::LUA_TUSERDATA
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
        let count = if status == ffi::LUA_OK { lua_gettop(state) } else { 1 };
        if status != ffi::LUA_OK {
            make_plain(state);
        }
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

pub unsafe extern "C-unwind" fn resume(state: *mut lua_State) -> c_int {
    unsafe {
        let count = stock(state);
        let first = lua_gettop(state) - count + 1;
        ffi::lua_rawcheckstack(state, 4);
        if ffi::lua_costatus(state, ffi::lua_tothread(state, 1)) >= ffi::LUA_COFIN {
            // If there is no room to copy all the results, the engine hears only the first.
            let told = if ffi::lua_checkstack(state, count + 2) != 0 { count } else { 2 };
            ffi::lua_pushvalue(state, HOOK);
            ffi::lua_pushvalue(state, 1);
            (first..first + told).for_each(|index| ffi::lua_pushvalue(state, index));
            ffi::lua_call(state, told + 1, 0);
        }
        if ffi::lua_toboolean(state, first) == 0 {
            make_plain(state);
        }
        count
    }
}

pub unsafe extern "C-unwind" fn close(state: *mut lua_State) -> c_int {
    unsafe {
        let count = stock(state);
        ffi::lua_pushvalue(state, HOOK);
        ffi::lua_pushvalue(state, 1);
        ffi::lua_pushboolean(state, 0);
        ffi::lua_pushstring(state, c"the thread was closed".as_ptr());
        ffi::lua_call(state, 3, 0);
        if count == 2 {
            make_plain(state);
        }
        count
    }
}

/// The engine must not give a thread to another handler once a script has had hold of it.
pub unsafe extern "C-unwind" fn running(state: *mut lua_State) -> c_int {
    unsafe {
        ffi::lua_pushvalue(state, HOOK);
        ffi::lua_call(state, 0, 0);
        stock(state)
    }
}
