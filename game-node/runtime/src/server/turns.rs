//! Puts each client's messages through its [`Intake`](super::intake::Intake), and counts what that
//! turns away.

use mlua::Lua;
use outrigger_proto::{self as pb, goodbye::Reason};
use outrigger_tree::InstanceId;

use super::intake::{Meter, Refusal};
use super::roster;
use crate::output::{self, DropReason};
use crate::remotes::message::remote_of;
use crate::remotes::{self, arguments, calls, inbox};

/// A remote is looked up now so that made-up ids take no room, and again in its turn.
pub fn queue(lua: &Lua, player: InstanceId, stamp: u64, message: pb::message::Kind) {
    let remote = remote_of(&message);
    let call = if let pb::message::Kind::Call(call) = &message { Some(call.id) } else { None };
    let refuse = |reason, why| {
        remotes::count_drop(lua, remote, reason);
        // Until admission a client knows of no remote, and its answers would only pile up.
        if let Some(call) = call
            && roster::with(lua, player, |member| member.is_admitted()) == Some(true)
        {
            calls::refuse(lua, Some(player), call, why);
        }
    };
    let meter = match remote.map(|id| (id, arguments::usable(lua, Some(player), id))) {
        None => Meter::Unmetered,
        Some((id, Some(class))) => Meter::of(id, class),
        Some((_, None)) => return refuse(DropReason::Refused, crate::remotes::REMOTE_DESTROYED),
    };
    match roster::with(lua, player, |member| member.intake.push(stamp, meter, message)) {
        Some(Err(Refusal::OverRate)) => refuse(DropReason::OverRate, calls::TOO_MANY_CALLS),
        Some(Err(Refusal::Backlog)) => {
            output::count_drop(lua, DropReason::OverRate);
            let why = "the client sent more messages than the server could run";
            roster::dismiss(lua, player, pb::Goodbye::new(Reason::Flooding, why));
        }
        Some(Ok(())) | None => {}
    }
}

/// Runs as much of what a player has sent as one tick allows.
pub fn run(lua: &Lua, player: InstanceId) {
    let turn = roster::with(lua, player, |it| it.is_heard().then(|| it.intake.take_turn()));
    let Some(turn) = turn.flatten() else { return };
    for remote in turn.skipped {
        remotes::count_drop(lua, Some(remote), DropReason::OverRate);
    }
    for message in turn.messages {
        // A handler may have kicked the player.
        if roster::with(lua, player, |member| member.is_heard()) == Some(true) {
            output::or_log(lua, inbox::deliver(lua, Some(player), message));
        } else {
            output::count_drop(lua, DropReason::Gone);
        }
    }
}
