//! The players who have a seat on this server, from their arrival until they are gone.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use mlua::Lua;
use outrigger_proto::Goodbye;
use outrigger_tree::{Class, InstanceId, Value};
use rustc_hash::FxHashMap;

use super::intake::Intake;
use super::{Admission, SessionId};
use crate::events::chat;
use crate::instances::{edit, tree};
use crate::output::{self, DropReason};
use crate::players::{self, Parting, bodies};
use crate::remotes::calls;
use crate::vm::state;
use crate::{store, tick};

/// How long a player who has hung up stays, while what they sent is still waiting to run.
const LINGER: Duration = Duration::from_secs(5);
/// How long a ticket, which lasts 10 s, is held back. After that, the next server waits for the lock.
const SAVING_TIME: Duration = Duration::from_secs(4);
/// The most bytes of a reason that a player is told.
const MAX_REASON_BYTES: usize = 4096;

#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    /// `onAdmit` has yet to decide.
    Admitting,
    /// Admitted in this tick, when the outbox had reached this serial.
    Joining {
        since: u64,
    },
    Playing,
}

#[derive(PartialEq)]
enum Connection {
    Open,
    HungUp {
        at: Duration,
        why: Parting,
    },
    /// The player leaves at the start of the next tick, and is then told why.
    Dismissed(Goodbye),
}

pub struct Member {
    pub session: SessionId,
    pub stage: Stage,
    pub intake: Intake,
    /// When their messages have lately led to a script timeout.
    pub timeouts: Vec<Duration>,
    /// Whether they got in while there was no `onAdmit` to ask.
    pub is_unjudged: bool,
    pub claims_json: String,
    pub transfer_json: String,
    pub latency: Duration,
    pub chat: chat::Allowance,
    connection: Connection,
}

impl Member {
    pub fn is_admitted(&self) -> bool {
        self.stage != Stage::Admitting
    }

    pub fn is_connected(&self) -> bool {
        self.connection == Connection::Open
    }

    /// Whether the player's messages are run.
    pub fn is_heard(&self) -> bool {
        self.is_admitted() && !matches!(self.connection, Connection::Dismissed(_))
    }
}

#[derive(Default)]
struct Roster {
    members: BTreeMap<InstanceId, Member>,
    by_session: FxHashMap<SessionId, InstanceId>,
    /// The latest arrival with each player id.
    by_id: HashMap<String, InstanceId>,
    /// The net ids below the highest ever given out that nobody has.
    free_net_ids: BTreeSet<u32>,
    departures: Vec<Departure>,
}

struct Departure {
    player: InstanceId,
    session: SessionId,
    goodbye: Option<Goodbye>,
    at: Duration,
}

pub fn install(lua: &Lua) {
    lua.set_app_data(Roster::default());
}

pub fn with<T>(lua: &Lua, player: InstanceId, use_it: impl FnOnce(&mut Member) -> T) -> Option<T> {
    state::<Roster>(lua).members.get_mut(&player).map(use_it)
}

pub fn for_each(lua: &Lua, mut use_it: impl FnMut(InstanceId, &mut Member)) {
    state::<Roster>(lua).members.iter_mut().for_each(|(player, member)| use_it(*player, member));
}

pub fn contains(lua: &Lua, player: InstanceId) -> bool {
    state::<Roster>(lua).members.contains_key(&player)
}

pub fn len(lua: &Lua) -> usize {
    state::<Roster>(lua).members.len()
}

pub fn player_of(lua: &Lua, session: SessionId) -> Option<InstanceId> {
    state::<Roster>(lua).by_session.get(&session).copied()
}

/// Makes the `Player`, which no other player sees until it is admitted. An earlier login with the
/// same id is dismissed.
pub fn seat(lua: &Lua, Admission { session, identity, data_json }: &Admission) {
    let mut roster = state::<Roster>(lua);
    let net_id = roster.free_net_ids.pop_first().unwrap_or(roster.members.len() as u32 + 1);
    let mut tree = tree(lua);
    let player = tree.create(Class::Player);
    // The gateway has checked the name and the id, which are all that could be refused.
    let _ = tree.set(player, "name", Value::Text(identity.name.clone()));
    let _ = tree.set(player, "id", Value::Text(identity.id.clone()));
    let _ = tree.set(player, "netId", Value::Number(net_id.into()));
    let member = Member {
        session: *session,
        stage: Stage::Admitting,
        intake: Intake::default(),
        timeouts: Vec::new(),
        is_unjudged: false,
        claims_json: identity.claims_json.clone(),
        transfer_json: data_json.clone(),
        latency: Duration::ZERO,
        chat: chat::Allowance::default(),
        connection: Connection::Open,
    };
    roster.members.insert(player, member);
    roster.by_session.insert(*session, player);
    let earlier = roster.by_id.insert(identity.id.clone(), player);
    drop((roster, tree));
    if let Some(earlier) = earlier {
        dismiss(lua, earlier, Goodbye::replaced());
    }
}

