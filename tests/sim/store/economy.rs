//! Players trade, mail, bank and move between servers while nodes crash, stall and drain and the
//! network fails. After every operation, the database must hold as many coins as it began with.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use outrigger_proto::VisitNumber;
use outrigger_proto::{self as pb, goodbye::Reason};
use outrigger_store_core::{Commit, MemoryDatabase, Operation, Outcome};
use rand::RngExt;
use rand::seq::IteratorRandom;

use super::key;
use super::world::World;
use crate::sim::{Sim, TICK, config};

const PLAYERS: usize = 8;
const NODES: usize = 3;
const PLAYING_TICKS: usize = 1200;

/// A way in which the store could be wrong, for the controls.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Flaw {
    None,
    /// A session whose data is not plain JSON is left out of the commit.
    PassOver,
    /// A write is durable at once, and the sessions wait for their next save.
    WritesAlone,
    MailAlone,
    /// A letter leaves its mailbox before its handler's changes are saved.
    TakenAlone,
    /// A commit that is sent twice is made twice.
    NoTurns,
    /// A server that has lost its locks can still save.
    NoFence,
    NoUndo,
    UpdateGivesOld,
}

fn coins_in(json: &[u8], field: &str) -> i64 {
    let value: serde_json::Value = serde_json::from_slice(json).unwrap();
    // In a value that is given in parts, the purse is one of them.
    let mut tables = value.as_array().into_iter().flatten().chain([&value]);
    tables.find_map(|table| table.get(field)?.as_i64()).unwrap()
}

fn total(model: &MemoryDatabase) -> i64 {
    let mailed = model.mail.iter().map(|(_, letter)| coins_in(&letter.json, "amount"));
    model.values.values().map(|json| coins_in(json, "coins")).chain(mailed).sum()
}

fn execute_with(
    flaw: Flaw,
    model: &mut MemoryDatabase,
    operation: &Operation,
    now: Duration,
) -> Outcome {
    let Operation::Commit(turn, commit) = operation else { return model.execute(operation, now) };
    let mut commit = Commit::clone(commit);
    match flaw {
        Flaw::PassOver => {
            commit.sessions.retain(|_, it| !it.to_json().windows(6).any(|it| it == b"[null,"))
        }
        Flaw::WritesAlone if !commit.writes.is_empty() => commit.sessions.clear(),
        Flaw::MailAlone if !commit.mail.is_empty() => commit.sessions.clear(),
        Flaw::TakenAlone if !commit.taken.is_empty() => commit.sessions.clear(),
        Flaw::NoTurns => drop(model.leases.entry(turn.fence).and_modify(|it| it.last_commit = 0)),
        Flaw::NoFence if !model.leases.contains_key(&turn.fence) => {
            commit.sessions.iter().for_each(|(key, data)| model.put(key, Some(data.to_json())));
        }
        _ => {}
    }
    model.execute(&Operation::Commit(*turn, Arc::new(commit)), now)
}

/// Unless it is `gentle`, the scripts are cut off wherever they are, as when closing takes too long.
fn drain(sim: &mut Sim, is_gentle: bool) {
    (0..sim.players.len()).for_each(|player| sim.leave(player));
    sim.server.close();
    (sim.is_closing, sim.has_ended) = (true, sim.has_ended || !is_gentle);
}

struct Economy {
    world: World,
    script: String,
    /// How often scripts have printed each word, and faults of each kind have struck.
    counts: BTreeMap<String, usize>,
}

impl Economy {
    fn add_node(&mut self) {
        let node = self.world.add_node();
        (0..2).for_each(|_| {
            self.world.add_server(node, config(&[("server/main.luau", &self.script)]))
        });
    }

