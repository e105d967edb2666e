//! Ports, and waiting for things to become true.

use std::net::{TcpListener, UdpSocket};
use std::ops::Range;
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
    const BLOCK: u16 = 100;
    /// A process claims a block of ports by holding the first for UDP, so no other gives out the same ones.
    static CLAIMED: Mutex<(Vec<UdpSocket>, Range<u16>)> = Mutex::new((Vec::new(), 0..0));
    let (claims, left) = &mut *CLAIMED.lock();
    for _ in 0..10_000 {
        if let Some(port) = left.find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()) {
            return Ok(port);
        }
        let first = BLOCK * rand::random_range(20..320);
        if let Ok(claim) = UdpSocket::bind(("127.0.0.1", first)) {
            claims.push(claim);
            *left = first..first + BLOCK;
        }
    }
    Err(std::io::Error::other("no port is free"))
}
