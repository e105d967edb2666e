//! `game.draining`, `game:close` and `game:bindToClose`: what scripts do before their server goes.

use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};

use mlua::{Function, MultiValue, UserDataRegistry};

use crate::Result;
use crate::kernel::{
    Charge, Context, Hook, Kernel, Members, Outcome, Signal, Source, ThreadId, weakly,
};
use crate::scripts::Resources;
use crate::side::Side;

/// About how many bytes a bound function takes outside the VM.
const HOOK_BYTES: usize = 64;

pub struct Closing {
    me: Weak<Self>,
    kernel: Rc<Kernel>,
    side: Rc<Side>,
    resources: Rc<Resources>,
    draining: Source,
    hooks: RefCell<Vec<(Hook, Charge)>>,
    /// How many bound functions have started and not ended.
    running: Cell<usize>,
    /// The `OnResourceStop` handlers that were waiting when last seen.
    stopping: RefCell<Vec<ThreadId>>,
    is_requested: Cell<bool>,
}

impl Closing {
    pub fn new(kernel: &Rc<Kernel>, side: &Rc<Side>, resources: &Rc<Resources>) -> Rc<Self> {
        let (hooks, running, stopping, is_requested) = Default::default();
        Rc::new_cyclic(|me| Self {
            me: me.clone(),
            kernel: kernel.clone(),
            side: side.clone(),
            resources: resources.clone(),
            draining: kernel.signals.register().source(),
            hooks,
            running,
            stopping,
            is_requested,
        })
    }

    /// Adds to the members of `game`.
    pub fn add_members<T: 'static>(self: &Rc<Self>, registry: &mut UserDataRegistry<T>) {
        let mut members = Members::new(self, registry);
        members.getter("draining", |this, _| {
            this.side.server_only("game.draining").map(|()| Signal(this.draining.clone()))
        });
        members.method("bindToClose", |this, _, function| {
            this.side.server_only("game:bindToClose").and_then(|()| this.bind(function))
        });
        members.method("close", |this, _, ()| {
            this.side.server_only("game:close").map(|()| this.is_requested.set(true))
        });
    }

    pub fn announce_draining(&self) -> Result<()> {
        self.kernel.signals.fire(&self.draining, ())
    }

    /// Whether a script has called `game:close`.
    pub fn is_requested(&self) -> bool {
        self.is_requested.get()
    }

    /// Starts each bound function that has not run, in its own thread, and tells resources that they stop.
    pub fn run(&self) {
        for (hook, _) in self.hooks.take() {
            self.kernel.log.or_log(self.start(&hook));
        }
        let handlers = self.resources.announce_close();
        let mut stopping = self.stopping.borrow_mut();
        stopping.extend(handlers);
        stopping.retain(|&thread| self.kernel.threads.is_waiting(thread));
    }

    pub fn is_done(&self) -> bool {
        let has_stopped = self.stopping.borrow().is_empty() && !self.resources.is_any_lingering();
        self.running.get() == 0 && self.hooks.borrow().is_empty() && has_stopped
    }

    fn bind(&self, function: Function) -> Result<()> {
        self.kernel.memory.make_room(HOOK_BYTES)?;
        let mut hook = Hook::default();
        hook.assign(&self.kernel, Some(function))?;
        let mut hooks = self.hooks.borrow_mut();
        // Before the list grows, it loses the functions of scripts that have ended.
        if hooks.len() == hooks.capacity() {
            hooks.retain(|(hook, _)| hook.is_live(&self.kernel));
        }
        hooks.push((hook, self.kernel.memory.charge(HOOK_BYTES)));
        Ok(())
    }

    fn start(&self, hook: &Hook) -> Result<()> {
        let Some((owner, function)) = hook.get(&self.kernel)? else { return Ok(()) };
        let thread = self.kernel.lua().create_thread(function)?;
        self.running.update(|count| count + 1);
        let then = weakly(&self.me, |this, outcome| {
            this.running.update(|count| count - 1);
            if let Outcome::Failed(failure) = outcome {
                this.kernel.log.error(failure.for_log());
            }
        });
        self.kernel.threads.supervise(&thread, Context::of(owner), MultiValue::new(), then);
        Ok(())
    }
}