    /// Takes a player to any server. With no ticket, they log in there before they have left here.
    fn move_player(&mut self, player: usize, has_ticket: bool) {
        let (name, world) = (player.to_string(), &mut self.world);
        for sim in world.nodes.iter_mut().flat_map(|node| node.servers.values_mut()) {
            let transfer = has_ticket.then(pb::JoinResponse::default);
            let goodbye = pb::Goodbye { transfer, ..pb::Goodbye::new(Reason::Transferred, "") };
            if let Some(login) = sim.players.iter().rposition(|it| it.name == name && !it.gone) {
                sim.server.kick(VisitNumber(login as u64), goodbye);
            }
        }
        let servers = world.nodes.iter_mut().flat_map(|node| node.servers.values_mut());
        servers
            .filter(|sim| !sim.is_closing)
            .choose(&mut world.random)
            .map(|sim| sim.join_raw(&name));
    }

    fn strike(&mut self, is_calm: bool) {
        let world = &mut self.world;
        let node = world.random.random_range(0..world.nodes.len());
        let until = world.now + TICK * world.random.random_range(60..400);
        let fault = ["crash", "drain", "stall", "cut"]
            [world.random.random_range(0..if is_calm { 2 } else { 4 })];
        match fault {
            "crash" => world.crash(node),
            "drain" => world.nodes[node].servers.values_mut().for_each(|sim| drain(sim, is_calm)),
            "stall" => world.nodes[node].paused_until = until,
            _ => world.nodes[node].cut_until = until,
        }
        *self.counts.entry(fault.to_owned()).or_default() += 1;
        while self
            .world
            .nodes
            .iter()
            .filter(|node| node.servers.values().any(|it| !it.is_closing))
            .count()
            < NODES
        {
            self.add_node();
        }
    }

    fn step(&mut self) {
        self.world.step();
        self.world.commits.clear();
        let servers = self.world.nodes.iter_mut().flat_map(|node| node.servers.values_mut());
        for word in servers.flat_map(|sim| sim.record.prints.drain(..)) {
            *self.counts.entry(word).or_default() += 1;
        }
    }
}

