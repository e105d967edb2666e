//! One lane's connection, which carries its subscriptions and its calls to `lane.lua`.
//!
//! With RESP3 both share a socket, so a reply proves that every earlier push has arrived.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};

use async_trait::async_trait;
use bytes::Bytes;
use redis::aio::MultiplexedConnection;
use redis::{
    AsyncConnectionConfig, PushInfo, PushKind, RedisResult, Script, ScriptInvocation, Value,
    from_redis_value,
};
use tokio::sync::mpsc::UnboundedSender;

use super::site::Site;
use super::topology::Home;
use super::url::Mode;
use crate::connection::{Connection, Push};
use crate::lane::{
    CLOCK_GRAIN, Caller, HISTORY, Micros, Op, Origin, Outcome, PAGE_BYTES, Page, Position,
    ROSTER_LEASE, Reply, Request, SEPARATOR, Standing,
};
use crate::{Topic, Unavailable};

static SCRIPT: LazyLock<Script> = LazyLock::new(|| {
    let separator = String::from_utf8_lossy(SEPARATOR);
    let constants =
        format!("{HISTORY}, {ROSTER_LEASE}, {PAGE_BYTES}, {CLOCK_GRAIN}, '{separator}'");
    let source = include_str!("lane.lua");
    Script::new(&format!(
        "local HISTORY, ROSTER_LEASE, PAGE_BYTES, CLOCK_GRAIN, SEPARATOR = {constants} {source}"
    ))
});

pub struct RedisConnection {
    site: Arc<Site>,
    lane: usize,
    home: Home,
    connection: MultiplexedConnection,
    /// Confirmations that are on their way. Any other means that Redis has dropped a subscription.
    unsubscribing: Arc<AtomicUsize>,
}

impl RedisConnection {
    pub(super) async fn connect(
        site: Arc<Site>,
        lane: usize,
        pushes: UnboundedSender<Push>,
    ) -> Result<Self, Unavailable> {
        let home = site.home(lane).await?;
        let unsubscribing = Arc::new(AtomicUsize::new(0));
        let (channels, expected) = (format!("{}topic:", home.prefix), unsubscribing.clone());
        let forward =
            move |push| read_push(push, &channels, &expected).map_or(Ok(()), |it| pushes.send(it));
        let config = AsyncConnectionConfig::new().set_push_sender(forward);
        let connection = site.connect(&home, config).await?;
        Ok(Self { site, lane, home, connection, unsubscribing })
    }

    /// In a cluster, the sharded commands keep each message on its own primary.
    fn verb(&self, verb: &str) -> String {
        if self.site.url.mode == Mode::Cluster { format!("S{verb}") } else { verb.to_owned() }
    }

    fn name(&self, kind: &str, topic: &str) -> String {
        format!("{}{kind}:{topic}", self.home.prefix)
    }

    /// One command for each topic, since each is confirmed by itself.
    async fn for_each(&mut self, verb: &str, topics: &[Topic]) -> RedisResult<Option<Reply>> {
        let mut pipeline = redis::pipe();
        for topic in topics {
            pipeline.cmd(&self.verb(verb)).arg(self.name("topic", topic));
        }
        pipeline.exec_async(&mut self.connection).await.map(|()| None)
    }

    /// The `redis` crate takes no confirmation of SUNSUBSCRIBE for a reply, and would wait for ever.
    /// So a PING follows, and one reply is awaited for the two: its own, or a refusal.
    async fn unsubscribe(&mut self, topics: &[Topic]) -> RedisResult<Option<Reply>> {
        self.unsubscribing.fetch_add(topics.len(), Ordering::Relaxed);
        if self.site.url.mode != Mode::Cluster {
            return self.for_each("UNSUBSCRIBE", topics).await;
        }
        let channels = Vec::from_iter(topics.iter().map(|topic| self.name("topic", topic)));
        let mut commands = redis::pipe();
        commands.cmd("SUNSUBSCRIBE").arg(channels).cmd("PING");
        let replies = self.connection.send_packed_commands(&commands, 0, 1).await?;
        Value::Array(replies).extract_error().map(|_| None)
    }

    async fn call(&mut self, caller: Caller, op: Op) -> RedisResult<Option<Reply>> {
        let mut call = SCRIPT.prepare_invoke();
        for key in ["epoch", "joined", "alive", "gone", "missing", "calls", "never"] {
            call.key(format!("{}{key}", self.home.prefix));
        }
        let name = match op {
            Op::Probe { .. } => "probe",
            Op::Append(_) => "append",
            Op::Forget(_) => "forget",
            Op::Read(_) => "read",
        };
        call.arg(self.verb("PUBLISH")).arg(name);
        call.arg(caller.origin).arg(caller.epoch).arg(caller.number).arg(caller.confirmed);
        self.describe(&mut call, op);
        let (now, epoch, born, kind, body): (_, _, _, String, Value) =
            call.invoke_async(&mut self.connection).await?;
        Ok(Some(Reply { now, epoch, born, outcome: read_outcome(&kind, body)? }))
    }

