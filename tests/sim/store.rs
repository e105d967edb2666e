//! When sessions are saved, and what waits for that. `fleet/store` has the rest, on real databases.

use outrigger_proto::{self as pb, goodbye::Reason};
use outrigger_runtime::{ServerConfig, SessionId, saved};

use super::{Sim, config};

/// ann and bob each have a session of 10 coins, in `wallets`.
fn two_players(script: &str) -> Sim {
    let open = "local wallets = {}
        game.players.joined:connect(function(player) wallets[player.name] = player:session('coins', 10) end)";
    let script = format!("{open}\n{script}");
    let mut sim =
        Sim::new(ServerConfig { has_store: true, ..config(&[("server/main.luau", &script)]) });
    let _ = [sim.join("ann"), sim.join("bob")];
    assert_eq!(saves_in(&mut sim, 2), [""; 0]);
    sim
}

fn saves_in(sim: &mut Sim, ticks: usize) -> Vec<String> {
    let tick = |_| {
        sim.step();
        sim.answer_store()
    };
    let saves = (0..ticks).flat_map(tick).collect();
    sim.assert_no_errors();
    saves
}

#[test]
fn what_has_changed_is_saved_every_thirty_seconds() {
    let mut sim = two_players("task.wait(40); wallets.bob.data = 11");
    assert_eq!(saves_in(&mut sim, 590), [""; 0]);
    assert_eq!(saves_in(&mut sim, 20), ["id-ann=10 id-bob=10"]);
    assert_eq!(saves_in(&mut sim, 600), ["id-bob=11"]);
}

#[test]
fn a_ticket_goes_out_once_both_halves_of_a_trade_are_saved() {
    let mut sim = two_players(
        "game.players.leaving:connect(function() wallets.ann.data -= 3; wallets.bob.data += 3 end)",
    );
    let transfer = Some(pb::JoinResponse::default());
    sim.server
        .kick(SessionId(0), pb::Goodbye { transfer, ..pb::Goodbye::new(Reason::Transferred, "") });
    sim.run(20);
    assert!(!sim.players[0].gone);
    assert_eq!(sim.answer_store(), ["id-ann=7 id-bob=13 -id-ann"]);
    sim.step();
    assert!(sim.players[0].gone);
}

#[test]
fn a_second_login_on_the_same_server_gets_a_new_session_after_the_first_ones_last_save() {
    let mut sim = two_players(
        "local first = game.players.leaving:wait() and wallets.ann
        task.wait(3); print(first.active, wallets.ann.active)",
    );
    sim.join("ann");
    assert_eq!(saves_in(&mut sim, 80), ["id-ann=10 id-bob=10 -id-ann"]);
    assert_eq!(sim.record.prints, ["false true"]);
}

#[test]
fn a_lock_that_comes_after_its_player_has_left_is_given_back() {
    let script = "game.players.joined:connect(function(player) task.defer(function() print(pcall(player.session, player, 'coins')) end) end)";
    let mut sim =
        Sim::new(ServerConfig { has_store: true, ..config(&[("server/main.luau", script)]) });
    sim.join("ann");
    sim.step();
    sim.leave(0);
    sim.run(2);
    assert_eq!(saves_in(&mut sim, 3), ["-id-ann"]);
    assert_eq!(sim.record.prints, ["false the player has left"]);
}

#[test]
fn closing_waits_for_an_update_that_a_leaving_handler_began() {
    let mut sim = two_players(
        "game.players.leaving:connect(function() print(store('s'):update('k', function() return 1 end)) end)",
    );
    sim.leave(0);
    sim.server.close();
    sim.run(5);
    assert!(!sim.server.is_closed());
    saves_in(&mut sim, 4);
    assert!(sim.server.is_closed() && sim.record.prints == ["1"]);
    sim.store = sim.server.end().store;
    assert_eq!(sim.answer_store(), ["-id-bob"]);
}

#[test]
fn a_script_that_borrows_a_players_session_cannot_end_it() {
    let mut sim = two_players(
        "task.wait(1); local gift = store('coins'):session('id-ann'); gift.data += 5; gift:release(); gift:release()
        print(wallets.ann.active); task.spawn(wallets.ann.release, wallets.ann); print(wallets.ann.active)",
    );
    assert_eq!(saves_in(&mut sim, 30), ["id-ann=15 id-bob=10", "", "-id-ann"]);
    assert_eq!(sim.record.prints, ["true", "false"]);
}

