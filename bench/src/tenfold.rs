//! Ten times the players, instances, topics and nodes, each against a tenth of it.

use anyhow::Result;
use outrigger_transport::Protocol::WebSocket;
use serde_json::json;

use crate::peers::{self, Contender::Direct};
use crate::scale::{MIB, moving};
use crate::topics::{self, Carrier, STANDARD, Traffic};
use crate::{Method, compare};

pub async fn all(method: Method) -> Result<()> {
    let players = async |count: &usize| {
        let news = json!({ "workload": "news" });
        let window = peers::measure(method, Direct(WebSocket), &news, *count).await?;
        Ok([window.message_cost(), window.resident_bytes])
    };
    show("2,000 players", "a delivery", method.medians([2000, 200], players).await?);

    let parts = async |count: &u64| {
        let (clients, moves) = (200, count / 10);
        let window =
            peers::measure(method, Direct(WebSocket), &moving(*count, moves), clients).await?;
        Ok([1e3 * window.tick_cost(clients) / moves as f64, window.resident_bytes])
    };
    show("1,000 of 10,000 parts moving", "a move", method.medians([10_000, 1000], parts).await?);

    let messages = async |traffic: &Traffic| {
        let [cpu, resident] = topics::publish_cost(method, Carrier::Outrigger, *traffic).await?;
        Ok([cpu / traffic.nodes as f64, resident])
    };
    let spread = [10_000, 1000].map(|topics| Traffic { topics, ..STANDARD });
    show("10,000 topics", "a delivery", method.medians(spread, messages).await?);
    let wide = [40, 4].map(|nodes| Traffic { nodes, per_second: 120, topics: 1 });
    show("40 nodes", "a delivery", method.medians(wide, messages).await?);
    Ok(())
}

/// Each pair is microseconds of CPU for a unit of work, and bytes of memory in all.
fn show(what: &str, unit: &str, [large, small]: [[f64; 2]; 2]) {
    compare(&format!("{what}, CPU {unit}"), "µs", large[0], ("a tenth", small[0]), Some(1.2));
    let (large, small) = (large[1] / MIB, small[1] / MIB);
    compare(&format!("{what}, memory"), "MiB", large, ("a tenth", small), Some(10.0));
}
