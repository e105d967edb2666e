//! What only sockets can show of a transfer. The rest is in the tests of the `probe` game.

use outrigger_proto::{self as pb, goodbye::Reason};
use outrigger_transport::Protocol::WebSocket;

use super::harness::*;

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
