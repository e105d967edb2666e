//! Takes back what a failed handler did: its changes to sessions, its writes and the threads it began.
//!
//! Scripts keep references into their data, so tables are put back in place and not replaced. The
//! tables of each session whose `data` the handler reaches for are copied first, and come back exactly.
//! That is too slow to do for every session, so a checkpoint covers any that it changes through a
//! reference from before.

use std::cell::{Cell, OnceCell, RefCell};
use std::rc::Rc;

use mlua::{Function, Table, Value};

use super::sessions::{Checkpoint, Sessions};
use super::writes::WriteQueue;
use crate::Result;
use crate::kernel::{self, Kernel};
use crate::outside::Caller;

pub struct Undo {
    kernel: Rc<Kernel>,
    sessions: Rc<Sessions>,
    writes: Rc<WriteQueue>,
    /// The function of `undo.luau`, once it has been needed.
    copy_all: OnceCell<Function>,
    /// While a handler runs, a copy of each table and buffer that it may change, by the original.
    copies: RefCell<Option<Table>>,
    /// The flags that the handler has set.
    flags: RefCell<Vec<Rc<Cell<bool>>>>,
}

impl Undo {
    pub fn new(kernel: &Rc<Kernel>, sessions: &Rc<Sessions>, writes: &Rc<WriteQueue>) -> Rc<Self> {
        Rc::new(Self {
            kernel: kernel.clone(),
            sessions: sessions.clone(),
            writes: writes.clone(),
            copy_all: OnceCell::new(),
            copies: RefCell::default(),
            flags: RefCell::default(),
        })
    }

    /// Runs `action`, and undoes it if it fails. No script may be running.
    pub fn attempt<T, E>(&self, action: impl FnOnce() -> Result<T, E>) -> Result<Result<T, E>> {
        let (before, copies, queued) = (
            Checkpoint::take(&self.sessions)?,
            self.kernel.lua().create_table()?,
            self.writes.len(),
        );
        self.copies.replace(Some(copies.clone()));
        let (result, threads) = self.kernel.threads.threads_begun(action);
        if result.is_err() {
            threads.into_iter().for_each(|thread| self.kernel.threads.abandon(thread));
            // These are of older threads that it woke. Whatever they pay back is undone with the rest.
            for caller in self.writes.withdraw(queued) {
                caller.fail("undone: the onMail handler that led to this has failed");
            }
            self.writes.withdraw(queued).into_iter().for_each(Caller::end);
        }
        self.copies.take();
        let flags = self.flags.take();
        if result.is_err() {
            flags.iter().for_each(|flag| flag.set(false));
            self.kernel.memory.beyond_limit(|| copies.for_each(restore))?;
            before.roll_back(&self.sessions)?;
        }
        Ok(result)
    }

    /// Sets a flag that was clear. An [`Undo::attempt`] that fails clears it again.
    pub fn set(&self, flag: &Rc<Cell<bool>>) {
        flag.set(true);
        if self.copies.borrow().is_some() {
            self.flags.borrow_mut().push(flag.clone());
        }
    }

    /// During an [`Undo::attempt`], notes `table` and all that it leads to as they are now.
    pub fn protect(&self, table: &Table) -> Result<()> {
        let Some(copies) = self.copies.borrow().clone() else { return Ok(()) };
        let copy_all = match self.copy_all.get() {
            Some(copy_all) => copy_all,
            None => {
                let compiled =
                    kernel::engine_script(&self.kernel.lua(), include_str!("undo.luau")).eval()?;
                self.copy_all.get_or_init(|| compiled)
            }
        };
        copy_all.call((table, copies))
    }
}

fn restore(original: Value, copy: Value) -> Result<()> {
    match (original, copy) {
        (Value::Table(original), Value::Table(copy)) => {
            let is_frozen = original.is_readonly();
            original.set_readonly(false);
            original.clear()?;
            copy.for_each(|key: Value, value: Value| original.raw_set(key, value))?;
            original.set_readonly(is_frozen);
        }
        (Value::Buffer(original), Value::String(copy)) => original.write_bytes(0, &copy.as_bytes()),
        _ => {}
    }
    Ok(())
}
