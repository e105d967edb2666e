//! Runs the functions that scripts give to `update` and `onMail`, which must not wait.

use std::cell::Cell;
use std::rc::Rc;

use mlua::{Function, MultiValue, Value};

use crate::Result;
use crate::kernel::{Context, Failure, Kernel, Outcome, without_waiting};

/// Calls `function` under the time limit, and gives its first result.
pub fn call(
    kernel: &Kernel,
    function: Function,
    context: Context,
    argument: Value,
) -> Result<Value, Failure> {
    let (lua, ending) = (&kernel.lua(), Rc::new(Cell::new(None)));
    let thread = without_waiting(lua)
        .and_then(|call| lua.create_thread(call))
        .map_err(|it| Failure::new(&it))?;
    let (args, slot) =
        (MultiValue::from_iter([Value::Function(function), argument]), ending.clone());
    kernel.threads.supervise(&thread, context, args, move |it| slot.set(Some(it)));
    match ending.take() {
        Some(Outcome::Returned(mut values)) => Ok(values.pop_front().unwrap_or_default()),
        Some(Outcome::Failed(failure)) => Err(failure),
        _ => Err(Failure::new(&mlua::Error::runtime("the function's script has stopped"))),
    }
}
