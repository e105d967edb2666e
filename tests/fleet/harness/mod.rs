//! What the tests add to `outrigger-harness`: more kinds of server, players, and calls that panic.

mod backend;
mod bot;
mod fleet;
mod postgres;
mod process;
mod proxy;
mod redis;

use std::time::Duration;

use outrigger_gateway::{AuthConfig, sign_token};
pub use outrigger_harness::{Fleet, PATIENCE, Part, Postgres, Process, Redis};
use outrigger_proto::{self as pb, join_request::Login};
use tempfile::TempDir;

pub use self::redis::{Cluster, Sentinels, TestRedis};
pub use backend::{Backend, OFFICE, key, run_as};
pub use bot::{Bot, Raw, net_frame, text};
pub use fleet::{TestFleet, TestPart};
pub use postgres::{Database, TestPostgres, psql};
pub use process::{TestProcess, outrigger};
pub use proxy::{Line, Proxy};

pub const SECRET: &str = "the secret of the test fleet";
pub const AUTH_SECRET: &str = "the-secret-of-the-test-login";
pub const PROBE: &str = "tests/games/probe";

pub async fn eventually<T>(what: &str, get: impl AsyncFnMut() -> Option<T>) -> T {
    outrigger_harness::wait_for(what, get).await.unwrap()
}

pub async fn until(what: &str, holds: impl AsyncFnMut() -> bool) {
    outrigger_harness::wait_until(what, holds).await.unwrap();
}

pub fn free_port() -> u16 {
    outrigger_harness::free_port().unwrap()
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

pub fn http() -> reqwest::Client {
    outrigger_harness::http().unwrap()
}

pub fn node_of(server_id: &str) -> String {
    pb::ServerId::new(server_id).node().to_string()
}
