//! `debug.info` and `debug.traceback`, which pass over the engine's frames.

use std::ffi::{CStr, c_int};

use mlua::ffi::{self, lua_State};

use super::catching::HANDLER_NAME;
use super::{PLAIN, push_string, stock, string_at};
use crate::kernel::errors::PRELUDE_NAME;

/// The thread that the arguments ask about, and the index of the argument after it.
unsafe fn subject(state: *mut lua_State) -> (*mut lua_State, c_int) {
    match unsafe { ffi::lua_tothread(state, 1) } {
        none if none.is_null() => (state, 1),
        thread => (thread, 2),
    }
}

/// `None` past the end of the stack. A negative level is the index of a function.
unsafe fn is_engine_frame(thread: *mut lua_State, level: c_int) -> Option<bool> {
    unsafe {
        let mut frame: ffi::lua_Debug = std::mem::zeroed();
        (ffi::lua_getinfo(thread, level, c"sn".as_ptr(), &mut frame) != 0).then(|| {
            CStr::from_ptr(frame.short_src).to_bytes() == PRELUDE_NAME.as_bytes()
                || (!frame.name.is_null() && CStr::from_ptr(frame.name) == HANDLER_NAME)
        })
    }
}

/// If the argument at `index` is a level as scripts count them, makes it one as Luau does.
unsafe fn correct_level(state: *mut lua_State, thread: *mut lua_State, index: c_int) {
    unsafe {
        if ffi::lua_isnumber(state, index) != 0 {
            let (mut level, mut frame) = (ffi::lua_tointeger_(state, index), 0);
            while frame <= level
                && let Some(is_engine_frame) = is_engine_frame(thread, frame)
            {
                (level, frame) = (level.saturating_add(is_engine_frame.into()), frame + 1);
            }
            ffi::lua_pushinteger_(state, level);
            ffi::lua_replace(state, index);
        }
    }
}

pub unsafe extern "C-unwind" fn info(state: *mut lua_State) -> c_int {
    unsafe {
        let (thread, index) = subject(state);
        correct_level(state, thread, index);
        if index == 1
            && ffi::lua_type(state, 1) == ffi::LUA_TFUNCTION
            && is_engine_frame(state, -ffi::lua_gettop(state)) == Some(true)
        {
            // To scripts, the prelude's functions are as opaque as those in Rust.
            ffi::lua_pushvalue(state, PLAIN);
            ffi::lua_replace(state, 1);
        }
        stock(state)
    }
}

pub unsafe extern "C-unwind" fn traceback(state: *mut lua_State) -> c_int {
    unsafe {
        let (thread, index) = subject(state);
        correct_level(state, thread, index + 1);
        let has_message = ffi::lua_isnoneornil(state, index) == 0;
        stock(state);
        let whole = string_at(state, -1).unwrap_or_default();
        let message = string_at(state, index).filter(|_| has_message).map_or(0, <[u8]>::len);
        // What lies between two of the prelude's lines is copied in one piece, as a stack can be very deep.
        let (mut start, mut at) = (0, message.min(whole.len()));
        push_string(state, b"");
        for line in whole[at..].split_inclusive(|byte| *byte == b'\n') {
            if line.strip_prefix(PRELUDE_NAME.as_bytes()).is_some_and(|it| it.starts_with(b":")) {
                push_string(state, &whole[start..at]);
                ffi::lua_concat(state, 2);
                start = at + line.len();
            }
            at += line.len();
        }
        push_string(state, &whole[start..]);
        ffi::lua_concat(state, 2);
        1
    }
}
