//! What a script pays to reach the engine.

use anyhow::Result;
use serde_json::json;

use crate::fleet::{self, Fleet};
use crate::{Method, compare};

pub async fn all(method: Method) -> Result<()> {
    let measure = async |_: &()| {
        let fleet = Fleet::start(fleet::game(&json!({ "workload": "luau" }), 1)?, 1, true).await?;
        fleet::tally(&fleet.parts.nodes[0].process).await
    };
    let [[part, table, publish, coroutine]] = method.figures([()], measure).await?;
    compare("part.position += v", "ns", part, ("a plain table", table), Some(6.0));
    compare(
        "publishLocal to one handler",
        "ns",
        publish,
        ("a bare coroutine", coroutine),
        Some(2.0),
    );
    Ok(())
}
