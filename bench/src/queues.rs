//! The matchmaker's pass.

use anyhow::Result;
use serde_json::json;

use crate::fleet::{self, Fleet};
use crate::{Method, compare, state};

const MANIFEST: &str =
    "script_timeout = '10s'\nqueues.bench = { place = 'main', teams = 2, team_size = 3 }";

pub async fn all(method: Method) -> Result<()> {
    let measure = async |range: &u32| {
        let game = fleet::game(&json!({ "workload": "queues", "range": range }), 6)?;
        std::fs::write(game.path().join("game.toml"), MANIFEST)?;
        fleet::tally(&Fleet::start(game, 1, true).await?.parts.nodes[0].process).await
    };
    let figures = method.figures([100, 2], measure).await?;
    for (name, [few, many, matches]) in ["a wide range", "a narrow range"].into_iter().zip(figures)
    {
        let (time, matches) = (many.median(), matches.median());
        let name = format!("a pass over 10,000 tickets, with {name}");
        state(&name, &format!("{time:.0} ms, for {matches} matches"), "1 s", time < 1000.0);
        compare(&name, "ms", many, ("one over 1,000", few), Some(15.0));
    }
    Ok(())
}
