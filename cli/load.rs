//! `load`.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use outrigger_gateway::{AuthConfig, sign_token};
use outrigger_load::{
    About, Fault, Limits, Login, Plan, Source, SpawnPlan, Spawned, Summary, Target,
};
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
    #[arg(long, value_name = "URL", value_delimiter = ',', required_unless_present_any = ["spawn", "merge"])]
    gateway: Vec<Url>,
    /// Its admin port, for the checks and for tick times; needs OUTRIGGER_SECRET
    #[arg(long, value_name = "URL")]
    admin: Option<Url>,
    #[command(flatten)]
    tokens: TokenFlags,
    /// Start a fleet of this game on loopback, with its own Redis and two gateways, in place of --gateway
    #[arg(long, value_name = "GAME", conflicts_with_all = ["gateway", "admin"])]
    spawn: Option<PathBuf>,
    /// How many nodes to start
    #[arg(long, value_name = "N", default_value = "2", requires = "spawn")]
    nodes: NonZeroUsize,
    /// Keep the started fleet's saved data in this SQLite file, which must not exist yet
    #[arg(long, value_name = "FILE", requires = "spawn")]
    keep_store: Option<PathBuf>,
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
    #[arg(long, value_name = "N", required_unless_present = "merge")]
    bots: Option<NonZeroUsize>,
    /// Spread the joins over this time [default: a sixth of --for]
    #[arg(long, value_name = "DURATION")]
    ramp: Option<humantime::Duration>,
    /// How long the test lasts, ramp included
    #[arg(long = "for", value_name = "DURATION", required_unless_present = "merge")]
    duration: Option<humantime::Duration>,
    /// Run this in place of the game's client script
    #[arg(long, value_name = "FILE")]
    script: Option<PathBuf>,
    /// What the bots' ids start with. Two tests on one fleet need one each
    #[arg(long, value_name = "TEXT", default_value = "bot")]
    prefix: String,
    /// The place to join [default: main]
    #[arg(long)]
    place: Option<String>,
    /// The bots' `player.joinData`
    #[arg(long, value_name = "JSON", value_parser = flags::join_data)]
    join_data: Option<String>,
    /// What to play over
    #[arg(long, value_enum, default_value = "websocket")]
    transport: Transport,
    /// Fail if the 99th percentile of round trips is longer
    #[arg(long, value_name = "DURATION")]
    max_p99: Option<humantime::Duration>,
    /// Fail if bots have to join again more often than this. A resume or a transfer does not count
    #[arg(long, value_name = "N")]
    max_drops: Option<u64>,
    /// Fail if a ticket waits longer than this in a queue
    #[arg(long, value_name = "DURATION", default_value = "60s")]
    max_wait: humantime::Duration,
    /// Run no test, and make one of the --json files of generators that ran at the same time
    #[arg(long, value_name = "FILE", num_args = 1.., conflicts_with_all = ["spawn", "gateway", "admin", "bots", "duration", "max_wait"])]
    merge: Vec<PathBuf>,
    /// Save the figures
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Write a page of charts
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
}

impl LoadCommand {
    pub async fn run(self) -> Result<()> {
        let outputs = Outputs { json: self.json.clone(), report: self.report.clone() };
        let mut about = about(self.seed);
        let unfinished =
            |about: &About, why| outputs.write(&Summary::unfinished(about.clone(), why));
        let summary = match self.bots.zip(self.duration) {
            Some((bots, duration)) => {
                // However this run ends, the last one's results must not be left standing.
                unfinished(&about, "it is still running, or was killed".to_owned())?;
                let tested = self.test(bots.get(), *duration, &mut about).await;
                tested.or_else(|error| unfinished(&about, format!("{error:#}")).and(Err(error)))?
            }
            None => {
                let is_input = |path: &PathBuf| {
                    self.merge.iter().any(|it| same_file::is_same_file(it, path).unwrap_or(false))
                };
                let overwrites = self.json.iter().chain(&self.report).any(is_input);
                ensure!(!overwrites, "the result would overwrite one of the files to merge");
                let parts = self.merge.iter().map(read_summary).collect::<Result<_>>();
                let merged = parts.and_then(|it| Ok(outrigger_load::merge(it, self.limits())?));
                merged.or_else(|error| unfinished(&about, format!("{error:#}")).and(Err(error)))?
            }
        };
        summary.lines().iter().for_each(|line| output::line(&output::plain(line)));
        outputs.write(&summary)?;
        match summary {
            Summary { ended_early: true, .. } => bail!("the test ended early"),
            Summary { passed: false, .. } => bail!("a check failed"),
            _ => Ok(()),
        }
    }

    fn limits(&self) -> Limits {
        Limits { max_p99: self.max_p99.map(Into::into), max_drops: self.max_drops }
    }

