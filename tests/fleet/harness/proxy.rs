//! A TCP proxy that can be made to fail as networks do.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep_until};
use tokio_util::task::AbortOnDropHandle;

#[derive(Clone, Copy, PartialEq)]
pub enum Line {
    Working,
    /// Connections are closed, and so are new ones.
    Cut,
    /// Bytes vanish and nothing is closed. A connection that has lost any stays dead.
    Silent,
    /// Nothing is read, so bytes back up.
    Stalled,
}

#[derive(Default)]
struct Shared {
    /// How long bytes take, each way.
    delay: Duration,
    /// The most bytes a second, each way.
    rate: Option<u32>,
    connections: AtomicU64,
    /// The connections numbered below this one are dead.
    first_alive: AtomicU64,
    /// How many times a client has sent something after being answered.
    round_trips: AtomicU64,
}

/// One direction of a connection.
struct Flow {
    state: watch::Receiver<Line>,
    shared: Arc<Shared>,
    number: u64,
    is_upward: bool,
    /// Whether the last bytes on the connection went towards the client.
    was_answered: Arc<AtomicBool>,
}

pub struct Proxy {
    pub port: u16,
    line: watch::Sender<Line>,
    shared: Arc<Shared>,
    _task: AbortOnDropHandle<()>,
}

impl Proxy {
    /// `target` is a URL on loopback.
    pub async fn to(target: &str) -> Self {
        Self::delaying(target, Duration::ZERO).await
    }

    /// Bytes take `delay` to get through, each way.
    pub async fn delaying(target: &str, delay: Duration) -> Self {
        Self::start(target, Shared { delay, ..Shared::default() }).await
    }

    pub async fn throttling(target: &str, bytes_a_second: u32) -> Self {
        Self::start(target, Shared { rate: Some(bytes_a_second), ..Shared::default() }).await
    }

    async fn start(target: &str, shared: Shared) -> Self {
        let shared = Arc::new(shared);
        let own = shared.clone();
        let target: u16 = target.rsplit(':').next().unwrap().parse().unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (port, (line, state)) =
            (listener.local_addr().unwrap().port(), watch::channel(Line::Working));
        let task = tokio::spawn(async move {
            while let Ok((near, _)) = listener.accept().await {
                tokio::spawn(carry(near, target, state.clone(), own.clone()));
            }
        });
        Self { port, line, shared, _task: AbortOnDropHandle::new(task) }
    }

    pub fn url(&self, scheme: &str) -> String {
        format!("{scheme}://127.0.0.1:{}", self.port)
    }

    pub fn set(&self, line: Line) {
        self.line.send_replace(line);
    }

    /// The connections that are open go silent for good, as when a firewall forgets them. New ones work.
    pub fn forget_connections(&self) {
        self.shared
            .first_alive
            .store(self.shared.connections.load(Ordering::SeqCst), Ordering::SeqCst);
    }

    pub fn round_trips(&self) -> u64 {
        self.shared.round_trips.load(Ordering::SeqCst)
    }
}

async fn carry(
    near: TcpStream,
    target: u16,
    mut state: watch::Receiver<Line>,
    shared: Arc<Shared>,
) -> std::io::Result<()> {
    let (number, was_answered) =
        (shared.connections.fetch_add(1, Ordering::SeqCst), Arc::default());
    let flow = |is_upward| Flow {
        state: state.clone(),
        shared: shared.clone(),
        number,
        is_upward,
        was_answered: Arc::clone(&was_answered),
    };
    let far = TcpStream::connect(("127.0.0.1", target)).await?;
    near.set_nodelay(true).and(far.set_nodelay(true))?;
    let ((near_in, near_out), (far_in, far_out)) = (near.into_split(), far.into_split());
    let (up, down) = (copy(near_in, far_out, flow(true)), copy(far_in, near_out, flow(false)));
    tokio::select! {
        biased;
        _ = state.wait_for(|line| *line == Line::Cut) => {}
        _ = async { tokio::join!(up, down) } => {}
    }
    Ok(())
}

async fn copy(
    mut from: OwnedReadHalf,
    mut to: OwnedWriteHalf,
    mut flow: Flow,
) -> std::io::Result<()> {
    // With no delay, bytes back up as they would with no proxy.
    let (sender, mut on_the_way) =
        mpsc::channel(if flow.shared.delay.is_zero() { 1 } else { 1024 });
    let rate = flow.shared.rate;
    let read = async move {
        let (mut buffer, mut is_dead) = (vec![0; 64 << 10], false);
        loop {
            let length = from.read(&mut buffer).await.unwrap_or(0);
            let _ = flow.state.wait_for(|line| *line != Line::Stalled).await;
            is_dead |= *flow.state.borrow() == Line::Silent
                || flow.number < flow.shared.first_alive.load(Ordering::SeqCst);
            if flow.was_answered.swap(!flow.is_upward, Ordering::SeqCst)
                && flow.is_upward
                && length > 0
            {
                flow.shared.round_trips.fetch_add(1, Ordering::SeqCst);
            }
            let due = Instant::now() + flow.shared.delay;
            match (length, is_dead) {
                (0, true) => return std::future::pending().await,
                (0, false) => return Ok(()),
                (_, true) => {}
                (_, false) => drop(sender.send((due, buffer[..length].to_vec())).await),
            }
        }
    };
    let write = async move {
        while let Some((due, bytes)) = on_the_way.recv().await {
            if due > Instant::now() {
                sleep_until(due).await;
            }
            for packet in bytes.chunks(rate.map_or(usize::MAX, |_| 1500)) {
                to.write_all(packet).await?;
                if let Some(rate) = rate {
                    tokio::time::sleep(Duration::from_secs(packet.len() as u64) / rate).await;
                }
            }
        }
        Ok(())
    };
    tokio::try_join!(read, write).map(drop)
}
