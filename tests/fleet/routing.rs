//! Seats, places and filters.

use futures_util::future::join_all;
use outrigger_proto as pb;
use outrigger_transport::Protocol::WebSocket;
use outrigger_transport::failure_of;
use tonic::Code;

use super::harness::*;

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn five_hundred_joins_race_for_fifty_seats() {
    let fleet = Fleet::start(&["--max-servers 1"]).await;
    let race = (0..500).map(async |n| {
        let gateway = &fleet.gateways[n % 2];
        // On a busy machine a join or its connection may time out. It is then tried again, as clients do.
        let join = async || match gateway.join(login(&format!("p{n}"))).await {
            Err(it) if it.code() == Code::Unavailable || failure_of(&it).is_some() => None,
            answer => Some(answer),
        };
        let ticket = eventually("an answer", join).await.map_err(|status| status.code())?.ticket;
        let mut raw = Raw::with_ticket(&gateway.url, WebSocket, &ticket).await;
        raw.until(|frame| frame.welcome).await;
        Ok(raw)
    });
    let results: Vec<Result<Raw, Code>> = join_all(race).await;
    let refusals = Vec::from_iter(results.iter().filter_map(|it| it.as_ref().err().copied()));
    assert_eq!(refusals, [Code::ResourceExhausted; 450]);
    let log = fleet.nodes[0].process.stdout_with(50, "joined").await;
    assert_eq!(log.matches("joined").count(), 50);
}

#[tokio::test]
async fn two_joins_for_the_last_two_seats_both_succeed() {
    let fleet = Fleet::start(&["--max-servers 2"]).await;
    let _first = fleet.bot(login_at("first", "trio")).await;
    for round in 0..10 {
        let pair = [0, 1].map(|n| {
            Bot::start(
                &[&fleet.gateways[n].url],
                login_at(&format!("p{round}{n}"), "trio"),
                WebSocket,
            )
        });
        join_all(pair.iter().map(|bot| bot.server(0))).await;
        drop(pair);
        until("both to leave", async || fleet.nodes[0].metric("outrigger_players").await == 1.0)
            .await;
    }
}

#[tokio::test]
async fn a_join_abandoned_at_any_step_leaves_no_seat_or_presence() {
    let fleet = Fleet::start(&[""]).await;
    let gateway = &fleet.gateways[0];
    let _ = tokio::time::timeout(std::time::Duration::from_millis(2), gateway.join(login("asked")))
        .await;
    gateway.join(login("has-ticket")).await.unwrap();
    gateway.join(login("connected")).await.unwrap();
    drop(Raw::open(&gateway.url, WebSocket).await);
    drop(
        Raw::with_ticket(
            &gateway.url,
            WebSocket,
            &gateway.join(login("said-hello")).await.unwrap().ticket,
        )
        .await,
    );
    let ticket = gateway.join(login("may-resume")).await.unwrap().ticket;
    let hello = pb::Hello { protocol_version: 1, ticket, resumable: true, ..Default::default() };
    Raw::hello(&gateway.url, WebSocket, hello).await.until(|frame| frame.welcome).await;

    until("every seat to be free", async || {
        gateway.servers().await.iter().all(|it| it.players + it.reserved == 0)
    })
    .await;
    until("every claim to be gone", async || {
        fleet.redis.ask::<Vec<String>>("KEYS *claim*").await.is_empty()
    })
    .await;
    until("as many to have left as joined", async || {
        let log = fleet.nodes[0].process.stdout();
        log.matches("joined").count() == log.matches("leaving").count()
    })
    .await;
}

#[tokio::test]
async fn full_unknown_private_and_unavailable_are_different_errors() {
    let mut fleet = Fleet::start(&[]).await;
    let code =
        async |fleet: &Fleet, request| fleet.gateways[0].join(request).await.unwrap_err().code();
    assert_eq!(code(&fleet, login("ann")).await, Code::Unavailable);
    fleet.add_node("--max-servers 1").await;
    assert_eq!(code(&fleet, login_at("ann", "trio")).await, Code::ResourceExhausted);
    assert_eq!(code(&fleet, login_at("ann", "nope")).await, Code::NotFound);
    assert_eq!(code(&fleet, login_to("ann", "nope-1")).await, Code::NotFound);
    assert_eq!(
        code(&fleet, login_to("ann", &(fleet.nodes[0].server().await + "9"))).await,
        Code::NotFound
    );
    assert_eq!(code(&fleet, login_at("ann", "match")).await, Code::PermissionDenied);
}

