//! What only processes can show of a drain: signals, exit codes and Redis. The rest is in the tests of
//! the `probe` game.

use outrigger_proto::{self as pb, goodbye::Reason};
use outrigger_transport::Protocol::WebSocket;
use outrigger_tree::Value;

use super::harness::*;

fn reasons(bot: &Bot) -> Vec<Option<Reason>> {
    bot.seen().left.iter().map(|goodbye| goodbye.as_ref().map(pb::Goodbye::reason)).collect()
}

#[tokio::test]
async fn a_signal_or_the_drain_command_moves_the_players_and_the_node_exits_0() {
    let mut fleet = Fleet::start(&["", ""]).await;
    let bots = [fleet.bot_on("ann", 0).await, fleet.bot_on("bob", 1).await];
    let subscribe = pb::SubscribeRequest { topic: "farewell".into() };
    let mut farewells = fleet.gateways[0].admin().subscribe(subscribe).await.unwrap().into_inner();
    fleet.add_node("").await;
    let command =
        format!("fleet --admin {} drain {}", fleet.gateways[1].admin, fleet.nodes[1].node_id());
    for (old, bot) in bots.iter().enumerate() {
        match old {
            0 => fleet.nodes[0].process.signal("TERM"),
            _ => assert_eq!(Process::run(&mut outrigger(&command)).await.1, 0),
        }
        assert_eq!(fleet.nodes[old].process.exit_code().await, 0);
        assert_eq!(farewells.message().await.unwrap().unwrap().from, bot.server(0).await);
        assert_eq!(bot.server(1).await, fleet.nodes[2].server().await);
        assert_eq!(reasons(bot), [Some(Reason::Transferred)]);
    }
    fleet.assert_no_script_errors();
}

#[tokio::test]
async fn a_join_racing_a_closing_server_does_not_revive_it() {
    let mut fleet = Fleet::start(&["", ""]).await;
    let (closing, other) = (fleet.nodes[0].server().await, fleet.nodes[1].server().await);
    let ticket = fleet.gateways[0].join(login_to("early", &closing)).await.unwrap().ticket;
    fleet.nodes[0].process.signal("TERM");
    fleet.nodes[0].process.line("] draining").await;
    assert_eq!(fleet.nodes[0].get("/readyz").await, (503, "draining\n".to_owned()));
    assert_eq!(
        fleet.gateways[0].join(login_to("late", &closing)).await.unwrap_err().code(),
        tonic::Code::FailedPrecondition
    );
    assert_eq!(fleet.gateways[1].join(login("late")).await.unwrap().server_id, other);

    let goodbye =
        Raw::with_ticket(&fleet.gateways[0].url, WebSocket, &ticket).await.goodbye().await;
    assert_eq!(goodbye.transfer.unwrap().server_id, other);
    assert_eq!(fleet.nodes[0].process.exit_code().await, 0);
    until("one server", async || fleet.gateways[1].servers().await.len() == 1).await;
}

#[tokio::test]
async fn with_nowhere_to_go_players_are_told_why_and_a_second_signal_cuts_the_wait() {
    let game = folder_with(&[
        ("server/main.luau", "game.draining:wait(); print('draining')"),
        ("game.toml", "drain_grace = '1h'"),
    ]);
    let mut serve =
        Part::start(outrigger(&format!("serve --auth-secret {AUTH_SECRET}")).arg(game.path()))
            .await;
    let bot = Bot::start(&[&serve.url], login("ann"), WebSocket);
    bot.server(0).await;
    serve.process.signal("TERM");
    serve.process.line("] draining").await;
    serve.process.signal("TERM");
    assert_eq!(serve.process.exit_code().await, 0);
    assert_eq!(
        bot.seen().left[0].as_ref().unwrap().detail,
        "the server is closing, and no other could take you"
    );
}

#[tokio::test]
async fn a_node_whose_bind_to_close_takes_too_long_exits_1() {
    let mut fleet = Fleet::start(&[""]).await;
    fleet.bot(login("ann")).await.ask("closeSlowly", &[Value::Number(1000.0)]).await.unwrap();
    let node = &mut fleet.nodes[0].process;
    node.signal("TERM");
    assert_eq!(node.exit_code().await, 1);
    assert!(node.stderr().ends_with("error: bindToClose did not finish within 30 s"));
}

#[tokio::test]
async fn a_drain_waits_out_a_45_second_outage_of_redis_with_its_messages() {
    let mut fleet = Fleet::start(&["", ""]).await;
    let (ann, bob) = (fleet.bot_on("ann", 0).await, fleet.bot_on("bob", 1).await);
    fleet.redis.process.kill();
    ann.ask("publish", &[Value::Number(100.0)]).await.unwrap();
    fleet.nodes[0].process.signal("TERM");
    tokio::time::sleep(std::time::Duration::from_secs(45)).await;
    fleet.redis.restart().await;
    assert_eq!(fleet.nodes[0].process.exit_code().await, 0);
    let from = [text(&ann.server(0).await)];
    until("all to come", async || bob.ask("heard", &from).await == Ok(Value::Number(100.0))).await;
}

#[tokio::test]
async fn a_node_that_ends_without_emptying_its_queue_is_a_gap_even_if_it_never_reached_redis() {
    let mut fleets = tokio::join!(Fleet::start(&["", ""]), Fleet::start(&[""]));
    fleets.1.add_node(&format!("--redis redis://127.0.0.1:{}", free_port())).await;
    let crash = async |mut fleet: Fleet| {
        fleet.nodes[1].process.kill();
        fleet.nodes[0].process.line("gap numbers").await;
    };
    tokio::join!(crash(fleets.0), crash(fleets.1));
}
