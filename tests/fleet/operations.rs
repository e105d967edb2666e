//! What an operator sees and does: `fleet`, health, metrics and reflection.

use outrigger_client::ClientError;
use outrigger_transport::Url;
use outrigger_tree::Value;
use serde_json::json;
use tonic_health::pb::{
    HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient,
};
use tonic_reflection::pb::v1::server_reflection_client::ServerReflectionClient;
use tonic_reflection::pb::v1::server_reflection_request::MessageRequest;
use tonic_reflection::pb::v1::{
    ServerReflectionRequest, server_reflection_response::MessageResponse,
};

use super::harness::*;

fn operator(fleet: &Fleet, args: &[&str]) -> std::process::Command {
    let mut command = outrigger(&format!("fleet --admin {}", fleet.gateways[1].admin));
    command.args(args);
    command
}

async fn answer(fleet: &Fleet, args: &[&str]) -> (String, i32) {
    let (process, code) = Process::run(&mut operator(fleet, args)).await;
    (process.stdout() + &process.stderr(), code)
}

#[tokio::test]
async fn an_operator_lists_finds_and_kicks() {
    let fleet = Fleet::start(&[""]).await;
    let (ann, server) = (fleet.bot(login("ann")).await, fleet.nodes[0].server().await);
    until("ann to be counted", async || {
        answer(&fleet, &["list"]).await.0.contains("main   1/50     open")
    })
    .await;
    let listed: serde_json::Value =
        serde_json::from_str(&answer(&fleet, &["list", "--json"]).await.0).unwrap();
    let fields = ["serverId", "nodeId", "place", "players", "maxPlayers", "state"]
        .map(|field| &listed[0][field]);
    assert_eq!(json!(fields), json!([server, node_of(&server), "main", 1, 50, "open"]));

    assert_eq!(answer(&fleet, &["find", "ann"]).await, (server, 0));
    assert_eq!(answer(&fleet, &["kick", "ann", "be nice"]).await, ("kicked".to_owned(), 0));
    assert!(
        matches!(ann.ending().await, ClientError::Dismissed(goodbye) if goodbye.detail == "be nice")
    );
    until("ann to be gone", async || answer(&fleet, &["find", "ann"]).await.1 == 1).await;
    assert_eq!(
        answer(&fleet, &["kick", "ann"]).await,
        ("error: \"ann\" is on no server".to_owned(), 1)
    );
    assert_eq!(answer(&fleet, &["drain", "nope"]).await.1, 1);
}

