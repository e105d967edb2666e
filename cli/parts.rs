//! `gateway` and `node`: a fleet's parts as processes of their own.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use clap::Args;
use outrigger_gateway::{Gateway, GatewayConfig};
use outrigger_node::{Capacity, Node, NodeConfig, Pace};
use outrigger_transport::Url;

use crate::flags::{self, FleetName, GatewayFlags, TlsFlags};
use crate::output;
use crate::process::{Signals, record_metrics};

/// How many servers a node hosts at most, unless it is told.
pub const MAX_SERVERS: usize = 256;

#[derive(Args)]
pub struct GatewayCommand {
    /// redis://HOST, redis+sentinel://HOSTS/NAME or redis+cluster://HOSTS; rediss for TLS
    #[arg(long, value_name = "URL")]
    redis: String,
    #[command(flatten)]
    flags: GatewayFlags,
}

impl GatewayCommand {
    pub async fn run(self) -> Result<()> {
        let (secret, mut signals) = (flags::secret()?, Signals::new()?);
        let backend = self.flags.fleet.on_redis(&self.redis)?;
        let gateway =
            start_gateway(self.flags.into_config(backend, secret, record_metrics()?, false).await?)
                .await?;
        signals.next().await;
        Ok(gateway.stop().await?)
    }
}

pub async fn start_gateway(config: GatewayConfig) -> Result<Arc<Gateway>> {
    let (listen, admin) = (config.listen.url(), config.admin.url());
    let gateway = Gateway::start(config).await?;
    tracing::info!(%listen, %admin, "the gateway is listening");
    Ok(gateway)
}

#[derive(Args)]
pub struct NodeCommand {
    /// The game's folder
    game: PathBuf,
    /// redis://HOST, redis+sentinel://HOSTS/NAME or redis+cluster://HOSTS; rediss for TLS
    #[arg(long, value_name = "URL")]
    redis: String,
    /// A gateway's admin port; may be repeated
    #[arg(long, value_name = "ADMIN_URL", required = true, value_delimiter = ',')]
    gateway: Vec<Url>,
    /// Where players connect directly; port 0 picks a free one
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:7780")]
    listen: String,
    /// Where gateways connect
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:7781")]
    admin: String,
    /// How gateways reach --admin [default: the address that it bound]
    #[arg(long, value_name = "URL")]
    advertise: Option<Url>,
    /// How players reach --listen [default: gateways relay]
    #[arg(long, value_name = "URL")]
    public_url: Option<Url>,
    /// Where saved data is: postgres://…, or sqlite:FILE if all nodes share a machine
    #[arg(long, value_name = "URL")]
    store: Option<String>,
    /// Standing servers of the place `main`
    #[arg(long, value_name = "N", default_value_t = 1)]
    servers: usize,
    /// The most servers, those opened on demand included [default: 256, or --servers]
    #[arg(long, value_name = "N")]
    max_servers: Option<usize>,
    /// Open no server that might take the node past this much, such as 4GiB [default: what its container or machine has]
    #[arg(long, value_name = "SIZE")]
    memory: Option<bytesize::ByteSize>,
    /// Have this version of the game sent only this share of new players, such as 10%
    #[arg(long, value_name = "PERCENT", value_parser = flags::percentage)]
    canary: Option<f64>,
    #[command(flatten)]
    fleet: FleetName,
    #[command(flatten)]
    tls: TlsFlags,
}

impl NodeCommand {
    pub async fn run(self) -> Result<()> {
        let (secret, mut signals) = (flags::secret()?, Signals::new()?);
        let max_servers = self.max_servers.unwrap_or(MAX_SERVERS.max(self.servers));
        ensure!(self.servers <= max_servers, "--servers is more than --max-servers");
        let game = outrigger_node::with_secrets(outrigger_node::load(&self.game)?, None)?;
        let (listen, admin) = self.tls.bind(&self.listen, &self.admin).await?;
        let urls = (listen.url(), admin.url());
        let node = Node::start(NodeConfig {
            backend: self.fleet.on_redis(&self.redis)?,
            game: game.clone(),
            store: self.store.as_deref().map(crate::store::open).transpose()?,
            fleet: self.fleet.name,
            secret,
            gateways: self.gateway,
            listen,
            admin,
            advertise: self.advertise,
            public_url: self.public_url,
            capacity: Capacity {
                standing_servers: self.servers,
                max_servers,
                memory: self.memory.map(|it| it.as_u64()),
            },
            canary: self.canary,
            in_fleet: true,
            shares_errors: false,
            output: Arc::new(output::server_log),
            metrics: record_metrics()?,
        })?;
        let (listen, admin, version) = (urls.0, urls.1, game.version());
        tracing::info!(node = node.id(), %listen, %admin, game = game.name, version, "the node is listening");
        run_nodes(&[node], &mut signals).await
    }
}

/// Runs nodes until they have drained. One signal drains them, a second hurries that, and a third
/// gives up on it.
pub async fn run_nodes(nodes: &[Arc<Node>], signals: &mut Signals) -> Result<()> {
    // One node's failure must not cut short another's saves.
    let finished = futures_util::future::join_all(nodes.iter().map(|node| node.finished()));
    let obey = async {
        signals.next().await;
        if !nodes.iter().all(|node| node.is_draining()) {
            tracing::info!("draining; signal again to cut the wait short");
            nodes.iter().for_each(|node| node.drain(Pace::Graceful));
            signals.next().await;
        }
        nodes.iter().for_each(|node| node.drain(Pace::Hurried));
        signals.next().await;
    };
    tokio::select! {
        finished = finished => finished.into_iter().collect::<Result<(), _>>()?,
        () = obey => bail!("stopped before the drain had finished"),
    }
    tracing::info!("drained, with everything sent and saved");
    Ok(())
}
