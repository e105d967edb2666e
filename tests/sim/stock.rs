//! Compares the sandbox with Luau as it comes.

use std::cell::RefCell;
use std::rc::Rc;

use super::Sim;

const SCRIPT: &str = include_str!("stock.luau");

fn printed_by_stock_luau() -> mlua::Result<Vec<String>> {
    let (lua, lines) = (mlua::Lua::new(), Rc::new(RefCell::new(Vec::new())));
    let printed = lines.clone();
    let print = move |_: &mlua::Lua, line: String| {
        printed.borrow_mut().push(line);
        Ok(())
    };
    lua.globals().set("print", lua.create_function(print)?)?;
    lua.sandbox(true)?;
    let script = lua.load(SCRIPT).set_name("=server/main.luau").into_function()?;
    lua.create_thread(script)?.resume::<()>(())?;
    Ok(lines.take())
}

#[test]
fn the_functions_that_the_sandbox_wraps_behave_as_luaus_own() {
    let compare = || {
        let (mut sim, stock) = (Sim::with_scripts(SCRIPT, ""), printed_by_stock_luau().unwrap());
        sim.run(2);
        sim.assert_no_errors();
        let ours = &sim.record.prints;
        let differing =
            Vec::from_iter(ours.iter().zip(&stock).filter(|(ours, stock)| ours != stock));
        assert!(differing.is_empty(), "{differing:#?}");
        assert!(ours.len() == stock.len() && ours.len() > 150);
    };
    let thread = std::thread::Builder::new().stack_size(outrigger_runtime::STACK_BYTES);
    thread.spawn(compare).unwrap().join().unwrap();
}
