//! Staff keys: what each role may do, the log, revoking, and changing the fleet's secret.

use std::collections::{BTreeMap, BTreeSet};

use outrigger_proto::{self as pb, goodbye::Reason};
use outrigger_transport::{Protocol, Secret, Url};
use tonic::Code;

use super::harness::*;

/// Who may make each call besides the fleet's secret: `v`iew, `s`upport, `b`ackend and `o`perate.
const RULES: &str = "
    vso  Admin/ListServers Admin/ListPlayers Admin/ListVersions Admin/FindPlayer Admin/Profile
    so   Admin/Kick Admin/LookUp Admin/ListServices Admin/ReadService Admin/ListBoards
    sbo  Admin/ReadStore Admin/ReadBoard
    bo   Admin/CallService Admin/Request Admin/Publish Admin/SendMail
    o    Admin/Drain Admin/Promote Admin/Withdraw Admin/RemoveScore Admin/Subscribe Admin/Inspect
    -    Admin/Revoke Membership/Register Membership/Arrive Membership/Transfer Membership/Open
    -    Membership/Start Membership/Locate
    sbo  readStore readBoard
    bo   callService requestOfServer requestOfPlayer publish sendMail
    vso  /fleet /profile /queues
    so   /browse /kick /look-up /services /read /boards /scores
    o    /drain /publish /call /remove-score";

/// With no service, `/services` gives only their names, which any key may see.
const BODY: &str = r#"{ "service": "till" }"#;

fn methods(service: &str, proto: &str) -> Vec<String> {
    let body =
        proto.split(&format!("service {service} {{")).nth(1).unwrap().split("\n}").next().unwrap();
    let names = body.lines().filter_map(|line| line.trim().strip_prefix("rpc ")?.split('(').next());
    names.map(|name| format!("{service}/{name}")).collect()
}

/// Makes a gRPC call with an empty message.
async fn grpc(part: &Part, token: &str, method: &str) -> Code {
    let channel = part.admin.parse::<Url>().unwrap().channel().unwrap();
    let mut client = tonic::client::Grpc::new(token.parse::<Secret>().unwrap().authorize(channel));
    client.ready().await.unwrap();
    let (path, codec) =
        (format!("/outrigger.v1.{method}"), tonic_prost::ProstCodec::<(), ()>::default());
    let called = client.unary(tonic::Request::new(()), path.parse().unwrap(), codec).await;
    called.map_or_else(|status| status.code(), |_| Code::Ok)
}

#[tokio::test]
async fn every_admin_call_is_tried_with_every_role() {
    let (database, mut fleet) = (Database::sqlite().await, Fleet::start(&[]).await);
    fleet.add_node_of(OFFICE, &database.flag()).await;
    let (gateway, node_proto) =
        (&fleet.gateways[0], include_str!("../../proto/outrigger/v1/node.proto"));

    // The calls are found in the sources, so that a new one fails this until it has a rule.
    let mut calls = BTreeMap::new();
    let admin = methods("Admin", include_str!("../../proto/outrigger/v1/admin.proto"));
    calls.extend(admin.into_iter().chain(methods("Membership", node_proto)).map(|it| (it, None)));
    let openapi: serde_json::Value =
        serde_json::from_str(&gateway.get("/v1/openapi.json").await.1).unwrap();
    for (path, operations) in openapi["paths"].as_object().unwrap() {
        for (method, it) in operations.as_object().unwrap() {
            let call = format!("{} {}", method.to_uppercase(), path.replace(['{', '}'], ""));
            calls.insert(it["operationId"].as_str().unwrap().to_owned(), Some(call));
        }
    }
    let console = include_str!("../../gateway/src/console/mod.rs")
        .lines()
        .filter(|it| it.contains(", post("));
    let paths = console.map(|line| line.split('"').nth(1).unwrap());
    calls.extend(paths.map(|path| (path.to_owned(), Some(format!("POST /console/api{path}")))));
    let rules = BTreeMap::from_iter(RULES.lines().skip(1).flat_map(|line| {
        let mut words = line.split_whitespace();
        let roles = words.next().unwrap();
        words.map(move |call| (call.to_owned(), roles))
    }));
    assert_eq!(Vec::from_iter(calls.keys()), Vec::from_iter(rules.keys()));

    let foreign = run_as("the secret of another fleet", "key eve --role operate").await.unwrap();
    let mut callers = vec![("secret", SECRET.to_owned()), ("nobody", foreign)];
    for role in ["view", "support", "backend", "operate"] {
        callers.push((role, key(&format!("a-{role}"), role).await));
    }
    for (role, token) in &callers {
        let mut refusals = 0;
        for (name, call) in &calls {
            let code = match call {
                None => grpc(gateway, token, name).await,
                Some(call) => match &*Backend::new(gateway, token).send(call, BODY).await {
                    "404 " | "405 " => Code::Unimplemented,
                    answer if answer.contains("no such call") => Code::Unimplemented,
                    answer if answer.starts_with("401 ") => Code::Unauthenticated,
                    answer if answer.starts_with("403 ") => Code::PermissionDenied,
                    _ => Code::Ok,
                },
            };
            let is_refusal = [Code::Unimplemented, Code::Unauthenticated, Code::PermissionDenied]
                .contains(&code);
            let expected = match *role {
                "nobody" => Some(Code::Unauthenticated),
                _ if *role == "secret" || rules[name].contains(&role[..1]) => None,
                _ => Some(Code::PermissionDenied),
            };
            assert_eq!(is_refusal.then_some(code), expected, "{role} at {name}");
            refusals += usize::from(code == Code::PermissionDenied);
        }
        let line = format!("a call is refused key=\"a-{role}\"");
        until("each refusal to be logged", async || {
            gateway.process.stderr().matches(&line).count() == refusals
        })
        .await;
        for method in methods("Node", node_proto).iter().filter(|_| *role != "secret") {
            assert_eq!(grpc(&fleet.nodes[0], token, method).await, Code::Unauthenticated);
        }
    }

    let log = gateway.process.stderr();
    let made = log.lines().filter_map(|it| {
        it.split("a call is made key=\"a-operate\" call=\"").nth(1)?.split('"').next()
    });
    let logged = "call_service drain inspect kick list_services look_up promote publish read_board read_service read_store remove_score request send_mail subscribe withdraw";
    assert_eq!(BTreeSet::from_iter(made), logged.split(' ').collect());
    assert!(callers.iter().all(|(_, token)| !log.contains(token)));

    let operator = &callers[5].1;
    for command in [
        "key eve --role view",
        &format!("node {OFFICE} --redis redis://127.0.0.1:1 --gateway {}", gateway.admin),
    ] {
        assert!(run_as(operator, command).await.unwrap_err().contains("not a staff key"));
    }
    assert!(run_as(SECRET, "key a/b --role view").await.unwrap_err().contains("a key's name is"));
}

