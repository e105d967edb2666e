//! `load`.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Args;
use outrigger_gateway::{AuthConfig, sign_token};
use outrigger_load::{Fault, Login, Plan, Source, SpawnPlan, Spawned, Target};
use outrigger_proto::{self as pb, join_request};
use outrigger_transport::Url;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::client::Transport;
use crate::flags::{self, TokenFlags};
use crate::output;
use crate::process::Signals;

/// How much longer than the test the bots' tokens last.
const TOKEN_MARGIN: Duration = Duration::from_secs(600);

#[derive(Args)]
pub struct LoadCommand {
    /// A running fleet's port for players; may be repeated
    #[arg(long, value_name = "URL", value_delimiter = ',', required_unless_present = "spawn")]
    gateway: Vec<Url>,
    /// Its admin port, for the checks and for tick times; needs OUTRIGGER_SECRET
    #[arg(long, value_name = "URL")]
    admin: Option<Url>,
    #[command(flatten)]
    tokens: TokenFlags,
    /// Start a fleet of this game on loopback, with its own Redis and two gateways, in place of --gateway
    #[arg(long, value_name = "GAME")]
    spawn: Option<PathBuf>,
    /// How many nodes to start
    #[arg(long, value_name = "N", default_value = "2", requires = "spawn")]
    nodes: NonZeroUsize,
    /// Connect bots to the started nodes, and not through the gateways
    #[arg(long, requires = "spawn")]
    direct: bool,
    /// Any of kill-node, drain-node, kill-gateway, restart-redis, cut-redis, pause-node, slow-store, runaway-script and broken-build
    #[arg(long, value_name = "LIST", value_delimiter = ',', requires = "spawn")]
    faults: Vec<Fault>,
    /// Fixes when each fault strikes, and what
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,
    /// How many players to join
    #[arg(long, value_name = "N")]
    bots: NonZeroUsize,
    /// Spread the joins over this time [default: a sixth of --for]
    #[arg(long, value_name = "DURATION")]
    ramp: Option<humantime::Duration>,
    /// How long the test lasts, ramp included
    #[arg(long = "for", value_name = "DURATION")]
    duration: humantime::Duration,
    /// Run this in place of the game's client script
    #[arg(long, value_name = "FILE")]
    script: Option<PathBuf>,
    /// What the bots' ids start with. Two tests on one fleet need one each
    #[arg(long, value_name = "TEXT", default_value = "bot")]
    prefix: String,
    /// The place to join [default: main]
    #[arg(long)]
    place: Option<String>,
    /// What to play over
    #[arg(long, value_enum, default_value = "websocket")]
    transport: Transport,
    /// Fail if the 99th percentile of round trips is longer
    #[arg(long, value_name = "DURATION")]
    max_p99: Option<humantime::Duration>,
    /// Fail if more bots than this have to join again. A resume or a transfer does not count
    #[arg(long, value_name = "N")]
    max_drops: Option<u64>,
    /// Save the figures
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Write a page of charts
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
}

impl LoadCommand {
    pub async fn run(self) -> Result<()> {
        let (duration, ramp) = (*self.duration, self.ramp.map_or(*self.duration / 6, Into::into));
        ensure!(ramp < duration, "--ramp must be shorter than --for");
        let script = self.script.as_deref().map(outrigger_node::load_script).transpose()?;
        // A path that cannot be written is found out before the test, and not after it.
        let write = |path: &PathBuf, text: String| {
            std::fs::write(path, text).with_context(|| format!("cannot write {}", path.display()))
        };
        for path in self.json.iter().chain(&self.report) {
            let opened = std::fs::File::options().create(true).append(true).open(path);
            opened.with_context(|| format!("cannot write {}", path.display()))?;
        }
        let (interrupt, mut signals) = (CancellationToken::new(), Signals::new()?);
        let guard = interrupt.clone().drop_guard();
        // A closed terminal must not leave a spawned fleet behind.
        let mut hangup = signal(SignalKind::hangup())?;
        tokio::spawn(async move {
            tokio::select! {
                () = signals.next() => {}
                _ = hangup.recv() => {}
            }
            drop(guard);
        });

        let (target, auth) = match self.spawn {
            Some(game) => {
                let secret = uuid::Uuid::new_v4().to_string();
                let (program, nodes) = (std::env::current_exe()?, self.nodes.get());
                let loaded = outrigger_node::load(&game)?;
                let source = Source {
                    main_script: loaded.places[pb::MAIN_PLACE].place.server_script.clone(),
                    files: loaded.sources(),
                };
                let (direct, faults) = (self.direct, self.faults);
                let plan = SpawnPlan {
                    program,
                    game,
                    source,
                    faults,
                    nodes,
                    direct,
                    secret: secret.clone(),
                };
                let fleet = Box::new(Spawned::start(plan).await?);
                let target = Target::Spawned { fleet, secret: secret.parse()?, seed: self.seed };
                (target, AuthConfig { secret: Some(secret), ..AuthConfig::default() })
            }
            None => {
                let admin =
                    self.admin.map(|url| anyhow::Ok((url, flags::secret()?))).transpose()?;
                (Target::Running { gateways: self.gateway, admin }, self.tokens.into())
            }
        };
        let login =
            login(auth, self.prefix, self.place.unwrap_or_default(), duration + TOKEN_MARGIN)?;
        let (bots, protocol, max_p99) =
            (self.bots.get(), self.transport.into(), self.max_p99.map(Into::into));
        let plan = Plan {
            bots,
            ramp,
            duration,
            script,
            login,
            protocol,
            max_p99,
            max_drops: self.max_drops,
        };
        let summary = outrigger_load::run(plan, target, interrupt).await?;

        summary.lines().iter().for_each(|line| output::line(&output::plain(line)));
        let json = serde_json::to_string_pretty(&summary)?;
        self.json.iter().try_for_each(|path| write(path, json.clone()))?;
        self.report.iter().try_for_each(|path| write(path, summary.html()))?;
        ensure!(summary.passed, "a check failed");
        Ok(())
    }
}

/// Bots log in as real players if there is a key to sign with, and otherwise as guests.
fn login(auth: AuthConfig, prefix: String, place: String, lifetime: Duration) -> Result<Login> {
    if auth.secret.is_some() {
        sign_token(&auth, "bot", None, lifetime)?;
    }
    Ok(Arc::new(move |number| {
        let name = format!("{prefix}-{number}");
        let login = sign_token(&auth, &name, None, lifetime).map_or_else(
            |_| join_request::Login::GuestName(name.clone()),
            join_request::Login::Token,
        );
        pb::JoinRequest { login: Some(login), place: place.clone(), ..Default::default() }
    }))
}
