//! The serving end of a WebSocket.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use axum::extract::Request;
use axum::http::StatusCode;
use axum::http::header::{CONNECTION, SEC_WEBSOCKET_ACCEPT, SEC_WEBSOCKET_KEY, UPGRADE};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::{Sink, Stream, StreamExt};
use outrigger_proto::{ClientFrame, MAX_CLIENT_FRAME};
use prost::Message as _;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::handshake::derive_accept_key;
use tokio_tungstenite::tungstenite::protocol::{Role, WebSocketConfig};

use super::wire::Wire;
use crate::link::{READ_BUFFER, SocketKind};
use crate::{Link, LinkError};

pub(super) const PLAY: SocketKind =
    SocketKind { path: "/play", read_buffer: READ_BUFFER, max_message: MAX_CLIENT_FRAME };

/// Each ping queues a pong, so a client that does not read may send only so many.
const MAX_QUEUED: usize = 96;
/// How a frame with `ServerFrame.goodbye` starts. It has no other field.
pub(super) const GOODBYE_TAG: u8 = 10 << 3 | 2;

/// Answers a request for a WebSocket, and hands `accept` the link once it is open.
pub fn upgrade(request: Request, accept: impl FnOnce(Link) + Send + 'static) -> Response {
    upgrade_to(PLAY, request, accept)
}

pub(super) fn upgrade_to(
    kind: SocketKind,
    mut request: Request,
    accept: impl FnOnce(Link) + Send + 'static,
) -> Response {
    let Some(key) = request.headers().get(SEC_WEBSOCKET_KEY) else {
        return (StatusCode::BAD_REQUEST, "this path is for WebSockets").into_response();
    };
    let headers = [
        (CONNECTION, "upgrade".to_owned()),
        (UPGRADE, "websocket".to_owned()),
        (SEC_WEBSOCKET_ACCEPT, derive_accept_key(key.as_bytes())),
    ];
    let (upgraded, mover) = (hyper::upgrade::on(&mut request), request.extensions_mut().remove());
    tokio::spawn(async move {
        let Ok(upgraded) = upgraded.await else { return };
        let config = (WebSocketConfig::default().read_buffer_size(kind.read_buffer))
            .write_buffer_size(0)
            .max_frame_size(Some(kind.max_message))
            .max_message_size(Some(kind.max_message));
        let wire = Wire::new(upgraded);
        let reader = WebSocketStream::from_raw_socket(wire, Role::Server, Some(config)).await;
        let (sink, stream) = Socket {
            reader,
            is_unreadable: false,
            is_play: kind.path == PLAY.path,
            awaits_goodbye: false,
        }
        .split();
        accept(Link { incoming: stream.boxed(), outgoing: Box::pin(sink), mover });
    });
    (StatusCode::SWITCHING_PROTOCOLS, headers).into_response()
}

struct Socket {
    reader: WebSocketStream<Wire>,
    is_unreadable: bool,
    is_play: bool,
    /// A goodbye has been sent, and the socket is not closed until it is answered. Godot throws away the
    /// messages that it reads together with a close.
    awaits_goodbye: bool,
}

impl Stream for Socket {
    type Item = Result<Bytes, LinkError>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        if self.is_unreadable {
            return self.reader.get_mut().poll_discard(cx).map(|_| None);
        }
        let message = ready!(self.reader.poll_next_unpin(cx)).transpose();
        self.is_unreadable = message.is_err();
        Poll::Ready(match message.map_err(|error| LinkError::of(&error))? {
            None => None,
            Some(Message::Binary(frame)) => {
                if self.awaits_goodbye && ClientFrame::decode(&*frame).is_ok_and(|it| it.goodbye) {
                    self.awaits_goodbye = false;
                    drop(self.poll_close(cx));
                }
                Some(Ok(frame))
            }
            Some(Message::Text(_)) => Some(Err(LinkError::not_binary())),
            Some(_) if self.reader.get_ref().queued() > MAX_QUEUED => {
                Some(Err(LinkError::BadFrame("too many pings".to_owned())))
            }
            Some(Message::Close(_)) => {
                self.reader.get_mut().close()?;
                Some(Ok(Bytes::new()))
            }
            // An empty frame says nothing, and is counted against the client's budget.
            Some(_) => Some(Ok(Bytes::new())),
        })
    }
}

impl Sink<Bytes> for Socket {
    type Error = LinkError;

    fn poll_ready(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<(), LinkError>> {
        if self.reader.get_ref().has_room() { Poll::Ready(Ok(())) } else { self.poll_flush(cx) }
    }

    fn start_send(mut self: Pin<&mut Self>, frame: Bytes) -> Result<(), LinkError> {
        self.awaits_goodbye = self.is_play && frame.first() == Some(&GOODBYE_TAG);
        self.reader.get_mut().send(frame)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<(), LinkError>> {
        self.reader.get_mut().poll_drain(cx).map_err(|error| LinkError::of(&error))
    }

    fn poll_close(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<(), LinkError>> {
        if !self.awaits_goodbye {
            self.reader.get_mut().close()?;
        }
        self.poll_flush(cx)
    }
}
