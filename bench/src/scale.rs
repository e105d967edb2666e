//! The workloads with no peer: many players, instances, servers and joins, and a long run.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures_util::future::try_join_all;
use outrigger_client::Event;
use outrigger_transport::Protocol::WebSocket;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::clients::{self, Clients, Server};
use crate::cost::resident_bytes;
use crate::fleet::{self, Fleet, Servers};
use crate::peers::{self, Contender::Direct};
use crate::{Method, compare, state};

pub const MIB: f64 = (1 << 20) as f64;

pub fn moving(parts: u64, moving: u64) -> Value {
    json!({ "workload": "replication", "parts": parts, "moving": moving })
}

pub async fn crowd(method: Method) -> Result<()> {
    let game = fleet::game(&json!({ "workload": "calls" }), 500)?;
    let saved = game.path().join("figures.json");
    let mut load = tokio::process::Command::new(fleet::program()?);
    load.args(["load", "--nodes=4", "--bots=2000", "--direct", "--spawn"])
        .arg(game.path())
        .arg("--json")
        .arg(&saved);
    load.args([
        format!("--ramp={:?}", method.warm_up),
        format!("--for={:?}", method.warm_up + 2 * method.window),
    ]);
    load.output().await?;
    let figures: Value = serde_json::from_slice(&std::fs::read(saved)?)?;
    let ticks = figures["tickMs"].as_object().context("no tick times")?.values();
    let p99 = ticks.filter_map(|node| node["p99"].as_f64()).fold(0.0, f64::max);
    let is_whole = figures["passed"] == true
        && figures["clientScriptErrors"] == 0
        && figures["joinMs"]["count"] == 2000;
    let is_whole = is_whole && figures["rejoins"] == 0 && figures["failures"] == json!({});
    let ours = format!(
        "p99 tick {p99:.1} ms, {}",
        if is_whole { "nothing lost" } else { "something lost" }
    );
    state("2,000 bots on 4 nodes", &ours, "under 25 ms", p99 < 25.0 && is_whole);
    Ok(())
}

/// The clients are light ones, which run no scripts.
pub async fn throng(method: Method) -> Result<()> {
    const PLAYERS: usize = 10_000;
    for (path, is_direct) in [("relayed", false), ("direct", true)] {
        let fleet =
            Fleet::start(fleet::game(&json!({ "workload": "calls" }), 250)?, 2, is_direct).await?;
        let server = Server::Outrigger { port: fleet.gateway_port, protocol: WebSocket };
        let mut clients = Clients::join(server, PLAYERS, Some(Duration::from_secs(1))).await?;
        sleep(method.warm_up).await;
        let read = async || {
            let (quick, all) = fleet.ticks_within("0.025").await?;
            anyhow::Ok((quick, all, Instant::now()))
        };
        let before = read().await?;
        *clients.counts.lock() = Default::default();
        sleep(2 * method.window).await;
        let mut counts = clients.counts.lock().clone();
        let after = read().await?;
        clients.check()?;
        let quick = (after.0 - before.0) / (after.1 - before.1);
        let rate = counts.messages as f64 / (after.2 - before.2).as_secs_f64();
        counts.round_trips.sort_unstable();
        let p99 = counts.round_trips[counts.round_trips.len() * 99 / 100];
        let ours = format!(
            "{:.2}% of ticks under 25 ms; {rate:.0} answers a second, none missing, p99 {p99:.1?}",
            100.0 * quick
        );
        state(
            &format!("10,000 players, {path}"),
            &ours,
            "99%",
            quick >= 0.99 && rate > 0.98 * PLAYERS as f64,
        );
    }
    Ok(())
}

