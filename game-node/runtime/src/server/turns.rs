//! Runs players' messages in the order in which they arrived, as far as each one's
//! [`Intake`](super::intake::Intake) and the tick's budget allow.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::time::Duration;

use mlua::Lua;
use outrigger_proto::{self as pb, goodbye::Reason};
use outrigger_tree::InstanceId;

use super::intake::{BACKLOG_BYTES, Meter, Refusal};
use super::roster;
use crate::output::{self, DropReason};
use crate::remotes::message::remote_of;
use crate::remotes::{self, arguments, calls, inbox};
use crate::side::Side;
use crate::tasks::budget::budget;
use crate::tasks::lineage::{self, Lineage};
use crate::tick;
use crate::vm::{memory, state};

/// A player is disconnected for this many timeouts within this time.
const MAX_TIMEOUTS: usize = 3;
const TIMEOUT_MEMORY: Duration = Duration::from_secs(60);

const TOO_MANY: &str = "the client sent more messages than the server could run";
const TOO_COSTLY: &str = "the client's messages keep running into the script time limit";

#[derive(Default)]
struct Turns {
    arrivals: u64,
}

pub fn install(lua: &Lua) {
    lua.set_app_data(Turns::default());
}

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
    state::<Turns>(lua).arrivals += 1;
    let arrival = state::<Turns>(lua).arrivals;
    match roster::with(lua, player, |member| member.intake.push(arrival, stamp, meter, message)) {
        Some(Err(Refusal::OverRate)) => refuse(DropReason::OverRate, calls::TOO_MANY_CALLS),
        Some(Err(Refusal::Backlog)) => {
            output::count_drop(lua, DropReason::OverRate);
            expel(lua, player, TOO_MANY);
        }
        Some(Ok(())) | None => {}
    }
}

/// Runs as much of what players have sent as one tick allows.
pub fn run(lua: &Lua) {
    expel_offenders(lua);
    budget(lua).begin_tick(Side::of(lua).game.limits.tick_period(), roster::len(lua));
    let (mut next, mut skipped) = (BinaryHeap::new(), Vec::new());
    roster::for_each(lua, |player, member| {
        if member.is_heard() {
            skipped.extend(member.intake.begin_turn());
            next.extend(member.intake.next_arrival().map(|arrival| Reverse((arrival, player))));
        }
    });
    skipped.into_iter().for_each(|it| remotes::count_drop(lua, Some(it), DropReason::OverRate));
    while let Some(Reverse((_, player))) = next.pop() {
        // A handler may have kicked the player.
        let message = roster::with(lua, player, |member| {
            (member.is_heard() && budget(lua).allows_message(player))
                .then(|| member.intake.pop())?
        });
        let Some(message) = message.flatten() else { continue };
        let deliver = || inbox::deliver(lua, Some(player), message);
        output::or_log(lua, Lineage::of_message(lua, player).apply(lua, deliver));
        roster::with(lua, player, |member| {
            next.extend(member.intake.next_arrival().map(|arrival| Reverse((arrival, player))));
        });
    }
}

/// Those who keep causing timeouts, and the one with the most waiting if all together have too much.
fn expel_offenders(lua: &Lua) {
    for player in lineage::take_blamed(lua) {
        let timeouts = roster::with(lua, player, |member| {
            member.timeouts.retain(|at| tick::now(lua) - *at < TIMEOUT_MEMORY);
            member.timeouts.push(tick::now(lua));
            member.timeouts.len()
        });
        if timeouts >= Some(MAX_TIMEOUTS) {
            expel(lua, player, TOO_COSTLY);
        }
    }
    let (mut total, mut most) = (0, None);
    roster::for_each(lua, |player, member| {
        total += member.intake.bytes();
        most = most.max(Some((member.intake.bytes(), player)));
    });
    if let Some((_, player)) = most.filter(|_| total > BACKLOG_BYTES.max(memory::limit(lua) / 16)) {
        expel(lua, player, TOO_MANY);
    }
}

fn expel(lua: &Lua, player: InstanceId, why: &str) {
    roster::dismiss(lua, player, pb::Goodbye::new(Reason::Flooding, why));
}
