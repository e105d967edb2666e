//! How a tick's time is shared out, on a clock by which every piece of work takes 10 ms.

use std::cell::Cell;
use std::sync::Arc;
use std::time::Duration;

use outrigger_proto::{self as pb, goodbye::Reason, message::Kind};
use outrigger_tree::{Value, codec};

use super::store::World;
use super::{Sim, config};

thread_local!(static CPU: Cell<Duration> = const { Cell::new(Duration::ZERO) });

/// With the players 0, 1 and 2.
fn slow_sim(main: &str) -> Sim {
    let mut config = config(&[("server/main.luau", main)]);
    config.machine.cpu_time = || CPU.replace(CPU.get() + Duration::from_millis(10));
    Arc::make_mut(&mut config.game).limits.script_timeout = Duration::from_millis(200);
    let mut sim = Sim::new(config);
    ["ann", "bob", "cat"].into_iter().for_each(|name| _ = sim.join_raw(name));
    sim.run(2);
    sim
}

fn say(sim: &mut Sim, player: usize, text: &str) {
    let args = codec::encode(&[Value::Text(text.to_owned())]);
    let event = pb::NetEvent { name: "say".to_owned(), args, ..Default::default() };
    sim.send(player, 1, vec![Kind::NetEvent(event)]);
}

#[test]
fn messages_run_in_order_of_arrival() {
    let mut sim = slow_sim("Net.AddEvent('say', print)");
    for (player, text) in [(2, "1"), (0, "2"), (1, "3"), (2, "4")] {
        say(&mut sim, player, text);
    }
    sim.step();
    assert_eq!(sim.record.prints, ["1", "2", "3", "4"]);
}

#[test]
fn a_flood_waits_in_order_while_others_are_served_at_once() {
    let mut sim = slow_sim("Net.AddEvent('say', print)");
    let flood = Vec::from_iter((0..100).map(|number| number.to_string()));
    flood.iter().for_each(|text| say(&mut sim, 0, text));
    for _ in 0..30 {
        let before = sim.record.prints.len();
        say(&mut sim, 1, "bob");
        sim.step();
        let ran = &sim.record.prints[before..];
        assert!(ran.len() <= 10 && ran.contains(&"bob".to_owned()), "{ran:?}");
    }
    sim.record.prints.retain(|line| line != "bob");
    assert_eq!(sim.record.prints, flood);
}

#[test]
fn a_player_whose_messages_keep_timing_out_is_disconnected() {
    for way in ["spin()", "task.wait(); spin()", "task.defer(spin)"] {
        let mut sim = slow_sim(&format!(
            "local function spin() while true do end end; Net.AddEvent('say', function() {way} end)"
        ));
        for player in [0, 1, 0, 1, 0] {
            say(&mut sim, player, "");
            sim.run(4);
        }
        let reasons = sim.players.iter().map(|it| it.goodbye.as_ref().map(pb::Goodbye::reason));
        assert_eq!(Vec::from_iter(reasons), [Some(Reason::Flooding), None, None], "{way}");
    }
}

#[test]
fn a_tick_ends_however_many_of_its_handlers_run_away() {
    let mut sim = slow_sim(
        "Net.AddEvent('say', function()
            for _ = 1, 1000 do game.stepped:connect(function() while true do end end) end
        end)",
    );
    say(&mut sim, 0, "");
    sim.step();
    assert!((1..=4).contains(&sim.record.errors.len()), "{:?}", sim.record.errors);
}

#[test]
fn work_that_follows_a_wait_comes_out_of_its_players_share_too() {
    for wait in ["store('s'):get('k')", "store('s'):set('k', 1)", "task.wait()"] {
        let main = format!("Net.AddEvent('say', function(text) {wait}; print(text) end)");
        let mut config = config(&[("server/main.luau", &main)]);
        thread_local!(static COST: Cell<Duration> = const { Cell::new(Duration::ZERO) });
        config.machine.cpu_time = || CPU.replace(CPU.get() + COST.get());
        COST.set(Duration::ZERO);
        let mut world = World::with(config);
        let ann = world.server(0).join_raw("ann");
        world.run(0.2);
        (0..25).for_each(|number| say(world.server(0), ann, &number.to_string()));
        world.step();
        COST.set(Duration::from_millis(100));
        world.run(0.5);
        assert!((1..=6).contains(&world.prints(0).len()), "{wait}: {:?}", world.prints(0));
        world.run(20.0);
        assert_eq!(world.prints(0), Vec::from_iter((0..25).map(|it| it.to_string())), "{wait}");
    }
}

#[test]
fn topics_and_timers_that_do_not_fit_in_a_tick_wait_in_order() {
    let mut sim = slow_sim(
        "messaging:subscribe('t', print)
        messaging:subscribe('go', function() for n = 1, 100 do task.delay(0, print, n, 'x') end end)",
    );
    let expected = Vec::from_iter((1..=100).map(|number| format!("{number} x")));
    let numbers = Vec::from_iter((1..=100).map(|number| ("t", number.to_string())));
    for messages in [numbers, vec![("go", "1".to_owned())]] {
        for (topic, json) in messages {
            sim.server.hear(topic.into(), [json.into()].into(), "x".into());
        }
        sim.run(2);
        assert!((1..100).contains(&sim.record.prints.len()));
        sim.run(5);
        assert_eq!(std::mem::take(&mut sim.record.prints), expected);
    }
}

#[test]
fn a_server_is_out_of_memory_only_while_what_it_holds_is_live() {
    let mut config = config(&[(
        "server/main.luau",
        "local held = {}
        for n = 1, 140 do held[n] = buffer.create(100000) end
        task.wait(2); held = nil",
    )]);
    Arc::make_mut(&mut config.game).limits.memory = 16 << 20;
    let mut sim = Sim::new(config);
    let seen = [30, 150].map(|ticks| {
        sim.run(ticks);
        sim.server.condition().is_out_of_memory
    });
    assert_eq!(seen, [true, false]);
    sim.assert_no_errors();
}

#[test]
fn joiners_wait_while_earlier_ones_hold_more_old_copies_of_the_world_than_fit() {
    let mut config = config(&[(
        "server/main.luau",
        "for n = 1, 26 do world:add('StringValue', { value = string.rep('x', 165000) }) end
        game.stepped:connect(function() world:setAttribute('tick', game.tick) end)",
    )]);
    Arc::make_mut(&mut config.game).limits.memory = 16 << 20;
    let mut sim = Sim::new(config);
    sim.run(2);
    sim.assert_no_errors();
    sim.join_raw("ann");
    let unsent = sim.server.tick(Default::default()).frames;
    sim.step();
    let bob = sim.join_raw("bob");
    sim.run(50);
    assert!(sim.players[bob].received.is_empty() && sim.server.condition().is_backed_up);
    drop(unsent);
    sim.step();
    assert!(!sim.players[bob].received.is_empty());
}