    async fn test(self, bots: usize, duration: Duration, about: &mut About) -> Result<Summary> {
        let limits = self.limits();
        let ramp = self.ramp.map_or(duration / 6, Into::into);
        ensure!(ramp < duration, "--ramp must be shorter than --for");
        let strikes = outrigger_load::schedule(&self.faults, self.seed, duration)?;
        let script = self.script.as_deref().map(outrigger_node::load_script).transpose()?;
        let (interrupt, mut signals) = (CancellationToken::new(), Signals::new()?);
        let guard = interrupt.clone().drop_guard();
        // A test whose terminal is closed still writes its report.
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
                (about.game, about.game_version) =
                    (Some(loaded.name.clone()), Some(loaded.version().to_owned()));
                let source = Source {
                    main_script: loaded.places[pb::MAIN_PLACE].place.server_script.clone(),
                    files: loaded.sources(),
                };
                let (direct, faults, store) = (self.direct, self.faults, self.keep_store);
                if let Some(file) = store.as_ref().filter(|it| it.exists()) {
                    anyhow::bail!("{} exists already, and a test would change it", file.display());
                }
                let plan = SpawnPlan {
                    program,
                    game,
                    source,
                    faults,
                    nodes,
                    store,
                    direct,
                    secret: secret.clone(),
                };
                let fleet = Box::new(Spawned::start(plan).await?);
                let target = Target::Spawned { fleet, secret: secret.parse()?, strikes };
                (target, AuthConfig { secret: Some(secret), ..AuthConfig::default() })
            }
            None => {
                let admin =
                    self.admin.map(|url| anyhow::Ok((url, flags::secret_or_key()?))).transpose()?;
                (Target::Running { gateways: self.gateway, admin }, self.tokens.into())
            }
        };
        let (place, data_json) =
            (self.place.unwrap_or_default(), self.join_data.unwrap_or_default());
        let request = pb::JoinRequest { place, data_json, ..Default::default() };
        let login = login(auth, self.prefix, request, duration + TOKEN_MARGIN)?;

        let plan = Plan {
            max_wait: self.max_wait.into(),
            about: about.clone(),
            bots,
            ramp,
            duration,
            script,
            login,
            protocol: self.transport.into(),
            limits,
        };
        Ok(outrigger_load::run(plan, target, interrupt).await?)
    }
}

struct Outputs {
    json: Option<PathBuf>,
    report: Option<PathBuf>,
}

impl Outputs {
    /// One that cannot be written does not keep the other from being.
    fn write(&self, summary: &Summary) -> Result<()> {
        let write = |path: &Option<PathBuf>, text: String| match path {
            Some(path) => std::fs::write(path, text)
                .with_context(|| format!("cannot write {}", path.display())),
            None => Ok(()),
        };
        write(&self.json, serde_json::to_string_pretty(summary)?)
            .and(write(&self.report, summary.html()))
    }
}

/// The command is given without the secret, since reports get passed around.
fn about(seed: u64) -> About {
    const SECRET_FLAG: &str = "--auth-secret";
    let (mut words, mut is_secret) = (vec!["outrigger".to_owned()], false);
    for word in std::env::args_os().skip(1) {
        let word = word.to_string_lossy();
        words.push(match std::mem::replace(&mut is_secret, word == SECRET_FLAG) {
            true => "SECRET".to_owned(),
            false if word.starts_with(SECRET_FLAG) && !is_secret => format!("{SECRET_FLAG}=SECRET"),
            false if word.chars().all(|c| c.is_alphanumeric() || "-_./:,=".contains(c)) => {
                word.into_owned()
            }
            false => output::plain(&shlex::try_quote(&word).unwrap_or_default()),
        });
    }
    let outrigger_version = env!("CARGO_PKG_VERSION").to_owned();
    About {
        date: SystemTime::now(),
        game: None,
        game_version: None,
        outrigger_version,
        seed,
        command: words.join(" "),
        generators: vec![outrigger_load::Generator {
            id: uuid::Uuid::new_v4().as_fields().0,
            seed,
        }],
    }
}

fn read_summary(path: &PathBuf) -> Result<(String, Summary)> {
    let name = path.display().to_string();
    let text = std::fs::read_to_string(path).with_context(|| format!("cannot read {name}"))?;
    let summary = serde_json::from_str(text.trim_start_matches('\u{feff}'));
    summary
        .with_context(|| format!("{name} is not what this version's --json writes"))
        .map(|it| (name, it))
}

/// Bots log in as real players if there is a key to sign with, and otherwise as guests.
fn login(
    auth: AuthConfig,
    prefix: String,
    request: pb::JoinRequest,
    lifetime: Duration,
) -> Result<Login> {
    if auth.secret.is_some() {
        sign_token(&auth, "bot", None, lifetime)?;
    }
    Ok(Arc::new(move |number| {
        let name = format!("{prefix}-{number}");
        let login = sign_token(&auth, &name, None, lifetime).map_or_else(
            |_| join_request::Login::GuestName(name.clone()),
            join_request::Login::Token,
        );
        pb::JoinRequest { login: Some(login), ..request.clone() }
    }))
}
