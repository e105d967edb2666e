//! Writes a WebSocket's frames past tungstenite, from the bytes that all players share.
//!
//! tungstenite would copy each into a buffer that never shrinks, so every idle player would keep a
//! snapshot's worth.

use std::collections::VecDeque;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio_tungstenite::tungstenite::protocol::frame::FrameHeader;
use tokio_tungstenite::tungstenite::protocol::frame::coding::{Control, Data, OpCode};

use crate::LinkError;

/// Up to this many bytes are copied together, which costs less than the kernel's gathering.
const JOINED_BYTES: usize = 2 << 10;
/// How much one write takes.
const WRITE_FRAMES: usize = 32;
const WRITE_BYTES: usize = 64 << 10;
const MAX_HEADER: usize = 10;

#[derive(Default)]
struct Queued {
    header: [u8; MAX_HEADER],
    header_length: u8,
    payload: Bytes,
}

impl Queued {
    fn slices(&self) -> [IoSlice<'_>; 2] {
        [IoSlice::new(&self.header[..self.header_length.into()]), IoSlice::new(&self.payload)]
    }

    fn len(&self) -> usize {
        usize::from(self.header_length) + self.payload.len()
    }
}

/// The connection, with one queue for our frames and tungstenite's pongs, so that they never mix.
pub struct Wire {
    io: TokioIo<Upgraded>,
    queue: VecDeque<Queued>,
    /// How many bytes of the first have been written.
    written: usize,
    /// Whether our closing frame has been queued, which nothing may follow.
    is_closed: bool,
}

impl Wire {
    pub fn new(io: Upgraded) -> Self {
        Self { io: TokioIo::new(io), queue: VecDeque::new(), written: 0, is_closed: false }
    }

    /// Whether another frame could share a write with those that are queued.
    pub fn has_room(&self) -> bool {
        self.queue.len() < WRITE_FRAMES
            && self.queue.iter().map(Queued::len).sum::<usize>() < WRITE_BYTES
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
        let mut queued =
            Queued { header_length: header.len(length) as u8, payload, ..Queued::default() };
        header
            .format(length, &mut &mut queued.header[..])
            .map_err(|error| LinkError::of(&error))?;
        self.queue.push_back(queued);
        Ok(())
    }

    pub fn poll_drain(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        while !self.queue.is_empty() {
            self.written += match ready!(self.poll_write_some(cx))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                written => written,
            };
            while let Some(done) = self.queue.pop_front_if(|next| next.len() <= self.written) {
                self.written -= done.len();
            }
        }
        self.queue.shrink_to(4);
        Pin::new(&mut self.io).poll_flush(cx)
    }

    fn poll_write_some(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<usize>> {
        let (io, frames) = (Pin::new(&mut self.io), self.queue.iter().take(WRITE_FRAMES));
        let length: usize = frames.clone().map(Queued::len).sum();
        if length <= JOINED_BYTES {
            let mut joined = Vec::with_capacity(length);
            frames.flat_map(Queued::slices).for_each(|slice| joined.extend_from_slice(&slice));
            return io.poll_write(cx, &joined[self.written..]);
        }
        let mut slices = &mut Vec::from_iter(frames.flat_map(Queued::slices))[..];
        IoSlice::advance_slices(&mut slices, self.written);
        io.poll_write_vectored(cx, slices)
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
            self.queue
                .push_back(Queued { payload: Bytes::copy_from_slice(frames), ..Queued::default() });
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
