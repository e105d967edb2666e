//! Redis, gateways and nodes that know of each other.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::part::Part;
use crate::redis::Redis;
use crate::waiting::{HarnessError, free_port};

pub struct Setup {
    /// The `outrigger` binary.
    pub program: PathBuf,
    pub secret: String,
    /// What signs logins. With none, the gateways let guests in.
    pub auth_secret: Option<String>,
    pub gateways: usize,
    /// Whether gateways limit the joins from one address, which here is everybody's.
    pub limits_joins: bool,
    /// Whether the processes are spared a Ctrl-C that is meant for their parent.
    pub has_own_group: bool,
}

pub struct Fleet {
    pub redis: Redis,
    pub gateways: Vec<Part>,
    pub nodes: Vec<Part>,
    setup: Setup,
    redis_url: String,
    /// Each gateway's ports for players and for the fleet, which it keeps when it is started again.
    ports: Vec<[u16; 2]>,
}

impl Setup {
    /// No setting of the user's reaches the child but the game's secrets, so that it touches no other fleet.
    pub fn command(&self, verb: &str) -> Command {
        let mut command = Command::new(&self.program);
        command.env_clear().env("OUTRIGGER_SECRET", &self.secret).arg(verb);
        let is_games =
            |name: &std::ffi::OsStr| name.as_encoded_bytes().starts_with(b"OUTRIGGER_GAME_SECRET_");
        command.envs(std::env::vars_os().filter(|(name, _)| is_games(name)));
        if self.has_own_group {
            command.process_group(0);
        }
        command
    }
}

impl Fleet {
    /// Starts the gateways, and no node. Its parts reach `redis` at `redis_url`, which may be a proxy's.
    pub async fn launch(
        setup: Setup,
        redis: Redis,
        redis_url: String,
    ) -> Result<Self, HarnessError> {
        let mut fleet = Self {
            redis,
            gateways: Vec::new(),
            nodes: Vec::new(),
            setup,
            redis_url,
            ports: Vec::new(),
        };
        for index in 0..fleet.setup.gateways {
            fleet.ports.push([free_port()?, free_port()?]);
            fleet.gateways.push(fleet.launch_gateway(index).await?);
        }
        Ok(fleet)
    }

    /// A gateway to put at this index, once the one that is there has ended.
    pub async fn launch_gateway(&self, index: usize) -> Result<Part, HarnessError> {
        let (mut command, [listen, admin]) = (self.setup.command("gateway"), self.ports[index]);
        command
            .args([format!("--listen={listen}"), format!("--admin={admin}")])
            .env("OUTRIGGER_REDIS", &self.redis_url);
        match &self.setup.auth_secret {
            Some(secret) => command.env("OUTRIGGER_AUTH_SECRET", secret),
            None => command.arg("--allow-guests"),
        };
        Part::launch(command.args((!self.setup.limits_joins).then_some("--join-rate=0"))).await
    }

    /// A node that is listening, and may not be ready. It is not yet among `nodes`, whose number decides
    /// which gateway it prefers. Players connect to it without a gateway if it `is_direct`.
    pub async fn launch_node(
        &self,
        game: &Path,
        flags: &[&str],
        is_direct: bool,
    ) -> Result<Part, HarnessError> {
        let mut command = self.setup.command("node");
        command.arg(game).args(flags).env("OUTRIGGER_REDIS", &self.redis_url);
        let turns = self.ports.iter().cycle().skip(self.nodes.len()).take(self.ports.len());
        command.args(turns.map(|[_, admin]| format!("--gateway=127.0.0.1:{admin}")));
        if let Some(port) = is_direct.then(free_port).transpose()? {
            command.args([format!("--listen={port}"), format!("--public-url=127.0.0.1:{port}")]);
        }
        Part::launch(&mut command).await
    }
}
