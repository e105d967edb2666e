//! Checks a message from the other side, which may ignore every rule, and runs its handlers.
//!
//! `from` is the sending player on a server, and `None` on a client.

use bytes::Bytes;
use mlua::Lua;
use outrigger_proto::{self as pb, message::Kind};
use outrigger_tree::InstanceId;

use super::arguments::{accept, usable, with_sender};
use super::outbox::{self, To};
use super::{calls, count_drop};
use crate::Result;
use crate::events::{self, BuiltIn, chat, net};
use crate::output::DropReason;
use crate::players::bodies;
use crate::tasks::signal::{self, InstanceSignal, Source};
use crate::values::fresh_all;

pub fn deliver(lua: &Lua, from: Option<InstanceId>, message: Kind) -> Result<()> {
    match (message, from) {
        (Kind::Fire(fire), Some(player)) => fire_on_server(lua, player, fire),
        (Kind::Fire(fire), None) => {
            let remote = InstanceId(fire.remote);
            super::release_early(lua);
            let is_there = usable(lua, None, remote).is_some();
            let args = if is_there {
                super::hold_if_early(lua, remote, fire.args)
            } else {
                Some(fire.args)
            };
            args.map_or(Ok(()), |args| fire_on_client(lua, remote, args))
        }
        (Kind::Call(call), from) => {
            calls::on_call(lua, from, call);
            Ok(())
        }
        (Kind::Answer(answer), from) => {
            calls::on_answer(lua, from, answer);
            Ok(())
        }
        (Kind::NetEvent(event), from) => net::receive(lua, from, event),
        (Kind::Chat(line), from) => chat::receive(lua, from, line),
        (Kind::Echo(number), from) => {
            if let Some(player) = from {
                outbox::send_anyway(lua, To::Player(player), Kind::Echo(number));
            }
            Ok(())
        }
        (Kind::ScriptError(text), None) => events::raise(lua, BuiltIn::ScriptError, text).map(drop),
        (Kind::ScriptError(_), Some(_)) => {
            count_drop(lua, None, DropReason::Refused);
            Ok(())
        }
    }
}

pub(super) fn fire_on_client(lua: &Lua, remote: InstanceId, args: Bytes) -> Result<()> {
    let Ok(values) = accept(lua, None, remote, false, args) else { return Ok(()) };
    let source = Source::Of(remote, InstanceSignal::OnClient);
    if !signal::is_heard(lua, &source) {
        count_drop(lua, Some(remote), DropReason::Unheard);
        return Ok(());
    }
    signal::fire(lua, &source, fresh_all(lua, &values)?)
}

fn fire_on_server(lua: &Lua, player: InstanceId, fire: pb::Fire) -> Result<()> {
    let remote = InstanceId(fire.remote);
    let Ok(values) = accept(lua, Some(player), remote, false, fire.args) else { return Ok(()) };
    let senders = [
        (InstanceSignal::OnServer, bodies::of(lua, player)),
        (InstanceSignal::OnServerPlayer, Some(player)),
    ];
    let mut heard = false;
    for (signal, sender) in senders {
        let source = Source::Of(remote, signal);
        if signal::is_heard(lua, &source) {
            heard = true;
            signal::fire(lua, &source, with_sender(lua, sender, &values)?)?;
        }
    }
    if !heard {
        count_drop(lua, Some(remote), DropReason::Unheard);
    }
    Ok(())
}
