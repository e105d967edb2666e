//! Substring search in linear time. Luau's own is quadratic and cannot be interrupted.

use mlua::{Lua, LuaString};

use crate::Result;

/// Where `needle` first occurs in `text` at or after `from`. Both positions count from 1.
pub fn locate(
    _: &Lua,
    (text, needle, from): (LuaString, LuaString, usize),
) -> Result<Option<usize>> {
    let text = text.as_bytes();
    let rest = text.get(from.saturating_sub(1)..).unwrap_or_default();
    Ok(memchr::memmem::find(rest, &needle.as_bytes()).map(|offset| from + offset))
}
