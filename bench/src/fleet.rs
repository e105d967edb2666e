//! Outrigger as it is measured: Redis, a gateway and nodes, as processes with default settings.

use std::path::PathBuf;

use anyhow::{Context, Result};
use serde_json::Value;
use tempfile::TempDir;
use tokio::process::Command;

use crate::process::{Process, free_port, until};

pub const SECRET: &str = "the secret of the benchmark";

pub struct Fleet {
    /// Redis, the gateway, and then the nodes.
    pub processes: Vec<Process>,
    pub redis_port: u16,
    pub gateway_port: u16,
    node_admin_port: u16,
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
    std::fs::write(folder.path().join("game.toml"), format!("max_players = {seats}"))?;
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
        let (redis_port, gateway_port, admin_port) = (free_port()?, free_port()?, free_port()?);
        let part = |name: &str, listen: u16, admin: u16| {
            let mut command = Command::new(program()?);
            command.env_clear().env("OUTRIGGER_SECRET", SECRET).arg(name);
            command.args([format!("--listen={listen}"), format!("--admin={admin}")]);
            command.arg(format!("--redis=redis://127.0.0.1:{redis_port}"));
            anyhow::Ok(command)
        };
        let mut processes = vec![Process::redis(redis_port).await?];
        let mut gateway = part("gateway", gateway_port, admin_port)?;
        // Every client here has the same address.
        processes.push(
            Process::listening(gateway.args(["--allow-guests", "--join-rate=0"]), gateway_port)
                .await?,
        );
        let mut node_admin_port = 0;
        for _ in 0..nodes {
            let listen = free_port()?;
            node_admin_port = free_port()?;
            let mut node = part("node", listen, node_admin_port)?;
            node.arg(game.path()).args(flags).arg(format!("--gateway=127.0.0.1:{admin_port}"));
            processes.push(Process::start(
                node.args(is_direct.then(|| format!("--public-url=127.0.0.1:{listen}"))),
            )?);
            until("a node", async || get(node_admin_port, "/readyz").await.is_ok()).await?;
        }
        Ok(Self { processes, redis_port, gateway_port, node_admin_port, _game: game })
    }

    /// One series of the last node's metrics.
    pub async fn metric(&self, series: &str) -> Result<f64> {
        let page = get(self.node_admin_port, "/metrics").await?;
        page.lines()
            .find_map(|line| line.strip_prefix(series)?.trim().parse().ok())
            .with_context(|| format!("the node has no metric {series}"))
    }
}

pub fn http() -> Result<reqwest::Client> {
    Ok(reqwest::Client::builder().no_proxy().tls_built_in_root_certs(false).build()?)
}

async fn get(port: u16, path: &str) -> Result<String> {
    Ok(http()?
        .get(format!("http://127.0.0.1:{port}{path}"))
        .send()
        .await?
        .error_for_status()?
        .text()
        .await?)
}
