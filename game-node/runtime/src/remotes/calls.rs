//! Asking the other side and answering it. Every call ends in an answer or in an error.

use std::collections::BTreeMap;

use mlua::{Lua, MultiValue};
use outrigger_proto::{self as pb, answer::Outcome as Said, message::Kind};
use outrigger_tree::InstanceId;
use rustc_hash::FxHashMap;

use super::outbox::{self, To};
use super::{REMOTE_DESTROYED, arguments, count_drop, members};
use crate::Result;
use crate::instances::tree;
use crate::output::{self, DropReason};
use crate::side::Side;
use crate::tasks::scheduler::{self, Context, Outcome};
use crate::tasks::{Due, Seconds, WaitId};
use crate::values::capture::Arguments;
use crate::values::fresh_all;
use crate::vm::{self, state};

pub const TOO_MANY_CALLS: &str = "too many calls";
pub const PLAYER_LEFT: &str = "the player has left";
pub const REMOTE_HIDDEN: &str = "the player cannot see the remote function";

/// How many calls from one player may be waiting for their handlers to return.
const MAX_IN_FLIGHT: usize = 1024;

struct Pending {
    wait: WaitId,
    remote: InstanceId,
    /// Who was asked, or `None` for the server.
    asked: Option<InstanceId>,
}

#[derive(Default)]
struct Calls {
    last_id: u64,
    pending: BTreeMap<u64, Pending>,
    /// How many calls from each sender are being answered.
    in_flight: FxHashMap<Option<InstanceId>, usize>,
}

pub fn install(lua: &Lua) {
    lua.set_app_data(Calls::default());
}

/// Sends a question and parks the calling thread.
pub(super) fn ask(
    lua: &Lua,
    remote: InstanceId,
    asked: Option<InstanceId>,
    arguments: Arguments,
) -> Result<MultiValue> {
    state::<Calls>(lua).last_id += 1;
    let id = state::<Calls>(lua).last_id;
    let call = pb::Call { remote: remote.0, id, args: arguments.encoded };
    outbox::send(lua, To::peer(asked), Kind::Call(call), arguments.values)?;

    let seconds = tree(lua).property(remote, "timeout").as_number();
    let timed_out = || Due::Error(format!("the call timed out: no answer in {seconds} seconds"));
    let timeout = (seconds > 0.0).then(|| (Seconds::duration(seconds), timed_out()));
    if let Some(wait) = scheduler::park(lua, timeout)? {
        state::<Calls>(lua).pending.insert(id, Pending { wait, remote, asked });
        let forget = move |lua: &Lua| _ = state::<Calls>(lua).pending.remove(&id);
        scheduler::on_unpark(lua, wait, Box::new(forget));
    }
    vm::parked(lua)
}

/// Resumes the thread that asked. An answer counts only from whoever was asked.
pub(super) fn on_answer(lua: &Lua, from: Option<InstanceId>, answer: pb::Answer) {
    let (pending, was_asked) = {
        let calls = state::<Calls>(lua);
        let pending = calls.pending.get(&answer.call).map(|it| (it.wait, it.remote, it.asked));
        (pending, (1..=calls.last_id).contains(&answer.call))
    };
    let Some((wait, remote, _)) = pending.filter(|(.., asked)| *asked == from) else {
        let is_late = was_asked && pending.is_none();
        count_drop(lua, None, if is_late { DropReason::Gone } else { DropReason::Refused });
        return;
    };
    let results = match answer.outcome.unwrap_or(Said::Results(Default::default())) {
        Said::Error(message) => Err(message),
        Said::Results(results) => arguments::decode(lua, from, results).map_err(|why| {
            count_drop(lua, Some(remote), DropReason::Refused);
            format!("the answer was refused: {why}")
        }),
    };
    let fresh = |values: Vec<_>| fresh_all(lua, &values).map_err(|error| vm::message(&error));
    scheduler::wake(lua, wait, results.and_then(fresh));
}

/// Runs the handler of a question, and answers once it ends.
pub(super) fn on_call(lua: &Lua, from: Option<InstanceId>, call: pb::Call) {
    let id = call.id;
    if let Err(why) = start_handler(lua, from, call) {
        refuse(lua, from, id, &why);
    }
}

