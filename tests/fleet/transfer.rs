//! Parties that scripts move between servers.

use futures_util::future::join_all;
use outrigger_proto::{self as pb, goodbye::Reason};
use outrigger_transport::Protocol::WebSocket;

use super::harness::*;

async fn party(fleet: &Fleet, size: usize) -> Vec<Bot> {
    join_all((0..size).map(async |n| fleet.bot_on(&format!("p{n}"), 0).await)).await
}

#[tokio::test]
async fn a_party_moves_together_with_data_that_no_client_sees() {
    let fleet = Fleet::start(&["", ""]).await;
    let bots = party(&fleet, 3).await;
    let target = bots[0].ask_text("reserve", &[text("match")]).await;
    bots[0].order("transferAll", &[text("serverId"), text(&target), text("swordfish")]);
    for (n, bot) in bots.iter().enumerate() {
        assert_eq!(bot.server(1).await, target);
        assert!(!format!("{:?}", bot.seen().left).contains("swordfish"));
        assert_eq!(bot.ask_text("about", &[]).await, format!("p{n} nil match swordfish nil"));
        assert_eq!(fleet.gateways[1].find(&format!("p{n}")).await, target);
    }
    let log = fleet.nodes[0].process.stdout_with(3, "leaving").await;
    assert_eq!(log.matches("leaving").count(), 3);
}

#[tokio::test]
async fn a_party_that_does_not_fit_stays_where_it_is() {
    let fleet = Fleet::start(&["", ""]).await;
    let bots = party(&fleet, 4).await;
    let trio = bots[0].ask_text("reserve", &[text("trio")]).await;
    let here = bots[0].server(0).await;
    for (key, target, cause) in [
        ("serverId", &*trio, "full: "),
        ("place", "trio", "full: "),
        ("place", "nope", "unknown: "),
        ("place", "match", "refused: "),
        ("serverId", &*here, "on that server"),
        ("server", &*trio, "there is no option \"server\""),
    ] {
        let error = bots[0].ask("transferAll", &[text(key), text(target)]).await.unwrap_err();
        assert!(error.contains(cause) && !error.contains("127.0.0.1"), "{error}");
    }
    assert!(bots.iter().all(|bot| bot.seen().left.is_empty()));
    assert!(fleet.gateways[0].servers().await.iter().all(|server| server.reserved == 0));
    bots[0].order("transferAll", &[text("place"), text("main")]);
    assert_eq!(bots[3].server(1).await, fleet.nodes[1].server().await);
}

#[tokio::test]
async fn when_the_target_dies_in_mid_transfer_everybody_ends_up_playing() {
    let port = free_port();
    let door = Proxy::to(&format!(":{port}")).await;
    let mut fleet =
        Fleet::start(&["", &format!("--listen {port} --public-url {}", door.url("http"))]).await;
    let (bots, target) = (party(&fleet, 4).await, fleet.nodes[1].server().await);
    door.set(Line::Silent);
    bots[0].order("transferAll", &[text("serverId"), text(&target)]);
    until("the tickets to go out", async || bots.iter().all(|bot| !bot.seen().left.is_empty()))
        .await;
    fleet.nodes[1].process.kill();
    for bot in &bots {
        assert_eq!(bot.server(1).await, fleet.nodes[0].server().await);
        bot.ask("tick", &[]).await.unwrap();
    }
    let error = bots[0].ask("transferAll", &[text("serverId"), text(&target)]).await.unwrap_err();
    assert!(error.starts_with("unreachable: ") || error.starts_with("unknown: "), "{error}");
}

#[tokio::test]
async fn a_ticket_reaches_a_player_whose_connection_was_down() {
    let fleet = Fleet::start(&["", ""]).await;
    let (proxy, here) = (Proxy::to(&fleet.gateways[0].url).await, fleet.nodes[0].server().await);
    let (ann, bob) = (
        Bot::start(&[&proxy.url("http")], login_to("ann", &here), WebSocket),
        fleet.bot_on("bob", 0).await,
    );
    ann.server(0).await;
    proxy.set(Line::Cut);
    bob.order("transferAll", &[text("place"), text("main"), text("luggage")]);
    let target = bob.server(1).await;
    proxy.set(Line::Working);
    assert_eq!(ann.server(1).await, target);
    assert_eq!(ann.seen().left[0].as_ref().map(pb::Goodbye::reason), Some(Reason::Transferred));
    assert_eq!(ann.ask_text("about", &[]).await, "ann nil main luggage nil");
}
