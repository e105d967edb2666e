//! Clients that ignore the rules, as far as the runtime sees them.

use bytes::Bytes;
use outrigger_proto::{self as pb, answer::Outcome, goodbye::Reason, message::Kind};
use outrigger_runtime::DropReason::{OverRate, Refused, Unheard};
use outrigger_tree::{InstanceId, Value, codec};

use super::Sim;

const SERVER: &str = r#"
    local function listen(name, accepts, parent)
        local remote = (parent or world):add("Remote", { name = name, accepts = accepts })
        remote.onServerPlayer:connect(function(_, ...) print(name, ...) end)
    end
    listen("number", "number")
    listen("list", "list")
    listen("pick", "instance?")
    listen("hidden", "", world:add("ServerStorage"))
    world:add("RemoteFunction", { name = "ask", timeout = 0 }).onServerInvoke = function()
        task.wait(math.huge)
    end
    Event.Add("private", function() print("private") end)
    Net.AddEvent("OnPlayerJoin", function(who) print("joined", who) end)
    Net.AddEvent("question", function() print(pcall(world.ask.invokeClient, world.ask, Net.Sender())) end)
    Net.AddEvent("hide", function() world.number:setVisibleTo({}) end)
"#;

/// A server with the raw player `eve`.
fn start() -> Sim {
    let mut sim = Sim::with_scripts(SERVER, "");
    sim.join_raw("eve");
    sim.step();
    sim.record.prints.clear();
    sim
}

pub fn fire(remote: u64, args: &[Value]) -> Kind {
    Kind::Fire(pb::Fire { remote, args: codec::encode(args) })
}

pub fn net(name: &str, args: &[Value]) -> Kind {
    Kind::NetEvent(pb::NetEvent {
        name: name.to_owned(),
        args: codec::encode(args),
        ..Default::default()
    })
}

fn call(remote: u64, id: u64) -> Kind {
    Kind::Call(pb::Call { remote, id, args: Bytes::new() })
}

fn answer(call: u64, results: &[Value]) -> Kind {
    Kind::Answer(pb::Answer { call, outcome: Some(Outcome::Results(codec::encode(results))) })
}

fn errors_told(sim: &Sim) -> Vec<&str> {
    let errors = sim.players[0].messages().filter_map(|message| match message {
        Kind::Answer(pb::Answer { outcome: Some(Outcome::Error(error)), .. }) => Some(&**error),
        _ => None,
    });
    errors.collect()
}

#[test]
fn each_message_that_breaks_a_rule_is_refused_and_counted() {
    let mut sim = start();
    let [number, list, ask] = ["number", "list", "ask"].map(|name| sim.players[0].id_of(name));
    let deep = (0..2000).fold(Vec::new(), |inner, _| {
        let value = pb::Value { kind: Some(pb::value::Kind::List(inner.into())) };
        prost::Message::encode_to_vec(&pb::Values { values: vec![value] })
    });
    let messages = [
        fire(number, &[Value::Text("five".into())]),
        fire(number, &[Value::Number(f64::NAN)]),
        fire(number, &[Value::Number(1.0), Value::Number(2.0)]),
        fire(list, &[Value::List(vec![Value::List(vec![Value::Number(f64::INFINITY)])])]),
        fire(list, &[Value::List(vec![Value::Bool(true); 256])]),
        fire(list, &[Value::List(vec![Value::Nil, Value::Bool(true)])]),
        fire(list, &[Value::List(vec![Value::Text("x".repeat(33_000))])]),
        Kind::Fire(pb::Fire { remote: list, args: deep.into() }),
        Kind::Fire(pb::Fire { remote: list, args: Bytes::from_static(b"\xff\xff") }),
        fire(u64::MAX, &[]),
        fire(InstanceId::WORLD.0, &[]),
        fire(ask, &[]),
        call(number, 1),
        answer(77, &[]),
        net("OnPlayerJoin", &[]),
        net("x", &vec![Value::Nil; 17]),
        Kind::Chat(pb::Chat { text: "x".repeat(1025), player: 0 }),
        Kind::ScriptError("made up".into()),
    ];
    for (stamp, message) in (1..).zip(messages) {
        sim.send(0, stamp, vec![message]);
        sim.step();
        assert_eq!(sim.record.dropped(Refused), stamp);
    }
    sim.send(0, 99, vec![net("private", &[]), fire(number, &[Value::Number(5.0)])]);
    sim.step();
    assert_eq!(
        (&sim.record.prints[..], sim.record.dropped(Unheard)),
        (&["number 5".into()][..], 1)
    );
    sim.assert_no_errors();
}