/// Answers a call with an error, which must name no file or line.
pub fn refuse(lua: &Lua, to: Option<InstanceId>, call: u64, why: &str) {
    let error = Said::Error(why[..why.floor_char_boundary(vm::MAX_TOLD_BYTES)].to_owned());
    let answer = Kind::Answer(pb::Answer { call, outcome: Some(error) });
    outbox::send_anyway(lua, To::peer(to), answer);
}

/// The caller hears later in the tick, unless an answer that is already on its way comes first.
pub fn fail(lua: &Lua, call: u64, why: &str) {
    let wait = state::<Calls>(lua).pending.get(&call).map(|pending| pending.wait);
    if let Some(wait) = wait {
        scheduler::wake_soon(lua, wait, Due::Error(why.to_owned()));
    }
}

pub fn fail_on_player(lua: &Lua, player: InstanceId) {
    fail_where(lua, PLAYER_LEFT, |pending| pending.asked == Some(player));
}

pub(super) fn fail_on_remote(lua: &Lua, remote: InstanceId) {
    fail_where(lua, REMOTE_DESTROYED, |pending| pending.remote == remote);
}

fn fail_where(lua: &Lua, why: &str, matches: impl Fn(&Pending) -> bool) {
    let calls: Vec<_> = state::<Calls>(lua)
        .pending
        .iter()
        .filter(|(_, it)| matches(it))
        .map(|(id, _)| *id)
        .collect();
    calls.into_iter().for_each(|call| fail(lua, call, why));
}

fn start_handler(lua: &Lua, from: Option<InstanceId>, call: pb::Call) -> Result<(), String> {
    let remote = InstanceId(call.remote);
    let values = arguments::accept(lua, from, remote, true, call.args)?;
    let text = |error| vm::message(&error);
    let Some((owner, handler)) = members::handler(lua, remote).map_err(text)? else {
        count_drop(lua, Some(remote), DropReason::Unheard);
        let name = if from.is_some() { "onServerInvoke" } else { "onClientInvoke" };
        return Err(format!("there is no handler: nothing is assigned to {name}"));
    };
    if from.is_some() && state::<Calls>(lua).in_flight.get(&from) == Some(&MAX_IN_FLIGHT) {
        count_drop(lua, Some(remote), DropReason::OverRate);
        return Err(TOO_MANY_CALLS.to_owned());
    }
    let args = match from {
        Some(_) => arguments::with_sender(lua, from, &values),
        None => fresh_all(lua, &values),
    };
    let (args, id) = (args.map_err(text)?, call.id);
    let then = move |lua: &Lua, outcome| conclude(lua, from, id, outcome);
    let started = crate::tasks::spares::lend(lua, handler, |thread| {
        *state::<Calls>(lua).in_flight.entry(from).or_default() += 1;
        scheduler::supervise(lua, thread, Context::handler(owner), args, then);
    });
    started.map_err(text)
}

fn conclude(lua: &Lua, to: Option<InstanceId>, call: u64, outcome: Outcome) {
    let mut calls = state::<Calls>(lua);
    if let Some(left @ 1..) = calls.in_flight.remove(&to).map(|count| count - 1) {
        calls.in_flight.insert(to, left);
    }
    drop(calls);
    let why = match outcome {
        Outcome::Returned(results) => match send_results(lua, to, call, &results) {
            Ok(()) => return,
            Err(error) => format!("the answer cannot cross: {}", vm::message(&error)),
        },
        Outcome::Failed(failure) => {
            output::error(lua, failure.for_log());
            vm::without_places(&failure.message, &Side::of(lua).game)
        }
        Outcome::Stopped => "the script that was answering stopped".to_owned(),
    };
    refuse(lua, to, call, &why);
}

fn send_results(lua: &Lua, to: Option<InstanceId>, call: u64, results: &MultiValue) -> Result<()> {
    let Arguments { values, encoded } = arguments::capture(lua, results)?;
    let answer = Kind::Answer(pb::Answer { call, outcome: Some(Said::Results(encoded)) });
    outbox::send(lua, To::peer(to), answer, values)
}
