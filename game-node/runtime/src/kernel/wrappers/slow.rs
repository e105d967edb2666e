//! The watchdog cannot stop these library functions as Luau has them, so they must not run for long.

use std::ffi::c_int;
use std::sync::atomic::{AtomicPtr, Ordering};

use memchr::memmem;
use mlua::ffi::{self, lua_State};

use super::pattern_cost::is_costly;
use super::{push_string, stock, string_at};

/// For a longer text than this, Luau's own search may take time in proportion to both lengths.
const SHORT_NEEDLE: usize = 16;
const SHORT_LIST: usize = 100_000;
const SPECIALS: &[u8] = b"^$*+?.([%-";

/// Raises the watchdog's error, if it has one. The watchdog's thread sets the callback.
unsafe fn check_time(state: *mut lua_State) {
    unsafe {
        let callback = &raw mut (*ffi::lua_callbacks(state)).interrupt;
        let is_set = !AtomicPtr::<()>::from_ptr(callback.cast()).load(Ordering::Acquire).is_null();
        if is_set && let Some(interrupt) = *callback {
            interrupt(state, -1);
        }
    }
}

unsafe fn text_and_needle<'a>(state: *mut lua_State) -> (&'a [u8], &'a [u8]) {
    unsafe { string_at(state, 1).zip(string_at(state, 2)).unwrap_or_default() }
}

pub unsafe extern "C-unwind" fn by_pattern(state: *mut lua_State) -> c_int {
    unsafe {
        let (text, pattern) = text_and_needle(state);
        if is_costly(text, pattern) {
            ffi::luaL_error(
                state,
                c"the pattern repeats a set of characters that is too long for a text of this size"
                    .as_ptr(),
            );
        }
        stock(state)
    }
}

pub unsafe extern "C-unwind" fn find(state: *mut lua_State) -> c_int {
    unsafe {
        let (text, needle) = text_and_needle(state);
        if needle.len() <= SHORT_NEEDLE {
            return stock(state);
        } else if ffi::lua_toboolean(state, 4) == 0 && needle.iter().any(|it| SPECIALS.contains(it))
        {
            return by_pattern(state);
        }
        let skipped = match ffi::luaL_optinteger_(state, 3, 1) {
            from @ 1.. => from as usize - 1,
            0 => 0,
            from_end => text.len().saturating_sub(from_end.unsigned_abs() as usize),
        };
        let Some(offset) = text.get(skipped..).and_then(|rest| memmem::find(rest, needle)) else {
            ffi::lua_pushnil(state);
            return 1;
        };
        ffi::lua_pushnumber(state, (skipped + offset + 1) as f64);
        ffi::lua_pushnumber(state, (skipped + offset + needle.len()) as f64);
        2
    }
}

pub unsafe extern "C-unwind" fn split(state: *mut lua_State) -> c_int {
    unsafe {
        let (text, separator) = text_and_needle(state);
        if separator.len() <= SHORT_NEEDLE {
            return stock(state);
        }
        ffi::lua_createtable(state, 0, 0);
        let (mut rest, mut number) = (Some(text), 0);
        while let Some(text) = rest {
            let end = memmem::find(text, separator);
            push_string(state, &text[..end.unwrap_or(text.len())]);
            rest = end.map(|end| &text[end + separator.len()..]);
            number += 1;
            ffi::lua_rawseti_(state, -2, number);
        }
        1
    }
}

/// Only tables and userdata can take long to compare.
pub unsafe extern "C-unwind" fn find_item(state: *mut lua_State) -> c_int {
    unsafe {
        let may_be_slow = matches!(ffi::lua_type(state, 2), ffi::LUA_TTABLE | ffi::LUA_TUSERDATA);
        if !may_be_slow || ffi::lua_type(state, 1) != ffi::LUA_TTABLE {
            return stock(state);
        }
        let from @ 1.. = ffi::luaL_optinteger_(state, 3, 1) else { return stock(state) };
        for index in from..=c_int::MAX {
            check_time(state);
            if ffi::lua_rawgeti_(state, 1, index) == ffi::LUA_TNIL {
                return 1;
            } else if ffi::lua_equal(state, 2, -1) != 0 {
                ffi::lua_pushinteger_(state, index);
                return 1;
            }
            ffi::lua_pop(state, 1);
        }
        ffi::lua_pushnil(state);
        1
    }
}

/// Comparing strings can take long however few they are.
pub unsafe extern "C-unwind" fn sort(state: *mut lua_State) -> c_int {
    unsafe {
        if ffi::lua_type(state, 1) == ffi::LUA_TTABLE && ffi::lua_isnoneornil(state, 2) != 0 {
            let may_be_slow = ffi::lua_objlen(state, 1) > SHORT_LIST
                || ffi::lua_rawgeti_(state, 1, 1) == ffi::LUA_TSTRING;
            ffi::lua_settop(state, 1);
            if may_be_slow {
                ffi::lua_pushcfunction(state, is_less);
            }
        }
        stock(state)
    }
}

unsafe extern "C-unwind" fn is_less(state: *mut lua_State) -> c_int {
    unsafe {
        check_time(state);
        ffi::lua_pushboolean(state, ffi::lua_lessthan(state, 1, 2));
        1
    }
}