pub fn hang_up(lua: &Lua, session: SessionId, why: Parting) {
    let at = tick::now(lua);
    let Some(player) = player_of(lua, session) else { return };
    with(lua, player, |member| {
        if member.is_connected() {
            member.connection = Connection::HungUp { at, why };
        }
    });
}

/// Ends a player's stay. The first reason given is the one that they are told.
pub fn dismiss(lua: &Lua, player: InstanceId, mut goodbye: Goodbye) {
    goodbye.detail.truncate(goodbye.detail.floor_char_boundary(MAX_REASON_BYTES));
    with(lua, player, |member| {
        if !matches!(member.connection, Connection::Dismissed(_)) {
            member.connection = Connection::Dismissed(goodbye);
        }
    });
}

pub fn remove_departed(lua: &Lua) {
    let now = tick::now(lua);
    let (mut players, mut departures) = (Vec::new(), Vec::new());
    for_each(lua, |player, member| {
        let has_more_to_run = member.is_heard() && member.intake.len() > 0;
        let (goodbye, why) = match &member.connection {
            Connection::Open => return,
            Connection::HungUp { at, .. } if has_more_to_run && now < *at + LINGER => return,
            Connection::HungUp { why, .. } => (None, *why),
            Connection::Dismissed(goodbye) => (Some(goodbye.clone()), goodbye.reason().into()),
        };
        players.push((player, member.is_admitted().then_some(why)));
        departures.push(Departure { player, session: member.session, goodbye, at: now });
    });
    players.into_iter().for_each(|(player, why)| remove(lua, player, why));
    state::<Roster>(lua).departures.extend(departures);
}

/// The sessions that have ended, each with its goodbye unless the player hung up. A ticket waits for
/// the player's data to be saved, if that has begun.
pub fn take_departures(lua: &Lua) -> Vec<(SessionId, Option<Goodbye>)> {
    let is_held = |it: &Departure| {
        let has_ticket = it.goodbye.as_ref().is_some_and(|goodbye| goodbye.transfer.is_some());
        has_ticket && tick::now(lua) < it.at + SAVING_TIME && store::is_saving(lua, it.player)
    };
    let mut roster = state::<Roster>(lua);
    roster.departures.extract_if(.., |it| !is_held(it)).map(|it| (it.session, it.goodbye)).collect()
}

/// Whether every player has gone, and has been told.
pub fn is_empty(lua: &Lua) -> bool {
    let roster = state::<Roster>(lua);
    roster.members.is_empty() && roster.departures.is_empty()
}

/// With no `why`, the player was never admitted.
fn remove(lua: &Lua, player: InstanceId, why: Option<Parting>) {
    store::see_off(lua, player, || {
        if why.is_some() {
            output::or_log(lua, players::announce_leave(lua, player, why));
        }
    });
    let (id, net_id) = {
        let tree = tree(lua);
        (
            tree.property(player, "id").as_text().to_owned(),
            tree.property(player, "netId").as_number(),
        )
    };
    let mut roster = state::<Roster>(lua);
    let Some(member) = roster.members.remove(&player) else { return };
    roster.by_session.remove(&member.session);
    roster.free_net_ids.insert(net_id as u32);
    if roster.by_id.get(&id) == Some(&player) {
        roster.by_id.remove(&id);
    }
    drop(roster);
    output::or_log(lua, players::remember(lua, player, &member));
    (0..member.intake.len()).for_each(|_| output::count_drop(lua, DropReason::Gone));
    for id in bodies::of(lua, player).into_iter().chain([player]) {
        output::or_log(lua, edit::destroy(lua, id));
    }
    bodies::forget(lua, player);
    calls::fail_on_player(lua, player);
}
