//! Starts fleets, and waits for things to become true of them.

mod bot;
mod postgres;
mod process;
mod proxy;
mod redis;

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use outrigger_gateway::{AuthConfig, sign_token};
use outrigger_proto::admin_client::AdminClient;
use outrigger_proto::gateway_client::GatewayClient;
use outrigger_proto::{self as pb, join_request::Login, server_info::State};
use outrigger_transport::{Authorized, Protocol, Secret, Url};
use tempfile::TempDir;
use tonic::Status;

pub use self::redis::{Cluster, Redis, Sentinels};
pub use bot::{Bot, Raw, net_frame, text};
pub use postgres::{Database, Postgres, psql};
pub use process::{Process, outrigger};
pub use proxy::{Line, Proxy};

pub const SECRET: &str = "the secret of the test fleet";
pub const AUTH_SECRET: &str = "the-secret-of-the-test-login";
pub const PROBE: &str = "tests/games/probe";
/// How long anything may take before a test gives up on it.
pub const PATIENCE: Duration = Duration::from_secs(120);

pub async fn eventually<T>(what: &str, mut get: impl AsyncFnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(value) = get().await {
            return value;
        }
        assert!(Instant::now() < deadline, "gave up waiting for: {what}");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

pub async fn until(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    eventually(what, async || holds().await.then_some(())).await;
}

/// A port for what cannot be given port 0, or must be restarted. It is below those that the system
/// hands out, so nothing else takes it in the meantime.
pub fn free_port() -> u16 {
    static TAKEN: AtomicU32 = AtomicU32::new(0);
    let next =
        || 12_000 + (std::process::id() % 40 * 500 + TAKEN.fetch_add(1, Ordering::Relaxed)) as u16;
    std::iter::repeat_with(next)
        .find(|&port| std::net::TcpListener::bind(("127.0.0.1", port)).is_ok())
        .unwrap()
}

pub fn folder_with(files: &[(&str, &str)]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (path, contents) in files {
        let path = folder.path().join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, contents).unwrap();
    }
    folder
}

/// A join of the place `main` by the player with this id.
pub fn login(id: &str) -> pb::JoinRequest {
    let config = AuthConfig { secret: Some(AUTH_SECRET.to_owned()), ..AuthConfig::default() };
    let token = sign_token(&config, id, None, Duration::from_secs(3600)).unwrap();
    pb::JoinRequest { login: Some(Login::Token(token)), ..Default::default() }
}

pub fn login_to(id: &str, server_id: &str) -> pb::JoinRequest {
    pb::JoinRequest { server_id: server_id.to_owned(), ..login(id) }
}

pub fn login_at(id: &str, place: &str) -> pb::JoinRequest {
    pb::JoinRequest { place: place.to_owned(), ..login(id) }
}

/// A gateway or a node.
pub struct Part {
    pub process: Process,
    pub url: String,
    pub admin: String,
}

impl Part {
    pub async fn start(command: &mut std::process::Command) -> Self {
        let process =
            Process::start(command.env("OUTRIGGER_LISTEN", "0").env("OUTRIGGER_ADMIN", "0"));
        Self {
            url: process.announced("listen").await,
            admin: process.announced("admin").await,
            process,
        }
    }

    /// A node's first server.
    pub async fn server(&self) -> String {
        format!("{}-1", self.process.announced("node").await)
    }

    pub async fn join(&self, request: pb::JoinRequest) -> Result<pb::JoinResponse, Status> {
        let channel = self.url.parse::<Url>().unwrap().channel().unwrap();
        GatewayClient::new(channel).join(request).await.map(tonic::Response::into_inner)
    }

    pub fn admin(&self) -> AdminClient<Authorized> {
        let channel = self.admin.parse::<Url>().unwrap().channel().unwrap();
        AdminClient::new(SECRET.parse::<Secret>().unwrap().authorize(channel))
    }

