//! What comes and goes leaves nothing behind, and a quiet server says nothing.

use outrigger_runtime::ServerConfig;

use super::{Sim, config};

/// A leak grows in every round of `churn`. Luau's own tables also double and halve, but not for long.
fn assert_no_growth(sim: &mut Sim, mut churn: impl FnMut(&mut Sim)) {
    const SLACK: usize = 8 << 10;
    let mut sizes = Vec::new();
    while !matches!(sizes[..], [.., before, after] if after <= before + SLACK) {
        assert!(sizes.len() < 8, "it grew: {sizes:?}");
        churn(sim);
        sizes.push(sim.server.live_memory());
    }
    sim.assert_no_errors();
}

#[test]
fn a_thousand_restarts_leave_nothing_behind() {
    let resource = r#"
        local ballast = table.create(100, require("./modules/part"))
        local function hold() return ballast end
        world:add("Folder"):add("RemoteFunction")[game.isServer and "onServerInvoke" or "onClientInvoke"] = hold
        world:add(game.isServer and "Script" or "LocalScript", { code = "task.wait(1e6)" })
        Event.Add("count", function(counter) counter.value += 1 end)
        Net.AddEvent("x", hold)
        game.stepped:connect(hold)
        messaging:subscribe("t", hold)
        Timer.Set(hold, 1e6, 0)
        task.delay(1e6, hold)
        task.spawn(function() game.players.joined:wait() end)
        world:waitForChild("never")
    "#;
    let report = r#"
        local counter = world:add("NumberValue")
        Event.Fire("count", counter)
        print(counter.value, #world:descendants())
        counter:destroy()
    "#;
    let server =
        format!("while task.wait() do assert(Resources.Restart('r')); task.wait(); {report} end");
    let mut sim = Sim::new(config(&[
        ("server/main.luau", &server),
        ("client/main.luau", &format!("while task.wait(0.1) do {report} end")),
        ("resources/r/shared/main.luau", resource),
        ("resources/r/shared/modules/part.luau", "return {}"),
    ]));
    sim.join("ann");
    assert_no_growth(&mut sim, |sim| sim.run(2000));
    assert_eq!(sim.record.prints.last().unwrap(), "1 6");
    assert_eq!(sim.players[0].record.prints.last().unwrap(), "1 9");
}

#[test]
fn players_who_come_and_go_leave_nothing_behind() {
    let server = r#"
        local ask = world:add("RemoteFunction", { timeout = 0 })
        game.players.joined:connect(function(player)
            player.character.humanoid.died:connect(print)
            task.spawn(function() player.character.changed:wait() end)
            assert(not pcall(ask.invokeClient, ask, player))
        end)
    "#;
    let mut sim = Sim::with_scripts(server, "");
    assert_no_growth(&mut sim, |sim| {
        for _ in 0..500 {
            let player = sim.join_raw(&sim.players.len().to_string());
            sim.step();
            sim.leave(player);
        }
        sim.run(2);
    });
}

#[test]
#[should_panic(expected = "it grew")]
fn the_check_for_growth_catches_a_leak() {
    let mut sim = Sim::with_scripts("while task.wait() do game.stepped:connect(type) end", "");
    assert_no_growth(&mut sim, |sim| sim.run(100));
}

#[test]
fn a_server_sends_nothing_when_nothing_has_changed() {
    let mut sim = Sim::with_scripts(
        "local v = world:add('BoolValue'); while task.wait() do v.value = false end",
        "",
    );
    sim.join("ann");
    sim.run(20);
    assert_eq!(sim.players[0].received.len(), 1);
}

#[test]
fn a_place_picks_which_resources_start() {
    let mut config = config(&[
        ("resources/a/server/main.luau", "print('a')"),
        ("resources/b/server/main.luau", "print('b'); task.wait(); Resources.Start('a')"),
    ]);
    config.place.resources.remove("a");
    let mut sim = Sim::new(config);
    sim.run(2);
    assert_eq!(sim.record.prints, ["b", "a"]);
}

#[test]
fn the_seed_decides_what_math_random_gives() {
    let draw = |seed| {
        let mut sim = Sim::new(ServerConfig {
            machine: super::machine(seed),
            ..config(&[("server/main.luau", "print(math.random())")])
        });
        sim.step();
        sim.record.prints
    };
    assert_eq!(draw(1), draw(1));
    assert_ne!(draw(1), draw(2));
}

#[test]
fn a_flood_of_output_is_cut_short_and_says_so() {
    let mut sim = Sim::with_scripts(
        "warn('a', 1, nil); for _ = 1, 100 do print(string.rep('x', 1e6)) end",
        "",
    );
    sim.step();
    let prints = &sim.record.prints;
    assert_eq!(prints[0], "warning: a 1 nil");
    assert_eq!(prints.last().unwrap(), "warning: 37 lines were left out of this tick's output");
}

#[test]
fn a_large_world_is_encoded_over_several_ticks_and_its_joiner_still_gets_it_whole() {
    let server = "local parts = {}
        for i = 1, 40000 do parts[i] = world:add('NumberValue') end
        game.stepped:connect(function()
            for i = 1 + game.tick % 400, #parts, 400 do parts[i].value += 1 end
        end)";
    let client = "local sum = 0
        for _, it in world:children() do sum += if it:isA('NumberValue') then it.value else 0 end
        print(sum)";
    let mut sim = Sim::with_scripts(server, client);
    sim.step();
    let ann = sim.join("ann");
    sim.run(6);
    let first_tick = sim.players[ann].received[0].tick;
    assert!(first_tick > 2);
    assert_eq!(sim.players[ann].record.prints, [(100 * first_tick).to_string()]);
}

#[test]
fn a_player_who_has_left_keeps_their_claims() {
    let script =
        "game.players.leaving:connect(function(player) task.wait(); print(player.claims.role) end)";
    let mut sim = Sim::new(config(&[("server/main.luau", script)]));
    sim.join("ann");
    sim.run(2);
    sim.leave(0);
    sim.run(3);
    assert_eq!(sim.record.prints, ["tester"]);
}

#[test]
fn players_who_join_in_one_tick_each_get_a_large_world_and_only_their_own_secrets() {
    let server =
        "for _ = 1, 1500 do world:add('StringValue', { value = string.rep('x', 1000) }) end
        game.players.joined:connect(function(player)
            world:add('StringValue', { value = `secret of {player.name}` }):setVisibleTo({ player })
        end)";
    let client = "local count = 0
        for _, child in world:children() do count += if child:isA('StringValue') then 1 else 0 end
        print(count)";
    let mut sim = Sim::new(config(&[("server/main.luau", server), ("client/main.luau", client)]));
    let _ = [sim.join("ann"), sim.join("bob")];
    sim.run(3);
    assert!(sim.players.iter().all(|player| player.record.prints == ["1501"]));
    assert!(sim.players[0].was_sent("secret of ann") && !sim.players[0].was_sent("secret of bob"));
}

#[test]
fn a_server_that_is_dropped_frees_everything_whatever_was_waiting() {
    let main = "local s = store('s')
        task.spawn(s.get, s, 'k'); task.spawn(s.update, s, 'k', print); task.spawn(game.fleet.find, game.fleet, 'x')
        task.spawn(function() s:session('open').onMail = print; s:session('open'):save() end)
        local ask = world:add('RemoteFunction', { onServerInvoke = print })
        game.players.joined:connect(function(it) ask:invokeClient(it) end)
        game.players.onAdmit = print; game:bindToClose(print); messaging:subscribe('t', print)
        task.delay(99, print); Net.AddEvent('n', print); game.stepped:wait(); world.changed:wait()";
    for seconds in [0.05, 0.1, 0.15, 1.0] {
        let config = super::config(&[
            ("server/main.luau", main),
            ("resources/r/server/a.luau", "task.wait(9)"),
        ]);
        let game = config.game.clone();
        let mut world = super::store::World::with(config);
        world.server(0).join_raw("ann");
        world.run(seconds);
        assert_eq!(world.errors(), [""; 0]);
        drop(world);
        assert_eq!(std::sync::Arc::strong_count(&game), 1);
    }
}
