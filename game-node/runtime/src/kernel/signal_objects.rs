//! Signals and connections as scripts see them.

use std::rc::Rc;

use mlua::{AnyUserData, Function, IntoLua, Lua, MetaMethod, UserDataMethods, UserDataRef, Value};

use super::bind::{self, Members};
use super::sandbox::Sandbox;
use super::signals::{ListenerId, Mode, Signals, Source};
use super::task_library::Seconds;
use super::threads::Threads;
use crate::Result;

#[derive(Clone)]
pub struct Signal(pub Source);

struct Connection(ListenerId);

impl IntoLua for Signal {
    fn into_lua(self, lua: &Lua) -> Result<Value> {
        lua.create_any_userdata(self).map(Value::UserData)
    }
}

pub fn define(
    lua: &Lua,
    sandbox: &Sandbox,
    threads: &Rc<Threads>,
    signals: &Rc<Signals>,
) -> Result<()> {
    bind::define(lua, "a signal", |registry| {
        let mut members = Members::<_, Signal>::new(signals, registry);
        let wait = bind::function(
            lua,
            signals,
            |signals, (signal, Seconds(timeout)): (AnyUserData, _)| {
                let source = signal.borrow::<Signal>()?.0.clone();
                signals.wait(source, timeout)
            },
        );
        members.constant("wait", sandbox.waiting(wait?, None)?);
        for (name, mode) in [("connect", Mode::Always), ("once", Mode::Once)] {
            let threads = threads.clone();
            members.method(name, move |signals, Signal(source), handler: Function| {
                let listener =
                    signals.connect(source.clone(), threads.context().owner, handler, mode)?;
                Ok(AnyUserData::wrap(Connection(listener)))
            });
        }
        registry.add_meta_method(MetaMethod::Eq, |_, this, other: UserDataRef<Signal>| {
            Ok(this.0 == other.0)
        });
        Ok(())
    })?;
    bind::define(lua, "a connection", |registry| {
        let mut members = Members::<_, Connection>::new(signals, registry);
        members.getter("connected", |signals, this| Ok(signals.is_connected(this.0)));
        members.method("disconnect", |signals, this, ()| {
            signals.disconnect(this.0);
            Ok(())
        });
        Ok(())
    })
}
