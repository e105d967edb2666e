//! A write, and the session changes that it is committed with.

use std::sync::Arc;
use std::time::Duration;

use outrigger_store_core::{Operation, Outcome};

use super::key;
use super::sessions::{commits, two_players};
use super::world::World;
use crate::sim::{TICK, config};

#[test]
fn a_payment_and_its_write_are_one_commit_even_if_a_save_is_asked_for_between_them() {
    let mut world = two_players(
        "task.delay(0.1, function() wallets.bob.data += 1; wallets.bob:save() end)
        wallets.ann.data -= 4; store('bank'):update('guild', function(held) return (held or 0) + 4 end)
        task.wait(1); wallets.ann.data -= 1; store('bank'):set('tip', 1)",
    );
    world.delay = |_| 3 * TICK;
    assert_eq!(commits(&mut world, 3.0), ["id-ann=6 id-bob=11 guild:=4", "id-ann=5 tip:=1"]);
}

#[test]
fn a_payment_that_is_given_back_for_a_write_that_was_not_made_is_never_saved() {
    for spend in [
        "store('coins'):set('id-bob', 1); return true",
        "return store('bank'):update('guild', function() return nil end)",
        "return store('bank'):update('guild', error)",
    ] {
        let mut world = two_players(&format!(
            "task.spawn(store('s').set, store('s'), 'other', 1)
            wallets.bob.data += 1; wallets.ann.data -= 4
            local ok, isMade = pcall(function() {spend} end)
            if not (ok and isMade) then wallets.ann.data += 4 end"
        ));
        assert_eq!(commits(&mut world, 7.0), ["id-bob=11 other:=1"], "{spend}");
    }
}

#[test]
fn endless_writes_that_fail_or_need_reading_keep_nothing_else_from_being_saved() {
    let mut world = two_players(
        "game.stepped:connect(function()
            wallets.ann.data -= 1; pcall(store('coins').set, store('coins'), 'id-bob', 0); wallets.ann.data += 1
        end)
        game.stepped:connect(function() store('s'):update(`{game.tick}`, function() return 1 end) end)
        wallets.bob.data = 11; wallets.bob:save(); print('saved')",
    );
    commits(&mut world, 3.0);
    assert_eq!(
        (world.model.get("coins", "id-bob").to_owned(), world.prints(0)),
        ("11".to_owned(), &["saved".to_owned()][..])
    );
}

#[test]
fn after_unreachable_a_payment_and_its_write_are_saved_together_later() {
    let mut world = two_players(
        "wallets.ann.data -= 4
        print(pcall(store('bank').update, store('bank'), 'guild', function(held) return (held or 0) + 4 end))
        wallets.ann.data -= 1; print(pcall(store('coins').send, store('coins'), 'id-cat', 1))",
    );
    world.nodes[0].cut_until = world.now + Duration::from_secs(4);
    assert_eq!(commits(&mut world, 3.0), [""; 0]);
    assert_eq!(world.prints(0), ["false unreachable: the store's database does not answer"; 2]);
    // The scripts end, as in a drain, before the database is back.
    world.server(0).has_ended = true;
    assert_eq!(
        commits(&mut world, 3.0),
        ["id-ann=6 guild:=4", "id-ann=5 -id-ann -id-bob id-cat<1"]
    );
}

#[test]
fn a_write_that_is_refused_after_its_script_stopped_waiting_is_logged() {
    let mut world = two_players("pcall(store('coins').set, store('coins'), 'id-bob', 0)");
    world.nodes[0].cut_until = world.now + Duration::from_secs(1);
    world.run(3.0);
    assert!(
        world.errors()[0]
            .contains("was not made, and its script had stopped waiting for it: locked:")
    );
}

const PAYING: &str = "local paid = { refund = { store = 'coins', key = 'id-cat', letter = 4 } }
    local bank, coins = store('bank', paid), store('coins', paid)
    wallets.ann.data -= 4";

#[test]
fn a_refund_is_saved_with_its_payment_whether_or_not_its_script_is_still_there() {
    for (spend, saved) in [
        ("bank:set('guild', 4)", "guild:=4"),
        ("coins:set('id-bob', 1)", "id-cat<4"),
        ("coins:remove('id-bob')", "id-cat<4"),
        ("bank:update('guild', function() return nil end)", "id-cat<4"),
        ("bank:update('guild', error)", "id-cat<4"),
        ("bank:set('guild', print)", "id-cat<4"),
        ("bank:set(string.rep('k', 9999), 1)", "id-cat<4"),
        ("bank:send('guild', print)", "id-cat<4"),
        ("table.sort({ 1, 2 }, function() bank:set('guild', 4) end)", "id-cat<4"),
    ] {
        for outage in [0, 4] {
            let mut world = two_players(&format!("{PAYING}; pcall(function() {spend} end)"));
            world.nodes[0].cut_until = world.now + Duration::from_secs(outage);
            assert_eq!(world.run(7.0), [format!("id-ann=6 {saved}")], "{spend}, {outage}");
            let errors = world.errors();
            assert!(
                errors.iter().all(|it| outage > 0 && it.ends_with("Its refund is sent")),
                "{errors:?}"
            );
        }
    }
}

