//! Connections that drop in the middle of traffic.

use outrigger_transport::Protocol::{Grpc, WebSocket};
use outrigger_tree::{InstanceId, Value};

use super::harness::*;

const TOTAL: u32 = 120;

/// Sends and receives numbered messages, and calls `fault` at a quarter and at half of the way. The
/// player must stay the same one, with every message once and a whole mirror.
async fn survive(fleet_log: impl Fn() -> String, bot: &Bot, mut fault: impl AsyncFnMut(u32)) {
    bot.server(0).await;
    bot.order("stream", &[Value::Number(TOTAL.into()), Value::Number(20_000.0)]);
    let heard = || {
        Vec::from_iter(
            bot.seen()
                .events
                .iter()
                .filter(|(name, _)| name == "down")
                .map(|(_, args)| args[0].as_number() as u32),
        )
    };
    for number in 1..=TOTAL {
        bot.send("up", &[Value::Number(number.into())]);
        if [TOTAL / 4, TOTAL / 2].contains(&number) {
            fault(number * 4 / TOTAL).await;
        }
        tokio::time::sleep(std::time::Duration::from_millis(20)).await;
    }
    assert_eq!(bot.ask("received", &[]).await, Ok(Value::Number(TOTAL.into())));
    until("the last message", async || heard().contains(&TOTAL)).await;
    assert_eq!(heard(), Vec::from_iter(1..=TOTAL));

    let seen = bot.seen();
    assert!(seen.resumes > 0 && seen.servers.len() == 1 && !fleet_log().contains("leaving"));
    assert!(
        (1..=TOTAL).all(|n| seen
            .game
            .tree
            .find(InstanceId::WORLD, &format!("folder {n}"))
            .is_some())
    );
    assert_eq!(
        seen.game.tree.get(InstanceId::WORLD).unwrap().attributes()["latest"],
        Value::Number(TOTAL.into())
    );
}

#[tokio::test]
async fn a_connection_that_is_cut_or_goes_silent_resumes() {
    for protocol in [WebSocket, Grpc] {
        let port = free_port();
        let proxy = Proxy::to(&format!(":{port}")).await;
        let fleet =
            Fleet::start(&[&format!("--listen {port} --public-url {}", proxy.url("http"))]).await;
        let bot = Bot::start(&[&fleet.gateways[0].url], login("ann"), protocol);
        let fault = async |turn| {
            // What is lost in the silence has to be sent again.
            proxy.set(Line::Silent);
            tokio::time::sleep(std::time::Duration::from_millis(300)).await;
            if turn == 1 {
                proxy.set(Line::Cut);
                tokio::task::yield_now().await;
            }
            proxy.set(Line::Working);
        };
        survive(|| fleet.nodes[0].process.stdout(), &bot, fault).await;
        fleet.assert_no_script_errors();
    }
}

#[tokio::test]
async fn a_player_resumes_when_the_relaying_gateway_is_killed_or_stopped() {
    let mut fleet = Fleet::start(&[""]).await;
    let port = free_port();
    let bot = Bot::start(
        &[&fleet.gateways[0].url, &fleet.gateways[1].url, &format!("127.0.0.1:{port}")],
        login("ann"),
        WebSocket,
    );
    let (mut replacement, gateways) = (None, &mut fleet.gateways);
    let fault = async |turn| match turn {
        1 => gateways[0].process.kill(),
        _ => {
            until("the first resume", async || bot.seen().resumes == 1).await;
            gateways[1].process.signal("TERM");
            assert_eq!(gateways[1].process.exit_code().await, 0);
            replacement = Some(Fleet::gateway(&fleet.redis, &format!("--listen {port}")).await);
        }
    };
    survive(|| fleet.nodes[0].process.stdout(), &bot, fault).await;
    fleet.assert_no_script_errors();
}

#[tokio::test]
async fn a_player_who_says_goodbye_leaves_at_once_and_one_who_vanishes_later() {
    let fleet = Fleet::start(&[""]).await;
    let (proxy, log) = (Proxy::to(&fleet.gateways[0].url).await, &fleet.nodes[0].process);
    let (vanishes, polite) =
        (Bot::start(&[&proxy.url("http")], login("ann"), WebSocket), fleet.bot(login("bob")).await);
    vanishes.server(0).await;
    proxy.set(Line::Cut);
    drop(polite);
    log.line("leaving bob").await;
    assert!(!log.stdout().contains("leaving ann"));
    log.line("leaving ann").await;
    proxy.set(Line::Working);
    vanishes.server(1).await;
}

#[tokio::test]
async fn players_resume_through_a_gateway_that_returns_after_the_leases_have_run_out() {
    let (redis, [listen, admin]) = (Redis::start().await, [(); 2].map(|()| free_port()));
    let flags = format!("--listen {listen} --admin {admin}");
    let mut gateway = Fleet::gateway(&redis, &flags).await;
    let node = Part::start(&mut outrigger(&format!(
        "node {PROBE} --redis {} --gateway {}",
        redis.url(),
        gateway.admin
    )))
    .await;
    let bots: Vec<_> =
        (0..20).map(|n| Bot::start(&[&gateway.url], login(&format!("p{n}")), WebSocket)).collect();
    futures_util::future::join_all(bots.iter().map(|bot| bot.server(0))).await;

    gateway.process.kill();
    redis.run("DEL test:{10}:feed").await;
    // The players reach the new gateway before the node does.
    node.process.signal("STOP");
    let _gateway = Fleet::gateway(&redis, &flags).await;
    tokio::time::sleep(std::time::Duration::from_millis(1200)).await;
    node.process.signal("CONT");
    for bot in &bots {
        until("it to go on", async || {
            let seen = bot.seen();
            seen.resumes + seen.left.len() > 0
        })
        .await;
        assert!(bot.seen().left.is_empty());
    }
}
