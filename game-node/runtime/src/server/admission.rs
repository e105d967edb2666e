//! `game.players.onAdmit`, and what happens when a player is let in.

use std::collections::BTreeMap;
use std::time::Duration;

use mlua::{Function, IntoLuaMulti, Lua, Value};
use outrigger_proto::{Goodbye, goodbye::Reason};
use outrigger_tree::InstanceId;

use super::Admission;
use super::roster::{self, Stage};
use crate::instances::{Lazy, refusal, tree};
use crate::players::{self, bodies};
use crate::remotes::outbox;
use crate::scripts::Hook;
use crate::tasks::scheduler::{self, Context, Outcome};
use crate::tick;
use crate::vm::{self, state};
use crate::{Result, output, side};

const TIME_TO_DECIDE: Duration = Duration::from_secs(10);
const COULD_NOT_DECIDE: &str = "the game could not admit you";

enum Case {
    Open { deadline: Duration },
    Decided(Result<(), String>),
}

#[derive(Default)]
struct Admissions {
    hook: Hook,
    /// Those who got in before there was a hook, and are now to be put to it.
    unjudged: Vec<InstanceId>,
    cases: BTreeMap<InstanceId, Case>,
}

pub fn install(lua: &Lua) {
    lua.set_app_data(Admissions::default());
}

pub fn hook(lua: &Lua) -> Result<Option<Function>> {
    Ok(state::<Admissions>(lua).hook.get(lua)?.map(|(_, hook)| hook))
}

pub fn set_hook(lua: &Lua, hook: Option<Function>) -> Result<()> {
    let mut admissions = state::<Admissions>(lua);
    if hook.is_some() && !admissions.hook.is_assigned(lua) {
        roster::for_each(lua, |player, member| {
            admissions.unjudged.extend(std::mem::take(&mut member.is_unjudged).then_some(player));
        });
    }
    admissions.hook.assign(lua, hook)
}

/// Asks the game about a player. Unless the hook waits, they are in or out when this returns.
pub fn begin(lua: &Lua, admission: &Admission) {
    let Some(player) = roster::player_of(lua, admission.session) else { return };
    judge(lua, player);
}

fn judge(lua: &Lua, player: InstanceId) {
    let deadline = tick::now(lua) + TIME_TO_DECIDE;
    state::<Admissions>(lua).cases.insert(player, Case::Open { deadline });
    if output::or_log(lua, ask(lua, player)).is_none() {
        decide(lua, player, Err(COULD_NOT_DECIDE.to_owned()));
    }
    conclude(lua, player);
}

/// Acts on the decisions that have been made since the last tick, and on those that are overdue.
pub fn advance(lua: &Lua) {
    let players: Vec<_> = state::<Admissions>(lua).cases.keys().copied().collect();
    players.into_iter().for_each(|player| conclude(lua, player));
    let unjudged = std::mem::take(&mut state::<Admissions>(lua).unjudged);
    unjudged.into_iter().filter(|&it| roster::contains(lua, it)).for_each(|it| judge(lua, it));
}

fn ask(lua: &Lua, player: InstanceId) -> Result<()> {
    let hook = state::<Admissions>(lua).hook.get(lua)?;
    let Some((owner, hook)) = hook else {
        roster::with(lua, player, |member| member.is_unjudged = true);
        decide(lua, player, Ok(()));
        return Ok(());
    };
    let (thread, args) = (lua.create_thread(hook)?, Lazy(player).into_lua_multi(lua)?);
    scheduler::supervise(lua, &thread, Context::handler(owner), args, move |lua, outcome| {
        decide(lua, player, verdict(lua, outcome));
    });
    Ok(())
}

fn verdict(lua: &Lua, outcome: Outcome) -> Result<(), String> {
    match outcome {
        Outcome::Returned(values) if values.front() == Some(&Value::Boolean(false)) => {
            let reason = values.get(1).and_then(Value::as_string).map(|it| it.to_string_lossy());
            let reason = reason.as_deref().unwrap_or("the game did not admit you");
            Err(vm::without_places(reason, &side::Side::of(lua).game))
        }
        Outcome::Returned(_) => Ok(()),
        Outcome::Failed(failure) => {
            output::error(lua, failure.for_log());
            Err(COULD_NOT_DECIDE.to_owned())
        }
        Outcome::Stopped => Err(COULD_NOT_DECIDE.to_owned()),
    }
}

fn decide(lua: &Lua, player: InstanceId, verdict: Result<(), String>) {
    state::<Admissions>(lua).cases.entry(player).and_modify(|case| *case = Case::Decided(verdict));
}

fn conclude(lua: &Lua, player: InstanceId) {
    let now = tick::now(lua);
    let mut admissions = state::<Admissions>(lua);
    let verdict = match admissions.cases.get(&player) {
        Some(Case::Decided(verdict)) => verdict.clone(),
        Some(Case::Open { deadline }) if now >= *deadline => {
            Err("the game took too long to admit you".to_owned())
        }
        _ => return,
    };
    admissions.cases.remove(&player);
    drop(admissions);
    let is_waiting = roster::with(lua, player, |it| it.is_connected() && !it.is_admitted());
    match verdict {
        Err(why) => roster::dismiss(lua, player, Goodbye::new(Reason::Refused, why)),
        Ok(()) if is_waiting == Some(true) => _ = output::or_log(lua, admit(lua, player)),
        Ok(()) => {}
    }
}

fn admit(lua: &Lua, player: InstanceId) -> Result<()> {
    let since = outbox::next_serial(lua);
    roster::with(lua, player, |member| member.stage = Stage::Joining { since });
    tree(lua).set_parent(player, Some(InstanceId::PLAYERS)).map_err(refusal)?;
    players::enrol(lua, player);
    let auto_spawn = bodies::rules(lua).auto_spawn;
    if auto_spawn {
        output::or_log(lua, bodies::build(lua, player, None));
    }
    players::announce_join(lua, player)
}
