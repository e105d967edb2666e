//! One connection's frames, in both directions.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll};

use bytes::Bytes;
use futures_util::stream::BoxStream;
use futures_util::{Sink, SinkExt, StreamExt};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tokio_tungstenite::tungstenite;
use tokio_util::sync::PollSender;

/// A small read buffer keeps an idle connection cheap, and larger frames still fit.
pub(crate) const READ_BUFFER: usize = 1 << 10;

/// Where a WebSocket is served, and what its reader allows for.
#[derive(Clone, Copy)]
pub(crate) struct SocketKind {
    pub path: &'static str,
    pub read_buffer: usize,
    pub max_message: usize,
}

#[derive(Debug, thiserror::Error)]
pub enum LinkError {
    /// The peer sent something that is too large, or not a frame.
    #[error("{0}")]
    BadFrame(String),
    /// Nothing listens there.
    #[error("the connection was refused")]
    Refused,
    /// A gRPC stream has ended with an error.
    #[error("{}", .0.message())]
    Status(tonic::Status),
    #[error("{0}")]
    Broken(String),
}

/// Frames that are sent before one flush share a write. Dropping both halves closes the connection.
pub struct Link {
    pub incoming: BoxStream<'static, Result<Bytes, LinkError>>,
    pub outgoing: Pin<Box<dyn Sink<Bytes, Error = LinkError> + Send>>,
    /// It is there if the link has a socket to itself.
    pub(crate) mover: Option<Mover>,
}

/// Asks a socket to move to the runtime that next uses it.
#[derive(Clone, Default)]
pub(crate) struct Mover(Arc<AtomicBool>);

#[cfg(feature = "server")]
impl Mover {
    pub fn take_request(&self) -> bool {
        self.0.load(Ordering::Relaxed) && self.0.swap(false, Ordering::Relaxed)
    }
}

impl Link {
    /// Has the runtime that next polls the link watch its socket from then on, if it has its own.
    pub fn adopt(&mut self) {
        self.mover.take().inspect(|mover| mover.0.store(true, Ordering::Relaxed));
    }

    pub(crate) fn over_grpc(
        incoming: tonic::Streaming<Bytes>,
        outgoing: mpsc::Sender<Bytes>,
    ) -> Self {
        Self {
            incoming: incoming.map(|frame| frame.map_err(LinkError::from)).boxed(),
            outgoing: Box::pin(Outgoing(PollSender::new(outgoing))),
            mover: None,
        }
    }
}

/// Gives a sink's errors as a link's. `sink_map_err` would panic at the second.
pub(crate) struct Outgoing<S>(pub S);

impl<S: Sink<Bytes, Error: std::error::Error + 'static> + Unpin> Sink<Bytes> for Outgoing<S> {
    type Error = LinkError;

    fn poll_ready(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<(), LinkError>> {
        self.0.poll_ready_unpin(cx).map_err(|error| LinkError::of(&error))
    }

    fn start_send(mut self: Pin<&mut Self>, frame: Bytes) -> Result<(), LinkError> {
        self.0.start_send_unpin(frame).map_err(|error| LinkError::of(&error))
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<(), LinkError>> {
        self.0.poll_flush_unpin(cx).map_err(|error| LinkError::of(&error))
    }

    fn poll_close(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<(), LinkError>> {
        self.0.poll_close_unpin(cx).map_err(|error| LinkError::of(&error))
    }
}

/// The frames that a gRPC stream is to send. It holds one, so that a slow reader is felt at once.
pub(crate) fn grpc_queue() -> (mpsc::Sender<Bytes>, ReceiverStream<Bytes>) {
    let (sender, receiver) = mpsc::channel(1);
    (sender, receiver.into())
}

impl LinkError {
    pub(crate) fn not_binary() -> Self {
        Self::BadFrame("frames must be binary messages".to_owned())
    }

    pub(crate) fn of(error: &(dyn std::error::Error + 'static)) -> Self {
        for cause in std::iter::successors(Some(error), |it| it.source()) {
            match (cause.downcast_ref(), cause.downcast_ref::<std::io::Error>()) {
                (Some(tungstenite::Error::Capacity(_)), _) => return Self::too_large(),
                (_, Some(io)) if io.kind() == std::io::ErrorKind::ConnectionRefused => {
                    return Self::Refused;
                }
                _ => {}
            }
        }
        Self::Broken(crate::explain(error))
    }

    fn too_large() -> Self {
        Self::BadFrame("the frame is too large".to_owned())
    }
}

impl From<tonic::Status> for LinkError {
    fn from(status: tonic::Status) -> Self {
        match status.code() {
            tonic::Code::OutOfRange => Self::too_large(),
            _ => Self::Status(status),
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn a_closed_link_fails_every_write() {
        let mut outgoing = Outgoing(PollSender::new(grpc_queue().0));
        for _ in 0..3 {
            assert!(outgoing.send(Bytes::new()).now_or_never().unwrap().is_err());
        }
    }
}
