//! When sessions are saved and released, and what waits for that.

use std::cell::Cell;
use std::time::Duration;

use outrigger_proto::VisitNumber;
use outrigger_proto::{self as pb, goodbye::Reason};
use outrigger_runtime::{Machine, ServerConfig};

use super::world::World;
use crate::sim::{TICK, config};

const NONE: [&str; 0] = [];

/// ann and bob each have a session of 10 coins, in `wallets`, when `script` starts.
pub fn two_players(script: &str) -> World {
    let open = "local wallets = {}
        game.players.joined:connect(function(player) wallets[player.name] = player:session('coins', 10) end)
        repeat task.wait() until wallets.bob; wallets.bob:save(); task.wait(0.5)";
    let mut world = World::of(&[&format!("{open}\n{script}")]);
    let _ = ["ann", "bob"].map(|name| world.server(0).join_raw(name));
    assert_eq!(world.run(0.5), ["id-ann=10 id-bob=10"]);
    world
}

/// Runs with no error, and gives the commits.
pub fn commits(world: &mut World, seconds: f64) -> Vec<String> {
    let commits = world.run(seconds);
    assert_eq!(world.errors(), NONE);
    commits
}

#[test]
fn what_has_changed_is_saved_every_five_seconds() {
    let mut world = two_players("wallets.ann.data = 11; task.wait(6); wallets.bob.data = 12");
    assert_eq!(commits(&mut world, 4.4), NONE);
    assert_eq!(commits(&mut world, 0.5), ["id-ann=11"]);
    assert_eq!(commits(&mut world, 20.0), ["id-bob=12"]);
}

#[test]
fn saving_takes_under_a_tenth_of_the_time_however_often_it_is_asked_for() {
    thread_local!(static READINGS: Cell<u32> = const { Cell::new(0) });
    // Each reading through the sessions seems to take 20 ms.
    let cpu_time = || READINGS.replace(READINGS.get() + 1) * Duration::from_millis(20);
    let script = "local session, locked = store('s'):session('k', 0), store('s')
        game.stepped:connect(function() session.data += 1; session:save(); print('saved') end)
        game.stepped:connect(function() pcall(locked.set, locked, 'k', 0); session.data += 1 end)";
    let mut world = World::with(ServerConfig {
        machine: Machine { cpu_time, ..Machine::simulated(1) },
        ..config(&[("server/main.luau", script)])
    });
    commits(&mut world, 30.0);
    let spent = READINGS.get() / 2 * Duration::from_millis(20);
    assert!(spent > Duration::from_secs(2) && spent < Duration::from_secs(3), "{spent:?}");
    assert!(world.prints(0).len() > 400);
}

#[test]
fn a_ticket_goes_out_once_both_halves_of_a_trade_are_saved() {
    let mut world = two_players(
        "game.players.leaving:connect(function() wallets.ann.data -= 3; wallets.bob.data += 3 end)",
    );
    world.run(0.5);
    world.delay = |_| 10 * TICK;
    let transfer = Some(pb::JoinResponse::default());
    let goodbye = pb::Goodbye { transfer, ..pb::Goodbye::new(Reason::Transferred, "") };
    world.server(0).server.kick(VisitNumber(0), goodbye);
    assert_eq!(commits(&mut world, 0.9), ["id-ann=7 id-bob=13 -id-ann"]);
    assert!(!world.server(0).players[0].gone);
    world.run(0.3);
    assert!(world.server(0).players[0].gone);
}

#[test]
fn a_second_login_waits_for_the_first_ones_leaving_handler_and_gets_a_handle_of_its_own() {
    let mut world = two_players(
        "local first = wallets.ann
        game.players.leaving:connect(function() task.wait(1); first.data -= 6; print('left') end)
        local second = game.players.joined:wait():session('coins')
        print(second.data, second.active, first.active, second == wallets.ann)",
    );
    world.run(0.5);
    world.server(0).join_raw("ann");
    assert_eq!(commits(&mut world, 3.0), ["id-ann=4 -id-ann"]);
    assert_eq!(world.prints(0), ["left", "4 true false true"]);
}

