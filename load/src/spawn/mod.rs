//! A fleet of child processes on loopback.

mod builds;
mod strikes;

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, Instant};

use outrigger_transport::Url;
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;
use tokio::net::{TcpListener, TcpStream};
use tokio::process::{Child, Command};
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use crate::Fault;
pub use builds::Source;

const START_TIME: Duration = Duration::from_secs(20);

#[derive(Debug, thiserror::Error)]
pub enum SpawnError {
    #[error("cannot start {what}: {why}")]
    Start { what: String, why: String },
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
    /// Whether players connect to nodes, rather than through gateways.
    pub direct: bool,
    /// The fleet's secret, which also signs its logins.
    pub secret: String,
}

struct Part {
    name: String,
    child: Child,
    log: PathBuf,
}

/// Its processes are killed when it is dropped.
pub struct Spawned {
    plan: SpawnPlan,
    folder: TempDir,
    redis: Vec<Part>,
    gateways: Vec<Part>,
    nodes: Vec<Part>,
    draining: Vec<Part>,
    redis_address: SocketAddr,
    /// The fleet reaches Redis through this, so that the link can be cut.
    wire: (SocketAddr, Option<AbortOnDropHandle<()>>),
    /// Each gateway's players' port and admin port.
    ports: [[SocketAddr; 2]; 2],
    started: usize,
    /// The faults that the fleet did not deal with as it should.
    mishandled: Vec<String>,
}

impl Spawned {
    pub async fn start(plan: SpawnPlan) -> Result<Self, SpawnError> {
        let [redis_address, wire, a, b, c, d] = free_addresses()?;
        let mut fleet = Self {
            plan,
            folder: tempfile::tempdir()?,
            redis: Vec::new(),
            gateways: Vec::new(),
            nodes: Vec::new(),
            draining: Vec::new(),
            redis_address,
            wire: (wire, None),
            ports: [[a, b], [c, d]],
            started: 0,
            mishandled: Vec::new(),
        };
        if fleet.plan.faults.contains(&Fault::RunawayScript) {
            fleet.plan.game = fleet.plan.source.with_runaway(fleet.folder.path())?;
        }
        fleet.start_redis().await?;
        fleet.connect_wire().await?;
        for index in 0..2 {
            fleet.start_gateway(index).await?;
        }
        for _ in 0..fleet.plan.nodes {
            fleet.start_node().await?;
        }
        Ok(fleet)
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
        [0, 1].map(|port| {
            self.ports.iter().flat_map(|ports| ports[port].to_string().parse()).collect()
        })
    }

    /// Says which process has ended other than as it should, if any has.
    pub fn casualty(&mut self) -> Option<String> {
        let running = self.redis.iter_mut().chain(&mut self.gateways).chain(&mut self.nodes);
        let all = running
            .map(|part| (part, false))
            .chain(self.draining.iter_mut().map(|part| (part, true)));
        { all }.find_map(|(part, is_draining)| {
            let status =
                part.child.try_wait().ok()?.filter(|status| !(is_draining && status.success()))?;
            Some(format!("{} ended with {status}: {}", part.name, part.last_words()))
        })
    }

    /// Kills every process, and waits until they are gone.
    pub async fn stop(self) {
        for mut part in [self.nodes, self.draining, self.gateways, self.redis].into_iter().flatten()
        {
            let _ = part.child.kill().await;
        }
    }

    async fn start_redis(&mut self) -> Result<(), SpawnError> {
        let mut command = Command::new("redis-server");
        command.args([
            "--bind",
            "127.0.0.1",
            "--save",
            "",
            "--port",
            &self.redis_address.port().to_string(),
        ]);
        let redis = self
            .launch("redis-server", command.current_dir(self.folder.path()), self.redis_address)
            .await?;
        self.redis.push(redis);
        Ok(())
    }

    async fn start_gateway(&mut self, index: usize) -> Result<(), SpawnError> {
        let mut command = self.outrigger("gateway", self.ports[index]);
        command.args(["--join-rate", "0"]).env("OUTRIGGER_AUTH_SECRET", &self.plan.secret);
        let gateway = self.launch("a gateway", &mut command, self.ports[index][1]).await?;
        self.gateways.insert(index, gateway);
        Ok(())
    }