#[tokio::test]
async fn a_backend_publishes_and_tails_in_json() {
    let fleet = Fleet::start(&[""]).await;
    let (tail, own) = (
        Process::start(&mut operator(&fleet, &["tail", "echo", "--json"])),
        Process::start(&mut operator(&fleet, &["tail", "news"])),
    );
    tokio::join!(tail.line("listening"), own.line("listening"));
    assert_eq!(answer(&fleet, &["publish", "news", r#"{"text": "hi", "n": [1, 2.5]}"#]).await.1, 0);
    fleet.nodes[0].process.line("news gateway hi").await;
    own.line(r#"[gateway] {"n":[1,2.5],"text":"hi"}"#).await;
    let echoed: serde_json::Value = serde_json::from_str(&tail.line(r#""from":"#).await).unwrap();
    assert_eq!(
        echoed,
        json!({ "from": fleet.nodes[0].server().await, "message": { "n": [1, 2.5], "text": "hi" } })
    );

    let deep = "[".repeat(33) + &"]".repeat(33);
    for (topic, message, cause) in
        [("news", "{oops", "not JSON"), ("", "1", "cannot be empty"), ("news", &*deep, "32 levels")]
    {
        let (said, code) = answer(&fleet, &["publish", topic, message]).await;
        assert!(code == 1 && said.contains(cause), "{said}");
    }
}

#[tokio::test]
async fn scripts_on_two_nodes_lose_no_publish_when_redis_restarts_empty() {
    const TOTAL: f64 = 1000.0;
    let mut fleet = Fleet::start(&["--servers 2", ""]).await;
    let bots = [fleet.bot_on("ann", 0).await, fleet.bot_on("bob", 1).await];
    let servers = [bots[0].server(0).await, bots[1].server(0).await];
    let heard = async |by: usize| {
        bots[by].ask("heard", &[text(&servers[1 - by])]).await.unwrap().as_number()
    };
    bots.iter().for_each(|bot| bot.order("publish", &[Value::Number(TOTAL)]));
    until("traffic", async || heard(0).await > 50.0).await;
    fleet.redis.process.kill();
    let own = async || bots[0].ask("heard", &[text(&servers[0])]).await.unwrap().as_number();
    let before = own().await;
    until("local handlers to go on", async || own().await >= TOTAL.min(before + 400.0)).await;
    fleet.redis.restart().await;

    until("every message", async || heard(0).await == TOTAL && heard(1).await == TOTAL).await;
    fleet.assert_no_script_errors();
    let counted =
        async |name| fleet.nodes[0].metric(&format!("outrigger_topic_{name}_total")).await;
    until("the other server on the node", async || {
        counted("messages_delivered").await == 3.0 * TOTAL
    })
    .await;
    assert_eq!([counted("messages_published").await, counted("gaps").await], [TOTAL, 0.0]);
}

#[tokio::test]
async fn repairs_and_gaps_are_counted_and_a_gap_reaches_scripts() {
    let mut fleet = Fleet::start(&[""]).await;
    let proxy = Proxy::to(&fleet.redis.url()).await;
    fleet.add_node(&format!("--redis {}", proxy.url("redis"))).await;
    let (ann, bob, cut_off) =
        (fleet.bot_on("ann", 0).await, fleet.bot_on("bob", 1).await, &fleet.nodes[1]);
    let from = [text(&ann.server(0).await)];
    let publish_up_to = async |total: f64| {
        ann.ask("publish", &[Value::Number(total)]).await.unwrap();
        until("Redis to have it", async || {
            fleet.redis.ask::<f64>("XLEN default:{10}:topic:numbers").await * 10.0 >= total
        })
        .await;
    };
    proxy.set(Line::Cut);
    publish_up_to(30.0).await;
    proxy.set(Line::Working);
    until("the repair", async || bob.ask("heard", &from).await == Ok(Value::Number(30.0))).await;
    assert_eq!(cut_off.metric("outrigger_topic_messages_repaired_total").await, 30.0);

    // A Redis that evicts loses a stream without a word.
    proxy.set(Line::Cut);
    publish_up_to(40.0).await;
    fleet.redis.run("DEL default:{10}:topic:numbers").await;
    proxy.set(Line::Working);
    ann.ask("publish", &[Value::Number(50.0)]).await.unwrap();
    cut_off.process.line("gap numbers").await;
    assert_eq!(cut_off.metric("outrigger_topic_gaps_total").await, 1.0);
}

#[tokio::test]
async fn a_stalled_server_is_passed_over_while_its_node_stays_healthy_and_metrics_count_what_happens()
 {
    let fleet = Fleet::start(&[""]).await;
    let (gateway, node, ann) = (&fleet.gateways[0], &fleet.nodes[0], fleet.bot(login("ann")).await);
    for (part, path) in
        [(gateway, "/healthz"), (gateway, "/readyz"), (node, "/healthz"), (node, "/readyz")]
    {
        assert_eq!(part.get(path).await.0, 200);
    }
    ann.ask("fail", &[]).await.unwrap();
    for series in ["players", "servers", "script_errors_total"] {
        until(series, async || node.metric(&format!("outrigger_{series}")).await == 1.0).await;
    }
    for series in ["tick_seconds_count", "sent_bytes_total", "received_bytes_total"] {
        assert!(node.metric(&format!("outrigger_{series}")).await > 0.0, "{series}");
    }
    assert_eq!(gateway.metric(r#"outrigger_joins_total{result="ok"}"#).await, 1.0);

    ann.order("stall", &[Value::Number(8.0)]);
    let state = async || gateway.servers().await[0].state();
    until("it to be noticed", async || {
        state().await == outrigger_proto::server_info::State::Unhealthy
    })
    .await;
    assert_ne!(gateway.join(login("bob")).await.unwrap().server_id, node.server().await);
    assert_eq!((node.get("/healthz").await.0, node.get("/readyz").await.0), (200, 200));
    until("it to recover", async || state().await == outrigger_proto::server_info::State::Open)
        .await;
}

#[tokio::test]
async fn grpc_health_and_reflection_describe_each_port() {
    let fleet = Fleet::start(&[""]).await;
    let secret: outrigger_transport::Secret = SECRET.parse().unwrap();
    let (gateway, node) = (&fleet.gateways[0], &fleet.nodes[0]);
    for (url, expected) in [
        (&gateway.url, "Gateway Play"),
        (&gateway.admin, "Admin Membership"),
        (&node.url, "Play"),
        (&node.admin, "Node"),
    ] {
        let channel = url.parse::<Url>().unwrap().channel().unwrap();
        let status = async || {
            HealthClient::new(channel.clone())
                .check(HealthCheckRequest::default())
                .await
                .unwrap()
                .get_ref()
                .status()
        };
        until("it to serve", async || status().await == ServingStatus::Serving).await;

        let request = ServerReflectionRequest {
            message_request: Some(MessageRequest::ListServices(String::new())),
            host: String::new(),
        };
        let mut reflection = ServerReflectionClient::new(secret.authorize(channel));
        let mut answers = reflection
            .server_reflection_info(futures_util::stream::iter([request]))
            .await
            .unwrap()
            .into_inner();
        let Some(MessageResponse::ListServicesResponse(list)) =
            answers.message().await.unwrap().unwrap().message_response
        else {
            panic!()
        };
        let ours =
            list.service.iter().filter_map(|service| service.name.strip_prefix("outrigger.v1."));
        assert_eq!(Vec::from_iter(ours).join(" "), expected);
    }
}
