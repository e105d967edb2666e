//! One connection's frames, in both directions.

use std::pin::Pin;

use bytes::Bytes;
use futures_util::stream::BoxStream;
use futures_util::{Sink, SinkExt, StreamExt};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tokio_tungstenite::tungstenite;
use tokio_util::sync::PollSender;

/// A small read buffer keeps an idle connection cheap, and larger frames still fit.
pub(crate) const READ_BUFFER: usize = 1 << 10;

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

/// Dropping both halves closes the connection.
pub struct Link {
    pub incoming: BoxStream<'static, Result<Bytes, LinkError>>,
    pub outgoing: Pin<Box<dyn Sink<Bytes, Error = LinkError> + Send>>,
}

impl Link {
    pub(crate) fn over_grpc(
        incoming: tonic::Streaming<Bytes>,
        outgoing: mpsc::Sender<Bytes>,
    ) -> Self {
        let closed = |_| LinkError::Broken("the stream has closed".to_owned());
        Self {
            incoming: incoming.map(|frame| frame.map_err(LinkError::from)).boxed(),
            outgoing: Box::pin(PollSender::new(outgoing).sink_map_err(closed)),
        }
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

    pub(crate) fn too_large() -> Self {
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
