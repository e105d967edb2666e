//! Redis as services and careful operators run it: with ACLs, TLS, passwords and forbidden commands.

use std::time::Duration;

use outrigger_broker::{Backend, Changes};

use super::super::harness::*;
use super::{Members, backend, pause};

/// The manual's line for a configuration file, for the fleet of these tests.
fn user_in_manual(start: &str) -> String {
    let line =
        include_str!("../../../docs/broker.md").lines().find_map(|it| it.strip_prefix(start));
    format!("user outrigger {}", line.unwrap().replace("default:", "test:"))
}

fn with_user(redis: &Redis) -> String {
    redis.url().replace("//", "//outrigger:PASSWORD@")
}

async fn assert_directory_works(backend: &Backend) {
    let (directory, minute) = (backend.directory(), Duration::from_secs(60));
    until("a note", async || directory.put_note("node", "here".into(), minute).await.is_ok()).await;
    let has_it = |note: &outrigger_broker::Note| (minute / 4..=minute).contains(&note.time_left);
    assert!(directory.notes(&[]).await.unwrap().iter().any(has_it));
    let changes =
        Changes { writer: "gateway".into(), number: 1, entry: "news".into(), ..Changes::default() };
    directory.write(&changes, minute).await.unwrap();
    assert!(
        directory
            .read("")
            .await
            .unwrap()
            .iter()
            .any(|it| it.content == outrigger_broker::FeedContent::Written("news".into()))
    );
}

#[tokio::test]
async fn the_manuals_user_carries_topics_without_info_or_time_and_cannot_touch_other_keys() {
    let redis = Redis::configured(free_port(), &user_in_manual("ACL SETUSER outrigger ")).await;
    let url = with_user(&redis);
    Members::on(&[&*url; 2]).survive(redis.run("FLUSHALL")).await;
    assert_directory_works(&backend(&url)).await;
    assert_eq!(redis.ask::<Vec<redis::Value>>("ACL LOG").await, []);
    for command in [
        "INFO",
        "TIME",
        "FLUSHALL",
        "FLUSHDB",
        "SWAPDB 0 1",
        "KEYS *",
        "SCAN 0",
        "RANDOMKEY",
        "DEL theirs",
        "SCRIPT FLUSH",
        "FUNCTION FLUSH",
        "CLIENT PAUSE 1",
        "CLIENT KILL ID 1",
    ] {
        let answer: String = redis.ask(&format!("ACL DRYRUN outrigger {command}")).await;
        assert!(answer.contains("no permissions"), "{command}: {answer}");
    }
}

#[tokio::test]
async fn a_redis_that_refuses_topics_fails_readiness_with_the_reason_until_it_takes_them() {
    let mut fleet = Fleet::start(&[]).await;
    for (denied, allowed, reason) in [
        ("-pexpiretime", "+pexpiretime", "can't run this command"),
        ("-xadd", "+xadd", "can't run this command"),
        ("resetchannels", "allchannels", "channel"),
    ] {
        fleet.redis.run(&format!("ACL SETUSER default {denied}")).await;
        fleet.redis.run("FLUSHALL").await;
        let (node, gateway) =
            (fleet.start_node(PROBE, "").await, Fleet::gateway(&fleet.redis, "").await);
        for part in [&node, &gateway] {
            let is_refused = async || matches!(part.get("/readyz").await, (503, why) if why.contains("Redis at") && why.contains(reason));
            until(reason, is_refused).await;
        }
        fleet.redis.run(&format!("ACL SETUSER default {allowed}")).await;
        for part in [&node, &gateway] {
            until("readiness", async || part.get("/readyz").await.0 == 200).await;
        }
        fleet.push(node);
    }
}

#[tokio::test]
async fn each_cause_in_an_outage_is_logged_and_a_part_that_has_worked_stays_ready() {
    let mut fleet = Fleet::start(&[""]).await;
    fleet.redis.process.kill();
    fleet.nodes[0].process.line("is unavailable").await;
    fleet.redis = Redis::configured(fleet.redis.port, "min-replicas-to-write 1").await;
    fleet.nodes[0].process.line("NOREPLICAS").await;
    pause(1500).await;
    assert_eq!(fleet.gateways[0].get("/readyz").await.0, 200);
}

