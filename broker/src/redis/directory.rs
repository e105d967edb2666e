//! The directory in Redis. It lives with the first lane, and has a connection of its own.

use std::sync::LazyLock;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, FromRedisValue, Script, ScriptInvocation};
use tokio::sync::Mutex;

use super::Redis;
use super::topology::Home;
use crate::{
    Changes, Claim, Directory, FEED_PAGE, FEED_TIME, FeedContent, FeedEntry, Note, Unavailable,
};

const TIMEOUT: Duration = Duration::from_millis(1500);

const NOTE_KEYS: [&str; 2] = ["leases", "lease-expiries"];
const FEED_KEY: &str = "feed";

static SCRIPT: LazyLock<Script> = LazyLock::new(|| {
    let constants = format!("local FEED_MS, FEED_PAGE = {}, {FEED_PAGE}", FEED_TIME.as_millis());
    Script::new(&format!("{constants}\n{}", include_str!("directory.lua")))
});

/// Made when it is needed, and dropped after any failure.
#[derive(Default)]
pub struct Connection(Mutex<Option<(Home, MultiplexedConnection)>>);

/// A call to the script. Its keys lack their prefix, which depends on where the lane is.
struct Call {
    invocation: ScriptInvocation<'static>,
    keys: Vec<String>,
}

impl Call {
    fn new(operation: &str, ttl: Duration, keys: &[&str]) -> Self {
        let mut invocation = SCRIPT.prepare_invoke();
        invocation.arg(operation).arg(ttl.as_millis() as u64);
        Self { invocation, keys: keys.iter().map(|it| it.to_string()).collect() }
    }

    fn add_claim(&mut self, claim: &Claim) {
        self.keys.push(claim_key(&claim.key));
        self.invocation.arg(claim.since).arg(&claim.holder);
    }
}

fn claim_key(key: &str) -> String {
    format!("claim:{key}")
}

impl Redis {
    async fn run<T: FromRedisValue>(&self, mut call: Call) -> Result<T, Unavailable> {
        let attempt = async {
            let home = self.site.home(0).await?;
            for key in call.keys {
                call.invocation.key(format!("{}{key}", home.prefix));
            }
            self.site
                .check(0, call.invocation.invoke_async(&mut self.connection(home).await?).await)
        };
        let result = tokio::time::timeout(TIMEOUT, attempt).await;
        let result =
            result.unwrap_or_else(|_| Err(self.site.fail(Unavailable::away("it does not answer"))));
        if let (Err(_), Ok(mut connection)) = (&result, self.directory.0.try_lock()) {
            *connection = None;
        }
        result
    }

    async fn connection(&self, home: Home) -> Result<MultiplexedConnection, Unavailable> {
        let mut kept = self.directory.0.lock().await;
        if let Some((_, connection)) = kept.as_ref().filter(|(at, _)| *at == home) {
            return Ok(connection.clone());
        }
        let connection = self.site.connect(&home, AsyncConnectionConfig::new()).await?;
        *kept = Some((home, connection.clone()));
        Ok(connection)
    }
}

#[async_trait]
impl Directory for Redis {
    async fn put_note(&self, id: &str, value: Bytes, ttl: Duration) -> Result<(), Unavailable> {
        let mut call = Call::new("put_note", ttl, &NOTE_KEYS);
        call.invocation.arg(id).arg(&value[..]);
        self.run(call).await
    }

    async fn notes(&self, except: &[String]) -> Result<Vec<Note>, Unavailable> {
        let mut call = Call::new("notes", Duration::ZERO, &NOTE_KEYS);
        call.invocation.arg(except);
        let notes: Vec<(String, Bytes, u64)> = self.run(call).await?;
        let note = |(id, value, ms)| Note { id, value, time_left: Duration::from_millis(ms) };
        Ok(notes.into_iter().map(note).collect())
    }

    async fn write(&self, changes: &Changes, ttl: Duration) -> Result<bool, Unavailable> {
        let mut call = Call::new("write", ttl, &[&format!("writer:{}", changes.writer), FEED_KEY]);
        call.invocation.arg(changes.number).arg(&changes.entry[..]).arg(changes.claims.len());
        changes.claims.iter().chain(&changes.releases).for_each(|claim| call.add_claim(claim));
        self.run(call).await
    }

    async fn read(&self, after: &str) -> Result<Vec<FeedEntry>, Unavailable> {
        let mut call = Call::new("read", Duration::ZERO, &[FEED_KEY]);
        call.invocation.arg(after);
        let entries: Vec<(String, u64, String, Bytes)> = self.run(call).await?;
        let entry = |(position, ms, field, value): (_, _, String, Bytes)| {
            let content = match &*field {
                "loser" => FeedContent::Loser(String::from_utf8_lossy(&value).into()),
                _ => FeedContent::Written(value),
            };
            FeedEntry { position, age: Duration::from_millis(ms), content }
        };
        Ok(entries.into_iter().map(entry).collect())
    }

    async fn take(
        &self,
        claim: &Claim,
        ttl: Duration,
    ) -> Result<(u64, Option<String>), Unavailable> {
        let mut call = Call::new("take", ttl, &[FEED_KEY]);
        call.add_claim(claim);
        self.run(call).await
    }

    async fn holder(&self, key: &str) -> Result<Option<String>, Unavailable> {
        self.run(Call::new("holder", Duration::ZERO, &[&claim_key(key)])).await
    }
}
