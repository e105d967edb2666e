//! Nodes that die or pause, a Redis that loses everything, and players who log in twice.

use std::time::{Duration, Instant};

use outrigger_client::ClientError;
use outrigger_proto::goodbye::Reason;
use outrigger_transport::Protocol::WebSocket;

use super::harness::*;

const PROMISED: Duration = Duration::from_secs(10);

async fn assert_replaced(bot: &Bot) {
    assert!(
        matches!(bot.ending().await, ClientError::Dismissed(it) if it.reason() == Reason::Replaced)
    );
}

#[tokio::test]
async fn a_killed_node_leaves_the_listing_and_its_players_can_log_in_at_once() {
    let mut fleet = Fleet::start(&["", ""]).await;
    let (stays, gives_up) = (fleet.bot_on("ann", 0).await, fleet.bot_on("bob", 0).await);
    let (_idle, survivor) =
        (fleet.gateways[0].join(login("cat")).await, fleet.nodes[1].server().await);
    let ticket =
        fleet.gateways[0].join(login_to("dan", &stays.server(0).await)).await.unwrap().ticket;
    let mut never_returns = Raw::with_ticket(&fleet.gateways[0].url, WebSocket, &ticket).await;
    never_returns.until(|frame| frame.welcome).await;

    fleet.nodes[0].process.kill();
    let killed = Instant::now();
    drop(gives_up);
    assert_eq!(fleet.bot(login("bob")).await.server(0).await, survivor);
    assert_eq!(stays.server(1).await, survivor);
    for gateway in &fleet.gateways {
        until("the node to be gone", async || gateway.servers().await.len() == 1).await;
        assert_eq!(
            (gateway.find("ann").await, gateway.find("dan").await),
            (survivor.clone(), String::new())
        );
    }
    assert!(killed.elapsed() < PROMISED);
}

#[tokio::test]
async fn a_node_paused_past_its_lease_comes_back_and_its_stale_session_ends() {
    let fleet = Fleet::start(&["", ""]).await;
    let (gateway, paused) = (&fleet.gateways[1], &fleet.nodes[0]);
    let ticket = gateway.join(login_to("ann", &paused.server().await)).await.unwrap().ticket;
    let mut old = Raw::with_ticket(&paused.url, WebSocket, &ticket).await;
    old.until(|frame| frame.welcome).await;

    let patient = fleet.bot_on("cat", 0).await;
    paused.process.signal("STOP");
    let new = fleet.bot(login("ann")).await;
    until("the node to be gone", async || gateway.servers().await.len() == 1).await;
    // By then the patient player has given its link up for dead.
    tokio::time::sleep(Duration::from_secs(2)).await;
    paused.process.signal("CONT");
    let resumed = Instant::now();
    assert_eq!(old.goodbye().await.reason(), Reason::Replaced);
    assert!(resumed.elapsed() < PROMISED);
    until("the node to be back", async || gateway.servers().await.len() == 2).await;
    assert_eq!(gateway.find("ann").await, new.server(0).await);
    fleet.bot_on("bob", 0).await;
    patient.ask("tick", &[]).await.unwrap();
    assert_eq!(patient.seen().servers.len(), 1);
    fleet.assert_no_script_errors();
}

