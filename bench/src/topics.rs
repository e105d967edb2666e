//! The workloads between nodes, beside Colyseus's RedisPresence and NATS.

use std::process::Command;
use std::time::{Duration, SystemTime};

use anyhow::{Result, ensure};
use outrigger_harness::{Process, free_port};
use serde_json::json;
use tokio::time::{Instant, sleep, sleep_until};

use crate::cost::{cpu_seconds, resident_bytes};
use crate::fleet::{self, Fleet, Servers};
use crate::{Method, compare, state};

#[derive(Clone, Copy, PartialEq)]
pub enum Carrier {
    Outrigger,
    RedisPresence,
    Nats,
}

#[derive(Clone, Copy)]
pub struct Traffic {
    pub nodes: u64,
    /// From each node.
    pub per_second: u64,
    pub topics: u64,
}

pub const STANDARD: Traffic = Traffic { nodes: 4, per_second: 1250, topics: 1 };

struct Run {
    /// The message server first, and the nodes last.
    servers: Servers,
    port: u16,
    nodes: usize,
    /// When publishing begins.
    start: Instant,
    /// How many messages each node should hear.
    due: u64,
}

impl Run {
    async fn start(
        workload: &str,
        carrier: Carrier,
        traffic: Traffic,
        seconds: u64,
    ) -> Result<Self> {
        let lead = Duration::from_secs(2) + Duration::from_millis(100) * traffic.nodes as u32;
        let (start, unix_start) = (Instant::now() + lead, SystemTime::UNIX_EPOCH.elapsed()? + lead);
        let (total, nodes) = (traffic.per_second * seconds, traffic.nodes as usize);
        let mut settings = json!({
            "workload": workload, "start": unix_start.as_secs_f64(), "total": total,
            "nodes": nodes, "perSecond": traffic.per_second, "topics": traffic.topics,
        });
        let due = total * traffic.nodes;
        if carrier == Carrier::Outrigger {
            let fleet = Fleet::start(fleet::game(&settings, 1)?, nodes, true).await?;
            let (port, servers) = (fleet.parts.redis.port, Servers::Outrigger(fleet.into()));
            return Ok(Self { servers, port, nodes, start, due });
        }
        let port = free_port()?;
        (settings["port"], settings["over"]) =
            (port.into(), if carrier == Carrier::Nats { "nats" } else { "redis" }.into());
        let mut processes = vec![message_server(carrier, port).await?];
        for _ in 0..nodes {
            let script = format!("{}/peers/{workload}.js", env!("CARGO_MANIFEST_DIR"));
            processes
                .push(Process::spawn(Command::new("node").arg(script).arg(settings.to_string()))?);
        }
        Ok(Self { servers: Servers::Peer(processes), port, nodes, start, due })
    }

    /// How many deliveries were lost, duplicated and reordered.
    async fn faults(&self) -> Result<[u64; 3]> {
        let mut faults = [0; 3];
        for node in self.servers.processes().into_iter().rev().take(self.nodes) {
            let [heard, duplicated, reordered] = fleet::tally(node).await?.map(|it| it as u64);
            faults = [faults[0] + self.due - heard, faults[1] + duplicated, faults[2] + reordered];
        }
        Ok(faults)
    }
}

async fn message_server(carrier: Carrier, port: u16) -> Result<Process> {
    let (program, flags): (_, &[&str]) = match carrier {
        Carrier::Nats => ("nats-server", &["-a", "127.0.0.1", "-p"]),
        _ => ("redis-server", &["--bind", "127.0.0.1", "--save", "", "--port"]),
    };
    Ok(Process::spawn_listening(Command::new(program).args(flags).arg(port.to_string()), port)
        .await?)
}

/// Microseconds of CPU for each publish, and the bytes of memory in use at the end.
pub async fn publish_cost(method: Method, carrier: Carrier, traffic: Traffic) -> Result<[f64; 2]> {
    let run =
        Run::start("topics", carrier, traffic, (method.warm_up + method.window).as_secs() + 1)
            .await?;
    sleep_until(run.start + method.warm_up).await;
    let before = cpu_seconds(run.servers.processes())?;
    sleep(method.window).await;
    let cpu = cpu_seconds(run.servers.processes())? - before;
    let resident = resident_bytes(run.servers.processes())?;
    let [lost, duplicated, reordered] = run.faults().await?;
    // No order is promised across topics.
    ensure!(
        lost + duplicated == 0 && (reordered == 0 || traffic.topics > 1),
        "not everything arrived as it should"
    );
    let publishes = (traffic.nodes * traffic.per_second) as f64 * method.window.as_secs_f64();
    Ok([1e6 * cpu / publishes, resident])
}

pub async fn steady(method: Method) -> Result<()> {
    let carriers = [Carrier::Outrigger, Carrier::RedisPresence, Carrier::Nats];
    let [[ours, _], [redis, _], [nats, _]] =
        method.figures(carriers, async |it| publish_cost(method, *it, STANDARD).await).await?;
    compare("topics, CPU a publish", "µs", &ours, ("RedisPresence", redis), None);
    compare("topics, CPU a publish", "µs", ours, ("NATS", nats), Some(0.5));
    Ok(())
}

/// One of two idle nodes publishes 20 times a second, and the other publishes an answer to each.
pub async fn ping(method: Method) -> Result<()> {
    let measure = async |carrier: &Carrier| {
        let traffic = Traffic { nodes: 2, per_second: 20, topics: 1 };
        let run = Run::start("ping", *carrier, traffic, method.window.as_secs()).await?;
        sleep_until(run.start + method.window).await;
        let mut figures = [0.0; 2];
        for node in run.servers.processes().into_iter().rev().take(2) {
            let [p50, p99] = fleet::tally(node).await?;
            figures = [figures[0] + p50, figures[1] + p99];
        }
        Ok(figures)
    };
    let [ours, nats] = method.figures([Carrier::Outrigger, Carrier::Nats], measure).await?;
    compare("topics, p50 round trip", "ms", &ours[0], ("NATS", &nats[0]), Some(2.0));
    compare("topics, p99 round trip", "ms", &ours[1], ("NATS", &nats[1]), Some(2.0));
    Ok(())
}

pub async fn outage() -> Result<()> {
    let mut results = Vec::new();
    for carrier in [Carrier::Outrigger, Carrier::RedisPresence, Carrier::Nats] {
        let mut run = Run::start("topics", carrier, STANDARD, 8).await?;
        sleep_until(run.start + Duration::from_secs(3)).await;
        let server = match &mut run.servers {
            Servers::Outrigger(fleet) => &mut fleet.parts.redis.process,
            Servers::Peer(processes) => &mut processes[0],
        };
        server.kill();
        sleep(Duration::from_secs(2)).await;
        *server = message_server(carrier, run.port).await?;
        results.push(run.faults().await?);
    }
    let show = |[lost, duplicated, reordered]: [u64; 3]| {
        format!("{lost} lost, {duplicated} duplicated, {reordered} reordered")
    };
    state("outage, of 160,000 deliveries", &show(results[0]), "none", results[0] == [0; 3]);
    println!(
        "| outage | | RedisPresence {} | | |\n| outage | | NATS {} | | |",
        show(results[1]),
        show(results[2])
    );
    Ok(())
}