/// Gives what happened, or what went wrong. Under an even seed, the database always answers.
fn play(seed: u64, flaw: Flaw) -> Result<BTreeMap<String, usize>, String> {
    let (mut world, is_calm) = (World::new(seed), seed.is_multiple_of(2));
    let purses = (1..=PLAYERS).map(|player| key("purses", &format!("id-{player}")));
    for key in purses.chain(["bank 1", "bank 2", "vault"].map(|name| key("banks", name))) {
        world.model.put(&key, Some(r#"{"coins":1000}"#.into()));
    }
    let (expected, wrong_total) = (total(&world.model), Rc::new(RefCell::new(None)));
    let found = wrong_total.clone();
    world.database = Box::new(move |model, operation, now| {
        let outcome = execute_with(flaw, model, operation, now);
        if matches!(operation, Operation::Commit(..)) && total(model) != expected {
            found
                .borrow_mut()
                .get_or_insert(format!("{} coins at {now:?}, not {expected}", total(model)));
        }
        outcome
    });
    world.delay = [|_: &_| Duration::ZERO, |_: &_| TICK, |_: &_| 3 * TICK][seed as usize % 3];
    world.loss = if is_calm { 0.0 } else { 0.03 };
    let script =
        format!("local FLAW, IS_CALM = '{flaw:?}', {is_calm}; {}", include_str!("economy.luau"));
    let mut economy = Economy { world, script, counts: BTreeMap::new() };
    (0..NODES).for_each(|_| economy.add_node());
    (1..=PLAYERS).for_each(|player| economy.move_player(player, true));

    for _ in 0..PLAYING_TICKS {
        match economy.world.random.random_range(0..200) {
            0 => economy.strike(is_calm),
            roll @ 1..=PLAYERS => economy.move_player(roll, roll > 2),
            _ => {}
        }
        economy.step();
        wrong_total.take().map_or(Ok(()), Err)?;
    }
    economy.world.loss = 0.0;
    economy
        .world
        .nodes
        .iter_mut()
        .flat_map(|node| node.servers.values_mut())
        .for_each(|sim| drain(sim, is_calm));
    (0..600).for_each(|_| economy.step());
    wrong_total.take().map_or(Ok(()), Err)?;

    let Economy { world, counts, .. } = economy;
    let is_expected = |error: &String| {
        ["is saved without", "a slip in the handler", "Its refund is sent"]
            .iter()
            .any(|it| error.contains(it))
    };
    if let Some(error) = world.errors().into_iter().find(|error| !is_expected(error)) {
        return Err(error);
    } else if world.nodes.iter().any(|node| !node.servers.is_empty()) {
        return Err("a server never finished saving".to_owned());
    }
    Ok(counts)
}

#[test]
fn no_coin_is_made_or_lost() {
    let seeds = std::env::var("SEEDS").map_or(24, |seeds| seeds.parse().unwrap());
    let mut happened = BTreeSet::new();
    for seed in 0..seeds {
        let counts = play(seed, Flaw::None).unwrap_or_else(|why| panic!("seed {seed}: {why}"));
        happened.extend(counts.into_iter().filter(|(_, count)| *count > 0).map(|(what, _)| what));
    }
    // A stall can outlast the time for which a leaver's session waits. The count shows whether that cost a coin.
    happened.retain(|what| !what.contains("can no longer be paid back"));
    let all = "crash cut declined deposited drain lost mailed received refunded stall traded";
    assert_eq!(Vec::from_iter(happened).join(" "), all);
}

#[test]
fn the_count_catches_each_way_of_going_wrong() {
    use Flaw::*;
    for flaw in
        [PassOver, WritesAlone, MailAlone, TakenAlone, NoTurns, NoFence, NoUndo, UpdateGivesOld]
    {
        let why = (0..24).find_map(|seed| play(seed, flaw).err());
        assert!(why.as_ref().is_some_and(|why| why.contains("coins at")), "{flaw:?}: {why:?}");
    }
}

/// A node of `servers`, each with `sessions` that change all the time, works for a while while
/// another node wants one of its keys, and then drains. Gives how many operations that took.
fn work_under(
    delay: fn(&Operation) -> Duration,
    servers: usize,
    sessions: usize,
) -> Result<usize, String> {
    let rival = "task.wait(10); repeat until pcall(store('s').session, store('s'), '1 1')";
    let mut world = World::of(&[rival]);
    let node = world.add_node();
    for server in 1..=servers {
        let script = format!(
            "for n = 1, {sessions} do task.spawn(function()
                local session = store('s'):session(`{server} {{n}}`, 0)
                while task.wait(4) do session.data += 1 end
            end) end"
        );
        world.add_server(node, config(&[("server/main.luau", &script)]));
    }
    world.delay = delay;
    world.run(25.0);
    world.nodes[node].servers.values_mut().for_each(|sim| sim.has_ended = true);
    world.run(30.0);
    match &world.nodes[node] {
        node if node.sessions_lost > 0 => Err("a healthy server lost its locks".to_owned()),
        node if !node.servers.is_empty() => Err("the drain never ended".to_owned()),
        _ if world.model.values.len() < servers * sessions => {
            Err("some were never saved".to_owned())
        }
        _ => Ok(world.operations),
    }
}

#[test]
fn a_slow_database_costs_no_lease_and_no_session_and_round_trips_do_not_grow_with_keys() {
    let slow = |_: &Operation| TICK;
    assert_eq!(work_under(slow, 1, 1000), work_under(slow, 1, 10));
    work_under(slow, 1, 1000).and(work_under(slow, 200, 1)).unwrap();
}

#[test]
fn that_check_catches_a_round_trip_for_each_key_and_renewals_that_are_held_up() {
    let for_each_key = |operation: &Operation| match operation {
        Operation::Commit(_, commit) => 2 * TICK * commit.sessions.len() as u32,
        _ => 2 * TICK,
    };
    assert_eq!(work_under(for_each_key, 1, 300), Err("the drain never ended".to_owned()));
    let held_up =
        |it: &Operation| if matches!(it, Operation::Renew(..)) { 200 * TICK } else { 2 * TICK };
    assert_eq!(work_under(held_up, 2, 1), Err("a healthy server lost its locks".to_owned()));
}
