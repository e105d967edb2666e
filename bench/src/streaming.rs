//! A large world that is streamed, beside Colyseus with `StateView`, and the bytes of a move.

use anyhow::Result;
use outrigger_transport::Protocol::WebSocket;
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::clients::Clients;
use crate::peers::Contender::{self, Colyseus, Direct, Relayed};
use crate::peers::Engine::{Bun, Node};
use crate::peers::{better, measure, start};
use crate::{Method, compare, state};

const PLAYERS: usize = 100;
const PARTS: u32 = 50_000;
/// With the margin, that has about 500 parts in it.
const STREAMED: &str = "stream_radius = 48\nposition_precision = 0.01";

/// `manifest` has lines for `game.toml`.
fn world(parts: u32, manifest: &str) -> Value {
    let manifest = format!("memory_limit = '4GB'\n{manifest}");
    json!({ "workload": "streaming", "parts": parts, "busy": PARTS, "manifest": manifest })
}

pub async fn all(method: Method) -> Result<()> {
    moves(method).await?;
    let (small, large) = (world(PARTS, STREAMED), world(PARTS / 10 + 9 * PARTS, STREAMED));
    let cost = async |(contender, settings): &(Contender, &Value)| {
        let window = measure(method, *contender, settings, PLAYERS).await?;
        Ok([window.tick_cost(PLAYERS), window.update_bytes()])
    };
    let contenders = [
        (Direct(WebSocket), &small),
        (Direct(WebSocket), &large),
        (Relayed, &small),
        (Colyseus(Node), &small),
        (Colyseus(Bun), &small),
    ];
    let [direct, tenfold, relayed, node, bun] = method.figures(contenders, cost).await?;
    for (path, ours) in [("direct", &direct[0]), ("relayed", &relayed[0])] {
        let what = format!("streaming, CPU a tick, {path}");
        compare(&what, "ms", ours, better(&node[0], &bun[0]), Some(0.25));
        state(&what, &format!("{:.2} ms", ours.median()), "under 15 ms", ours.median() < 15.0);
    }
    compare("streaming, bytes a player a tick", "B", &direct[1], better(&node[1], &bun[1]), None);
    compare(
        "streaming, ten times the still parts",
        "ms",
        &tenfold[0],
        ("a tenth", &direct[0]),
        Some(1.2),
    );

    let [small, large, whole] = method.figures([&small, &large, &world(PARTS, "")], join).await?;
    for (index, (what, unit)) in [("time", "ms"), ("bytes", "KB")].into_iter().enumerate() {
        let what = format!("a join, {what}");
        compare(&what, unit, &small[index], ("with no streaming", &whole[index]), None);
        compare(
            &format!("{what}, ten times the still parts"),
            unit,
            &large[index],
            ("a tenth", &small[index]),
            Some(1.2),
        );
    }
    Ok(())
}

/// All the bytes that a player gets are put down to the moves.
async fn moves(method: Method) -> Result<()> {
    const WALKERS: u32 = 1000;
    for (what, tilt, most) in
        [("", None, 5.0), (" that turns", Some(0), 8.0), (" that tumbles", Some(1), 8.0)]
    {
        let mut settings = world(10 * (WALKERS - 1), "position_precision = 0.01");
        tilt.inspect(|tilt| settings["tilt"] = json!(tilt));
        let bytes = measure(method, Direct(WebSocket), &settings, 1).await?.update_bytes()
            / f64::from(WALKERS);
        state(
            &format!("a move{what}"),
            &format!("{bytes:.2} B"),
            &format!("≤ {most}"),
            bytes <= most,
        );
    }
    Ok(())
}

/// The means of ten joins, one after another.
async fn join(settings: &&Value) -> Result<[f64; 2]> {
    let (_servers, server) = start(Direct(WebSocket), (*settings).clone(), PLAYERS).await?;
    let (began, mut bytes) = (Instant::now(), 0);
    for _ in 0..10 {
        bytes += Clients::join(server, 1, None).await?.bytes_received();
    }
    Ok([began.elapsed().as_secs_f64() * 100.0, bytes as f64 / 1e4])
}