#[test]
fn guessing_ids_reaches_nothing_hidden_and_tells_nothing() {
    let mut sim = start();
    let [pick, ask] = ["pick", "ask"].map(|name| sim.players[0].id_of(name));
    let hidden = ask - 1;
    for (stamp, id) in (1..).zip([hidden, 9999]) {
        let point_at = |value| fire(pick, &[value]);
        let (instance, player) = (Value::Instance(InstanceId(id)), Value::Player(InstanceId(pick)));
        sim.send(0, stamp, vec![fire(id, &[]), call(id, 1), point_at(instance), point_at(player)]);
    }
    sim.step();
    assert_eq!(sim.record.prints, ["pick nil"; 4]);
    assert_eq!(sim.record.dropped(Refused), 4);
    assert_eq!(errors_told(&sim), ["the remote function was destroyed"; 2]);
}

#[test]
fn a_remote_is_closed_to_a_player_from_the_moment_that_it_is_hidden() {
    let mut sim = start();
    let number = |n| fire(sim.players[0].id_of("number"), &[Value::Number(n)]);
    let messages = vec![number(1.0), net("hide", &[]), number(2.0)];
    sim.send(0, 1, messages);
    sim.step();
    assert_eq!(sim.record.prints, ["number 1"]);
}

#[test]
fn an_answer_counts_only_from_the_player_who_was_asked_and_never_with_nan() {
    let mut sim = start();
    let mallory = sim.join_raw("mallory");
    sim.send(0, 1, vec![net("question", &[]), net("question", &[])]);
    sim.step();
    sim.record.prints.clear();
    sim.send(mallory, 1, vec![answer(1, &[Value::Text("forged".into())])]);
    sim.step();
    sim.send(0, 2, vec![answer(1, &[Value::Bool(true)]), answer(2, &[Value::Number(f64::NAN)])]);
    sim.step();
    let refusal = "false the answer was refused: NaN and infinity cannot be sent to the server";
    assert_eq!(sim.record.prints, ["true true", refusal]);
    assert_eq!(sim.record.dropped(Refused), 2);
}

#[test]
fn chat_is_from_whoever_sent_it() {
    let mut sim = start();
    let ann = sim.join_raw("ann");
    sim.step();
    let [eve_id, ann_id] = ["eve", "ann"].map(|name| sim.players[0].id_of(name));
    sim.send(0, 1, vec![Kind::Chat(pb::Chat { text: "hi".into(), player: ann_id })]);
    sim.step();
    let heard: Vec<_> = sim.players[ann].messages().collect();
    assert_eq!(heard, [&Kind::Chat(pb::Chat { text: "hi".into(), player: eve_id })]);
}

#[test]
fn calls_in_flight_are_limited() {
    let mut sim = start();
    let ask = sim.players[0].id_of("ask");
    for stamp in 1..=171 {
        sim.send(0, stamp, vec![call(ask, stamp); 6]);
        sim.step();
    }
    assert_eq!(errors_told(&sim), ["too many calls"; 171 * 6 - 1024]);
}

#[test]
fn a_client_whose_backlog_passes_its_bound_is_disconnected_with_a_reason() {
    let mut sim = start();
    let number = sim.players[0].id_of("number");
    for stamp in 0..70_000 {
        sim.send(0, stamp, vec![fire(number, &[Value::Number(1.0)])]);
    }
    sim.run(2);
    assert_eq!(sim.players[0].goodbye.as_ref().unwrap().reason(), Reason::Flooding);
    assert_eq!(sim.record.dropped.values().sum::<u64>(), 70_000);
    assert!(sim.record.dropped(OverRate) > 0);
}

#[test]
fn refused_calls_from_a_player_who_is_not_admitted_take_no_memory() {
    let server = r#"
        world:add("RemoteFunction", { name = "ask" })
        game.players.onAdmit = function(player) task.wait(player.name == "eve" and 9 or 0) end
    "#;
    let mut sim = Sim::with_scripts(server, "");
    let [ann, eve] = ["ann", "eve"].map(|name| sim.join_raw(name));
    sim.run(5);
    let (ask, before) = (sim.players[ann].id_of("ask"), sim.server.live_memory());
    for remote in [9999, ask] {
        sim.send(eve, 1, vec![call(remote, 1); 5000]);
        sim.step();
    }
    assert_eq!((sim.record.dropped(Refused), sim.record.dropped(OverRate)), (5000, 5000 - 6));
    assert!(sim.server.live_memory() < before + 10_000);
}
