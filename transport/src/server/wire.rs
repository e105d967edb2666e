//! Writes a WebSocket's frames past tungstenite, from the bytes that all players share.
//!
//! tungstenite would copy each into a buffer that never shrinks, so every idle player would keep a
//! snapshot's worth.

use std::collections::VecDeque;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::{Buf, BufMut, Bytes, BytesMut};
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio_tungstenite::tungstenite::protocol::frame::FrameHeader;
use tokio_tungstenite::tungstenite::protocol::frame::coding::{Control, Data, OpCode};

use crate::LinkError;

/// A frame up to this size is copied behind its header, which costs less than the kernel's gathering.
const JOINED_BYTES: usize = 2 << 10;

/// The connection, with one queue for our frames and tungstenite's pongs, so that they never mix.
pub struct Wire {
    io: TokioIo<Upgraded>,
    queue: VecDeque<Bytes>,
    /// Room for a frame's header, which is used again once that has been written.
    headers: BytesMut,
    /// Whether our closing frame has been queued, which nothing may follow.
    is_closed: bool,
}

impl Wire {
    pub fn new(io: Upgraded) -> Self {
        let (queue, headers) = Default::default();
        Self { io: TokioIo::new(io), queue, headers, is_closed: false }
    }

    pub fn queued(&self) -> usize {
        self.queue.len()
    }

    pub fn send(&mut self, frame: Bytes) -> Result<(), LinkError> {
        self.push(OpCode::Data(Data::Binary), frame)
    }

    pub fn close(&mut self) -> Result<(), LinkError> {
        self.push(OpCode::Control(Control::Close), Bytes::new())?;
        self.is_closed = true;
        Ok(())
    }

    fn push(&mut self, opcode: OpCode, payload: Bytes) -> Result<(), LinkError> {
        if self.is_closed {
            return Ok(());
        }
        let (header, length) = (FrameHeader { opcode, ..Default::default() }, payload.len() as u64);
        self.headers.reserve(header.len(length));
        let formatted = header.format(length, &mut (&mut self.headers).writer());
        self.queue.push_back(self.headers.split().freeze());
        self.queue.extend(Some(payload).filter(|payload| !payload.is_empty()));
        formatted.map_err(|error| LinkError::of(&error))
    }

    pub fn poll_drain(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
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
            if written == 0 {
                return Poll::Ready(Err(io::ErrorKind::WriteZero.into()));
            }
            while let Some(done) = self.queue.pop_front_if(|next| next.len() <= written) {
                written -= done.len();
            }
            if let Some(next) = self.queue.front_mut() {
                next.advance(written);
            }
        }
        Pin::new(&mut self.io).poll_flush(cx)
    }

    /// Reads to the end. Closing a socket with unread data would reset it, goodbye and all.
    pub fn poll_discard(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<u64>> {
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
        if !self.is_closed {
            self.queue.push_back(Bytes::copy_from_slice(frames));
        }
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
