//! Outrigger as it is measured: Redis, a gateway and nodes, as processes with default settings.

use std::path::PathBuf;

use anyhow::{Context, Result};
use outrigger_harness::{self as harness, Process, Redis, Setup, free_port};
use serde_json::Value;
use tempfile::TempDir;

pub struct Fleet {
    pub parts: harness::Fleet,
    pub gateway_port: u16,
    _game: TempDir,
}

pub fn program() -> Result<PathBuf> {
    Ok(std::env::current_exe()?.with_file_name("outrigger"))
}

/// A copy of `bench/game` with these settings, which are a flat object, and seats for `seats` players.
pub fn game(settings: &Value, seats: usize) -> Result<TempDir> {
    let folder = tempfile::tempdir()?;
    for side in ["server", "client"] {
        std::os::unix::fs::symlink(
            format!("{}/game/{side}", env!("CARGO_MANIFEST_DIR")),
            folder.path().join(side),
        )?;
    }
    let fields =
        settings.as_object().into_iter().flatten().map(|(key, value)| format!("{key} = {value},"));
    std::fs::create_dir(folder.path().join("shared"))?;
    std::fs::write(
        folder.path().join("shared/settings.luau"),
        format!("return {{ {} }}", String::from_iter(fields)),
    )?;
    let manifest = settings["manifest"].as_str().unwrap_or_default();
    std::fs::write(folder.path().join("game.toml"), format!("max_players = {seats}\n{manifest}"))?;
    Ok(folder)
}

impl Fleet {
    pub async fn start(game: TempDir, nodes: usize, is_direct: bool) -> Result<Self> {
        Self::with_node_flags(game, nodes, is_direct, &[]).await
    }

    pub async fn with_node_flags(
        game: TempDir,
        nodes: usize,
        is_direct: bool,
        flags: &[&str],
    ) -> Result<Self> {
        let (redis, secret) = (
            Redis::launch(free_port()?, "", false).await?,
            "the secret of the benchmark".to_owned(),
        );
        let setup = Setup {
            program: program()?,
            secret,
            auth_secret: None,
            gateways: 1,
            limits_joins: false,
            has_own_group: false,
        };
        let redis_url = redis.url();
        let mut parts = harness::Fleet::launch(setup, redis, redis_url).await?;
        for _ in 0..nodes {
            let node = parts.launch_node(game.path(), flags, is_direct).await?;
            node.wait_until_ready().await?;
            parts.nodes.push(node);
        }
        let gateway_port = parts.gateways[0].url.rsplit(':').next().unwrap_or_default().parse()?;
        Ok(Self { parts, gateway_port, _game: game })
    }

    /// Redis, the gateway, and then the nodes.
    pub fn processes(&self) -> Vec<&Process> {
        let parts = self.parts.gateways.iter().chain(&self.parts.nodes).map(|part| &part.process);
        [&self.parts.redis.process].into_iter().chain(parts).collect()
    }

    /// One series of the nodes' metrics, added up.
    pub async fn metric(&self, series: &str) -> Result<f64> {
        let mut total = 0.0;
        for node in &self.parts.nodes {
            let sum = node.sum_of(&format!("{series} ")).await?;
            total += sum.with_context(|| format!("a node has no metric {series}"))?;
        }
        Ok(total)
    }

    /// How many ticks have taken at most so many seconds, and how many there have been.
    pub async fn ticks_within(&self, seconds: &str) -> Result<(f64, f64)> {
        let bucket =
            |most| format!("outrigger_tick_seconds_bucket{{place=\"main\",le=\"{most}\"}} ");
        let mut total = (0.0, 0.0);
        for node in &self.parts.nodes {
            let [within, all] = node.sums_of([&bucket(seconds), &bucket("+Inf")]).await?;
            let (within, all) = within.zip(all).context("a node has no tick times")?;
            total = (total.0 + within, total.1 + all);
        }
        Ok(total)
    }
}

/// The numbers that a process prints after "done" when its work is over.
pub async fn tally<const N: usize>(process: &Process) -> Result<[f64; N]> {
    let line = process.wait_for_line("done ").await?;
    let words = line.rsplit("done ").next().unwrap_or_default().split(' ');
    let numbers: Vec<f64> = words.map(str::parse).collect::<Result<_, _>>()?;
    numbers.try_into().ok().context("a tally is malformed")
}

/// The servers of one contender.
pub enum Servers {
    Outrigger(Box<Fleet>),
    Peer(Vec<Process>),
}

impl Servers {
    pub fn processes(&self) -> Vec<&Process> {
        match self {
            Self::Outrigger(fleet) => fleet.processes(),
            Self::Peer(processes) => processes.iter().collect(),
        }
    }
}
