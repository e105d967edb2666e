//! `send` and `onMail`.

use std::time::Duration;

use outrigger_store_core::{Fence, MAILBOX_SIZE};

use super::key;
use super::sessions::{commits, two_players};
use super::world::World;
use crate::sim::TICK;

const READER: &str = "local box = store('s'):session('box', {})
    box.onMail = function(message) table.insert(box.data, message); print(message) end";

#[test]
fn mail_reaches_an_open_session_on_another_server_in_order_within_a_second() {
    let mut world = World::of(&[
        READER,
        "task.wait(2); for n = 1, 3 do task.spawn(store('s').send, store('s'), 'box', n) end",
    ]);
    world.delay = |_| TICK;
    world.run(2.0);
    assert_eq!(commits(&mut world, 1.0), ["box<1 box<2 box<3", "box=[1,2,3] took took took"]);
    assert!(world.model.mail.is_empty());
}

#[test]
fn mail_waits_for_a_handler_and_comes_again_if_its_effects_were_never_saved() {
    let late = format!("task.wait(3); {READER}");
    let mut world = World::of(&[
        "store('s'):send('box', 7); store('s'):session('box', {}):release()",
        &late,
        &late,
    ]);
    world.nodes[2].paused_until = Duration::from_secs(1);
    while world.prints(1).is_empty() {
        assert!(world.now < Duration::from_secs(10));
        // The commit that would save the handler's change never arrives.
        world.delay = |it| {
            if let outrigger_store_core::Operation::Commit(_, it) = it {
                200 * TICK * it.taken.len() as u32
            } else {
                TICK
            }
        };
        world.step();
    }
    world.crash(1);
    world.delay = |_| TICK;
    commits(&mut world, 12.0);
    assert_eq!((world.model.get("s", "box"), world.model.mail.len()), ("[7]", 0));
    assert_eq!(world.prints(1), ["7"]);
}

#[test]
fn a_handler_that_fails_makes_no_coin_through_a_kept_reference_a_thread_or_a_refund() {
    let mut world = two_players(
        "local guild = store('s'):session('guild', { bank = { coins = 0 }, hook = nil }).data
        local bank, bell = guild.bank, world:add('NumberValue')
        local function give()
            wallets.ann.data -= 1
            if not pcall(store('s').send, store('s'), 'cat', 1) then wallets.ann.data += 1 end
        end
        task.spawn(function() while bell.changed:wait() do give() end end)
        wallets.bob.onMail = function()
            wallets.bob.data -= 1; bank.coins += 1; guild.extra = {}
            task.spawn(give); task.defer(give); task.delay(0.1, give); bell.value += 1
            error('no')
        end
        store('coins'):send('id-bob', 0); task.wait(5)
        print(wallets.ann.data, wallets.bob.data, bank.coins, guild.bank == bank, guild.extra)",
    );
    world.run(6.0);
    assert_eq!(world.prints(0), ["10 10 0 true nil"]);
    assert_eq!((world.errors().len(), world.model.mail.len()), (3, 1));
}

#[test]
fn a_handler_that_fails_is_undone_in_place_and_holds_up_only_its_senders_later_mail() {
    let mut world = two_players(
        "local box, isMended = store('s'):session('box', { bag = { 'rope' }, blob = buffer.create(1) }), false
        local data, bag = box.data, box.data.bag
        box.onMail = function(message)
            table.insert(bag, message); buffer.writeu8(data.blob, 0, #bag); wallets.ann.data += 1
            if message == 'bad' and not isMended then
                box.data = 0; table.clear(data)
                task.spawn(function() print(pcall(store('s').send, store('s'), 'thanks', 1)) end)
                task.wait()
            end
        end
        task.wait(0.8); print(table.concat(box.data.bag, ' '), box.data.bag == bag, buffer.readu8(data.blob, 0), wallets.ann.data)
        isMended = true; task.wait(2); print(table.concat(bag, ' '), wallets.ann.data)",
    );
    for (sender, json) in
        [(101, r#""first""#), (101, r#""bad""#), (102, r#""other""#), (101, r#""later""#)]
    {
        world.model.post(&key("s", "box"), Fence(sender), json.into());
    }
    world.run(4.0);
    assert_eq!(world.prints(0), ["rope first other true 3 12", "rope first other bad later 14"]);
    let errors = world.errors();
    assert!(
        errors.len() == 1
            && errors[0].contains("stays in its mailbox")
            && errors[0].contains("cannot wait here"),
        "{errors:?}"
    );
    assert!(errors[0].contains("server/main.luau:") && world.model.mail.is_empty(), "{errors:?}");
}

#[test]
fn a_letter_that_always_fails_is_tried_less_and_less_often() {
    let mut world = World::of(&[
        "store('s'):session('box').onMail = function() error('no') end; store('s'):send('box', 1)",
    ]);
    world.run(200.0);
    assert_eq!((world.errors().len(), world.model.mail.len()), (9, 1));
}

#[test]
fn a_handler_that_runs_out_of_time_is_undone() {
    let script = "local box = store('s'):session('box', { n = 0 })
        box.onMail = function() box.data.n += 1; while true do end end
        store('s'):send('box', 1); task.wait(0.5); print(box.data.n)";
    let mut config = crate::sim::config(&[("server/main.luau", script)]);
    std::sync::Arc::get_mut(&mut config.game).unwrap().limits.script_timeout =
        Duration::from_millis(200);
    let mut world = World::with(config);
    world.run(1.0);
    assert!(world.prints(0) == ["0"] && world.errors()[0].contains("script timeout"));
}

#[test]
fn a_released_handle_gets_no_more_mail() {
    let mut world = two_players(
        "wallets.ann.onMail = function(n) print('own', n) end
        local other = store('coins'):session('id-ann'); other.onMail = function(n) print('other', n) end
        store('coins'):send('id-ann', 1); task.wait(1); other:release(); store('coins'):send('id-ann', 2)",
    );
    commits(&mut world, 3.0);
    assert_eq!(world.prints(0), ["other 1", "own 2"]);
}

#[test]
fn a_full_mailbox_refuses_what_does_not_fit_unless_its_sender_can_no_longer_be_told() {
    let mut world = two_players(
        "local function give(n)
            wallets.ann.data -= 1
            local ok, why = pcall(store('s').send, store('s'), 'box', n)
            if not ok and not why:find('^unreachable:') then wallets.ann.data += 1; print(why) end
        end
        task.spawn(give, 1); give(2); task.wait(1); give(3)",
    );
    (1..MAILBOX_SIZE).for_each(|_| world.model.post(&key("s", "box"), Fence(101), "0".into()));
    assert_eq!(commits(&mut world, 1.0), ["id-ann=9 box<1"]);
    assert_eq!(world.prints(0), [r#"full: 1000 letters are waiting for "box" in the store "s""#]);
    world.nodes[0].cut_until = world.now + Duration::from_secs(1);
    assert_eq!(commits(&mut world, 3.0), ["id-ann=8 box<3"]);
}