#[test]
fn a_second_login_does_not_wait_for_a_script_that_has_the_key_open() {
    let mut world = two_players(
        "local borrowed = store('coins'):session('id-ann')
        print(game.players.joined:wait():session('coins').active)
        task.wait(10); print(borrowed.active)",
    );
    world.run(0.5);
    world.server(0).join_raw("ann");
    commits(&mut world, 0.3);
    assert_eq!(world.prints(0), ["true"]);
    commits(&mut world, 11.0);
    assert_eq!(world.prints(0), ["true", "true"]);
}

#[test]
fn a_lock_that_nobody_waits_for_any_more_is_given_back() {
    let mut world =
        World::of(&["task.cancel(task.spawn(store('s').session, store('s'), 'cancelled', 1))
        local player = game.players.joined:wait()
        print(pcall(player.session, player, 'coins', 1))"]);
    world.delay = |_| 4 * TICK;
    world.server(0).join_raw("ann");
    world.step();
    world.server(0).leave(0);
    assert_eq!(commits(&mut world, 3.0), ["-id-ann -cancelled"]);
    assert_eq!(world.prints(0), ["false the player has left"]);
}

#[test]
fn closing_waits_for_an_update_that_a_leaving_handler_began() {
    let mut world = two_players(
        "game.players.leaving:connect(function() print(store('s'):update('k', function() return 1 end)) end)",
    );
    world.run(0.5);
    world.delay = |_| 4 * TICK;
    world.server(0).leave(0);
    world.server(0).server.close();
    world.run(0.5);
    assert!(!world.server(0).server.is_closed());
    commits(&mut world, 1.5);
    assert!(world.server(0).server.is_closed() && world.prints(0) == ["1"]);
    world.server(0).has_ended = true;
    assert_eq!(commits(&mut world, 2.0), ["-id-bob"]);
    assert!(world.nodes[0].servers.is_empty() && world.model.leases.is_empty());
}

#[test]
fn a_key_stays_locked_until_each_handle_has_been_released_once() {
    let mut world = two_players(
        "local guilds = store('guilds')
        local first, second = guilds:session('guild', 0), guilds:session('guild')
        first.data += 1; first:release(); first:release()
        print(first == second, first.active, second.active, second.data, pcall(first.save, first))
        second.data += 1; second:release()",
    );
    assert_eq!(commits(&mut world, 2.0), ["guild=1", "guild=2 -guild"]);
    assert_eq!(
        world.prints(0),
        ["false false true 1 false server/main.luau:7: the session has been released or lost"]
    );
}

#[test]
fn a_player_has_one_handle_which_a_scripts_release_does_not_end() {
    let mut world = two_players(
        "local ann, gift = game.players:byId('id-ann'), store('coins'):session('id-ann')
        gift.data += 5; gift:release()
        print(wallets.ann.active, ann:session('coins') == wallets.ann)
        wallets.ann:release(); print(wallets.ann.active, ann:session('coins').data)",
    );
    assert_eq!(commits(&mut world, 2.0), ["id-ann=15", "-id-ann"]);
    assert_eq!(world.prints(0), ["true true", "false 15"]);
}

#[test]
fn a_handle_ends_with_its_script_or_when_any_script_releases_it() {
    let mut world = two_players(
        "local keeper = world:add('Script', { code = [[store('things'):session('kept', 1)]] })
        task.wait(1); keeper:destroy(); task.wait(0.5)
        world:add('Script', { code = [[messaging:subscribe('t', function(it) it:release() end)]] })
        task.wait(0.5); messaging:publishLocal('t', store('things'):session('handed', 2))",
    );
    assert_eq!(commits(&mut world, 3.0), ["kept=1 -kept", "handed=2 -handed"]);
}

#[test]
fn a_scripts_handle_keeps_a_departed_players_key_for_at_most_five_seconds() {
    let mut world = two_players(
        "local brief, forgotten = store('coins'):session('id-ann'), store('coins'):session('id-bob')
        task.wait(2); brief.data += 5; brief:release()",
    );
    world.run(0.5);
    (0..2).for_each(|player| world.server(0).leave(player));
    assert_eq!(commits(&mut world, 4.9), ["id-ann=15 -id-ann"]);
    assert_eq!(world.run(0.5), ["-id-bob"]);
    assert!(world.errors()[0].contains("5s after its player left"), "{:?}", world.errors());
}

#[test]
fn a_leaving_handler_that_takes_too_long_is_told_that_its_change_is_not_saved() {
    let mut world = two_players(
        "game.players.leaving:connect(function()
            local own = wallets.ann; own.data = { coins = 1 }
            task.wait(11); print(pcall(own.release, own))
            own.data.coins += 1; print(pcall(own.release, own))
        end)",
    );
    world.run(0.5);
    world.server(0).leave(0);
    world.run(12.0);
    assert!(world.errors()[0].contains("a leaving handler is still waiting after 10s"));
    let too_late = "false server/main.luau:7: the session had ended already, so its latest changes are not saved";
    assert_eq!(world.prints(0), ["true", too_late]);
}

#[test]
fn a_change_made_while_the_last_save_is_on_its_way_is_reported_by_release() {
    let mut world = two_players(
        "local it = store('s'):session('k', { n = 1 })
        task.spawn(it.release, it); task.wait(0.1); it.data.n = 2; print(pcall(it.release, it))",
    );
    world.delay = |_| 4 * TICK;
    assert_eq!(commits(&mut world, 3.0), [r#"k={"n":1} -k"#]);
    assert!(world.prints(0)[0].contains("latest changes are not saved"));
}

#[test]
fn a_stalled_server_loses_all_its_sessions_and_writes_and_can_open_them_again() {
    let mut world = two_players(
        "wallets.bob.lost:connect(function() print('lost', wallets.bob.active) end)
        task.wait(0.5); wallets.bob.data -= 1
        task.spawn(function() print(pcall(store('coins').send, store('coins'), 'id-cat', 1)) end)
        print(pcall(wallets.ann.release, wallets.ann)); print(pcall(wallets.ann.release, wallets.ann))
        print(store('coins'):session('id-bob').data)",
    );
    world.run(0.3);
    world.nodes[0].paused_until = world.now + Duration::from_secs(10);
    let rival = world.add_node();
    world.add_server(
        rival,
        config(&[("server/main.luau", "print(store('coins'):session('id-ann').data)")]),
    );
    world.run(9.0);
    assert_eq!(world.prints(rival), ["10"]);
    world.nodes[0].cut_until = world.now + Duration::from_secs(1);
    world.delay = |_| 10 * TICK;
    assert_eq!(commits(&mut world, 6.0), NONE);
    let lost = "false lost: another server has taken the session's lock";
    assert_eq!(world.prints(0), ["lost false", lost, lost, lost, "10"]);
    assert_eq!(world.nodes[0].sessions_lost, 2);
}

#[test]
fn a_lock_that_was_taken_though_its_answer_never_came_is_given_back() {
    let mut world = two_players("print(pcall(store('s').session, store('s'), 'k'))");
    world.loss = 1.0;
    world.run(1.0);
    world.loss = 0.0;
    commits(&mut world, 10.0);
    assert!(world.prints(0)[0].starts_with("false unreachable:"));
    assert_eq!(world.model.holder(&super::key("s", "k"), world.now), None);
}

#[test]
fn a_missing_key_is_stored_only_once_it_has_a_default_a_change_or_a_save() {
    let mut world = two_players(
        "local things = store('s')
        things:session('seen'):release()
        local changed = things:session('changed'); changed.data.n = 1; changed:release()
        things:session('saved'):save()
        task.spawn(things.session, things, 'both'); print(things:session('both', 7).data)",
    );
    assert_eq!(commits(&mut world, 2.0), ["-seen", r#"changed={"n":1} -changed"#, "saved=[]"]);
    assert_eq!(world.prints(0), ["7"]);
}

#[test]
fn a_value_that_cannot_be_read_is_an_error_and_is_left_as_it_is() {
    let mut world = World::of(&["print(pcall(store('s').session, store('s'), 'k', 1))"]);
    world.model.put(&super::key("s", "k"), Some("{oops".into()));
    assert_eq!(commits(&mut world, 1.0), ["-k"]);
    assert!(world.prints(0)[0].starts_with("false the stored value cannot be read"));
}