#[test]
fn a_refund_is_for_one_write_and_reading_does_not_use_it() {
    let mut world = two_players(&format!(
        "{PAYING}; task.spawn(bank.get, bank, 'guild'); bank:set('guild', 4)
        print(pcall(bank.set, bank, 'guild', 8))"
    ));
    assert_eq!(commits(&mut world, 7.0), ["id-ann=6 guild:=4"]);
    assert!(world.prints(0)[0].contains("a refund is for one call"), "{:?}", world.prints(0));
}

#[test]
fn an_update_that_writes_nothing_gives_nil_and_no_older_value_is_read_after_it() {
    let mut world = World::of(&["for _ = 1, 2 do task.spawn(function()
            print(store('jobs'):update('daily', function(last) return if last then nil else 1 end), store('jobs'):get('daily'))
        end) end"]);
    world.delay =
        |operation| if matches!(operation, Operation::Commit(..)) { 9 * TICK } else { TICK };
    assert_eq!(commits(&mut world, 3.0), ["daily:=1"]);
    assert_eq!(world.prints(0), ["1 1", "nil 1"]);
}

#[test]
fn a_key_that_cannot_be_won_holds_up_the_sessions_for_ten_seconds() {
    let mut world = two_players(
        "wallets.bob.data = 11; print(pcall(store('s').update, store('s'), 'hot', function() return 0 end))",
    );
    world.database = Box::new(|model, operation, now| -> Outcome {
        model.put(&key("s", "hot"), Some(now.as_millis().to_string().into()));
        model.execute(operation, now)
    });
    assert_eq!(commits(&mut world, 10.0), [""; 0]);
    assert_eq!(commits(&mut world, 0.5), ["id-bob=11"]);
    assert!(world.prints(0)[0].starts_with("false busy:"));
}

#[test]
fn a_write_takes_a_key_from_a_dead_server() {
    let mut world =
        World::of(&["store('s'):session('k', 1)", "task.wait(8); store('s'):set('k', 2)"]);
    world.run(1.0);
    world.crash(0);
    assert_eq!(commits(&mut world, 10.0), ["k:=2"]);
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
    let mut config = config(&[("server/main.luau", script)]);
    Arc::get_mut(&mut config.game).unwrap().limits.memory = 32 << 20;
    let mut world = World::with(config);
    commits(&mut world, 1.5);
    assert_eq!(world.prints(0), ["true"]);
}

#[test]
fn writes_that_wait_for_the_database_stay_counted_against_the_limit() {
    let mut world =
        World::of(&["for _ = 1, 4096 do task.spawn(pcall, store('s').set, store('s'), 'k', 1) end
        task.wait(1); print(pcall(store('s').set, store('s'), 'k', 2))
        task.wait(2); print(pcall(store('s').set, store('s'), 'k', 3))"]);
    world.nodes[0].cut_until = Duration::from_secs(2);
    assert_eq!(commits(&mut world, 4.0), ["k:=1", "k:=3"]);
    assert_eq!(
        world.prints(0),
        ["false busy: too many calls to stores are waiting: the limit is 4096", "true"]
    );
}

#[test]
fn a_payment_that_is_spent_another_way_after_a_refusal_is_committed_with_that() {
    let mut world = two_players(
        "task.delay(0.05, store('s').set, store('s'), 'later', 1); wallets.ann.data -= 3
        if not pcall(store('coins').set, store('coins'), 'id-bob', 13) then store('coins'):send('id-bob', 3) end",
    );
    world.delay = |_| 2 * TICK;
    assert_eq!(commits(&mut world, 2.0), ["id-ann=7 later:=1 id-bob<3"]);
}

#[test]
fn a_payment_that_an_updates_function_takes_is_committed_with_it() {
    let mut world = two_players(
        "store('bank'):update('guild', function() wallets.ann.data = 0; return 10 end)",
    );
    assert_eq!(commits(&mut world, 2.0), ["id-ann=0 guild:=10"]);
}

#[test]
fn a_key_that_cannot_be_won_does_not_fail_a_drain() {
    let mut world =
        two_players("wallets.bob.data = 11; store('s'):update('hot', function() return 0 end)");
    world.delay = |_| TICK;
    world.database = Box::new(|model, operation, now| -> Outcome {
        model.put(&key("s", "hot"), Some(now.as_millis().to_string().into()));
        model.execute(operation, now)
    });
    world.run(1.0);
    world.server(0).has_ended = true;
    assert_eq!(world.run(25.0), ["id-bob=11", "-id-ann -id-bob"]);
    assert!(world.errors()[0].contains("busy:"));
}