#[tokio::test]
async fn while_redis_is_away_joins_go_on_and_when_it_returns_empty_all_is_rebuilt() {
    let mut fleet = Fleet::start(&["", ""]).await;
    let servers = [fleet.nodes[0].server().await, fleet.nodes[1].server().await];
    let (ann, twice) = (fleet.bot_on("ann", 0).await, fleet.bot_on("bob", 0).await);
    fleet.redis.process.kill();

    // Each gateway hears from only one node, and keeps the other for longer than a lease.
    let (down, mut joined) = (Instant::now(), Vec::new());
    while down.elapsed() < Duration::from_secs(8) {
        let n = joined.len();
        joined.push(Bot::start(
            &[&fleet.gateways[n % 2].url],
            login_to(&format!("p{n}"), &servers[1 - n % 2]),
            WebSocket,
        ));
        joined[n].server(0).await;
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
    let later = fleet.bot_on("bob", 1).await;
    fleet.redis.restart().await;
    assert_replaced(&twice).await;

    let fresh = Fleet::gateway(&fleet.redis, "").await;
    until("the listing", async || fresh.servers().await.len() == 2).await;
    until("presence", async || [fresh.find("ann").await, fresh.find("bob").await] == servers).await;
    for bot in joined.iter().chain([&ann, &later]) {
        bot.ask("tick", &[]).await.unwrap();
        let seen = bot.seen();
        assert_eq!((seen.servers.len(), seen.resumes), (1, 0));
    }
}

#[tokio::test]
async fn a_second_login_replaces_the_first_with_leaving_before_joined() {
    let fleet = Fleet::start(&["--servers 2"]).await;
    until("both servers", async || fleet.nodes[0].get("/readyz").await.0 == 200).await;
    let first = fleet.bot_on("ann", 0).await;
    let other = first.server(0).await.replace("-1", "-2");
    let second = fleet.bot(login_to("ann", &other)).await;
    let _third = fleet.bot(login_to("ann", &other)).await;
    assert_replaced(&first).await;
    assert_replaced(&second).await;
    let log = fleet.nodes[0].process.stdout_with(3, "joined").await;
    assert_eq!(
        Vec::from_iter(log.lines().filter_map(|line| line.split(' ').nth(3))),
        ["joined", "leaving", "joined", "leaving", "joined"]
    );
}

#[tokio::test]
async fn of_two_logins_at_once_through_different_gateways_one_remains() {
    let fleet = Fleet::start(&["", ""]).await;
    for round in 0..10 {
        let (id, servers) = (
            format!("p{round}"),
            [fleet.nodes[0].server().await, fleet.nodes[round % 2].server().await],
        );
        let bots = [0, 1]
            .map(|n| Bot::start(&[&fleet.gateways[n].url], login_to(&id, &servers[n]), WebSocket));
        let loser = eventually("one to end", async || {
            bots.iter().position(|bot| bot.seen().ended.is_some())
        })
        .await;
        assert_replaced(&bots[loser]).await;
        let winner = &bots[1 - loser];
        assert_eq!(winner.server(0).await, fleet.gateways[0].find(&id).await);
        winner.ask("tick", &[]).await.unwrap();
    }
}

#[tokio::test]
async fn servers_keep_running_while_every_gateway_is_away() {
    let port = free_port();
    let mut fleet =
        Fleet::start(&[&format!("--listen {port} --public-url 127.0.0.1:{port}")]).await;
    let ann = fleet.bot(login("ann")).await;
    fleet.gateways.iter_mut().for_each(|gateway| gateway.process.kill());
    until("the node to notice", async || fleet.nodes[0].get("/readyz").await.0 == 503).await;
    assert_eq!(
        ann.ask("servers", &[]).await.unwrap_err(),
        "unreachable: the fleet cannot do that just now"
    );

    let admin = fleet.gateways[1].admin.replace("http://", "");
    let restarted = Fleet::gateway(&fleet.redis, &format!("--admin {admin}")).await;
    until("the node to register", async || fleet.nodes[0].get("/readyz").await.0 == 200).await;
    assert_eq!(restarted.servers().await[0].players, 1);
}

#[tokio::test]
async fn while_redis_is_away_a_dead_node_still_leaves_and_a_paused_one_returns() {
    let mut fleet = Fleet::start(&["", ""]).await;
    fleet.redis.process.kill();
    fleet.nodes[0].process.kill();
    fleet.nodes[1].process.signal("STOP");
    for gateway in &fleet.gateways {
        until("both to be gone", async || gateway.servers().await.is_empty()).await;
    }
    fleet.nodes[1].process.signal("CONT");
    for gateway in &fleet.gateways {
        until("one to be back", async || gateway.servers().await.len() == 1).await;
    }
}

#[tokio::test]
async fn a_node_leaves_a_gateway_that_cannot_reach_redis() {
    let fleet = Fleet::start(&[]).await;
    let cut_off =
        Part::start(&mut outrigger(&format!("gateway --redis redis://127.0.0.1:{}", free_port())))
            .await;
    let flags = format!(
        "--gateway {},{} --redis {}",
        cut_off.admin,
        fleet.gateways[0].admin,
        fleet.redis.url()
    );
    let _node = Part::start(&mut outrigger(&format!("node {PROBE} {flags}"))).await;
    until("the others to list it", async || fleet.gateways[1].servers().await.len() == 1).await;
}

#[tokio::test]
async fn draining_a_node_that_is_gone_spares_the_one_at_its_address() {
    let flags = format!("--admin {}", free_port());
    let mut fleet = Fleet::start(&[&flags]).await;
    let node_id = fleet.nodes[0].node_id();
    fleet.nodes[0].process.kill();
    fleet.add_node(&flags).await;
    let drained = fleet.gateways[0].admin().drain(outrigger_proto::DrainRequest { node_id }).await;
    assert!(drained.is_err());
    assert_eq!(fleet.nodes[1].get("/readyz").await.0, 200);
}
