//! What saving costs a server's thread, with 100 sessions of 45 KB open on SQLite.

use std::time::Duration;

use anyhow::{Context, Result};
use outrigger_harness::wait_until;
use serde_json::{Value, json};
use tokio::process::Command;
use tokio::time::{Instant, sleep};

use crate::cost::threads_cpu_seconds;
use crate::fleet::{self, Fleet};
use crate::{Method, state};

/// How long the script waits between two saves, and how many sessions it changes for each.
struct Pace {
    pause: f64,
    changing: u32,
}

pub async fn all(method: Method) -> Result<()> {
    let paces = [(0.5, 1), (0.5, 100), (0.0, 1)].map(|(pause, changing)| Pace { pause, changing });
    let [[one, _], [every, _], [_, share]] =
        method.medians(paces, async |it| measure(method, it).await).await?;
    let ours = format!("{one:.1} ms; {every:.1} ms with a number in every session");
    state("Saving one number, of 100 sessions of 45 KB", &ours, "≤ 10 ms", one <= 10.0);
    let ours = format!("{:.1}% of the server's time", 100.0 * share);
    state("Asking for that on every tick", &ours, "under 10%", share < 0.1);
    Ok(())
}

/// Gives the milliseconds of CPU that the server's thread takes for each save asked for, and their share of the time.
async fn measure(method: Method, Pace { pause, changing }: &Pace) -> Result<[f64; 2]> {
    let game =
        fleet::game(&json!({ "workload": "saves", "pause": pause, "changing": changing }), 100)?;
    let store = format!("--store=sqlite:{}", game.path().join("store.db").display());
    let fleet = Fleet::with_node_flags(game, 1, false, &[&store]).await?;
    let reading = async || {
        let mut get = Command::new(fleet::program()?);
        let json = get.args(["store", &store, "get", "players", "player 1"]).output().await?.stdout;
        let saves =
            serde_json::from_slice::<Value>(&json)?["saves"].as_f64().context("no count")?;
        // The thread is named after its server: the node's id, a hyphen and a number.
        let is_servers = |name: &str| name.ends_with("-1") && name.matches('-').count() == 1;
        let cpu = threads_cpu_seconds(&fleet.parts.nodes[0].process, is_servers)?;
        anyhow::Ok((Instant::now(), saves, cpu))
    };
    sleep(Duration::from_secs(5)).await;
    wait_until("the first save", async || reading().await.is_ok_and(|(_, saves, _)| saves > 0.0))
        .await?;
    sleep(method.warm_up).await;
    let before = reading().await?;
    sleep(method.window).await;
    let after = reading().await?;
    let seconds = after.2 - before.2;
    Ok([1000.0 * seconds / (after.1 - before.1), seconds / (after.0 - before.0).as_secs_f64()])
}
