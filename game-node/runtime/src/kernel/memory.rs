//! One limit for the VM and for what the engine holds for scripts outside it.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use mlua::state::{GcIncParams, GcMode};
use mlua::{Lua, WeakLua};

use super::bind::refuse;
use crate::Result;

pub struct Memory {
    lua: WeakLua,
    limit: Cell<usize>,
    charged: Rc<Cell<usize>>,
    /// Measures something that changes too often to be charged for.
    gauges: RefCell<Vec<Box<dyn Fn() -> usize>>>,
    is_thrifty: Cell<bool>,
    /// What the rest leaves for the VM.
    for_vm: Cell<usize>,
}

/// Counts bytes outside the VM against the limit until it is dropped.
#[derive(Debug)]
pub struct Charge {
    bytes: usize,
    total: Rc<Cell<usize>>,
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.total.set(self.total.get() - self.bytes);
    }
}

impl Memory {
    /// The limit holds from the first [`Memory::enforce`].
    pub fn new(lua: &Lua, limit: usize) -> Self {
        let (charged, gauges, is_thrifty) = Default::default();
        let memory = Self {
            lua: lua.weak(),
            limit: limit.into(),
            charged,
            gauges,
            is_thrifty,
            for_vm: limit.into(),
        };
        memory.pace_collector(limit < 64 << 20);
        memory
    }

    /// Counts whatever `gauge` gives against the limit.
    pub fn also_count(&self, gauge: impl Fn() -> usize + 'static) {
        self.gauges.borrow_mut().push(Box::new(gauge));
    }

    /// Fails unless `bytes` more can stay for good. That leaves an eighth of the limit free, so that
    /// other scripts can still run and send messages after one has filled the rest.
    pub fn make_room(&self, bytes: usize) -> Result<()> {
        self.fit(bytes, self.limit() - self.limit() / 8)
    }

    /// Charges for something that passes, such as a message or a wait. It may use the last eighth.
    pub fn charge_briefly(&self, bytes: usize) -> Result<Charge> {
        self.fit(bytes, self.limit())?;
        Ok(self.charge(bytes))
    }

    /// Charges for `bytes` whether or not there is room.
    pub fn charge(&self, bytes: usize) -> Charge {
        self.charged.set(self.charged.get() + bytes);
        Charge { bytes, total: self.charged.clone() }
    }

    /// The bytes that count against the limit.
    pub fn used(&self) -> usize {
        self.lua.upgrade().used_memory() + self.outside()
    }

    pub fn limit(&self) -> usize {
        self.limit.get()
    }

    /// Lifts the VM's limit while the engine does something small that must not fail, and runs no script.
    pub fn beyond_limit<T>(&self, action: impl FnOnce() -> T) -> T {
        let limit = self.limit_vm(0);
        let result = action();
        self.limit_vm(limit);
        result
    }

    /// Puts the limit in force, for a script that is about to run.
    pub fn enforce(&self) {
        self.limit_vm(self.for_vm.get());
    }

    /// Lifts the limit until a script next runs, if it is far off. mlua is much quicker when no
    /// allocation can fail, and what the engine makes between two scripts is one message's worth.
    pub fn relax(&self) {
        if self.lua.upgrade().used_memory() < self.for_vm.get() / 2 {
            self.limit_vm(0);
        }
    }

    /// Whether [`Memory::make_room`] is about to fail, unless some of what is used is garbage.
    pub fn looks_full(&self) -> bool {
        /// The most that one call asks room for.
        const LARGEST_VALUE: usize = 3 << 20;
        let limit = self.limit();
        self.used() + LARGEST_VALUE.min(limit / 8) > limit - limit / 8 - limit / 64
    }

    /// Raises the limit a little, so that scripts which have reached it can still save.
    pub fn grant_more(&self) {
        self.limit.set(self.limit() + self.limit() / 16);
        self.leave_for_vm(0);
    }

    pub fn collect(&self) {
        // The first pass drops userdata, and with them the registry values that they hold.
        for _ in 0..2 {
            self.tidy();
            let _ = self.lua.upgrade().gc_collect();
        }
    }

    /// Lets go of registry values that are no longer held, and gives the VM what the rest leaves.
    pub fn tidy(&self) {
        self.lua.upgrade().expire_registry_values();
        if !self.is_thrifty.get() && self.used() > self.limit() / 16 {
            self.pace_collector(true);
        }
        self.leave_for_vm(0);
    }

    /// Luau does not collect when an allocation fails, so near the limit garbage must stay a small part
    /// of the heap. Far from it, that would only waste time.
    fn pace_collector(&self, is_thrifty: bool) {
        let (goal, speed) = if is_thrifty { (125, 500) } else { (200, 200) };
        let pace = GcIncParams::default().goal(goal).step_multiplier(speed);
        self.lua.upgrade().gc_set_mode(GcMode::Incremental(pace));
        self.is_thrifty.set(is_thrifty);
    }

    fn fit(&self, bytes: usize, ceiling: usize) -> Result<()> {
        if self.used() + bytes > ceiling {
            self.collect();
            // Without some slack, each call near the limit would pay for a whole collection.
            if self.used() + bytes > ceiling - ceiling / 64 {
                return refuse!("not enough memory: the game's memory_limit has been reached");
            }
        }
        self.leave_for_vm(bytes);
        Ok(())
    }

    fn leave_for_vm(&self, coming: usize) {
        // A limit of 0 would mean none.
        self.for_vm.set(self.limit().saturating_sub(self.outside() + coming).max(1));
        self.enforce();
    }

    /// Gives the limit that it replaces.
    fn limit_vm(&self, bytes: usize) -> usize {
        self.lua.upgrade().set_memory_limit(bytes).unwrap_or_default()
    }

    fn outside(&self) -> usize {
        self.charged.get() + self.gauges.borrow().iter().map(|gauge| gauge()).sum::<usize>()
    }
}
