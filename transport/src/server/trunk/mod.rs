//! Many players' links over one WebSocket, between a gateway and a node.
//!
//! Each end has a [`Link`] for each player. Any thread may use those, and writes to the socket itself.
//! The trunk's [`Reader`] does the reading, and finishes any write that did not fit.

mod channels;

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use axum::Router;
use axum::extract::Request;
use axum::routing::get;
use bytes::Bytes;
use futures_util::{Sink, SinkExt, StreamExt};
use outrigger_proto::MAX_SERVER_FRAME;
use parking_lot::Mutex;
use prost::Message;
use tokio::time::{Interval, MissedTickBehavior, interval};

use super::socket::upgrade_to;
use crate::dial::{dial_websocket, in_time};
use crate::link::SocketKind;
use crate::{Link, LinkError, Secret, Url};
use channels::{Broken, Channels};

const TRUNK: SocketKind =
    SocketKind { path: "/trunk", read_buffer: 8 << 10, max_message: 4 * MAX_SERVER_FRAME };
const HEARTBEAT: Duration = Duration::from_secs(2);
/// A trunk is given up after this many heartbeats with no word, which leaves its players time to resume.
const SILENT_BEATS: u32 = 5;
/// How many bundles are read before others have a turn.
const TURN_BUNDLES: usize = 16;

#[derive(Clone)]
pub struct Trunk(Arc<Mutex<State>>);

struct State {
    channels: Channels,
    /// `None` once it has failed.
    link: Option<Link>,
    reader: Waker,
    /// Whether flushes are being put off, so that many channels share one write.
    is_corked: bool,
    owes_heartbeat: bool,
}

/// Dropping it breaks the trunk.
pub struct Reader {
    trunk: Trunk,
    heartbeat: Interval,
    silent_beats: u32,
}

/// One end of one channel. It is shared by the two halves of a link.
struct End {
    trunk: Trunk,
    id: u64,
}

struct Outgoing(Arc<End>);

/// Serves gateways' trunks. `accept` is given each, and must not wait.
pub fn trunk_routes(accept: impl Fn(Reader) + Clone + Send + Sync + 'static) -> Router {
    let upgrade = async move |request: Request| {
        upgrade_to(TRUNK, request, move |link| accept(Reader::new(link)))
    };
    Router::new().route(TRUNK.path, get(upgrade))
}

pub async fn dial_trunk(url: &Url, secret: &Secret) -> Result<Reader, LinkError> {
    in_time(dial_websocket(url, TRUNK, Some(secret))).await.map(Reader::new)
}

impl Trunk {
    /// Also gives what is ready once the other end has let go of the link. One task must poll both.
    pub fn open(&self) -> (Link, impl Future<Output = ()> + use<>) {
        let (id, trunk) = (self.0.lock().channels.open(), self.clone());
        (self.link(id), std::future::poll_fn(move |cx| trunk.0.lock().channels.poll_ended(id, cx)))
    }

    /// How many links it carries, unless it is broken.
    pub fn load(&self) -> Option<usize> {
        let channels = &self.0.lock().channels;
        (!channels.is_broken()).then(|| channels.len())
    }

    /// Whatever `action` sends on any of the links goes out in one write.
    pub fn corked(&self, action: impl FnOnce()) {
        self.0.lock().is_corked = true;
        action();
        let mut state = self.0.lock();
        state.is_corked = false;
        state.flush();
    }

    fn link(&self, id: u64) -> Link {
        let end = Arc::new(End { trunk: self.clone(), id });
        let outgoing = Box::pin(Outgoing(end.clone()));
        let incoming = futures_util::stream::poll_fn(move |cx| {
            let mut state = end.trunk.0.lock();
            let frame = ready!(state.channels.poll_read(end.id, cx));
            if state.channels.has_credit_to_give() {
                state.flush();
            }
            Poll::Ready(frame.map(Ok))
        });
        Link { incoming: incoming.boxed(), outgoing, mover: None }
    }
}

