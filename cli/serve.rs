//! `serve` and `dev`: a whole fleet in one process, over real sockets.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, ensure};
use clap::Args;
use outrigger_broker::Backend;
use outrigger_gateway::{Gateway, GatewayConfig};
use outrigger_node::{Capacity, Node, NodeConfig, Pace};
use outrigger_store::{Database, StoreUrl};
use outrigger_transport::{Listener, Url};
use tokio_util::sync::CancellationToken;

use crate::flags::{self, GatewayFlags};
use crate::process::{Signals, record_metrics};
use crate::watch::Watch;
use crate::{bots, output, pages, parts};

#[derive(Args)]
struct Shared {
    /// The game's folder
    game: PathBuf,
    /// Run one server and no fleet, so that any value can be published
    #[arg(long, conflicts_with_all = ["nodes", "redis"])]
    solo: bool,
    /// Use this Redis and not this process's memory
    #[arg(long, value_name = "URL")]
    redis: Option<String>,
    /// Where saved data is: postgres://… or sqlite:FILE [default: sqlite:GAME/.outrigger/store.db]
    #[arg(long, value_name = "URL")]
    store: Option<String>,
    #[command(flatten)]
    gateway: GatewayFlags,
}

#[derive(Args)]
pub struct Serve {
    /// How many nodes to run, each with one standing server
    #[arg(long, value_name = "N", default_value = "1")]
    nodes: NonZeroUsize,
    #[command(flatten)]
    shared: Shared,
}

#[derive(Args)]
pub struct Dev {
    /// How many nodes to run, each with one standing server
    #[arg(long, value_name = "N", default_value = "2")]
    nodes: NonZeroUsize,
    /// Players named bot-1, bot-2 and so on, who run the game's client scripts
    #[arg(long, value_name = "N", default_value_t = 0)]
    bots: usize,
    /// The bots' `player.joinData`
    #[arg(long, value_name = "JSON", value_parser = flags::join_data)]
    join_data: Option<String>,
    /// Stop after this long, such as 10s, and exit 1 if a script raised an uncaught error
    #[arg(long = "for", value_name = "DURATION")]
    duration: Option<humantime::Duration>,
    #[command(flatten)]
    shared: Shared,
}

struct Fleet {
    gateway: Arc<Gateway>,
    nodes: Vec<Arc<Node>>,
    url: Url,
    /// The version of the game that they started with.
    version: String,
}

impl Serve {
    pub async fn run(self) -> Result<()> {
        let mut signals = Signals::new()?;
        let fleet = self.shared.start(self.nodes, false).await?;
        let drained = parts::run_nodes(&fleet.nodes, &mut signals).await;
        let stopped = fleet.gateway.stop().await;
        drained.and(Ok(stopped?))
    }
}

impl Dev {
    pub async fn run(self) -> Result<()> {
        let mut signals = Signals::new()?;
        // Watching starts first, so that no save slips in between.
        let watch = Watch::start(&self.shared.game)?;
        let fleet = self.shared.start(self.nodes, true).await?;
        let stop = CancellationToken::new();
        let wait = async {
            signals.next_within(self.duration).await;
            stop.cancel();
        };
        let reload = stop.run_until_cancelled(watch.reload(&fleet.nodes, fleet.version.clone()));
        let data_json = self.join_data.unwrap_or_default();
        let bots = bots::run(&fleet.url, &fleet.nodes, self.bots, &data_json, &stop);
        let (bot_errors, ..) = tokio::join!(bots, wait, reload);
        fleet.nodes.iter().for_each(|node| node.drain(Pace::Abrupt));
        parts::run_nodes(&fleet.nodes, &mut signals).await?;
        fleet.gateway.stop().await?;
        let errors = bot_errors + fleet.nodes.iter().map(|node| node.script_errors()).sum::<u64>();
        ensure!(
            errors == 0 || self.duration.is_none(),
            "uncaught errors in the game's scripts: {errors}"
        );
        Ok(())
    }
}

impl Shared {
    async fn start(mut self, nodes: NonZeroUsize, dev: bool) -> Result<Fleet> {
        // Anyone may log in as anyone, so exported variables must not make this part of a real fleet.
        if dev {
            self.gateway.fleet.name += ".dev";
        }
        let game = outrigger_node::with_secrets(
            outrigger_node::load(&self.game)?,
            dev.then_some(&self.game),
        )?;
        let (secret, metrics) = (flags::secret_or_new()?, record_metrics()?);
        let backend =
            self.redis.map_or(Ok(Backend::in_memory()), |url| self.gateway.fleet.on_redis(&url))?;
        if dev && self.store.is_some() {
            tracing::warn!(
                "any guest can take any player's name here, and so change their data in the store that --store or OUTRIGGER_STORE names"
            );
        }
        let store = match &self.store {
            Some(url) => crate::store::open(url)?,
            // Nothing is written in the game's folder until a script uses the store.
            None => {
                Arc::new(Database::new(StoreUrl::sqlite(&self.game.join(".outrigger/store.db"))?))
            }
        };
        // The console's link has a key of its own, so that the fleet's secret is never printed.
        let key = dev.then(|| uuid::Uuid::new_v4().simple().to_string());
        let config = GatewayConfig {
            pages: pages::routes(&self.game),
            console_key: key.as_deref().map(str::parse).transpose()?,
            ..self
                .gateway
                .into_config(backend.clone(), secret.clone(), metrics.clone(), dev)
                .await?
        };
        let (url, admin_url, name) =
            (config.listen.url(), config.admin.url(), config.fleet.clone());
        let mut fleet = Fleet {
            gateway: parts::start_gateway(config).await?,
            nodes: Vec::new(),
            url,
            version: game.version().to_owned(),
        };
        for _ in 0..if self.solo { 1 } else { nodes.get() } {
            let node = Node::start(NodeConfig {
                game: game.clone(),
                backend: backend.clone(),
                store: Some(store.clone()),
                fleet: name.clone(),
                secret: secret.clone(),
                gateways: vec![admin_url.clone()],
                listen: Listener::bind("0", None).await?,
                admin: Listener::bind("0", None).await?,
                advertise: None,
                public_url: None,
                capacity: Capacity {
                    standing_servers: 1,
                    max_servers: if self.solo { 1 } else { parts::MAX_SERVERS },
                    memory: None,
                },
                canary: None,
                in_fleet: !self.solo,
                shares_errors: dev,
                output: Arc::new(output::server_log),
                metrics: metrics.clone(),
            })?;
            tracing::info!(node = node.id(), game = game.name, "a node has started");
            fleet.nodes.push(node);
        }
        if self.game.join("web/index.html").exists() {
            tracing::info!("play in a browser at {}/", fleet.url);
        }
        tracing::info!(
            "the console is at {admin_url}/{}",
            key.map_or(String::new(), |key| format!("#{key}"))
        );
        Ok(fleet)
    }
}
