//! The workloads with players, beside Colyseus.

use std::process::Command;

use anyhow::{Result, ensure};
use outrigger_harness::{Process, free_port};
use outrigger_transport::Protocol::{self, Grpc, WebSocket};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::clients::{Clients, Server, TICK};
use crate::cost::{cpu_seconds, resident_bytes};
use crate::fleet::{self, Fleet, Servers};
use crate::{Figure, Method, compare, floors};

const CLIENTS: usize = 200;
const TICKS_A_SECOND: f64 = 20.0;

#[derive(Clone, Copy)]
pub enum Contender {
    Direct(Protocol),
    Relayed,
    Colyseus(Engine),
    /// Colyseus, with each tick's messages in one array.
    ColyseusArray(Engine),
}

#[derive(Clone, Copy)]
pub enum Engine {
    Node,
    Bun,
}
use Contender::*;
use Engine::*;

/// What a window cost, and what it delivered.
pub struct Window {
    cpu_seconds: f64,
    /// At its end.
    pub resident_bytes: f64,
    bytes: f64,
    updates: f64,
    messages: f64,
    /// Of the calls' round trips, in milliseconds.
    p50: f64,
    p99: f64,
}

impl Window {
    /// Milliseconds of CPU for each tick.
    pub fn tick_cost(&self, clients: usize) -> f64 {
        1e3 * self.cpu_seconds / (self.updates / clients as f64)
    }

    pub fn update_bytes(&self) -> f64 {
        self.bytes / self.updates
    }

    /// Microseconds of CPU for each message.
    pub fn message_cost(&self) -> f64 {
        1e6 * self.cpu_seconds / self.messages
    }
}

pub async fn start(
    contender: Contender,
    mut settings: Value,
    seats: usize,
) -> Result<(Servers, Server)> {
    if let Colyseus(engine) | ColyseusArray(engine) = contender {
        let port = free_port()?;
        (settings["port"], settings["asArray"]) =
            (port.into(), matches!(contender, ColyseusArray(_)).into());
        let mut command = Command::new(match engine {
            Node => "node",
            Bun => concat!(env!("CARGO_MANIFEST_DIR"), "/peers/node_modules/.bin/bun"),
        });
        command
            .env("NODE_ENV", "production")
            .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/peers/room.js"));
        return Ok((
            Servers::Peer(vec![
                Process::spawn_listening(command.arg(settings.to_string()), port).await?,
            ]),
            Server::Colyseus { port },
        ));
    }
    let fleet =
        Fleet::start(fleet::game(&settings, seats)?, 1, matches!(contender, Direct(_))).await?;
    if settings["parts"].is_number() {
        fleet.parts.nodes[0].process.wait_for_line("built").await?;
    }
    let protocol = if let Direct(protocol) = contender { protocol } else { WebSocket };
    let server = Server::Outrigger { port: fleet.gateway_port, protocol };
    Ok((Servers::Outrigger(fleet.into()), server))
}

pub async fn measure(
    method: Method,
    contender: Contender,
    settings: &Value,
    count: usize,
) -> Result<Window> {
    let (servers, server) = start(contender, settings.clone(), count).await?;
    let mut clients =
        Clients::join(server, count, (settings["workload"] == "calls").then_some(TICK)).await?;
    sleep(method.warm_up).await;
    *clients.counts.lock() = Default::default();
    let (cpu, bytes) = (cpu_seconds(servers.processes())?, clients.bytes_received());
    sleep(method.window).await;
    let (cpu, bytes) = (cpu_seconds(servers.processes())? - cpu, clients.bytes_received() - bytes);
    clients.check()?;

    let mut counts = clients.counts.lock().clone();
    let each_tick = if settings["workload"] == "news" { 10.0 } else { 1.0 };
    let due = each_tick * count as f64 * TICKS_A_SECOND * method.window.as_secs_f64();
    let (updates, messages) = (counts.updates as f64, counts.messages as f64);
    // Colyseus cannot keep its tick rate in that world, and its cost is for the ticks that it does make.
    let may_lag = settings["workload"] == "streaming" && matches!(contender, Colyseus(_));
    ensure!(
        updates + messages > if may_lag { 0.0 } else { 0.9 * due },
        "only {} of {due} arrived in the window",
        updates + messages
    );
    counts.round_trips.sort_unstable();
    let at = |percent| counts.round_trips.get(counts.round_trips.len() * percent / 100);
    let [p50, p99] = [50, 99].map(|percent| at(percent).map_or(0.0, |it| it.as_secs_f64() * 1e3));
    let resident_bytes = resident_bytes(servers.processes())?;
    Ok(Window {
        cpu_seconds: cpu,
        resident_bytes,
        bytes: bytes as f64,
        updates,
        messages,
        p50,
        p99,
    })
}