    pub async fn servers(&self) -> Vec<pb::ServerInfo> {
        self.admin()
            .list_servers(pb::ListServersRequest::default())
            .await
            .unwrap()
            .into_inner()
            .servers
    }

    /// The player's server, or nothing.
    pub async fn find(&self, player_id: &str) -> String {
        let found = self
            .admin()
            .find_player(pb::FindPlayerRequest { player_id: player_id.to_owned() })
            .await;
        found.map_or("unavailable".to_owned(), |found| found.into_inner().server_id)
    }

    /// The status and the body of a page on the admin port.
    pub async fn get(&self, path: &str) -> (u16, String) {
        let response = http().get(format!("{}{path}", self.admin)).send().await.unwrap();
        (response.status().as_u16(), response.text().await.unwrap())
    }

    /// The sum of the series whose name and labels start with `series`.
    pub async fn metric(&self, series: &str) -> f64 {
        let (_, page) = self.get("/metrics").await;
        let lines = page.lines().filter(|line| line.starts_with(series));
        lines.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
    }
}

pub fn http() -> reqwest::Client {
    reqwest::Client::builder().no_proxy().tls_built_in_root_certs(false).build().unwrap()
}

/// Redis, two gateways, and nodes.
pub struct Fleet {
    pub redis: Redis,
    pub gateways: [Part; 2],
    pub nodes: Vec<Part>,
}

impl Fleet {
    /// With a node of the `probe` game for each set of flags.
    pub async fn start(nodes: &[&str]) -> Self {
        let redis = Redis::start().await;
        let gateways = [Self::gateway(&redis, "").await, Self::gateway(&redis, "").await];
        let mut fleet = Self { redis, gateways, nodes: Vec::new() };
        for flags in nodes {
            fleet.add_node(flags).await;
        }
        fleet
    }

    pub async fn gateway(redis: &Redis, flags: &str) -> Part {
        Part::start(&mut outrigger(&format!(
            "gateway --redis {} --auth-secret {AUTH_SECRET} {flags}",
            redis.url()
        )))
        .await
    }

    /// Returns once both gateways know the node. Nodes take turns in which gateway they prefer.
    pub async fn add_node(&mut self, flags: &str) {
        self.add_node_of(PROBE, flags).await;
    }

    /// As [`Fleet::add_node`], for the game in this folder.
    pub async fn add_node_of(&mut self, game: &str, flags: &str) {
        let node = self.start_node(game, flags).await;
        let server = node.server().await;
        let is_open = |it: &pb::ServerInfo| it.server_id == server && it.state() == State::Open;
        for gateway in &self.gateways {
            until("the node to be listed", async || gateway.servers().await.iter().any(is_open))
                .await;
        }
        self.nodes.push(node);
    }

    /// A node that is not waited for.
    pub async fn start_node(&self, game: &str, flags: &str) -> Part {
        let [first, second] =
            [0, 1].map(|turn| &self.gateways[(self.nodes.len() + turn) % 2].admin);
        let mut command =
            outrigger(&format!("node {game} --gateway {first} --gateway {second} {flags}"));
        Part::start(command.env("OUTRIGGER_REDIS", self.redis.url())).await
    }

    /// A player who has arrived, relayed by the first gateway if that works.
    pub async fn bot(&self, request: pb::JoinRequest) -> Bot {
        let bot = Bot::start(
            &[&self.gateways[0].url, &self.gateways[1].url],
            request,
            Protocol::WebSocket,
        );
        bot.server(0).await;
        bot
    }

    /// A player on a node's first server.
    pub async fn bot_on(&self, id: &str, node: usize) -> Bot {
        self.bot(login_to(id, &self.nodes[node].server().await)).await
    }

    pub fn assert_no_script_errors(&self) {
        let logs = self.nodes.iter().map(|node| node.process.stderr());
        logs.for_each(|log| assert!(!log.contains("ERROR"), "{log}"));
    }
}

pub fn node_of(server_id: &str) -> String {
    pb::ServerId::new(server_id).node().to_string()
}
