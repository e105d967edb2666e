//! Ports, and waiting for things to become true.

use std::collections::BTreeSet;
use std::net::TcpListener;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// How long anything may take before it is given up.
pub const PATIENCE: Duration = Duration::from_secs(120);

#[derive(Debug, thiserror::Error)]
pub enum HarnessError {
    #[error("cannot start {what}: {why}")]
    Start { what: String, why: String },
    #[error("gave up waiting for {0}")]
    GaveUp(String),
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error(transparent)]
    Http(#[from] reqwest::Error),
}

pub async fn wait_for<T>(
    what: &str,
    mut get: impl AsyncFnMut() -> Option<T>,
) -> Result<T, HarnessError> {
    let deadline = Instant::now() + PATIENCE;
    while Instant::now() < deadline {
        if let Some(value) = get().await {
            return Ok(value);
        }
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    Err(HarnessError::GaveUp(what.to_owned()))
}

pub async fn wait_until(
    what: &str,
    mut holds: impl AsyncFnMut() -> bool,
) -> Result<(), HarnessError> {
    wait_for(what, async || holds().await.then_some(())).await
}

/// A port for what cannot be given port 0, or must be restarted. It is below those that the system
/// hands out, so no connection takes it in the meantime.
pub fn free_port() -> std::io::Result<u16> {
    static GIVEN: Mutex<BTreeSet<u16>> = Mutex::new(BTreeSet::new());
    let mut ports = (0..10_000).map(|_| rand::random_range(2_000..32_000));
    let port = ports
        .find(|&port| GIVEN.lock().insert(port) && TcpListener::bind(("127.0.0.1", port)).is_ok());
    port.ok_or_else(|| std::io::Error::other("no port is free"))
}
