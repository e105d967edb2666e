//! `Event`: named events on one side, with one handler for each file, that can be cancelled.
//!
//! Handlers are listeners on a signal, so they share its order, nesting limit and lifetime.

mod copy;

use std::cell::RefCell;
use std::rc::Rc;

use mlua::{Function, IntoLuaMulti, MultiValue, Table};

use crate::Result;
use crate::kernel::{self, Context, Kernel, Mode, Owner, SignalKind, Source, Text, refuse};

#[derive(Clone, Copy)]
pub enum BuiltIn {
    PlayerJoin,
    PlayerQuit,
    ClientJoin,
    Chat,
    PlayerDamage,
    ResourceStart,
    ResourceStop,
    PreTick,
    PostTick,
    ScriptError,
    Undelivered,
}

/// In the order of [`BuiltIn`]'s variants.
const BUILT_IN: [&str; 11] = [
    "OnPlayerJoin",
    "OnPlayerQuit",
    "OnClientJoin",
    "OnChat",
    "OnPlayerDamage",
    "OnResourceStart",
    "OnResourceStop",
    "OnPreTick",
    "OnPostTick",
    "OnScriptError",
    "OnUndelivered",
];

struct Dispatch {
    name: Rc<str>,
    cancelled: bool,
}

pub struct Events {
    kernel: Rc<Kernel>,
    kind: SignalKind,
    /// The signal of each built-in event, which is made once since some fire in every tick.
    built_in: [Source; BUILT_IN.len()],
    /// The outermost comes first.
    under_way: RefCell<Vec<Dispatch>>,
}

/// `true` and `nil`, or `false` and why not.
pub type Verdict = (bool, Option<String>);

pub fn is_built_in(name: &str) -> bool {
    BUILT_IN.contains(&name)
}

impl Events {
    pub fn new(kernel: &Rc<Kernel>) -> Rc<Self> {
        let kind = kernel.signals.register();
        let built_in = BUILT_IN.map(|name| kind.named(name));
        Rc::new(Self { kernel: kernel.clone(), kind, built_in, under_way: RefCell::default() })
    }

    /// One file's `Event`. Its handlers belong to that file, whichever thread adds them.
    pub fn library(self: &Rc<Self>, file: Owner) -> Result<Table> {
        let [add, remove] = self.add_and_remove(file, Mode::Always)?;
        let (fire, cancel) =
            (self.kernel.function(self, Self::fire)?, self.kernel.function(self, Self::cancel)?);
        kernel::library(
            &self.kernel.lua(),
            [("Add", add), ("Remove", remove), ("Fire", fire), ("Cancel", cancel)],
        )
    }

    /// The functions that add and remove one file's handlers.
    pub fn add_and_remove(self: &Rc<Self>, file: Owner, mode: Mode) -> Result<[Function; 2]> {
        Ok([
            self.kernel.function(self, move |this, (Text(name), handler)| {
                this.add(file, &name, handler, mode)
            })?,
            self.kernel.function(self, move |this, Text(name)| this.remove(file, &name))?,
        ])
    }

    /// Fires a built-in event, whose arguments are never tables. Returns `false` if it was cancelled.
    pub fn raise(&self, event: BuiltIn, args: impl IntoLuaMulti) -> Result<bool> {
        if !self.kernel.signals.is_heard(&self.built_in[event as usize]) {
            return Ok(true);
        }
        let args = args.into_lua_multi(&self.kernel.lua())?;
        let is_on_every_tick = matches!(event, BuiltIn::PreTick | BuiltIn::PostTick);
        let is_skipped = || is_on_every_tick && self.kernel.watchdog.is_tick_overdue();
        self.dispatch(BUILT_IN[event as usize], |context, _| {
            Ok((!is_skipped()).then(|| (context, args.clone())))
        })
    }

    /// Disconnects the handlers of a built-in event.
    pub fn forget(&self, event: BuiltIn) {
        self.kernel.signals.forget(&self.built_in[event as usize]);
    }

    /// Returns `false` if a handler cancelled the event.
    pub fn dispatch(
        &self,
        name: &str,
        mut prepare: impl FnMut(Context, Mode) -> Result<Option<(Context, MultiValue)>>,
    ) -> Result<bool> {
        let name: Rc<str> = name.into();
        self.under_way.borrow_mut().push(Dispatch { name: name.clone(), cancelled: false });
        let result = self.kernel.signals.dispatch(&self.kind.named(name), |owner, mode| {
            prepare(Context { may_cancel: true, ..Context::handler(owner) }, mode)
        });
        let dispatch = self.under_way.borrow_mut().pop();
        result.map(|()| !dispatch.is_some_and(|dispatch| dispatch.cancelled))
    }

    fn add(&self, file: Owner, name: &str, handler: Function, mode: Mode) -> Result<Verdict> {
        let (source, signals) = (self.idle(name, "add")?, &self.kernel.signals);
        if signals.find(&source, file).is_some() {
            return Ok((false, Some("Event already registered in this script".to_owned())));
        }
        let added = signals.is_connected(signals.connect(source, file, handler, mode)?);
        Ok((added, (!added).then(|| "This script has stopped".to_owned())))
    }

    fn remove(&self, file: Owner, name: &str) -> Result<Verdict> {
        let Some(listener) = self.kernel.signals.find(&self.idle(name, "remove")?, file) else {
            return Ok((false, Some(format!("Event '{name}' does not exist"))));
        };
        self.kernel.signals.disconnect(listener);
        Ok((true, None))
    }

    /// The event's signal, unless it is being dispatched.
    fn idle(&self, name: &str, verb: &str) -> Result<Source> {
        if self.under_way.borrow().iter().any(|dispatch| &*dispatch.name == name) {
            return refuse!(
                "cannot {verb} a handler of the event '{name}' while it is being dispatched"
            );
        }
        Ok(self.kind.named(name))
    }

    fn fire(&self, (Text(name), args): (Text, MultiValue)) -> Result<bool> {
        // Each handler's copy is made from this one, which no script can reach.
        let lua = &self.kernel.lua();
        let original = copy::deeply(lua, &args)?;
        self.dispatch(&name, |context, _| Ok(Some((context, copy::deeply(lua, &original)?))))
    }

    fn cancel(&self, (): ()) -> Result<()> {
        let may_cancel = self.kernel.threads.context().may_cancel;
        if let (true, Some(innermost)) = (may_cancel, self.under_way.borrow_mut().last_mut()) {
            innermost.cancelled = true;
        }
        Ok(())
    }
}