/// The error with which a gateway turns a key away, or nothing.
async fn refusal(gateway: &Part, key: &str) -> String {
    run_as(key, &format!("fleet --admin {} list", gateway.admin)).await.err().unwrap_or_default()
}

async fn revoke(gateway: &Part, name: &str) -> Result<String, String> {
    run_as(SECRET, &format!("fleet --admin {} revoke {name}", gateway.admin)).await
}

async fn kill_and_restart_gateways(fleet: &mut Fleet) {
    fleet.gateways.iter_mut().for_each(|it| it.process.kill());
    fleet.redis.restart().await;
    for index in 0..2 {
        fleet.gateways[index] = fleet.launch_gateway(index).await.unwrap();
    }
}

async fn a_revoked_key_stays_revoked_whatever_restarts(database: Option<Database>) {
    let (flags, mut fleet) =
        (database.as_ref().map(Database::flag).unwrap_or_default(), Fleet::start(&[]).await);
    fleet.add_node(&flags).await;
    let (ann, bob) = (key("ann", "operate").await, key("bob", "view").await);
    let mut tail = Process::start(
        outrigger(&format!("fleet --admin {} tail news", fleet.gateways[1].admin))
            .env("OUTRIGGER_SECRET", &ann),
    );
    tail.line("listening").await;
    assert_eq!(revoke(&fleet.gateways[0], "ann").await.unwrap(), "revoked every key named \"ann\"");
    assert!(refusal(&fleet.gateways[0], &ann).await.contains("the key ann has been revoked"));
    assert_eq!(tail.exit_code().await, 1);
    assert!(tail.stderr().contains("revoked"), "{}", tail.stderr());
    assert_eq!(refusal(&fleet.gateways[1], &key("ann", "view").await).await, "");

    kill_and_restart_gateways(&mut fleet).await;
    assert_ne!(refusal(&fleet.gateways[1], &ann).await, "");
    until("a good key to pass", async || refusal(&fleet.gateways[1], &bob).await.is_empty()).await;
    assert!(refusal(&fleet.gateways[1], &ann).await.contains("revoked"));

    fleet.nodes.remove(0).process.kill();
    kill_and_restart_gateways(&mut fleet).await;
    assert!(refusal(&fleet.gateways[0], &ann).await.contains("no key can be checked"));
    fleet.add_node(&flags).await;
    let (of_ann, of_bob) =
        if database.is_some() { ("revoked", "") } else { ("no --store", "no --store") };
    until("a verdict", async || refusal(&fleet.gateways[0], &ann).await.contains(of_ann)).await;
    let verdict = refusal(&fleet.gateways[0], &bob).await;
    assert!(verdict.contains(of_bob) && verdict.is_empty() == of_bob.is_empty(), "{verdict}");
}

#[tokio::test]
async fn revoking_on_sqlite() {
    a_revoked_key_stays_revoked_whatever_restarts(Some(Database::sqlite().await)).await;
}

#[tokio::test]
async fn revoking_on_postgres() {
    a_revoked_key_stays_revoked_whatever_restarts(Some(Database::postgres().await)).await;
}

