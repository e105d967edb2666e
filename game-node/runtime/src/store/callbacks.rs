//! Runs the functions that scripts give to `update` and `onMail`, which must not wait.

use std::cell::Cell;
use std::rc::Rc;

use mlua::{Function, IntoLuaMulti, Value};

use crate::Result;
use crate::kernel::{Context, Failure, Kernel, Outcome};

/// Calls `function` under the time limit, and gives its first result.
pub fn call(
    kernel: &Kernel,
    function: Function,
    context: Context,
    argument: Value,
) -> Result<Value, Failure> {
    let lua = &kernel.lua();
    let (result, ending) = (Rc::new(Cell::new(None)), Rc::new(Cell::new(None)));
    let (result_slot, ending_slot) = (result.clone(), ending.clone());
    // A thread cannot wait while it is inside a call from Rust.
    let call = lua.create_function(move |_, (function, argument): (Function, Value)| {
        result_slot.set(Some(function.call::<Value>(argument).map_err(|it| Failure::new(&it))));
        Ok(())
    });
    let thread = call.and_then(|call| lua.create_thread(call)).map_err(|it| Failure::new(&it))?;
    let args = (function, argument).into_lua_multi(lua).map_err(|it| Failure::new(&it))?;
    kernel.threads.supervise(&thread, context, args, move |it| ending_slot.set(Some(it)));
    result.take().unwrap_or_else(|| match ending.take() {
        Some(Outcome::Failed(failure)) => Err(failure),
        _ => Err(Failure::new(&mlua::Error::runtime("the function's script has stopped"))),
    })
}
