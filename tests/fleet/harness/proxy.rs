//! A TCP proxy that can be made to fail as networks do.

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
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

pub struct Proxy {
    pub port: u16,
    line: watch::Sender<Line>,
    _task: AbortOnDropHandle<()>,
}

impl Proxy {
    /// `target` is a URL on loopback.
    pub async fn to(target: &str) -> Self {
        let target: u16 = target.rsplit(':').next().unwrap().parse().unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (port, (line, state)) =
            (listener.local_addr().unwrap().port(), watch::channel(Line::Working));
        let task = tokio::spawn(async move {
            while let Ok((near, _)) = listener.accept().await {
                tokio::spawn(carry(near, target, state.clone()));
            }
        });
        Self { port, line, _task: AbortOnDropHandle::new(task) }
    }

    pub fn url(&self, scheme: &str) -> String {
        format!("{scheme}://127.0.0.1:{}", self.port)
    }

    pub fn set(&self, line: Line) {
        self.line.send_replace(line);
    }
}

async fn carry(
    near: TcpStream,
    target: u16,
    mut state: watch::Receiver<Line>,
) -> std::io::Result<()> {
    let far = TcpStream::connect(("127.0.0.1", target)).await?;
    near.set_nodelay(true).and(far.set_nodelay(true))?;
    let ((near_in, near_out), (far_in, far_out)) = (near.into_split(), far.into_split());
    let (up, down) = (copy(near_in, far_out, state.clone()), copy(far_in, near_out, state.clone()));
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
    mut state: watch::Receiver<Line>,
) -> std::io::Result<()> {
    let (mut buffer, mut is_dead) = (vec![0; 64 << 10], false);
    loop {
        let length = from.read(&mut buffer).await.unwrap_or(0);
        let _ = state.wait_for(|line| *line != Line::Stalled).await;
        is_dead |= *state.borrow() == Line::Silent;
        match (length, is_dead) {
            (0, true) => return std::future::pending().await,
            (0, false) => return Ok(()),
            (_, true) => {}
            (_, false) => to.write_all(&buffer[..length]).await?,
        }
    }
}