/// Colyseus under whichever engine did better.
pub fn better<'a>(on_node: &'a Figure, on_bun: &'a Figure) -> (&'static str, &'a Figure) {
    if on_node.median() < on_bun.median() {
        ("Colyseus on Node", on_node)
    } else {
        ("Colyseus on Bun", on_bun)
    }
}

const EVERY_PATH: [Contender; 5] =
    [Direct(WebSocket), Relayed, Direct(Grpc), Colyseus(Node), Colyseus(Bun)];

pub async fn replication(method: Method) -> Result<()> {
    let settings = json!({ "workload": "replication", "parts": 1000, "moving": 100 });
    let figures = async |contender: &Contender| {
        let window = measure(method, *contender, &settings, CLIENTS).await?;
        let bytes = window.update_bytes();
        let floor = match contender {
            Direct(WebSocket) => floors::writes(method, CLIENTS, bytes as usize).await?,
            _ => 0.0,
        };
        Ok([window.tick_cost(CLIENTS), bytes, floor])
    };
    let [direct, relayed, grpc, node, bun] = method.figures(EVERY_PATH, figures).await?;
    let peer = better(&node[0], &bun[0]);
    compare("replication, CPU a tick, relayed", "ms", &relayed[0], peer, Some(0.9));
    compare("replication, CPU a tick, direct", "ms", &direct[0], peer, Some(0.6));
    compare(
        "replication, CPU a tick, direct",
        "ms",
        &direct[0],
        ("bare TCP writes", &direct[2]),
        Some(1.4),
    );
    compare("replication, CPU a tick, direct over gRPC", "ms", &grpc[0], peer, None);
    compare(
        "replication, bytes a client a tick",
        "B",
        &direct[1],
        better(&node[1], &bun[1]),
        Some(0.8),
    );
    Ok(())
}

pub async fn calls(method: Method) -> Result<()> {
    let figures = async |contender: &Contender| {
        let window = measure(method, *contender, &json!({ "workload": "calls" }), CLIENTS).await?;
        let floor = match contender {
            Direct(WebSocket) => floors::echoes(method, CLIENTS).await?,
            _ => 0.0,
        };
        Ok([window.message_cost(), window.p50, window.p99, floor])
    };
    let [direct, relayed, grpc, node, bun] = method.figures(EVERY_PATH, figures).await?;
    let rows = [
        ("CPU", "µs", [1.2, 0.7]),
        ("p50 round trip", "ms", [2.0, 1.0]),
        ("p99 round trip", "ms", [2.0, 1.0]),
    ];
    for (index, (what, unit, targets)) in rows.into_iter().enumerate() {
        let peer = better(&node[index], &bun[index]);
        compare(&format!("calls, {what}, relayed"), unit, &relayed[index], peer, Some(targets[0]));
        compare(&format!("calls, {what}, direct"), unit, &direct[index], peer, Some(targets[1]));
    }
    compare("calls, CPU, direct", "µs", &direct[0], ("a bare TCP echo", &direct[3]), None);
    compare("calls, CPU, direct over gRPC", "µs", &grpc[0], better(&node[0], &bun[0]), None);
    Ok(())
}

pub async fn broadcast(method: Method) -> Result<()> {
    let figures = async |contender: &Contender| {
        Ok([measure(method, *contender, &json!({ "workload": "news" }), CLIENTS)
            .await?
            .message_cost()])
    };
    let contenders = [
        Direct(WebSocket),
        Relayed,
        Colyseus(Node),
        Colyseus(Bun),
        ColyseusArray(Node),
        ColyseusArray(Bun),
    ];
    let [[direct], [relayed], [node], [bun], [node_array], [bun_array]] =
        method.figures(contenders, figures).await?;
    for (path, ours) in [("relayed", relayed), ("direct", direct)] {
        let what = format!("broadcast, CPU a delivery, {path}");
        compare(&what, "µs", &ours, better(&node, &bun), None);
        compare(
            &format!("{what}, against one array"),
            "µs",
            &ours,
            better(&node_array, &bun_array),
            None,
        );
    }
    Ok(())
}

pub async fn idle(method: Method) -> Result<()> {
    const IDLERS: usize = 2000;
    let figures = async |contender: &Contender| {
        let (servers, server) = start(*contender, json!({ "workload": "idle" }), IDLERS).await?;
        let before = resident_bytes(servers.processes())?;
        let mut clients = Clients::join(server, IDLERS, None).await?;
        sleep(method.warm_up).await;
        clients.check()?;
        Ok([(resident_bytes(servers.processes())? - before) / 1024.0 / IDLERS as f64])
    };
    let [[direct], [relayed], [node], [bun]] = method
        .figures([Direct(WebSocket), Relayed, Colyseus(Node), Colyseus(Bun)], figures)
        .await?;
    compare("idle, memory a client, relayed", "KiB", relayed, better(&node, &bun), Some(0.6));
    compare("idle, memory a client, direct", "KiB", direct, better(&node, &bun), Some(0.6));
    Ok(())
}