pub async fn world(method: Method) -> Result<()> {
    const CLIENTS: usize = 20;
    let cost = async |parts: &u64| {
        Ok([peers::measure(method, Direct(WebSocket), &moving(*parts, 100), CLIENTS)
            .await?
            .tick_cost(CLIENTS)])
    };
    let [[large], [small]] = method.medians([100_000, 1000], cost).await?;
    compare("100,000 instances, CPU a tick", "ms", large, ("1,000 instances", small), Some(1.2));

    let (Servers::Outrigger(fleet), server) =
        peers::start(Direct(WebSocket), moving(100_000, 100), CLIENTS).await?
    else {
        bail!("no fleet")
    };
    let slower_than =
        async |seconds: &str| fleet.ticks_within(seconds).await.map(|(within, all)| all - within);
    let before = slower_than("0.05").await?;
    for _ in 0..10 {
        Clients::join(server, 1, None).await?;
    }
    let missed = slower_than("0.05").await? - before;
    state(
        "100,000 instances, ten joins",
        &format!("{missed} ticks over 50 ms"),
        "none",
        missed <= 0.0,
    );
    Ok(())
}

pub async fn servers(method: Method) -> Result<()> {
    let (Servers::Outrigger(fleet), server) =
        peers::start(Direct(WebSocket), json!({ "workload": "calls" }), 4).await?
    else {
        bail!("no fleet")
    };
    let before = resident_bytes([&fleet.parts.nodes[0].process])?;
    let mut clients = Clients::join(server, 800, None).await?;
    sleep(method.warm_up).await;
    clients.check()?;
    let servers = fleet.metric("outrigger_servers").await?;
    let each = (resident_bytes([&fleet.parts.nodes[0].process])? - before) / MIB / (servers - 1.0);
    state(
        &format!("{servers} servers of 4 players on a node"),
        &format!("{each:.2} MiB each"),
        "2 MiB",
        each <= 2.0 && servers >= 200.0,
    );
    Ok(())
}

/// Has `at_once` clients join, play for `stay` and leave, over and over. Returns how many joined.
async fn churn(port: u16, at_once: usize, stay: Duration, until: Instant) -> Result<f64> {
    let clients = (0..at_once).map(async |_| {
        let mut joins = 0.0;
        while Instant::now() < until {
            let mut connection = clients::guest(port, WebSocket)?;
            let Some(Event::Tick(_)) = connection.next().await else {
                bail!("no welcome: {:?}", connection.close().await)
            };
            let _ =
                tokio::time::timeout(stay, async { while connection.next().await.is_some() {} })
                    .await;
            connection.close().await?;
            joins += 1.0;
        }
        Ok(joins)
    });
    Ok(try_join_all(clients).await?.into_iter().sum())
}

pub async fn joins(method: Method) -> Result<()> {
    let rate = async |_: &()| {
        let fleet =
            Fleet::start(fleet::game(&json!({ "workload": "calls" }), 100)?, 1, true).await?;
        let (started, span) = (Instant::now(), method.window / 2);
        Ok([churn(fleet.gateway_port, 200, Duration::ZERO, started + span).await?
            / started.elapsed().as_secs_f64()])
    };
    let [[rate]] = method.medians([()], rate).await?;
    state(
        "joins through one gateway, up to the welcome",
        &format!("{rate:.0} a second"),
        "1,000",
        rate >= 1000.0,
    );
    Ok(())
}

pub async fn soak(method: Method) -> Result<()> {
    let fleet = Fleet::start(fleet::game(&moving(1000, 100), 100)?, 2, false).await?;
    let (fifth, started) = (method.window * 12, Instant::now());
    let watch = async {
        sleep(fifth).await;
        let warm = resident_bytes(fleet.processes())?;
        sleep(4 * fifth).await;
        anyhow::Ok((warm / MIB, resident_bytes(fleet.processes())? / MIB))
    };
    let (joins, (warm, end)) = tokio::try_join!(
        churn(fleet.gateway_port, 100, Duration::from_secs(2), started + 5 * fifth),
        watch
    )?;
    let what = format!("memory after {} s and {joins} joins", (5 * fifth).as_secs());
    compare(&what, "MiB", end, (&format!("after {} s", fifth.as_secs()), warm), Some(1.1));
    Ok(())
}
