//! A fleet of child processes on loopback, for faults to strike.

mod builds;
mod strikes;

use std::path::{Path, PathBuf};

use outrigger_harness::{Fleet, HarnessError, Part, Redis, Setup, Signal, free_port, wait_for};
use outrigger_transport::Url;
use tempfile::TempDir;
use tokio::net::{TcpListener, TcpStream};
use tokio_util::task::AbortOnDropHandle;

use crate::Fault;
use crate::checks::Check;
pub use builds::Source;

#[derive(Debug, thiserror::Error)]
pub enum SpawnError {
    #[error(transparent)]
    Harness(#[from] HarnessError),
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error("cannot lock the store: {0}")]
    Store(#[from] sqlx::Error),
}

pub struct SpawnPlan {
    /// The `outrigger` binary.
    pub program: PathBuf,
    pub game: PathBuf,
    /// What is in that folder, for the faults that need a changed copy.
    pub source: Source,
    pub faults: Vec<Fault>,
    pub nodes: usize,
    /// A SQLite file that outlasts the test, in place of a temporary one.
    pub store: Option<PathBuf>,
    /// Whether players connect to nodes, rather than through gateways.
    pub direct: bool,
    /// The fleet's secret, which also signs its logins.
    pub secret: String,
}

/// Its processes are killed when it is dropped.
pub struct Spawned {
    plan: SpawnPlan,
    fleet: Fleet,
    draining: Vec<Part>,
    /// How many nodes have been replaced. The replacements come last.
    replaced: usize,
    /// The fleet reaches Redis through this port, so that it can be cut off.
    wire: (u16, Option<AbortOnDropHandle<()>>),
    /// The faults that the fleet did not deal with as it should.
    mishandled: Vec<String>,
    folder: TempDir,
}

impl Spawned {
    pub async fn start(mut plan: SpawnPlan) -> Result<Self, SpawnError> {
        let (folder, port) = (tempfile::tempdir()?, free_port()?);
        if plan.faults.contains(&Fault::RunawayScript) {
            plan.game = plan.source.with_runaway(folder.path())?;
        }
        let redis = Redis::launch(free_port()?, "", true).await?;
        let wire = (port, Some(forward(port, redis.port).await?));
        let (program, secret) = (plan.program.clone(), plan.secret.clone());
        let setup = Setup {
            program,
            auth_secret: Some(secret.clone()),
            secret,
            gateways: 2,
            limits_joins: false,
            has_own_group: true,
        };
        let fleet = Fleet::launch(setup, redis, format!("redis://127.0.0.1:{port}")).await?;
        let mut spawned = Self {
            plan,
            fleet,
            draining: Vec::new(),
            replaced: 0,
            wire,
            mishandled: Vec::new(),
            folder,
        };
        for _ in 0..spawned.plan.nodes {
            spawned.start_node().await?;
        }
        Ok(spawned)
    }

    pub fn node_count(&self) -> usize {
        self.plan.nodes
    }

    pub fn faults(&self) -> &[Fault] {
        &self.plan.faults
    }

    pub fn mishandled(&self) -> Option<String> {
        self.mishandled.first().cloned()
    }

    /// The gateways' ports for players, and their admin ports.
    pub fn urls(&self) -> [Vec<Url>; 2] {
        let gateways = || self.fleet.gateways.iter();
        [
            gateways().flat_map(|it| it.url.parse()).collect(),
            gateways().flat_map(|it| it.admin.parse()).collect(),
        ]
    }

    /// Says which process has ended other than as it should, if any has.
    pub fn casualty(&mut self) -> Option<String> {
        let Fleet { redis, gateways, nodes, .. } = &mut self.fleet;
        let running =
            gateways.iter_mut().chain(nodes).map(|it| &mut it.process).chain([&mut redis.process]);
        let mut all = running
            .map(|it| (it, false))
            .chain(self.draining.iter_mut().map(|it| (&mut it.process, true)));
        all.find_map(|(process, is_draining)| {
            let status = process.try_wait().filter(|status| !(is_draining && status.success()))?;
            Some(format!("{} ended with {status}: {}", process.name, process.last_words()))
        })
    }

    /// If the store is to be kept, the nodes first save all that they have, and the check says whether they did.
    pub(crate) async fn end(mut self) -> Option<Check> {
        self.plan.store.as_ref()?;
        // The bots have left, so no server waits out its grace.
        self.fleet.nodes.iter().for_each(|node| node.process.send(Signal::TERM));
        let mut fault = None;
        for node in self.fleet.nodes.iter_mut().chain(&mut self.draining) {
            let status = wait_for("a node to save", async || node.process.try_wait()).await;
            if !status.is_ok_and(|it| it.success()) {
                fault = Some(node.process.last_words());
            }
        }
        Some(Check::new("the kept store has every node's last saves", fault, "it has".to_owned()))
    }

    async fn start_node(&mut self) -> Result<(), SpawnError> {
        let node = self.launch_node(&self.plan.game).await?;
        self.fleet.nodes.push(node);
        Ok(())
    }

    async fn launch_node(&self, game: &Path) -> Result<Part, HarnessError> {
        self.fleet
            .launch_node(
                game,
                &[&format!("--store=sqlite:{}", self.store().display())],
                self.plan.direct,
            )
            .await
    }

    fn take_node(&mut self, victim: usize) -> Part {
        let index = self.pick_node(victim);
        self.replaced += 1;
        self.fleet.nodes.remove(index)
    }

    /// One of the first nodes while any is left, since a replacement may have no players.
    fn pick_node(&self, victim: usize) -> usize {
        victim % self.fleet.nodes.len().saturating_sub(self.replaced).max(1)
    }

    fn store(&self) -> PathBuf {
        self.plan.store.clone().unwrap_or_else(|| self.folder.path().join("store.db"))
    }
}

/// Carries connections from one port to another, until the handle is dropped.
async fn forward(from: u16, to: u16) -> std::io::Result<AbortOnDropHandle<()>> {
    let listener = TcpListener::bind(("127.0.0.1", from)).await?;
    Ok(AbortOnDropHandle::new(tokio::spawn(async move {
        let mut connections = tokio::task::JoinSet::new();
        while let Ok((mut near, _)) = listener.accept().await {
            while connections.try_join_next().is_some() {}
            connections.spawn(async move {
                let mut far = TcpStream::connect(("127.0.0.1", to)).await?;
                near.set_nodelay(true).and(far.set_nodelay(true))?;
                tokio::io::copy_bidirectional(&mut near, &mut far).await
            });
        }
    })))
}
