//! Who gets in: tokens, guests, tickets, the secret, the rate of joins, and TLS.

use std::time::SystemTime;

use jsonwebtoken::{EncodingKey, Header};
use outrigger_proto::{
    self as pb, admin_client::AdminClient, goodbye::Reason, join_request::Login,
    node_client::NodeClient,
};
use outrigger_transport::{Protocol::Grpc, Url};
use serde_json::{Value, json};
use tonic::Code;

use super::harness::*;

pub fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs()
}

pub fn with(login: Login) -> pb::JoinRequest {
    pb::JoinRequest { login: Some(login), ..Default::default() }
}

fn signed(secret: &str, claims: Value) -> pb::JoinRequest {
    let key = EncodingKey::from_secret(secret.as_bytes());
    with(Login::Token(jsonwebtoken::encode(&Header::default(), &claims, &key).unwrap()))
}

pub fn base64(bytes: &[u8]) -> String {
    base64::Engine::encode(&base64::engine::general_purpose::URL_SAFE_NO_PAD, bytes)
}

#[tokio::test]
async fn a_token_must_be_signed_current_and_meant_for_this_game() {
    let fleet = Fleet::start(&[""]).await;
    let strict = Fleet::gateway(&fleet.redis, "--auth-issuer studio --auth-audience game").await;
    let good = json!({ "sub": "ann", "exp": now() + 600, "iss": "studio", "aud": "game", "role": "admin" });
    let but = |claim: &str, value: Value| {
        let mut claims = good.clone();
        claims[claim] = value;
        claims.as_object_mut().unwrap().retain(|_, value| !value.is_null());
        signed(AUTH_SECRET, claims)
    };
    let unsigned = format!(
        "{}.{}.",
        base64(br#"{"alg":"none","typ":"JWT"}"#),
        base64(good.to_string().as_bytes())
    );
    let critical = {
        let header = base64(br#"{"alg":"HS256","crit":["once"],"once":true}"#);
        let text = format!("{header}.{}", base64(good.to_string().as_bytes()));
        let key = EncodingKey::from_secret(AUTH_SECRET.as_bytes());
        let signature = jsonwebtoken::crypto::sign(text.as_bytes(), &key, Header::default().alg);
        format!("{text}.{}", signature.unwrap())
    };
    for (request, cause) in [
        (with(Login::Token(critical)), "crit"),
        (pb::JoinRequest::default(), "needs a token"),
        (with(Login::GuestName("ann".into())), "does not allow guests"),
        (with(Login::Token(unsigned)), "unsigned"),
        (signed("another secret altogether", good.clone()), "signature"),
        (but("exp", json!(now() - 30)), "expired"),
        (but("nbf", json!(now() + 300)), "not valid yet"),
        (but("nbf", json!("9999999999")), "nbf"),
        (but("sub", json!(1.5)), "sub"),
        (but("aud", json!(7)), "audience"),
        (but("exp", Value::Null), "no exp claim"),
        (but("iss", json!("other")), "issuer"),
        (but("iss", Value::Null), "no iss claim"),
        (but("aud", json!("other")), "audience"),
        (but("aud", Value::Null), "no aud claim"),
        (but("sub", json!("guest:1")), "sub"),
        (but("sub", Value::Null), "sub"),
    ] {
        let status = strict.join(request).await.unwrap_err();
        assert!(
            status.code() == Code::Unauthenticated && status.message().contains(cause),
            "{cause}: {status}"
        );
    }
    for request in [but("nbf", json!(now() + 5)), but("aud", json!(["other", "game"]))] {
        strict.join(request).await.unwrap();
    }
    let numbered = Bot::start(&[&strict.url], but("sub", json!(76561198000000001_u64)), Grpc);
    numbered.server(0).await;
    assert!(numbered.ask_text("about", &[]).await.starts_with("76561198000000001 "));
    let bot = Bot::start(&[&strict.url], signed(AUTH_SECRET, good), Grpc);
    bot.server(0).await;
    assert_eq!(bot.ask_text("about", &[]).await, "ann admin main nil nil");
}

#[tokio::test]
async fn the_token_command_signs_what_a_gateway_takes() {
    let fleet = Fleet::start(&[""]).await;
    let (token, _) = Process::run(
        outrigger("token player-7 --name Ann").env("OUTRIGGER_AUTH_SECRET", AUTH_SECRET),
    )
    .await;
    let mut client = Process::start(&mut outrigger(&format!(
        "client --gateway {} --token {}",
        fleet.gateways[0].url,
        token.stdout()
    )));
    fleet.nodes[0].process.line("joined Ann").await;
    client.type_in(&"line\n".repeat(14));
    until("every line typed", async || {
        fleet.nodes[0].process.stdout().matches("chat Ann line").count() == 14
    })
    .await;
    assert_eq!(fleet.gateways[1].find("player-7").await, fleet.nodes[0].server().await);
}

#[tokio::test]
async fn a_guest_keeps_their_id_through_a_crash() {
    let mut fleet = Fleet::start(&["", ""]).await;
    let open = Fleet::gateway(&fleet.redis, "--allow-guests").await;
    let guest = with(Login::GuestName("ann".into()));
    let bot = Bot::start(&[&open.url], guest.clone(), Grpc);
    let node = node_of(&bot.server(0).await);
    let id = bot.ask_text("about", &[]).await;
    fleet.nodes.iter_mut().find(|it| it.node_id() == node).unwrap().process.kill();
    bot.server(1).await;
    assert_eq!(bot.ask_text("about", &[]).await, id);
    let weak = open.join(pb::JoinRequest { guest_key: "short".into(), ..guest }).await;
    assert_eq!(weak.unwrap_err().message(), "a guest's key must be at least 16 bytes");
}

#[tokio::test]
async fn a_guest_never_gets_a_players_id_or_another_guests() {
    let fleet = Fleet::start(&[""]).await;
    let open = Fleet::gateway(&fleet.redis, "--allow-guests").await;
    let mut bots = vec![fleet.bot(login("ann")).await];
    bots.extend(
        [(); 2].map(|()| Bot::start(&[&open.url], with(Login::GuestName("ann".into())), Grpc)),
    );
    let mut ids = std::collections::BTreeSet::new();
    for bot in &bots {
        bot.server(0).await;
        ids.insert(bot.ask_text("about", &[]).await);
    }
    assert_eq!(ids.iter().filter(|id| id.starts_with("guest:")).count(), 2);
    assert_eq!(
        open.join(with(Login::GuestName("a\nb".into()))).await.unwrap_err().code(),
        Code::InvalidArgument
    );
}

#[tokio::test]
async fn a_forged_reused_expired_or_misdirected_ticket_is_refused() {
    let fleet = Fleet::start(&["", ""]).await;
    let (gateway, [home, other]) =
        (&fleet.gateways[0], [fleet.nodes[0].server().await, fleet.nodes[1].server().await]);
    let ticket = async |id| gateway.join(login_to(id, &home)).await.unwrap().ticket;
    let (used, misdirected, expired) = (ticket("a").await, ticket("b").await, ticket("c").await);
    let mut player = Raw::with_ticket(&gateway.url, Grpc, &used).await;
    player.until(|frame| frame.welcome).await;
    let assert_refused = async |url: &str, ticket: &str| {
        let mut raw = Raw::with_ticket(url, Grpc, ticket).await;
        assert_eq!(raw.goodbye().await.reason(), Reason::BadTicket);
        assert_eq!(raw.status().await, Code::Unauthenticated);
    };
    for ticket in [
        "",
        "nonsense",
        &format!("{home}.{}", "0".repeat(32)),
        &used,
        &misdirected.replace(&home, &other),
    ] {
        assert_refused(&gateway.url, ticket).await;
    }
    assert_refused(&fleet.nodes[1].url, &misdirected).await;
    until("the seats to free themselves", async || {
        gateway.servers().await.iter().all(|it| it.reserved == 0)
    })
    .await;
    assert_refused(&fleet.nodes[0].url, &expired).await;

    let guess = pb::Hello {
        protocol_version: 1,
        resume_token: format!("{home}.1.0"),
        ..Default::default()
    };
    assert_eq!(
        Raw::hello(&gateway.url, Grpc, guess).await.goodbye().await.reason(),
        Reason::BadTicket
    );
}

#[tokio::test]
async fn admin_calls_need_the_secret_and_are_not_on_players_ports() {
    let fleet = Fleet::start(&[""]).await;
    let channel = |url: &str| url.parse::<Url>().unwrap().channel().unwrap();
    let (gateway, node) = (&fleet.gateways[0], &fleet.nodes[0]);
    for (at_gateway, at_node, code) in [
        (&gateway.admin, &node.admin, Code::Unauthenticated),
        (&gateway.url, &node.url, Code::Unimplemented),
    ] {
        let listed = AdminClient::new(channel(at_gateway))
            .list_servers(pb::ListServersRequest::default())
            .await;
        let drained = NodeClient::new(channel(at_node)).drain(pb::DrainRequest::default()).await;
        assert_eq!((listed.unwrap_err().code(), drained.unwrap_err().code()), (code, code));
    }
    assert_eq!(node.get("/trunk").await.0, 401);
    assert_eq!(http().get(format!("{}/metrics", gateway.url)).send().await.unwrap().status(), 404);
}

#[tokio::test]
async fn browsers_join_and_list_with_json_and_each_address_has_a_rate() {
    let fleet = Fleet::start(&[""]).await;
    let flags = "--allow-guests --allow-origin HTTPS://Game.example:443/ --join-rate 1 --trusted-proxy 127.0.0.1";
    let gateway = Fleet::gateway(&fleet.redis, flags).await;
    let join = async |body: Value, origin: &str, client: &str| {
        let request = http()
            .post(format!("{}/v1/join", gateway.url))
            .header("content-type", "application/json");
        let response = request
            .header("origin", origin)
            .header("x-forwarded-for", client)
            .body(body.to_string())
            .send()
            .await
            .unwrap();
        let (status, is_allowed) = (
            response.status().as_u16(),
            response.headers().contains_key("access-control-allow-origin"),
        );
        (
            status,
            is_allowed,
            serde_json::from_str::<Value>(&response.text().await.unwrap()).unwrap(),
        )
    };
    let (status, is_allowed, seat) =
        join(json!({ "guestName": "ann" }), "https://game.example", "192.0.2.1").await;
    assert_eq!(
        (status, is_allowed, &seat["serverId"]),
        (200, true, &json!(fleet.nodes[0].server().await))
    );
    let (status, is_allowed, error) =
        join(json!({ "guestName": "ann", "place": "nope" }), "https://other.example", "192.0.2.1")
            .await;
    assert_eq!((status, is_allowed, &error["code"]), (404, false, &json!("NOT_FOUND")));
    let listing = http()
        .get(format!("{}/v1/servers?place=main", gateway.url))
        .send()
        .await
        .unwrap()
        .text()
        .await
        .unwrap();
    assert_eq!(serde_json::from_str::<Value>(&listing).unwrap()["servers"][0]["maxPlayers"], 50);

    let refused = async |client| {
        join(json!({}), "", client).await.2["message"] == "too many joins from this address"
    };
    until("the limit", async || refused("192.0.2.1").await).await;
    assert!(!refused("192.0.2.2").await);
}

#[tokio::test]
async fn every_connection_can_use_tls_and_redis_an_acl_user() {
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let folder = folder_with(&[
        ("cert.pem", &identity.cert.pem()),
        ("key.pem", &identity.signing_key.serialize_pem()),
    ]);
    let [cert, key] =
        ["cert.pem", "key.pem"].map(|name| folder.path().join(name).display().to_string());
    let [tls_port, direct] = [(); 2].map(|()| free_port());
    // The user is the one that the manual gives.
    let manual = include_str!("../../docs/broker.md")
        .lines()
        .find_map(|line| line.strip_prefix("ACL SETUSER "));
    let config = format!(
        "tls-port {tls_port}\ntls-cert-file {cert}\ntls-key-file {key}\ntls-auth-clients no\nuser default off\nuser {}",
        manual.unwrap()
    );
    let _redis = Redis::configured(free_port(), &config).await;
    let secure = |args: &str| {
        let mut command = outrigger(args);
        command
            .env("SSL_CERT_FILE", &cert)
            .env("OUTRIGGER_REDIS", format!("rediss://outrigger:PASSWORD@127.0.0.1:{tls_port}"));
        command.envs([("OUTRIGGER_TLS_CERT", &cert), ("OUTRIGGER_ADMIN_TLS_CERT", &cert)]);
        command.envs([("OUTRIGGER_TLS_KEY", &key), ("OUTRIGGER_ADMIN_TLS_KEY", &key)]);
        command
    };
    let gateway = Part::start(secure("gateway").env("OUTRIGGER_ALLOW_GUESTS", "1")).await;
    assert!(gateway.url.starts_with("https://") && gateway.admin.starts_with("https://"));
    let mut parts = Vec::new();
    for flags in
        [String::new(), format!("--listen {direct} --public-url https://127.0.0.1:{direct}")]
    {
        let node = Part::start(&mut secure(&format!(
            "node examples/arena --gateway {} {flags}",
            gateway.admin
        )))
        .await;
        let server = node.server().await;
        let list = format!("fleet --admin {} list", gateway.admin);
        until("the node to be listed", async || {
            Process::run(&mut secure(&list)).await.0.stdout().contains(&server)
        })
        .await;
        for transport in ["grpc", "websocket"] {
            let flags = format!(
                "--gateway {} --server {server} --name {transport} --transport {transport}",
                gateway.url
            );
            parts.push(Process::start(&mut secure(&format!("client {flags}"))));
            node.process.line(&format!("{transport} joined")).await;
        }
        parts.push(node.process);
    }
    parts[0].line("websocket on server").await;
    assert!(!gateway.process.stderr().contains("WARN") && !parts[2].stderr().contains("WARN"));
    let distrustful =
        Process::start(&mut outrigger(&format!("client --gateway {} --name eve", gateway.url)));
    distrustful.line("certificate").await;
}
