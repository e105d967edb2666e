//! Light clients for Outrigger and for Colyseus, which count what arrives and check its numbers.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use futures_util::{SinkExt, StreamExt};
use outrigger_client::{Connection, JoinOptions};
use outrigger_harness::wait_until;
use outrigger_proto::{self as pb, answer::Outcome, join_request::Login, message::Kind};
use outrigger_transport::{Link, Protocol, dial};
use outrigger_tree::Value;
use outrigger_tree::codec::{self, Direction};
use parking_lot::Mutex;
use prost::Message as _;
use tokio::task::JoinSet;
use tokio::time::{Instant, Interval, interval_at};
use tokio_tungstenite::tungstenite::Message;

pub const TICK: Duration = Duration::from_millis(50);
const TEXT: &str = "hello there";
/// As in the real clients.
const ACK_BYTES: usize = 64 << 10;
/// How many clients join at once.
const JOINING: usize = 50;

const JOIN_ROOM: u8 = 10;
const ROOM_DATA: u8 = 13;
const ROOM_STATE_PATCH: u8 = 15;

/// A message as Colyseus carries it: x, y, z and the text. `x` numbers the messages.
type Packed = (f64, f64, f64, String);

#[derive(Clone, Copy)]
pub enum Server {
    Outrigger { port: u16, protocol: Protocol },
    Colyseus { port: u16 },
}

#[derive(Clone, Default)]
pub struct Counts {
    pub joined: usize,
    /// Ticks that changed the world.
    pub updates: u64,
    pub messages: u64,
    pub round_trips: Vec<Duration>,
}

/// They disconnect when it is dropped.
pub struct Clients {
    pub counts: Arc<Mutex<Counts>>,
    bytes: Arc<AtomicU64>,
    tasks: JoinSet<Result<()>>,
}

/// One client's own books.
struct Client {
    counts: Arc<Mutex<Counts>>,
    bytes: Arc<AtomicU64>,
    http: reqwest::Client,
    /// When to call, if it calls.
    calls: Option<Interval>,
    called: u64,
    unanswered: VecDeque<Instant>,
    last_heard: Option<f64>,
}

impl Clients {
    /// With a `period`, each makes a call that often.
    pub async fn join(server: Server, count: usize, period: Option<Duration>) -> Result<Self> {
        let mut clients =
            Self { counts: Arc::default(), bytes: Arc::default(), tasks: JoinSet::new() };
        let http = outrigger_harness::http()?;
        for index in 0..count {
            let client = Client {
                counts: clients.counts.clone(),
                bytes: clients.bytes.clone(),
                http: http.clone(),
                calls: period.map(|period| paced(index, period)),
                called: 0,
                unanswered: VecDeque::new(),
                last_heard: None,
            };
            match server {
                Server::Outrigger { port, protocol } => {
                    clients.tasks.spawn(client.on_outrigger(port, protocol))
                }
                Server::Colyseus { port } => clients.tasks.spawn(client.on_colyseus(port)),
            };
            if index % JOINING == 0 || index + 1 == count {
                wait_until("clients to join", async || clients.counts.lock().joined > index)
                    .await?;
            }
        }
        Ok(clients)
    }

    pub fn bytes_received(&self) -> u64 {
        self.bytes.load(Ordering::Relaxed)
    }

    /// Fails if any client has lost a message or its connection.
    pub fn check(&mut self) -> Result<()> {
        self.tasks.try_join_next().map_or(Ok(()), |ended| ended?.context("a client failed"))
    }
}

/// Real clients do not tick in step.
pub fn paced(index: usize, period: Duration) -> Interval {
    interval_at(Instant::now() + period.mul_f64(1.0 + (index as f64 * 0.618).fract()), period)
}

/// A player with the whole of the Rust client.
pub fn guest(port: u16, protocol: Protocol) -> Result<Connection> {
    let login = Some(Login::GuestName("client".to_owned()));
    let request = pb::JoinRequest { login, ..Default::default() };
    let gateways = vec![format!("127.0.0.1:{port}").parse()?];
    Ok(Connection::open(JoinOptions::new(gateways, request, protocol)))
}

