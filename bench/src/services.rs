//! Services and requests, on two nodes with PostgreSQL, which syncs each commit to the disk.

use std::time::{Duration, SystemTime};

use anyhow::{Result, ensure};
use outrigger_harness::Postgres;
use serde_json::{Value, json};

use crate::cost::resident_bytes;
use crate::fleet::{self, Fleet};
use crate::{Method, compare, state};

/// On each of the two servers.
const CALLERS: u32 = 100;
const CROWD: u32 = 100_000;

struct Run {
    fleet: Fleet,
    /// What each server has printed.
    tallies: Vec<[f64; 3]>,
    _postgres: Postgres,
}

pub async fn all(method: Method) -> Result<()> {
    let rate = async |keys: &u32| {
        let settings = json!({ "measure": "throughput", "keys": keys, "callers": CALLERS });
        let tallies = run(method, settings, 2).await?.tallies;
        let sum = |index: usize| tallies.iter().map(|it| it[index]).sum::<f64>();
        ensure!(
            tallies.iter().all(|it| it[2] == sum(1)),
            "the keys' counts are not those of the calls"
        );
        Ok([sum(0)])
    };
    let [[many], [one]] = method.medians([1000, 1], rate).await?;
    state(
        "changing calls over 1,000 keys",
        &format!("{many:.0} a second"),
        "5,000",
        many >= 5000.0,
    );
    state("changing calls on one key", &format!("{one:.0} a second"), "2,000", one >= 2000.0);

    let times = async |(): &()| {
        let Run { tallies, .. } = run(method, json!({ "measure": "latency" }), 2).await?;
        Ok([0, 1, 2].map(|index| tallies.iter().map(|it| it[index]).sum::<f64>()))
    };
    let [[topic, request, reading]] = method.figures([()], times).await?;
    compare("a request, p50", "ms", request, ("a topic's round trip", &topic), Some(1.5));
    compare("a reading call, p50", "ms", reading, ("a topic's round trip", topic), Some(1.5));

    let Run { fleet, .. } = &run(method, json!({ "measure": "crowd", "keys": CROWD }), 1).await?;
    tokio::time::sleep(Duration::from_millis(200)).await;
    let (keys, bytes) = (
        fleet.metric("outrigger_service_keys").await?,
        resident_bytes([&fleet.parts.nodes[0].process])?,
    );
    let ours = format!("{keys} awake, in a process of {:.0} MiB", bytes / f64::from(1 << 20));
    state("small keys on one node", &ours, "100,000", keys >= CROWD.into());
    Ok(())
}

async fn run(method: Method, mut settings: Value, nodes: usize) -> Result<Run> {
    let postgres = Postgres::launch().await?;
    let start = SystemTime::UNIX_EPOCH.elapsed()? + Duration::from_secs(3);
    (settings["workload"], settings["start"]) = ("services".into(), start.as_secs_f64().into());
    (settings["warmUp"], settings["window"]) =
        (method.warm_up.as_secs().into(), method.window.as_secs().into());
    let game = fleet::game(&settings, 1)?;
    std::os::unix::fs::symlink(
        concat!(env!("CARGO_MANIFEST_DIR"), "/game/services"),
        game.path().join("services"),
    )?;
    let fleet =
        Fleet::with_node_flags(game, nodes, false, &[&format!("--store={}", postgres.url())])
            .await?;
    let mut tallies = Vec::new();
    for node in &fleet.parts.nodes {
        tallies.push(fleet::tally(&node.process).await?);
    }
    Ok(Run { fleet, tallies, _postgres: postgres })
}
