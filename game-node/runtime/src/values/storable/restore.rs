//! Makes a value what it once was, while keeping as many of its tables as it can.

use std::ffi::c_void;

use mlua::{Table, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use super::parts::is_storable_kind;
use crate::Result;

/// Gives `live` the contents of `old`, which is a copy of what it held. A table that is still under
/// the same keys is changed in place, so that scripts' references to it go on working.
pub fn restore(live: &Table, old: &Table) -> Result<()> {
    let mut standing_for =
        FxHashMap::<*const c_void, Table>::from_iter([(old.to_pointer(), live.clone())]);
    let mut used = FxHashSet::from_iter([live.to_pointer()]);
    let mut pending = vec![(live.clone(), old.clone())];
    while let Some((live, old)) = pending.pop() {
        for pair in Vec::from_iter(live.pairs::<Value, Value>()) {
            let (key, value) = pair?;
            // A copy has nothing of what cannot be stored, so that is left alone.
            if is_storable_kind(&key)
                && is_storable_kind(&value)
                && old.raw_get::<Value>(&key)?.is_nil()
            {
                live.raw_set(key, Value::Nil)?;
            }
        }
        old.for_each(|key: Value, value: Value| {
            let Value::Table(inner) = value else { return live.raw_set(key, value) };
            let table = standing_for.entry(inner.to_pointer()).or_insert_with(|| {
                let kept = live.raw_get::<Value>(&key).ok().and_then(|it| it.as_table().cloned());
                let kept = kept.filter(|it| !it.is_readonly() && used.insert(it.to_pointer()));
                pending.extend(kept.clone().map(|kept| (kept, inner.clone())));
                kept.unwrap_or(inner)
            });
            live.raw_set(key, &*table)
        })?;
    }
    Ok(())
}
