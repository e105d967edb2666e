//! The serving end of a WebSocket.
//!
//! tungstenite reads, but frames are written past it, from the bytes that all players share. It would
//! copy each into a buffer that never shrinks, so every idle player would keep a snapshot's worth.

use std::collections::VecDeque;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use axum::extract::Request;
use axum::http::StatusCode;
use axum::http::header::{CONNECTION, SEC_WEBSOCKET_ACCEPT, SEC_WEBSOCKET_KEY, UPGRADE};
use axum::response::{IntoResponse, Response};
use bytes::{Buf, BufMut, Bytes, BytesMut};
use futures_util::{Sink, Stream, StreamExt};
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use outrigger_proto::MAX_CLIENT_FRAME;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::handshake::derive_accept_key;
use tokio_tungstenite::tungstenite::protocol::frame::FrameHeader;
use tokio_tungstenite::tungstenite::protocol::frame::coding::{Control, Data, OpCode};
use tokio_tungstenite::tungstenite::protocol::{Role, WebSocketConfig};

use crate::link::READ_BUFFER;
use crate::{Link, LinkError};

/// Each ping queues a pong, so a client that does not read may send only so many.
const MAX_QUEUED: usize = 64;

/// A frame up to this size is copied behind its header, which costs less than the kernel's gathering.
const JOINED_BYTES: usize = 2 << 10;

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
        let config = (WebSocketConfig::default().read_buffer_size(READ_BUFFER))
            .write_buffer_size(0)
            .max_frame_size(Some(MAX_CLIENT_FRAME))
            .max_message_size(Some(MAX_CLIENT_FRAME));
        let wire = Wire {
            io: TokioIo::new(upgraded),
            queue: VecDeque::new(),
            headers: BytesMut::new(),
            is_closed: false,
        };
        let reader = WebSocketStream::from_raw_socket(wire, Role::Server, Some(config)).await;
        let (sink, stream) = Socket { reader, is_unreadable: false }.split();
        accept(Link { incoming: stream.boxed(), outgoing: Box::pin(sink) });
    });
    (StatusCode::SWITCHING_PROTOCOLS, headers).into_response()
}

struct Socket {
    reader: WebSocketStream<Wire>,
    is_unreadable: bool,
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
            Some(Message::Binary(frame)) => Some(Ok(frame)),
            Some(Message::Text(_)) => Some(Err(LinkError::not_binary())),
            Some(_) if self.reader.get_ref().queue.len() > MAX_QUEUED => {
                Some(Err(LinkError::BadFrame("too many pings".to_owned())))
            }
            // An empty frame says nothing, and is counted against the client's budget.
            Some(_) => Some(Ok(Bytes::new())),
        })
    }
}

impl Sink<Bytes> for Socket {
    type Error = LinkError;

    fn poll_ready(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<(), LinkError>> {
        self.poll_flush(cx)
    }

    fn start_send(mut self: Pin<&mut Self>, frame: Bytes) -> Result<(), LinkError> {
        self.reader.get_mut().push(OpCode::Data(Data::Binary), frame)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<(), LinkError>> {
        self.reader.get_mut().poll_drain(cx).map_err(|error| LinkError::of(&error))
    }

    fn poll_close(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<(), LinkError>> {
        let wire = self.reader.get_mut();
        if !std::mem::replace(&mut wire.is_closed, true) {
            wire.push(OpCode::Control(Control::Close), Bytes::new())?;
        }
        self.poll_flush(cx)
    }
}

/// The connection, with one queue for our frames and tungstenite's pongs, so that they never mix.
struct Wire {
    io: TokioIo<Upgraded>,
    queue: VecDeque<Bytes>,
    /// Room for a frame's header, which is used again once that has been written.
    headers: BytesMut,
    /// Whether our closing frame has been queued, which nothing may follow.
    is_closed: bool,
}

impl Wire {
    fn push(&mut self, opcode: OpCode, payload: Bytes) -> Result<(), LinkError> {
        let (header, length) = (FrameHeader { opcode, ..Default::default() }, payload.len() as u64);
        self.headers.reserve(header.len(length));
        let formatted = header.format(length, &mut (&mut self.headers).writer());
        self.queue.push_back(self.headers.split().freeze());
        self.queue.extend(Some(payload).filter(|payload| !payload.is_empty()));
        formatted.map_err(|error| LinkError::of(&error))
    }

    fn poll_drain(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        while !self.queue.is_empty() {
            let slices = [0, 1].map(|at| IoSlice::new(self.queue.get(at).map_or(&[], |it| it)));
            let (io, mut joined) = (Pin::new(&mut self.io), [0; JOINED_BYTES]);
            let mut written = ready!(match slices[0].len() + slices[1].len() {
                ..=JOINED_BYTES => {
                    let length = io::Write::write_vectored(&mut &mut joined[..], &slices)?;
                    io.poll_write(cx, &joined[..length])
                }
                _ => io.poll_write_vectored(cx, &slices),
            })?;
            while let Some(done) = self.queue.pop_front_if(|next| next.len() <= written) {
                written -= done.len();
            }
            self.queue.iter_mut().take(1).for_each(|next| next.advance(written));
        }
        Pin::new(&mut self.io).poll_flush(cx)
    }

    /// Reads to the end. Closing a socket with unread data would reset it, goodbye and all.
    fn poll_discard(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<u64>> {
        std::pin::pin!(tokio::io::copy(&mut self.io, &mut tokio::io::sink())).poll(cx)
    }
}

impl AsyncRead for Wire {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        into: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_read(cx, into)
    }
}

/// What tungstenite writes goes out now if it can, and otherwise before our next frame.
impl AsyncWrite for Wire {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        frames: &[u8],
    ) -> Poll<io::Result<usize>> {
        if self.is_closed {
            return Poll::Ready(Ok(frames.len()));
        }
        self.queue.push_back(Bytes::copy_from_slice(frames));
        // Anything ahead in the queue is being written by someone whose waker must stay in place.
        if self.queue.len() == 1 {
            let _ = self.poll_drain(cx)?;
        }
        Poll::Ready(Ok(frames.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.poll_flush(cx)
    }
}