#[tokio::test]
async fn a_server_opens_on_the_least_loaded_node_when_all_are_full_and_closes_when_long_empty() {
    let fleet = Fleet::start(&["", ""]).await;
    let mut bots = Vec::new();
    for n in 0..4 {
        bots.push(fleet.bot(login_at(&format!("p{n}"), "trio")).await);
    }
    let servers = join_all(bots.iter().map(|bot| bot.server(0))).await;
    assert_eq!(servers[..3], [&servers[0]; 3].map(String::clone));
    assert_ne!(node_of(&servers[3]), node_of(&servers[0]));

    bots.pop();
    let gateway = &fleet.gateways[1];
    until("the empty one to close", async || {
        gateway.servers().await.iter().all(|it| it.server_id != servers[3])
    })
    .await;
    assert_eq!(gateway.servers().await.len(), 3);
    assert_eq!(
        gateway.join(login_to("late", &servers[3])).await.unwrap_err().code(),
        Code::NotFound
    );
    assert!(
        fleet
            .nodes
            .iter()
            .any(|node| node.process.stdout().contains(&format!("[{}] closed", servers[3])))
    );
}

#[tokio::test]
async fn a_filter_picks_servers_by_the_info_that_they_set() {
    let fleet = Fleet::start(&["", ""]).await;
    let (ann, wanted) = (fleet.bot_on("ann", 1).await, fleet.nodes[1].server().await);
    let _crowd = [fleet.bot_on("a", 0).await, fleet.bot_on("b", 0).await];
    let filtered = |json: &str| pb::JoinRequest { filter_json: json.to_owned(), ..login("bob") };
    let gateway = &fleet.gateways[0];
    assert_eq!(
        gateway.join(filtered(r#"{"mode":"duel"}"#)).await.unwrap_err().code(),
        Code::NotFound
    );
    assert_eq!(gateway.join(filtered("[]")).await.unwrap_err().code(), Code::InvalidArgument);
    ann.ask("setMode", &[text("duel")]).await.unwrap();
    assert_eq!(
        eventually("a match", async || gateway.join(filtered(r#"{"mode":"duel"}"#)).await.ok())
            .await
            .server_id,
        wanted
    );
    until("the listing", async || {
        ann.ask_text("servers", &[]).await.contains(&format!("{wanted} main 1/50 duel"))
    })
    .await;
    assert_eq!(ann.ask_text("find", &[text("a")]).await, fleet.nodes[0].server().await);
    assert_eq!(ann.ask("find", &[text("nobody")]).await, Ok(outrigger_tree::Value::Nil));
}

#[tokio::test]
async fn a_private_server_is_unlisted_and_admits_only_those_named() {
    let fleet = Fleet::start(&[""]).await;
    let ann = fleet.bot(login("ann")).await;
    let private = ann.ask_text("reserve", &[text("match"), text("bob"), text("the plan")]).await;
    let bob = Bot::start(&[&fleet.gateways[1].url], login_to("bob", &private), WebSocket);
    bob.server(0).await;
    assert_eq!(bob.ask_text("about", &[]).await, "bob nil match nil the plan");
    assert_eq!(
        fleet.gateways[0].join(login_to("eve", &private)).await.unwrap_err().code(),
        Code::PermissionDenied
    );
    assert!(!ann.ask_text("servers", &[]).await.contains(&private));
    let listing = http().get(format!("{}/v1/servers", fleet.gateways[0].url)).send().await.unwrap();
    assert!(!listing.text().await.unwrap().contains(&private));
    assert!(ann.ask("reserve", &[text("nope")]).await.unwrap_err().starts_with("unknown: "));
}
