//! What a server in a fleet asks of the broker, and what it does with the broker's messages.

use outrigger_runtime::{ServerConfig, TopicChanges};

use super::{Sim, config};

fn in_fleet(script: &str) -> Sim {
    let mut sim =
        Sim::new(ServerConfig { in_fleet: true, ..config(&[("server/main.luau", script)]) });
    sim.step();
    sim.assert_no_errors();
    sim
}

#[test]
fn the_broker_is_asked_once_for_each_topic_and_gets_copies() {
    let mut sim = in_fleet(
        "local a, b = messaging:subscribe('t', print), messaging:subscribe('t', print)
         messaging:subscribe('brief', print):unsubscribe()
         local message = { n = 1 }
         messaging:publish('out', message)
         message.n = 2
         messaging:publishLocal('out', message)
         messaging:publish('out')
         task.wait()
         a:unsubscribe()
         task.wait()
         b:unsubscribe()",
    );
    assert_eq!(
        sim.topics.published,
        [("out".into(), vec![r#"{"n":1}"#.into(), "null".into()])].into()
    );
    for expected in [vec![("t".to_owned(), true)], vec![], vec![("t".to_owned(), false)]] {
        assert_eq!(Vec::from_iter(sim.topics.subscribed.clone()), expected);
        sim.step();
    }
}

#[test]
fn a_server_that_is_in_no_fleet_asks_nothing() {
    let mut sim =
        Sim::with_scripts("messaging:subscribe('t', print); messaging:publish('t', 1)", "");
    sim.step();
    assert_eq!(
        (sim.topics, sim.record.prints),
        (TopicChanges::default(), vec!["1 server-1".to_owned()])
    );
}

#[test]
fn other_servers_hear_exactly_what_was_published_and_from_whom() {
    let values =
        "{ 0.1, 1 / 3, 2^53 + 2, -2^63, 1e308, 5e-324, -0, 7, 'é\\0\"', true, {}, { a = { 1 } } }";
    let publisher = in_fleet(&format!("messaging:publish('t', {values})"));
    let mut listener = in_fleet(&format!(
        "messaging:subscribe('t', function(got, from)
             for index, value in {values} do
                 assert(type(value) == 'table' or got[index] == value, index)
             end
             print(1 / got[7], next(got[11]), got[12].a[1], from)
         end)"
    ));
    let json = &publisher.topics.published["t"][0];
    listener.server.hear("t".into(), [json.clone()].into(), "server-2".into());
    listener.step();
    listener.assert_no_errors();
    assert_eq!(listener.record.prints, ["-inf nil 1 server-2"]);
}

#[test]
fn topics_carry_all_that_stores_hold() {
    let publisher =
        in_fleet("messaging:publish('t', { [2] = '\\255', at = vec3(1, 2, 3), n = math.huge })");
    let mut listener =
        in_fleet("messaging:subscribe('t', function(it) print(it[2]:byte(), it.at, it.n) end)");
    listener.server.hear(
        "t".into(),
        publisher.topics.published["t"][..1].into(),
        "server-2".into(),
    );
    listener.step();
    assert_eq!(listener.record.prints, ["255 1, 2, 3 inf"]);
}

#[test]
fn a_gap_or_an_unreadable_message_fires_gap_for_subscribed_topics() {
    let mut sim = in_fleet("messaging:subscribe('t', error); messaging.gap:connect(print)");
    sim.server.gap("t".into());
    sim.server.gap("other".into());
    sim.server.hear("t".into(), ["{".into()].into(), "server-2".into());
    sim.step();
    sim.assert_no_errors();
    assert_eq!(sim.record.prints, ["t", "t"]);
}

#[test]
fn publish_raises_once_the_brokers_queue_is_full() {
    let mut sim = in_fleet(
        "task.wait()
         for _ = 1, 2 do print(pcall(messaging.publish, messaging, 't', string.rep('x', 600))) end",
    );
    sim.server.set_publish_room(outrigger_runtime::PublishRoom {
        bytes: 1500,
        weigh: outrigger_broker::weight,
    });
    sim.step();
    let refusal =
        "false server/main.luau:2: cannot publish: the queue of messages for other servers is full";
    assert_eq!(sim.record.prints, ["true", refusal]);
    assert_eq!(sim.topics.published["t"].len(), 1);
}
