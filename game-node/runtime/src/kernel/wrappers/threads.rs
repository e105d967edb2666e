//! The `coroutine` functions that the engine has to hear of.

use std::ffi::c_int;

use mlua::ffi::{self, lua_State, lua_gettop};

use super::catching::make_plain;
use super::stock;

/// The third upvalue of `resume` and `close`, and that of `running`.
const ENDED: c_int = ffi::lua_upvalueindex(3);
const ESCAPED: c_int = ffi::lua_upvalueindex(3);

pub unsafe extern "C-unwind" fn resume(state: *mut lua_State) -> c_int {
    unsafe {
        let count = stock(state);
        let first = lua_gettop(state) - count + 1;
        ffi::lua_rawcheckstack(state, 4);
        if ffi::lua_costatus(state, ffi::lua_tothread(state, 1)) >= ffi::LUA_COFIN {
            // If there is no room to copy all the results, the engine hears only the first.
            let told = if ffi::lua_checkstack(state, count + 2) != 0 { count } else { 2 };
            ffi::lua_pushvalue(state, ENDED);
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
        ffi::lua_pushvalue(state, ENDED);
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
        ffi::lua_pushvalue(state, ESCAPED);
        ffi::lua_call(state, 0, 0);
        stock(state)
    }
}
