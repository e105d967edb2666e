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
use crate::{Claim, Directory, Lease, Shelf, Unavailable};

const TIMEOUT: Duration = Duration::from_millis(1500);

static SCRIPT: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("directory.lua")));

/// Made when it is needed, and dropped after any failure.
#[derive(Default)]
pub struct Connection(Mutex<Option<(Home, MultiplexedConnection)>>);

/// A call to the script. Its keys lack their prefix, which depends on where the lane is.
struct Call {
    invocation: ScriptInvocation<'static>,
    keys: Vec<String>,
}

impl Call {
    fn new(operation: &str, ttl: Duration, keys: impl IntoIterator<Item = String>) -> Self {
        let mut invocation = SCRIPT.prepare_invoke();
        invocation.arg(operation).arg(ttl.as_millis() as u64);
        Self { invocation, keys: keys.into_iter().collect() }
    }

    fn on_leases(operation: &str, shelf: Shelf, ttl: Duration) -> Self {
        let keys = match shelf {
            Shelf::Reports => ["leases", "lease-expiries"],
            Shelf::Histories => ["histories", "history-expiries"],
        };
        Self::new(operation, ttl, keys.map(String::from))
    }

    fn on_claims(operation: &str, claims: &[Claim], ttl: Duration) -> Self {
        let mut call = Self::new(operation, ttl, claims.iter().map(|it| claim_key(&it.key)));
        for claim in claims {
            call.invocation.arg(claim.since).arg(&claim.holder);
        }
        call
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
    async fn put_lease(
        &self,
        shelf: Shelf,
        id: &str,
        value: Bytes,
        ttl: Duration,
    ) -> Result<(), Unavailable> {
        let mut call = Call::on_leases("put_lease", shelf, ttl);
        call.invocation.arg(id).arg(&value[..]);
        self.run(call).await
    }

    async fn leases(&self, shelf: Shelf, except: &[String]) -> Result<Vec<Lease>, Unavailable> {
        let mut call = Call::on_leases("leases", shelf, Duration::ZERO);
        call.invocation.arg(except);
        let leases: Vec<(String, Bytes, u64)> = self.run(call).await?;
        let lease = |(id, value, ms)| Lease { id, value, time_left: Duration::from_millis(ms) };
        Ok(leases.into_iter().map(lease).collect())
    }

    async fn take(
        &self,
        claim: &Claim,
        ttl: Duration,
    ) -> Result<(u64, Option<String>), Unavailable> {
        self.run(Call::on_claims("take", std::slice::from_ref(claim), ttl)).await
    }

    async fn renew(&self, claims: &[Claim], ttl: Duration) -> Result<Vec<usize>, Unavailable> {
        if claims.is_empty() {
            Ok(Vec::new())
        } else {
            self.run(Call::on_claims("renew", claims, ttl)).await
        }
    }

    async fn release(&self, claims: &[Claim]) -> Result<(), Unavailable> {
        if claims.is_empty() {
            Ok(())
        } else {
            self.run(Call::on_claims("release", claims, Duration::ZERO)).await
        }
    }

    async fn holder(&self, key: &str) -> Result<Option<String>, Unavailable> {
        self.run(Call::new("holder", Duration::ZERO, [claim_key(key)])).await
    }
}