#[tokio::test]
async fn revoking_fails_while_only_a_node_with_no_store_is_left() {
    let (database, mut fleet) = (Database::sqlite().await, Fleet::start(&[]).await);
    fleet.add_node(&database.flag()).await;
    revoke(&fleet.gateways[0], "ann").await.unwrap();
    fleet.nodes.remove(0).process.kill();
    fleet.add_node("").await;
    assert!(revoke(&fleet.gateways[0], "bob").await.unwrap_err().contains("no node has saved"));
}

#[tokio::test]
async fn revoking_with_no_store() {
    a_revoked_key_stays_revoked_whatever_restarts(None).await;
}

#[tokio::test]
async fn keys_expire_and_are_checked_and_revoked_while_the_database_is_away() {
    let (mut postgres, mut fleet) = (Postgres::start().await, Fleet::start(&[]).await);
    fleet.add_node(&format!("--store {}", postgres.url())).await;
    let (gateway, ann) = (&fleet.gateways[0], key("ann", "view").await);
    let brief = run_as(SECRET, "key bob --role view --ttl 1ms").await.unwrap();
    assert!(refusal(gateway, &brief).await.contains("the key bob has expired"));
    postgres.crash().await;
    assert_eq!(refusal(gateway, &ann).await, "");
    assert!(revoke(gateway, "ann").await.unwrap_err().contains("no node has saved that yet"));
    assert!(refusal(&fleet.gateways[1], &ann).await.contains("revoked"));
    postgres.relaunch().await.unwrap();
    until("it to be saved", async || revoke(gateway, "bob").await.is_ok()).await;
    assert_eq!(postgres.sql("SELECT count(*) FROM outrigger_revocations").await, "2");
}

#[tokio::test]
async fn a_node_that_slept_through_a_revocation_does_not_bring_the_key_back() {
    let (database, mut fleet) = (Database::postgres().await, Fleet::start(&[]).await);
    fleet.add_node(&database.flag()).await;
    fleet.add_node(&database.flag()).await;
    let ann = key("ann", "view").await;
    assert_eq!(refusal(&fleet.gateways[0], &ann).await, "");
    fleet.nodes[1].process.signal("STOP");
    until("it to be unlisted", async || fleet.gateways[0].servers().await.len() == 1).await;
    revoke(&fleet.gateways[0], "ann").await.unwrap();
    fleet.nodes[0].process.kill();
    kill_and_restart_gateways(&mut fleet).await;
    fleet.nodes[1].process.signal("CONT");
    let verdict = async || {
        Some(refusal(&fleet.gateways[0], &ann).await).filter(|it| !it.contains("no key can be"))
    };
    assert!(eventually("a verdict", verdict).await.contains("revoked"));
}

#[tokio::test]
async fn the_secret_is_changed_in_three_rounds_with_nobody_disconnected() {
    const NEW: &str = "the next secret of the test fleet";
    let (redis, database) = (Redis::start().await, Database::sqlite().await);
    let ports = [(); 2].map(|()| [free_port(), free_port()]);
    let start = async |args: String, [own, other]: [&str; 2]| {
        let mut command = outrigger(&format!("{args} --redis {}", redis.url()));
        let part = Part::start(
            command.envs([("OUTRIGGER_SECRET", own), ("OUTRIGGER_OTHER_SECRET", other)]),
        )
        .await;
        part.wait_until_ready().await.unwrap();
        part
    };
    let gateway = |[listen, admin]: [u16; 2]| {
        format!("gateway --auth-secret {AUTH_SECRET} --listen {listen} --admin {admin}")
    };
    let node = || {
        format!(
            "node {PROBE} {} --gateway 127.0.0.1:{},127.0.0.1:{}",
            database.flag(),
            ports[0][1],
            ports[1][1]
        )
    };
    let mut gateways = [
        start(gateway(ports[0]), [SECRET, ""]).await,
        start(gateway(ports[1]), [SECRET, ""]).await,
    ];
    let mut running = start(node(), [SECRET, ""]).await;
    let ann = Bot::start(&[&gateways[0].url, &gateways[1].url], login("ann"), Protocol::WebSocket);
    ann.server(0).await;
    let keys = [key("old", "view").await, run_as(NEW, "key new --role view").await.unwrap()];

    for (round, secrets) in (1..).zip([[SECRET, NEW], [NEW, SECRET], [NEW, ""]]) {
        for (index, it) in gateways.iter_mut().enumerate() {
            it.process.signal("TERM");
            it.process.exit_code().await;
            *it = start(gateway(ports[index]), secrets).await;
            ann.ask("tick", &[]).await.unwrap();
        }
        let mut old = std::mem::replace(&mut running, start(node(), secrets).await);
        old.process.signal("TERM");
        assert_eq!(old.process.exit_code().await, 0);
        assert_eq!(ann.server(round).await, running.server().await);
        for (token, works) in
            [(SECRET, round < 3), (&keys[0], round < 3), (NEW, true), (&keys[1], true)]
        {
            assert_eq!(refusal(&gateways[0], token).await.is_empty(), works, "round {round}");
        }
    }
    let reasons =
        Vec::from_iter(ann.seen().left.iter().map(|it| it.as_ref().map(pb::Goodbye::reason)));
    assert_eq!(reasons, [Some(Reason::Transferred); 3]);
}