impl State {
    /// Writes as much as the socket takes now. The reader is woken for the rest.
    fn flush(&mut self) {
        if !self.is_corked && self.channels.has_bundle() {
            self.write();
        }
    }

    fn write(&mut self) {
        let Some(Link { outgoing, .. }) = &mut self.link else { return };
        let cx = &mut Context::from_waker(&self.reader);
        let mut write_all = || {
            while self.channels.has_bundle() || self.owes_heartbeat {
                ready!(outgoing.poll_ready_unpin(cx))?;
                self.owes_heartbeat = false;
                outgoing.start_send_unpin(self.channels.next_bundle())?;
            }
            outgoing.poll_flush_unpin(cx)
        };
        // After a failure the reader still takes what has come, and then finds the socket closed.
        let _ = write_all();
    }
}

impl Reader {
    fn new(link: Link) -> Self {
        let state = State {
            channels: Channels::default(),
            link: Some(link),
            reader: Waker::noop().clone(),
            is_corked: false,
            owes_heartbeat: false,
        };
        let mut heartbeat = interval(HEARTBEAT);
        heartbeat.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Self { trunk: Trunk(Arc::new(state.into())), heartbeat, silent_beats: 0 }
    }

    pub fn trunk(&self) -> &Trunk {
        &self.trunk
    }

    /// Is ready once the trunk has failed. `accept` is given each link that the other end opens.
    pub fn poll(&mut self, cx: &mut Context, accept: impl FnMut(Link)) -> Poll<()> {
        let (mut woken, mut opened) = (Vec::new(), Vec::new());
        let mut state = self.trunk.0.lock();
        state.reader.clone_from(cx.waker());
        while self.heartbeat.poll_tick(cx).is_ready() {
            (self.silent_beats, state.owes_heartbeat) = (self.silent_beats + 1, true);
        }
        let mut has_failed = false;
        for count in 1.. {
            let Some(Poll::Ready(next)) =
                state.link.as_mut().map(|it| it.incoming.poll_next_unpin(cx))
            else {
                break;
            };
            // Decoding from a slice copies each frame, so that none keeps its whole bundle alive.
            let Some(bundle) = next.and_then(|it| Message::decode(&it.ok()?[..]).ok()) else {
                has_failed = true;
                break;
            };
            opened.extend(state.channels.hear(bundle, &mut woken));
            self.silent_beats = 0;
            if count == TURN_BUNDLES {
                cx.waker().wake_by_ref();
                break;
            }
        }
        state.write();
        drop(state);
        woken.into_iter().for_each(Waker::wake);
        opened.into_iter().map(|id| self.trunk.link(id)).for_each(accept);
        if has_failed || self.silent_beats > SILENT_BEATS { Poll::Ready(()) } else { Poll::Pending }
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        let (mut woken, mut state) = (Vec::new(), self.trunk.0.lock());
        state.channels.break_off(&mut woken);
        state.link = None;
        drop(state);
        woken.into_iter().for_each(Waker::wake);
    }
}

impl Drop for End {
    fn drop(&mut self) {
        let mut state = self.trunk.0.lock();
        state.channels.forget(self.id);
        state.flush();
    }
}

impl Sink<Bytes> for Outgoing {
    type Error = LinkError;

    fn poll_ready(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<(), LinkError>> {
        let mut state = self.0.trunk.0.lock();
        let room = state.channels.poll_room(self.0.id, cx);
        if room.is_pending() {
            state.flush();
        }
        room.map_err(|Broken| LinkError::Broken("the trunk has failed".to_owned()))
    }

    fn start_send(self: Pin<&mut Self>, frame: Bytes) -> Result<(), LinkError> {
        self.0.trunk.0.lock().channels.send(self.0.id, frame);
        Ok(())
    }

    /// The window bounds what is queued, so nobody has to wait for the socket.
    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Result<(), LinkError>> {
        self.0.trunk.0.lock().flush();
        Poll::Ready(Ok(()))
    }

    fn poll_close(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<(), LinkError>> {
        self.0.trunk.0.lock().channels.close(self.0.id);
        self.poll_flush(cx)
    }
}
