//! When a server opens, and what its resources and players get to do as they go.

use outrigger_proto::VisitNumber;
use outrigger_proto::goodbye::Reason;
use outrigger_runtime::{LeaveReason, StartUp};

use super::store::World;
use super::{TICK, config};

const BAN: &str = "game.players.onAdmit = function(it) return it.name ~= 'bob', 'banned' end
    game.players.joined:connect(function(it) print('joined', it.name) end)";

/// On a database that takes a second to answer, with `ann` and `bob` at the door from the start.
fn world(files: &[(&str, &str)]) -> World {
    let mut world = World::with(config(files));
    world.delay = |_| 10 * TICK;
    world.server(0).join_raw("ann");
    world.server(0).join_raw("bob");
    world
}

fn start_up(world: &mut World) -> StartUp {
    world.server(0).server.condition().start_up
}

#[test]
fn nobody_gets_in_while_a_script_sets_up() {
    let read = "store('s'):get('a'); store('s'):set('b', 1)";
    let (direct, by_module) = (format!("{read}; {BAN}"), format!("require('./a'); {BAN}"));
    let chain = [("server/a.luau", "require('./b')"), ("server/b.luau", "require('./c')")];
    for files in [
        vec![("server/main.luau", &*direct)],
        vec![("resources/door/server/door.luau", &direct)],
        [&chain[..], &[("server/main.luau", &by_module), ("server/c.luau", read)]].concat(),
    ] {
        let mut world = world(&files);
        world.run(1.5);
        assert_eq!(start_up(&mut world), StartUp::Pending);
        world.run(4.0);
        assert_eq!(world.prints(0), ["joined ann"], "{files:?}");
        assert!(world.server(0).players[1].received.is_empty());
    }
}

#[test]
fn a_round_loop_opens_at_once_and_stays_open() {
    for wait in ["task.wait(1)", "game.stepped:wait()", "require('./forever')"] {
        let main = format!("{BAN}; while true do {wait}; store('s'):get('a') end");
        let mut world =
            world(&[("server/main.luau", &main), ("server/forever.luau", "task.wait(1e9)")]);
        world.step();
        assert_eq!(world.prints(0), ["joined ann"]);
        world.run(1.5);
        assert_eq!(start_up(&mut world), StartUp::Done);
    }
}

#[test]
fn the_first_on_admit_judges_those_who_are_in_and_a_later_one_does_not() {
    let main = format!("task.wait(1); {BAN}; task.wait(1); game.players.onAdmit = error");
    let mut world = world(&[("server/main.luau", &main)]);
    world.run(3.0);
    let reasons =
        world.server(0).players.iter().map(|it| it.goodbye.as_ref().map(|it| it.reason()));
    assert_eq!(Vec::from_iter(reasons), [None, Some(Reason::Refused)]);
    assert_eq!(world.prints(0), [""; 0]);
}

#[test]
fn a_server_whose_main_script_fails_as_it_sets_up_admits_nobody() {
    for main in ["error('x')", "store('s'):get('a'); error('x')", "require('./bad')"] {
        let mut world = world(&[
            ("server/main.luau", main),
            ("server/bad.luau", "store('s'):get('a'); error('x')"),
        ]);
        world.run(4.0);
        assert_eq!((start_up(&mut world), world.errors().len()), (StartUp::Failed, 1), "{main}");
        assert!(world.server(0).players.iter().all(|player| player.received.is_empty()));
    }
}

#[test]
fn stop_handlers_finish_however_their_resource_stops() {
    let bank = "print('started', store('s'):get('second'))
        Event.Add('OnResourceStop', function() store('s'):set('first', 1); store('s'):set('second', 2) end)";
    for (stop, starts) in [
        ("Resources.Stop('bank')", &["started nil"][..]),
        ("game.stepped:once(function() Resources.Stop('bank') end)", &["started nil"]),
        ("Resources.Restart('bank')", &["started nil", "started 2"]),
        ("Resources.Stop('bank'); Resources.Start('bank')", &["started nil", "started 2"]),
        ("", &["started nil"]),
    ] {
        let main = format!("task.wait(2); {stop}");
        let mut world =
            world(&[("server/main.luau", &main), ("resources/bank/server/a.luau", bank)]);
        world.run(2.2);
        if starts.len() == 1 {
            (0..2).for_each(|player| world.server(0).leave(player));
            world.server(0).is_closing = true;
            world.server(0).server.close();
        }
        let prints = (0..150).map(|_| {
            let prints = world.nodes[0].servers.values().next().map(|it| it.record.prints.clone());
            world.step();
            prints
        });
        assert_eq!(prints.flatten().last().unwrap(), starts, "{stop}");
        assert_eq!((world.model.get("s", "second"), world.errors()), ("2", vec![]), "{stop}");
    }
}

#[test]
fn leaving_says_why_and_a_handler_that_waits_does_not_hold_up_the_ticket() {
    let main = "game.players.joined:connect(function(it) it:session('coins', 0) end)
        game.players.leaving:connect(function(it, why) print(it.name, why); task.wait(5) end)";
    let mut world = world(&[("server/main.luau", main)]);
    for name in ["cat", "dan", "eve", "fay"] {
        world.server(0).join_raw(name);
    }
    world.run(5.0);
    let sim = world.server(0);
    sim.leave(0);
    sim.server.leave(VisitNumber(1), LeaveReason::Dropped);
    for (visit, reason) in (2..).zip([Reason::Kicked, Reason::Transferred, Reason::ServerClosed]) {
        let transfer = (reason == Reason::Transferred).then(Default::default);
        let goodbye =
            outrigger_proto::Goodbye { reason: reason.into(), transfer, ..Default::default() };
        sim.server.kick(VisitNumber(visit), goodbye);
    }
    sim.join_raw("fay");
    world.step();
    let reasons =
        ["ann left", "bob dropped", "cat kicked", "dan transferred", "eve closed", "fay replaced"];
    assert_eq!(world.prints(0), reasons);
    assert!(world.server(0).players[3].goodbye.is_some());
}

#[test]
fn a_start_also_fails_just_after_opening_by_taking_too_long_or_through_a_resource() {
    for (path, script, expected) in [
        ("server/main.luau", "task.wait(); store('s'):get('a'); error('x')", StartUp::Failed),
        ("server/main.luau", "task.wait(11); error('x')", StartUp::Done),
        ("server/main.luau", "while true do store('s'):get('a') end", StartUp::Failed),
        ("resources/a/server/a.luau", "error('x')", StartUp::Failed),
        ("resources/a/server/a.luau", "store('s'):get('a'); error('x')", StartUp::Failed),
    ] {
        let mut world = world(&[("server/main.luau", ""), (path, script)]);
        world.run(61.0);
        assert_eq!((start_up(&mut world), world.errors().len()), (expected, 1), "{script}");
    }
}

#[test]
fn a_ban_holds_while_its_resource_restarts() {
    let door = format!(
        "store('s'):get('a'); {BAN}; Event.Add('OnResourceStop', function() task.wait(1) end)"
    );
    let main = "task.wait(3); Resources.Restart('door')";
    let mut world = world(&[("server/main.luau", main), ("resources/door/server/a.luau", &door)]);
    world.run(3.5);
    let bob = world.server(0).join_raw("bob");
    world.run(0.3);
    assert!(world.server(0).players[bob].received.is_empty());
    world.run(3.0);
    assert_eq!(world.server(0).players[bob].goodbye.as_ref().unwrap().reason(), Reason::Refused);
}
