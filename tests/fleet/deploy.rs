//! What deployments rely on: `pack`, `probe`, and the metrics that the dashboard and the alerts name.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::harness::*;

#[tokio::test]
async fn a_packed_game_has_every_script_and_its_longest_grace() {
    let manifest = "[places.match]\nserver = 'server/é x'\ndrain_grace = '90s 1ms'";
    let game = folder_with(&[
        ("game.toml", manifest),
        ("server/é x.luau", "print('\u{7f}')"),
        (".env", ""),
    ]);
    let (process, code) = Process::run(outrigger("pack").arg(game.path())).await;
    let values: Value = serde_json::from_str(&process.stdout()).unwrap();
    assert_eq!((code, &values["game"]["drainSeconds"]), (0, &91.into()));
    let files = values["game"]["files"].as_object().unwrap().iter();
    let files = files
        .map(|(path, it)| (path.as_str(), BASE64_STANDARD.decode(it.as_str().unwrap()).unwrap()));
    assert_eq!(
        Vec::from_iter(files),
        [("game.toml", manifest.into()), ("server/é x.luau", "print('\u{7f}')".into())]
    );
}

#[tokio::test]
async fn a_game_that_is_broken_or_too_large_is_not_packed() {
    for (source, why) in
        [("if".to_owned(), "server/main.luau:1"), ("-".repeat(500_000), "set game.image")]
    {
        let game = folder_with(&[("server/main.luau", &source)]);
        let (process, code) = Process::run(outrigger("pack").arg(game.path())).await;
        assert!(code == 1 && process.stdout().is_empty() && process.stderr().contains(why));
    }
}

#[tokio::test]
async fn a_probe_passes_only_on_a_part_that_is_ready() {
    let (fleet, nowhere) = (Fleet::start(&[""]).await, format!("127.0.0.1:{}", free_port()));
    let probe = async |url: &str| Process::run(outrigger("probe").arg(url).env_clear()).await;
    until("the node to be ready", async || probe(&fleet.nodes[0].admin).await.1 == 0).await;
    let alone = format!("node {PROBE} --redis {} --gateway {nowhere}", fleet.redis.url());
    let alone = Part::start(&mut outrigger(&alone)).await;
    for (url, why) in [(&alone.admin, "is not ready"), (&nowhere, "cannot reach")] {
        let (process, code) = probe(url).await;
        assert!(code == 1 && process.stderr().contains(why), "{}", process.stderr());
    }
}

#[tokio::test]
async fn the_dashboard_and_the_alerts_name_only_what_is_exported_from_the_start() {
    let database = Database::sqlite().await;
    let fleet = Fleet::start(&[&database.flag()]).await;
    let exported =
        fleet.gateways[0].get("/metrics").await.1 + &fleet.nodes[0].get("/metrics").await.1;
    let alerts = include_str!("../../deploy/chart/files/alerts.yaml");
    let queries = format!("{alerts}{}", include_str!("../../deploy/chart/files/dashboard.json"));
    let words = |text: &str| {
        Vec::from_iter(text.split(|c: char| !c.is_alphanumeric() && c != '_').map(str::to_owned))
    };
    let metrics = words(&queries).into_iter().filter(|word| word.starts_with("outrigger_"));
    let label_values = alerts.split('"').skip(1).step_by(2).flat_map(words);
    let (used, exported) = (Vec::from_iter(metrics.chain(label_values)), words(&exported));
    assert!(used.len() > 20);
    assert_eq!(Vec::from_iter(used.iter().filter(|word| !exported.contains(word))), [""; 0]);
}

#[tokio::test]
async fn the_metrics_show_an_outage_of_redis_and_its_end() {
    let mut fleet = Fleet::start(&[""]).await;
    let gateway = &fleet.gateways[0];
    let state = async || {
        let down = gateway.metric("outrigger_topic_lanes_down").await;
        (down, gateway.metric("outrigger_topic_queued_bytes").await > 0.0)
    };
    fleet.redis.process.kill();
    let message =
        outrigger_proto::PublishRequest { topic: "news".into(), json: "1".into(), wait: false };
    gateway.admin().publish(message).await.unwrap();
    until("the outage to show", async || state().await == (1.0, true)).await;
    fleet.redis.restart().await;
    until("the outage to be over", async || state().await == (0.0, false)).await;
}