    fn describe(&self, call: &mut ScriptInvocation, op: Op) {
        match op {
            Op::Probe { standing, since, absent } => {
                let standing = match standing {
                    Standing::Restoring => "restoring",
                    Standing::Restored => "restored",
                    Standing::Leaving => "leaving",
                };
                call.arg(standing).arg(since).arg(absent);
            }
            Op::Append(records) => {
                for (topic, record) in records {
                    call.key(self.name("topic", &topic)).arg(&record[..]);
                }
            }
            Op::Forget(topics) => {
                for it in topics {
                    let positions: Vec<_> = it.positions.into_iter().map(show_position).collect();
                    call.key(self.name("topic", &it.topic)).key(self.name("lost", &it.topic));
                    call.arg(positions.join(" ")).arg(&it.tombstone[..]);
                }
            }
            Op::Read(reads) => {
                for (topic, after) in reads {
                    call.key(self.name("topic", &topic)).key(self.name("lost", &topic));
                    call.arg(after.0).arg(after.1);
                }
            }
        }
    }
}

#[async_trait]
impl Connection for RedisConnection {
    async fn request(&mut self, request: Request) -> Result<Option<Reply>, Unavailable> {
        if self.site.home(self.lane).await? != self.home {
            return Err(Unavailable::away("the lane has moved"));
        }
        let result = match request {
            Request::Subscribe(topics) => self.for_each("SUBSCRIBE", &topics).await,
            Request::Unsubscribe(topics) => self.unsubscribe(&topics).await,
            Request::Call(caller, op) => self.call(caller, op).await,
        };
        if let Ok(Some(Reply { outcome: Outcome::Full, .. })) = result {
            self.site.fail(Unavailable::away("it is out of memory"));
        }
        self.site.check(self.lane, result)
    }
}

fn read_push(push: PushInfo, channels: &str, unsubscribing: &AtomicUsize) -> Option<Push> {
    let lost = |why: &str| Some(Err(Unavailable::away(why)));
    match push.kind {
        PushKind::Message | PushKind::SMessage => {
            let [Value::BulkString(channel), Value::BulkString(payload)] =
                <[Value; 2]>::try_from(push.data).ok()?
            else {
                return None;
            };
            Some(Ok((
                str::from_utf8(&channel).ok()?.strip_prefix(channels)?.into(),
                payload.into(),
            )))
        }
        PushKind::Unsubscribe | PushKind::SUnsubscribe
            if unsubscribing.fetch_sub(1, Ordering::Relaxed) == 0 =>
        {
            lost("Redis dropped a subscription")
        }
        PushKind::Disconnection => lost("the connection closed"),
        _ => None,
    }
}

/// Whether the stream has no more, its tombstones, and its entries' positions and contents.
type RawPage = (bool, Vec<Bytes>, Vec<String>, Vec<Bytes>);

fn read_outcome(kind: &str, body: Value) -> RedisResult<Outcome> {
    let positions = |ids: Vec<String>| ids.iter().map(|id| read_position(id)).collect::<Vec<_>>();
    Ok(match kind {
        "probed" => {
            let (origins, times, gone, missing): (Vec<Origin>, Vec<Micros>, _, _) =
                from_redis_value(body)?;
            Outcome::Probed { joined: origins.into_iter().zip(times).collect(), gone, missing }
        }
        "appended" => Outcome::Appended(positions(from_redis_value(body)?)),
        "read" => {
            let page = |page: Value| {
                let (complete, tombstones, ids, entries): RawPage = from_redis_value(page)?;
                Ok(Page {
                    complete,
                    tombstones,
                    entries: positions(ids).into_iter().zip(entries).collect(),
                })
            };
            let pages = body.into_sequence().unwrap_or_default();
            Outcome::Read(pages.into_iter().map(page).collect::<RedisResult<_>>()?)
        }
        "forgot" => Outcome::Forgot,
        "full" => Outcome::Full,
        _ => Outcome::Stale,
    })
}

fn show_position(Position(time, tie_breaker): Position) -> String {
    format!("{time}-{tie_breaker}")
}

fn read_position(id: &str) -> Position {
    let (time, tie_breaker) = id.split_once('-').unwrap_or_default();
    Position(time.parse().unwrap_or_default(), tie_breaker.parse().unwrap_or_default())
}