#[test]
fn a_second_login_waits_for_the_first_ones_leaving_handler() {
    let mut sim = two_players(
        "game.players.leaving:connect(function() local own = wallets.ann; task.wait(1); own.data -= 6; print('left') end)
        task.wait(0.3); print(game.players.joined:wait():session('coins').active)",
    );
    sim.run(10);
    sim.join("ann");
    assert_eq!(saves_in(&mut sim, 60)[0], "id-ann=4 id-bob=10 -id-ann");
    assert_eq!(sim.record.prints, ["left", "true"]);
}

#[test]
fn threads_that_share_a_key_each_keep_it_until_they_are_done() {
    let mut sim = two_players(
        "for delay = 1, 3 do
            task.spawn(function()
                local guild = store('guilds'):session('guild', 0)
                task.wait(delay); guild.data += 1
                if delay < 3 then guild:release() end
            end)
        end",
    );
    assert_eq!(
        saves_in(&mut sim, 80),
        ["id-ann=10 id-bob=10 guild=1", "guild=2", "guild=3 -guild"]
    );
}

#[test]
fn a_borrowed_session_outlasts_its_player_and_a_scripts_session_ends_with_the_script() {
    let mut sim = two_players(
        "task.wait(0.5); local gift = store('coins'):session('id-ann')
        task.wait(1); gift.data += 5; gift:release()
        local keeper = world:add('Script', { code = [[store('things'):session('key', 1)]] })
        task.wait(1); keeper:destroy()",
    );
    saves_in(&mut sim, 15);
    sim.leave(0);
    assert_eq!(saves_in(&mut sim, 80), ["id-ann=10 id-bob=10", "id-ann=15 -id-ann", "key=1 -key"]);
}

#[test]
fn a_leaving_handler_that_takes_too_long_is_told_that_its_change_is_not_saved() {
    let mut sim = two_players(
        "game.players.leaving:connect(function()
            local own = wallets.ann; own.data = { coins = 1 }
            task.wait(11); own.data.coins += 1
            print(pcall(own.release, own))
        end)",
    );
    sim.leave(0);
    sim.run(240);
    assert!(sim.record.errors[0].contains("a leaving handler is still waiting after 10s"));
    assert_eq!(
        sim.record.prints,
        ["false the session had ended already, so its latest changes are not saved"]
    );
}

#[test]
fn a_lock_whose_opener_was_cancelled_is_given_back() {
    let mut sim = two_players(
        "task.wait(1); local things = store('things'); task.cancel(task.spawn(things.session, things, 'key'))",
    );
    assert_eq!(saves_in(&mut sim, 30), ["id-ann=10 id-bob=10 -key"]);
}

#[test]
fn releasing_never_returns_without_its_save() {
    let mut sim = two_players(
        "task.wait(1)
        task.spawn(function() print(pcall(wallets.ann.release, wallets.ann)) end)
        task.spawn(function() print(pcall(wallets.ann.release, wallets.ann)) end)
        task.wait(1); print(pcall(wallets.ann.release, wallets.ann))",
    );
    sim.run(30);
    assert_eq!(sim.record.prints, [""; 0]);
    sim.server.hear_store(saved::Event::Lost);
    saves_in(&mut sim, 20);
    assert_eq!(sim.record.prints, ["false lost: another server has taken the session's lock"; 3]);
}

#[test]
fn data_that_is_spoilt_after_a_save_was_asked_for_fails_it_and_is_not_active_until_mended() {
    let mut sim = two_players(
        "task.wait(1); local ann = wallets.ann
        task.defer(function() ann.data = 0 / 0 end)
        print(pcall(ann.save, ann) or ann.active); ann.data = 1; print(ann.active)",
    );
    sim.run(30);
    assert_eq!(sim.answer_store(), ["id-bob=10"]);
    sim.run(2);
    assert_eq!(sim.record.prints, ["false", "true"]);
}

#[test]
fn what_waiting_updates_hold_counts_against_the_memory_limit() {
    let script = "local text, refused = string.rep('x', 2 ^ 20), 0
        for _ = 1, 40 do
            task.spawn(function()
                if not pcall(store('s').update, store('s'), 'k', function() return text end) then refused += 1 end
            end)
        end
        task.wait(1); print(refused >= 8 and refused < 40)";
    let mut config = ServerConfig { has_store: true, ..config(&[("server/main.luau", script)]) };
    std::sync::Arc::get_mut(&mut config.game).unwrap().limits.memory = 32 << 20;
    let mut sim = Sim::new(config);
    saves_in(&mut sim, 25);
    assert_eq!(sim.record.prints, ["true"]);
}

#[test]
fn a_second_login_does_not_wait_for_a_thread_that_has_borrowed_the_first_ones_session() {
    let mut sim = two_players(
        "task.wait(0.3); store('coins'):session('id-ann')
        game.players.leaving:connect(function() task.wait(0.2) end)
        task.spawn(function() print(game.players.joined:wait():session('coins').active) end)
        task.wait(100)",
    );
    sim.run(10);
    sim.join("ann");
    saves_in(&mut sim, 20);
    assert_eq!(sim.record.prints, ["true"]);
}

