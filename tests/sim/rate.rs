//! The rate limit, under a network that is late and a client that lies about its ticks.

use outrigger_runtime::DropReason::OverRate;
use outrigger_tree::Value;

use super::Sim;
use super::hostile::fire;

const SERVER: &str = r#"
    for name, class in { a = "Remote", b = "Remote", look = "UnreliableRemote" } do
        world:add(class, { name = name, accepts = "number" }).onServer:connect(function(_, n)
            print(game.tick, name, n)
        end)
    end
"#;

/// The numbers that arrived on a remote, grouped by the server tick in which they ran.
fn by_tick(sim: &Sim, remote: &str) -> Vec<Vec<u32>> {
    let lines = sim.record.prints.iter().map(|line| Vec::from_iter(line.split(' ')));
    let lines: Vec<_> = lines.filter(|words| words[1] == remote).collect();
    let numbers = |tick: &[Vec<&str>]| tick.iter().map(|words| words[2].parse().unwrap()).collect();
    lines.chunk_by(|a, b| a[0] == b[0]).map(numbers).collect()
}

/// Runs a client that sends for ten ticks, all of which reach the server at once.
fn bunched(each_tick: &str) -> Sim {
    let client = format!(
        "local n = 0; local function next() n += 1; return n end
         for _ = 1, 10 do {each_tick}; task.wait() end"
    );
    let mut sim = Sim::with_scripts(SERVER, &client);
    sim.join("ann");
    sim.players[0].lagging = true;
    sim.run(12);
    sim.players[0].lagging = false;
    sim.run(12);
    sim.assert_no_errors();
    sim
}

#[test]
fn ticks_that_arrive_bunched_wait_their_turn_and_lose_nothing() {
    let sim = bunched("for _ = 1, 6 do world.a:fireServer(next()) end");
    let expected: Vec<_> =
        (0..10).map(|tick| Vec::from_iter(tick * 6 + 1..=tick * 6 + 6)).collect();
    assert_eq!(by_tick(&sim, "a"), expected);
    assert!(sim.record.dropped.is_empty());
}

#[test]
fn as_many_whole_ticks_run_at_once_as_keep_every_remote_within_six() {
    let sim = bunched("world.a:fireServer(next()); for _ = 1, 2 do world.b:fireServer(0) end");
    assert_eq!(by_tick(&sim, "a"), [vec![1, 2, 3], vec![4, 5, 6], vec![7, 8, 9], vec![10]]);
    let sim = bunched("for _ = 1, 4 do world.a:fireServer(0) end");
    assert_eq!(by_tick(&sim, "a"), vec![vec![0; 4]; 10]);
}

#[test]
fn only_the_oldest_unreliable_messages_are_dropped_to_catch_up() {
    let sim = bunched("world.a:fireServer(0); for _ = 1, 3 do world.look:fireServer(next()) end");
    assert_eq!(by_tick(&sim, "a"), [vec![0; 6], vec![0; 4]]);
    assert_eq!(by_tick(&sim, "look"), [Vec::from_iter(13..=18), Vec::from_iter(25..=30)]);
    assert_eq!(sim.record.dropped(OverRate), 18);
}

#[test]
fn lying_about_ticks_gains_nothing() {
    let mut sim = Sim::with_scripts(SERVER, "");
    sim.join_raw("eve");
    sim.step();
    let [a, b] = ["a", "b"].map(|name| fire(sim.players[0].id_of(name), &[Value::Number(0.0)]));
    (1..=20).for_each(|stamp| sim.send(0, stamp, vec![a.clone()]));
    (1..=20).rev().for_each(|stamp| sim.send(0, stamp, vec![b.clone()]));
    sim.run(5);
    assert_eq!(Vec::from_iter(by_tick(&sim, "a").iter().map(Vec::len)), [6, 6, 6, 2]);
    assert_eq!(by_tick(&sim, "b"), [vec![0; 6]]);
}