impl Client {
    /// It can resume, as far as the server knows, and so has to say what it has read.
    async fn on_outrigger(mut self, port: u16, protocol: Protocol) -> Result<()> {
        let seat = self.post(port, "v1/join", r#"{ "guestName": "client" }"#).await?;
        let [ticket, url] = ["ticket", "url"].map(|key| seat[key].as_str().unwrap_or_default());
        let url = if url.is_empty() { format!("127.0.0.1:{port}") } else { url.to_owned() };
        let Link { mut incoming, mut outgoing, .. } = dial(&url.parse()?, protocol).await?;
        let mut send =
            async |frame: pb::ClientFrame| outgoing.send(frame.encode_to_vec().into()).await;
        let (protocol_version, ticket) = (pb::PROTOCOL_VERSION, ticket.to_owned());
        let hello = pb::Hello { protocol_version, ticket, resumable: true, ..Default::default() };
        send(pb::ClientFrame { hello: Some(hello), ..Default::default() }).await?;
        let (mut remote, mut has_joined, mut received, mut unacknowledged) = (0, false, 0, 0);
        loop {
            let bytes = tokio::select! {
                number = self.next_call(), if has_joined => {
                    let args = codec::encode(&[Value::Vec3(glam::vec3(number as f32, 1.5, 2.5)), Value::Text(TEXT.into())]);
                    let messages = vec![pb::Message { kind: Some(Kind::Call(pb::Call { remote, id: number, args })) }];
                    send(pb::ClientFrame { tick: number, messages, ..Default::default() }).await?;
                    continue;
                }
                bytes = incoming.next() => bytes.context("the connection closed")??,
            };
            self.bytes.fetch_add(bytes.len() as u64, Ordering::Relaxed);
            unacknowledged += bytes.len();
            let frame = pb::ServerFrame::decode(bytes)?;
            ensure!(frame.goodbye.is_none(), "a client was sent away: {:?}", frame.goodbye);
            received += u64::from(frame.status.is_none());
            if frame.status.is_some() || unacknowledged >= ACK_BYTES {
                let pong = frame.status.as_ref().map_or(0, |status| status.ping);
                send(pb::ClientFrame { pong, received, ..Default::default() }).await?;
                unacknowledged = 0;
            }
            if has_joined {
                self.hear_tick(frame)?;
                continue;
            }
            remote = frame.added.iter().find(|it| it.name == "echo").map_or(remote, |it| it.id);
            has_joined = frame.tick > 0;
            self.counts.lock().joined += usize::from(has_joined);
        }
    }

    async fn post(&self, port: u16, path: &str, body: &'static str) -> Result<serde_json::Value> {
        let request = self.http.post(format!("http://127.0.0.1:{port}/{path}"));
        let response = request.header("content-type", "application/json").body(body).send().await?;
        Ok(serde_json::from_str(&response.error_for_status()?.text().await?)?)
    }

    fn hear_tick(&mut self, tick: pb::ServerFrame) -> Result<()> {
        self.counts.lock().updates += u64::from(
            !tick.poses.is_empty() || tick.columns.iter().any(|column| column.name == "position"),
        );
        for message in tick.messages {
            let args = match message.kind {
                Some(
                    Kind::Fire(pb::Fire { args, .. })
                    | Kind::Answer(pb::Answer { outcome: Some(Outcome::Results(args)), .. }),
                ) => args,
                other => bail!("unexpected: {other:?}"),
            };
            let [Value::Vec3(position), _] = &codec::decode(args, Direction::ToClient)?[..] else {
                bail!("a bad message")
            };
            self.hear(position.x.into())?;
        }
        Ok(())
    }

    async fn on_colyseus(mut self, port: u16) -> Result<()> {
        let seat = self.post(port, "matchmake/joinOrCreate/bench", "{}").await?;
        let [process, room, session] =
            ["processId", "roomId", "sessionId"].map(|key| seat[key].as_str().unwrap_or_default());
        let url = format!("ws://127.0.0.1:{port}/{process}/{room}?sessionId={session}");
        let config = tokio_tungstenite::tungstenite::protocol::WebSocketConfig::default()
            .read_buffer_size(4096);
        let (mut socket, _) =
            tokio_tungstenite::connect_async_with_config(url, Some(config), true).await?;
        socket.next().await.context("no welcome")??;
        socket.send(Message::binary(vec![JOIN_ROOM])).await?;
        self.counts.lock().joined += 1;
        loop {
            tokio::select! {
                number = self.next_call() => {
                    let message = [vec![ROOM_DATA], rmp_serde::to_vec("echo")?, rmp_serde::to_vec(&(number, 1.5, 2.5, TEXT))?];
                    socket.send(Message::binary(message.concat())).await?;
                }
                message = socket.next() => if let Message::Binary(frame) = message.context("the connection closed")?? {
                    self.hear_frame(&frame)?;
                },
            }
        }
    }

    fn hear_frame(&mut self, frame: &[u8]) -> Result<()> {
        self.bytes.fetch_add(frame.len() as u64, Ordering::Relaxed);
        match frame {
            [ROOM_STATE_PATCH, ..] => self.counts.lock().updates += 1,
            [ROOM_DATA, _, b'm', b'a', b'n', b'y', packed @ ..] => {
                rmp_serde::from_slice::<Vec<Packed>>(packed)?
                    .into_iter()
                    .try_for_each(|it| self.hear(it.0))?;
            }
            [ROOM_DATA, _, _, _, _, _, packed @ ..] => {
                self.hear(rmp_serde::from_slice::<Packed>(packed)?.0)?
            }
            _ => {}
        }
        Ok(())
    }

    async fn next_call(&mut self) -> u64 {
        let Some(calls) = &mut self.calls else { return std::future::pending().await };
        calls.tick().await;
        self.unanswered.push_back(Instant::now());
        self.called += 1;
        self.called
    }

    fn hear(&mut self, number: f64) -> Result<()> {
        ensure!(
            self.last_heard.replace(number).is_none_or(|last| number == last + 1.0),
            "a message is missing"
        );
        let mut counts = self.counts.lock();
        counts.messages += 1;
        counts.round_trips.extend(self.unanswered.pop_front().map(|sent| sent.elapsed()));
        Ok(())
    }
}