#[tokio::test]
async fn a_sentinel_may_have_a_password_or_a_user_of_its_own() {
    let primary = Redis::configured(free_port(), "requirepass data").await;
    let monitor = format!(
        "sentinel monitor games 127.0.0.1 {} 1\nsentinel auth-pass games data",
        primary.port
    );
    for (config, query) in [
        ("requirepass \"w@tch+\"".to_owned(), "sentinel_password=w%40tch+"),
        (
            format!("user default off\n{}", user_in_manual("user outrigger ")),
            "sentinel_username=outrigger&sentinel_password=PASSWORD",
        ),
    ] {
        let sentinel = Redis::configured(free_port(), &format!("{config}\n{monitor}")).await;
        let url = format!("redis+sentinel://:data@127.0.0.1:{}/games", sentinel.port);
        Members::on(&[&*format!("{url}?{query}"); 2]).survive(async {}).await;
        let without = backend(&url);
        until("a refusal", async || {
            without.ready().is_err_and(|why| why.to_string().contains("NOAUTH"))
        })
        .await;
    }
}

#[tokio::test]
async fn a_tls_cluster_that_announces_addresses_is_checked_against_the_name_in_the_url() {
    let identity = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
    let folder = folder_with(&[
        ("cert.pem", &identity.cert.pem()),
        ("key.pem", &identity.signing_key.serialize_pem()),
    ]);
    let [cert, key] =
        ["cert.pem", "key.pem"].map(|name| folder.path().join(name).display().to_string());
    let ports = std::cell::RefCell::new(Vec::new());
    let tls = || {
        let port = free_port();
        ports.borrow_mut().push(port);
        format!(
            "tls-port {port}\ntls-cert-file {cert}\ntls-key-file {key}\ntls-ca-cert-file {cert}\ntls-auth-clients no\ntls-cluster yes\ntls-replication yes"
        )
    };
    let (_cluster, port) = (Cluster::configured(tls).await, ports.borrow()[0]);
    let gateway = async |host: &str| {
        Part::start(
            outrigger(&format!("gateway --redis rediss+cluster://{host}:{port}"))
                .env("SSL_CERT_FILE", &cert),
        )
        .await
    };
    let (named, unnamed) = (gateway("localhost").await, gateway("127.0.0.1").await);
    for topic in super::TOPICS {
        named
            .admin()
            .publish(outrigger_proto::PublishRequest {
                topic: topic.into(),
                json: "1".into(),
                wait: false,
            })
            .await
            .unwrap();
    }
    until("every lane to work", async || named.metric("outrigger_topic_queued_bytes").await == 0.0)
        .await;
    until("readiness", async || named.get("/readyz").await.0 == 200).await;
    until(
        "the reason",
        async || matches!(unnamed.get("/readyz").await, (503, why) if why.contains("certificate")),
    )
    .await;
}

#[tokio::test]
async fn every_primary_of_a_cluster_is_tried_and_unsubscribing_there_costs_no_connection() {
    let cluster = Cluster::start().await;
    cluster.0[2].run("ACL SETUSER default -xadd").await;
    let backend = backend(&cluster.url());
    until("a refusal", async || {
        backend.ready().is_err_and(|why| why.to_string().contains("can't run"))
    })
    .await;
    cluster.0[2].run("ACL SETUSER default +xadd").await;
    // The trial ends by unsubscribing.
    until("every lane to pass", async || backend.ready().is_ok()).await;
}

#[tokio::test]
async fn a_node_that_has_never_reached_redis_is_not_ready() {
    let fleet = Fleet::start(&[]).await;
    let node = fleet.start_node(PROBE, &format!("--redis redis://127.0.0.1:{}", free_port())).await;
    until(
        "the reason",
        async || matches!(node.get("/readyz").await, (503, why) if why.contains("refused")),
    )
    .await;
}

#[tokio::test]
async fn the_directory_works_while_its_slot_migrates() {
    let cluster = Cluster::start().await;
    let backend = backend(&cluster.url());
    let members = Members::new([backend.clone()]);
    members.survive(assert_directory_works(&backend)).await;
    let slot = cluster.0[0].ask("CLUSTER KEYSLOT test:{10}:feed").await;
    let midway = async {
        let has_moved = async || cluster.0[1].ask::<bool>("EXISTS test:{102}:spare0:epoch").await;
        until("the lane to move aside", has_moved).await;
        assert_directory_works(&backend).await;
    };
    cluster.move_slot(slot, 0, 1, midway).await;
}