    async fn start_node(&mut self) -> Result<(), SpawnError> {
        let (node, _) = self.launch_node(&self.plan.game.clone()).await?;
        self.nodes.push(node);
        Ok(())
    }

    /// Gives its admin port too.
    async fn launch_node(&mut self, game: &Path) -> Result<(Part, SocketAddr), SpawnError> {
        let ports = free_addresses()?;
        let mut command = self.outrigger("node", ports);
        command
            .arg(game)
            .arg(format!("--store=sqlite:{}", self.store().display()))
            .args(self.plan.direct.then(|| format!("--public-url={}", ports[0])));
        command.args(
            [0, 1].map(|turn| format!("--gateway={}", self.ports[(self.started + turn) % 2][1])),
        );
        Ok((self.launch("a node", &mut command, ports[1]).await?, ports[1]))
    }

    fn store(&self) -> PathBuf {
        self.folder.path().join("store.db")
    }

    /// No setting of the user's reaches a child, so that it touches no other fleet.
    fn outrigger(&self, part: &str, [listen, admin]: [SocketAddr; 2]) -> Command {
        let mut command = Command::new(&self.plan.program);
        command.env_clear().env("OUTRIGGER_SECRET", &self.plan.secret).arg(part);
        command.args([
            format!("--listen={listen}"),
            format!("--admin={admin}"),
            format!("--redis=redis://{}", self.wire.0),
        ]);
        command
    }

    /// Returns once the process listens at `address`.
    async fn launch(
        &mut self,
        name: &str,
        command: &mut Command,
        address: SocketAddr,
    ) -> Result<Part, SpawnError> {
        self.started += 1;
        let failed = |why| SpawnError::Start { what: name.to_owned(), why };
        let log = self.folder.path().join(format!("{}.log", self.started));
        // In a group of its own, a child is spared the Ctrl-C that is meant for the test.
        command
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(std::fs::File::create(&log)?)
            .process_group(0);
        let child =
            command.kill_on_drop(true).spawn().map_err(|error| failed(error.to_string()))?;
        let (mut part, deadline) =
            (Part { name: name.to_owned(), child, log }, Instant::now() + START_TIME);
        while TcpStream::connect(address).await.is_err() {
            if part.child.try_wait()?.is_some() || Instant::now() > deadline {
                return Err(failed(part.last_words()));
            }
            sleep(Duration::from_millis(20)).await;
        }
        Ok(part)
    }

    async fn connect_wire(&mut self) -> Result<(), SpawnError> {
        let (listener, redis) = (TcpListener::bind(self.wire.0).await?, self.redis_address);
        self.wire.1 = Some(AbortOnDropHandle::new(tokio::spawn(async move {
            let mut connections = tokio::task::JoinSet::new();
            while let Ok((mut near, _)) = listener.accept().await {
                while connections.try_join_next().is_some() {}
                connections.spawn(async move {
                    let mut far = TcpStream::connect(redis).await?;
                    near.set_nodelay(true).and(far.set_nodelay(true))?;
                    tokio::io::copy_bidirectional(&mut near, &mut far).await
                });
            }
        })));
        Ok(())
    }
}

impl Part {
    /// A child's id cannot pass to another process until it has been waited for, and is then `None`.
    fn signal(&self, signal: Signal) {
        if let Some(pid) = self.child.id().and_then(|id| Pid::from_raw(id as i32)) {
            let _ = kill_process(pid, signal);
        }
    }

    fn last_words(&self) -> String {
        let log = std::fs::read_to_string(&self.log).unwrap_or_default();
        log.lines().last().unwrap_or("it said nothing").trim_start_matches("error: ").to_owned()
    }
}

/// Ports below those that the system hands out, so that no connection takes one while its process is
/// being restarted.
fn free_addresses<const N: usize>() -> std::io::Result<[SocketAddr; N]> {
    let bind =
        |_| std::net::TcpListener::bind(("127.0.0.1", rand::random_range(2_000..12_000))).ok();
    let held: Vec<_> = (0..10_000).filter_map(bind).take(N).collect();
    let addresses: Vec<_> = held.iter().flat_map(std::net::TcpListener::local_addr).collect();
    addresses.try_into().map_err(|_| std::io::Error::other("no port is free"))
}
