//! The serving end of a WebSocket.
//!
//! It is built on tokio-websockets, which writes shared bytes where they lie. tungstenite copies each
//! frame into a buffer that never shrinks, so every idle player would keep a snapshot's worth.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use axum::extract::Request;
use axum::http::StatusCode;
use axum::http::header::{CONNECTION, SEC_WEBSOCKET_ACCEPT, SEC_WEBSOCKET_KEY, UPGRADE};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::{Sink, SinkExt, Stream, StreamExt};
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use outrigger_proto::MAX_CLIENT_FRAME;
use tokio_tungstenite::tungstenite::handshake::derive_accept_key;
use tokio_websockets::{Error, Limits, Message, ServerBuilder, WebSocketStream};

use crate::{Link, LinkError};

/// Each ping queues a pong, so a client that does not read may send only so many.
const MAX_UNANSWERED_PINGS: u32 = 64;

/// Answers a request for a WebSocket, and hands `accept` the link once it is open.
pub fn upgrade(mut request: Request, accept: impl FnOnce(Link) + Send + 'static) -> Response {
    let Some(key) = request.headers().get(SEC_WEBSOCKET_KEY) else {
        return (StatusCode::BAD_REQUEST, "this path is for WebSockets").into_response();
    };
    let headers = [
        (CONNECTION, "upgrade".to_owned()),
        (UPGRADE, "websocket".to_owned()),
        (SEC_WEBSOCKET_ACCEPT, derive_accept_key(key.as_bytes())),
    ];
    let upgraded = hyper::upgrade::on(&mut request);
    tokio::spawn(async move {
        let Ok(upgraded) = upgraded.await else { return };
        let builder =
            ServerBuilder::new().limits(Limits::default().max_payload_len(Some(MAX_CLIENT_FRAME)));
        let (sink, stream) =
            Socket { inner: builder.serve(TokioIo::new(upgraded)), pings: 0, is_closing: false }
                .split();
        accept(Link { incoming: stream.boxed(), outgoing: Box::pin(sink) });
    });
    (StatusCode::SWITCHING_PROTOCOLS, headers).into_response()
}

struct Socket {
    inner: WebSocketStream<TokioIo<Upgraded>>,
    pings: u32,
    is_closing: bool,
}

fn fault(error: Error) -> LinkError {
    match error {
        Error::PayloadTooLong { .. } => LinkError::too_large(),
        error => LinkError::of(&error),
    }
}

impl Stream for Socket {
    type Item = Result<Bytes, LinkError>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        Poll::Ready(match ready!(self.inner.poll_next_unpin(cx)).transpose().map_err(fault)? {
            None => None,
            Some(message) if message.is_binary() => Some(Ok(message.into_payload().into())),
            Some(message) if message.is_text() => Some(Err(LinkError::not_binary())),
            Some(_) if self.pings == MAX_UNANSWERED_PINGS => {
                Some(Err(LinkError::BadFrame("too many pings".to_owned())))
            }
            Some(_) => {
                self.pings =
                    if self.inner.poll_flush_unpin(cx).is_ready() { 0 } else { self.pings + 1 };
                // An empty frame says nothing, and is counted against the client's budget.
                Some(Ok(Bytes::new()))
            }
        })
    }
}

impl Sink<Bytes> for Socket {
    type Error = LinkError;

    fn poll_ready(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<(), LinkError>> {
        self.inner.poll_ready_unpin(cx).map_err(fault)
    }

    fn start_send(mut self: Pin<&mut Self>, frame: Bytes) -> Result<(), LinkError> {
        self.inner.start_send_unpin(Message::binary(frame)).map_err(fault)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<(), LinkError>> {
        self.inner.poll_flush_unpin(cx).map_err(fault)
    }

    /// The library's own close would read and discard what the client still has to say.
    fn poll_close(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<(), LinkError>> {
        if !std::mem::replace(&mut self.is_closing, true) {
            self.inner.start_send_unpin(Message::close(None, "")).map_err(fault)?;
        }
        self.poll_flush(cx)
    }
}
