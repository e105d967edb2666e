//! Clients that ignore the rules, over real sockets. Each is refused and counted, and others play on.

use futures_util::{SinkExt, StreamExt};
use outrigger_proto::{self as pb, goodbye::Reason, message::Kind};
use outrigger_transport::Protocol::{self, Grpc, WebSocket};
use outrigger_tree::{Value, codec};
use prost::Message;
use tokio::io::AsyncReadExt;

use super::harness::*;

/// A player on the first node, and the id of its `sink` remote.
async fn enter(fleet: &Fleet, url: &str, protocol: Protocol) -> (Raw, u64) {
    let ticket = fleet.gateways[0].join(login("eve")).await.unwrap().ticket;
    let mut raw = Raw::with_ticket(url, protocol, &ticket).await;
    let sink =
        raw.until(|frame| frame.added.iter().find(|it| it.name == "sink").map(|it| it.id)).await;
    (raw, sink)
}

async fn assert_still_ticking(bystander: &Bot) {
    let before = bystander.ask("tick", &[]).await.unwrap().as_number();
    until("a tick", async || bystander.ask("tick", &[]).await.unwrap().as_number() > before).await;
    let seen = bystander.seen();
    assert_eq!((seen.servers.len(), seen.resumes), (1, 0));
}

#[tokio::test]
async fn a_frame_that_breaks_a_rule_ends_the_session_with_a_reason() {
    let fleet = Fleet::start(&[""]).await;
    let bystander = fleet.bot(login("ann")).await;
    let crowded =
        pb::ClientFrame { messages: vec![pb::Message::default(); 1025], ..Default::default() };
    let second_hello = pb::ClientFrame { hello: Some(pb::Hello::default()), ..Default::default() };
    // An unknown field that opens one group inside another, 30,000 deep.
    let frames = [
        vec![0xff; 9],
        vec![0x7b; 30_000],
        vec![0; (64 << 10) + 1],
        crowded.encode_to_vec(),
        second_hello.encode_to_vec(),
    ];
    for url in [&fleet.nodes[0].url, &fleet.gateways[0].url] {
        for (protocol, frame) in
            [Grpc, WebSocket].into_iter().flat_map(|it| frames.clone().map(|frame| (it, frame)))
        {
            let (mut raw, _) = enter(&fleet, url, protocol).await;
            raw.0.outgoing.send(frame.into()).await.unwrap();
            assert_eq!(raw.goodbye().await.reason(), Reason::BadFrame);
        }
    }
    let at_node = fleet.nodes[0].metric(r#"outrigger_goodbyes_total{reason="bad_frame"}"#).await;
    assert_eq!(at_node + fleet.gateways[0].metric("outrigger_relay_refusals_total").await, 20.0);
    assert_still_ticking(&bystander).await;
}

#[tokio::test]
async fn a_handshake_must_be_prompt_and_of_this_version() {
    let fleet = Fleet::start(&[""]).await;
    let url = &fleet.gateways[0].url;
    let mut mute_socket = tokio::net::TcpStream::connect(&url["http://".len()..]).await.unwrap();
    let mut mute_link = Raw::open(url, WebSocket).await;

    let goodbye = Raw::hello(url, Grpc, pb::Hello { protocol_version: 7, ..Default::default() })
        .await
        .goodbye()
        .await;
    assert_eq!(goodbye.reason(), Reason::VersionMismatch);
    assert_eq!(goodbye.detail, "the client speaks protocol version 7, and this server version 1");
    let closed = tokio::time::timeout(PATIENCE, mute_link.0.incoming.next()).await.unwrap();
    assert!(closed.is_none_or(|frame| frame.is_err()));
    assert_eq!(
        tokio::time::timeout(PATIENCE, mute_socket.read(&mut [0])).await.unwrap().unwrap(),
        0
    );
}

#[tokio::test]
async fn a_flood_is_dropped_and_counted_and_a_backlog_ends_the_session() {
    let fleet = Fleet::start(&[""]).await;
    let (bystander, node) = (fleet.bot(login("ann")).await, &fleet.nodes[0]);
    let memory = node.process.resident_megabytes();
    let (mut raw, remote) = enter(&fleet, &node.url, WebSocket).await;
    let fire = |number| pb::Message {
        kind: Some(Kind::Fire(pb::Fire { remote, args: codec::encode(&[Value::Number(number)]) })),
    };

    raw.send(pb::ClientFrame { tick: 1, messages: vec![fire(f64::NAN)], ..Default::default() })
        .await;
    for _ in 0..100 {
        raw.send(pb::ClientFrame {
            tick: 2,
            messages: vec![fire(1.0); 1000],
            ..Default::default()
        })
        .await;
    }
    assert_still_ticking(&bystander).await;
    let dropped = async |reason| {
        node.metric(&format!(r#"outrigger_messages_dropped_total{{reason="{reason}"}}"#)).await
    };
    until("the flood to be counted", async || dropped("over_rate").await == 99_994.0).await;
    assert_eq!(dropped("refused").await, 1.0);

    let large = net_frame("unheard", &[text(&"x".repeat(30_000))]);
    for _ in 0..1500 {
        raw.send(large.clone()).await;
    }
    assert_eq!(raw.goodbye().await.reason(), Reason::Flooding);
    assert_still_ticking(&bystander).await;
    assert!(node.process.resident_megabytes() < memory + 40);
}

#[tokio::test]
async fn a_client_that_never_reads_is_disconnected_with_a_reason() {
    let fleet = Fleet::start(&[""]).await;
    let (bystander, node) = (fleet.bot(login("ann")).await, &fleet.nodes[0]);
    let memory = node.process.resident_megabytes();
    for (count, (url, protocol)) in
        (1..).zip([(&node.url, WebSocket), (&node.url, Grpc), (&fleet.gateways[0].url, WebSocket)])
    {
        let (mut raw, _) = enter(&fleet, url, protocol).await;
        raw.send(net_frame("do", &[text("stream"), Value::Number(150.0), Value::Number(1e6)]))
            .await;
        until("eve to be put out", async || {
            node.process.stdout().matches("leaving eve").count() == count
        })
        .await;
        assert_still_ticking(&bystander).await;
        assert_eq!(raw.goodbye().await.reason(), Reason::TooSlow);
    }
    assert!(node.process.resident_megabytes() < memory + 100);
}

#[tokio::test]
async fn websocket_pings_are_answered_and_text_is_refused() {
    use tokio_tungstenite::tungstenite::Message as Ws;
    let fleet = Fleet::start(&[]).await;
    let url = fleet.gateways[0].url.replace("http", "ws") + "/play";
    let (mut socket, _) = tokio_tungstenite::connect_async(url).await.unwrap();
    socket.send(Ws::Ping("there?".into())).await.unwrap();
    assert_eq!(socket.next().await.unwrap().unwrap(), Ws::Pong("there?".into()));
    socket.send(Ws::text("hello")).await.unwrap();
    let frame = pb::ServerFrame::decode(socket.next().await.unwrap().unwrap().into_data()).unwrap();
    assert_eq!(frame.goodbye.unwrap().detail, "frames must be binary messages");
}