#[test]
fn a_release_from_another_thread_ends_one_opening() {
    let mut sim = two_players(
        "local function open() local it = store('s'):session('k', 0); task.wait(100) end
        task.spawn(open); task.spawn(open); task.wait(0.5)
        local session = store('s'):session('k')
        for _ = 1, 3 do task.spawn(session.release, session); print(session.active) end",
    );
    saves_in(&mut sim, 20);
    assert_eq!(sim.record.prints, ["true", "true", "false"]);
}

#[test]
fn a_thread_that_never_ends_keeps_a_departed_players_session_for_five_seconds() {
    let mut sim = two_players(
        "task.wait(0.5); store('coins'):session('id-ann').data += 1; while true do task.wait(1) end",
    );
    saves_in(&mut sim, 15);
    sim.leave(0);
    assert_eq!(saves_in(&mut sim, 95), ["id-ann=11 id-bob=10"]);
    sim.run(10);
    assert_eq!(sim.answer_store(), ["-id-ann"]);
    assert!(sim.record.errors[0].contains("5s after its player left"), "{:?}", sim.record.errors);
}

#[test]
fn one_scripts_release_leaves_a_session_open_for_another() {
    let mut sim = two_players(
        "task.wait(0.5); local guild = store('guilds'):session('guild', 0)
        world:add('Script', { code = [[
            local guild = store('guilds'):session('guild'); guild.data += 1; guild:release()
        ]] })
        task.delay(1, function() guild.data += 100; guild:release() end)",
    );
    assert_eq!(saves_in(&mut sim, 50), ["id-ann=10 id-bob=10 guild=1", "guild=101 -guild"]);
}

#[test]
fn a_script_that_was_handed_a_session_can_release_it() {
    let mut sim = two_players(
        "world:add('Script', { code = [[messaging:subscribe('t', function(it) it:release() end)]] })
        task.wait(0.5); messaging:publishLocal('t', store('s'):session('k', 0))",
    );
    assert_eq!(saves_in(&mut sim, 20), ["id-ann=10 id-bob=10 k=0 -k"]);
}

#[test]
fn looking_at_a_missing_key_with_no_default_stores_nothing() {
    let mut sim = two_players(
        "task.wait(0.5); store('s'):session('seen'):release()
        local changed = store('s'):session('changed'); changed.data.n = 1; changed:release()",
    );
    assert_eq!(
        saves_in(&mut sim, 20),
        ["id-ann=10 id-bob=10 -seen", r#"changed={"n":1} -changed"#]
    );
}

#[test]
fn a_release_by_a_script_that_was_handed_a_session_leaves_it_open_for_a_third() {
    let mut sim = two_players(
        "task.wait(0.5); local guild = store('guilds'):session('guild', 0)
        world:add('Script', { code = [[messaging:subscribe('t', function(it) it:release() end)]] })
        world:add('Script', { code = [[messaging:publishLocal('t', store('guilds'):session('guild'))]] })
        task.delay(1, function() guild.data += 100; guild:release() end)",
    );
    assert_eq!(saves_in(&mut sim, 50), ["id-ann=10 id-bob=10 guild=0", "guild=100 -guild"]);
}

#[test]
fn a_script_that_releases_twice_ends_neither_another_scripts_hold_nor_a_players() {
    let mut sim = two_players(
        "task.wait(0.5); local guild = store('coins'):session('guild', 0)
        world:add('Script', { code = [[
            for _, key in { 'guild', 'id-ann' } do
                local it = store('coins'):session(key)
                task.spawn(it.release, it); task.delay(0.2, it.release, it)
            end
        ]] })
        task.delay(1, function() print(guild.active, wallets.ann.active) end)",
    );
    saves_in(&mut sim, 50);
    assert_eq!(sim.record.prints, ["true true"]);
}

#[test]
fn saving_a_missing_key_stores_even_an_empty_table() {
    let mut sim = two_players("task.wait(0.5); store('s'):session('k'):save()");
    assert_eq!(saves_in(&mut sim, 20), ["id-ann=10 id-bob=10 k=[]"]);
}

#[test]
fn of_those_who_open_a_missing_key_together_the_first_with_a_default_gives_it() {
    let mut sim = two_players(
        "task.wait(0.5); local things = store('things')
        task.spawn(things.session, things, 'k'); print(things:session('k', 7).data)",
    );
    saves_in(&mut sim, 20);
    assert_eq!(sim.record.prints, ["7"]);
}
