//! The directory in Redis. It lives with the first lane, and has a connection of its own.

use std::sync::LazyLock;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use redis::aio::MultiplexedConnection;
use redis::{FromRedisValue, Script, ScriptInvocation};
use tokio::sync::Mutex;

use super::Redis;
use super::url::Address;
use crate::{Claim, Directory, Lease, Unavailable};

const TIMEOUT: Duration = Duration::from_millis(1500);

static SCRIPT: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("directory.lua")));

/// Made when it is needed, and dropped after any failure.
#[derive(Default)]
pub struct Connection(Mutex<Option<(Address, MultiplexedConnection)>>);

impl Redis {
    fn prepare(&self, operation: &str, ttl: Duration) -> ScriptInvocation<'static> {
        let mut call = SCRIPT.prepare_invoke();
        call.arg(operation).arg(ttl.as_millis() as u64);
        call
    }

    fn on_leases(&self, operation: &str, ttl: Duration) -> ScriptInvocation<'static> {
        let (mut call, prefix) = (self.prepare(operation, ttl), self.site.prefix(0));
        call.key(format!("{prefix}leases")).key(format!("{prefix}lease-expiries"));
        call
    }

    fn on_claims(
        &self,
        operation: &str,
        claims: &[Claim],
        ttl: Duration,
    ) -> ScriptInvocation<'static> {
        let mut call = self.prepare(operation, ttl);
        for claim in claims {
            call.key(self.claim_key(&claim.key)).arg(claim.since).arg(&claim.holder);
        }
        call
    }

    fn claim_key(&self, key: &str) -> String {
        format!("{}claim:{key}", self.site.prefix(0))
    }

    async fn run<T: FromRedisValue>(&self, call: &ScriptInvocation<'_>) -> Result<T, Unavailable> {
        let attempt =
            async { self.site.check(call.invoke_async(&mut self.connection().await?).await) };
        let result = tokio::time::timeout(TIMEOUT, attempt).await;
        let result = result.unwrap_or_else(|_| Err(self.site.fail("it does not answer")));
        if let (Err(_), Ok(mut connection)) = (&result, self.directory.0.try_lock()) {
            *connection = None;
        }
        result
    }

    async fn connection(&self) -> Result<MultiplexedConnection, Unavailable> {
        let primary = self.site.primary(0).await?;
        let mut kept = self.directory.0.lock().await;
        if let Some((_, connection)) = kept.as_ref().filter(|(address, _)| *address == primary) {
            return Ok(connection.clone());
        }
        let connected = super::connect(self.site.url.at(primary.clone()), None).await;
        let connection = connected.map_err(|error| self.site.fail(error))?;
        *kept = Some((primary, connection.clone()));
        Ok(connection)
    }
}

#[async_trait]
impl Directory for Redis {
    async fn put_lease(&self, id: &str, value: Bytes, ttl: Duration) -> Result<(), Unavailable> {
        self.run(self.on_leases("put_lease", ttl).arg(id).arg(&value[..])).await
    }

    async fn leases(&self) -> Result<Vec<Lease>, Unavailable> {
        let (values, times): (Vec<Bytes>, Vec<u64>) =
            self.run(&self.on_leases("leases", Duration::ZERO)).await?;
        let lease = |(value, ms)| Lease { value, time_left: Duration::from_millis(ms) };
        Ok(values.into_iter().zip(times).map(lease).collect())
    }

    async fn take(
        &self,
        claim: &Claim,
        ttl: Duration,
    ) -> Result<(u64, Option<String>), Unavailable> {
        self.run(&self.on_claims("take", std::slice::from_ref(claim), ttl)).await
    }

    async fn renew(&self, claims: &[Claim], ttl: Duration) -> Result<Vec<usize>, Unavailable> {
        if claims.is_empty() {
            Ok(Vec::new())
        } else {
            self.run(&self.on_claims("renew", claims, ttl)).await
        }
    }

    async fn release(&self, claims: &[Claim]) -> Result<(), Unavailable> {
        if claims.is_empty() {
            Ok(())
        } else {
            self.run(&self.on_claims("release", claims, Duration::ZERO)).await
        }
    }

    async fn holder(&self, key: &str) -> Result<Option<String>, Unavailable> {
        self.run(self.prepare("holder", Duration::ZERO).key(self.claim_key(key))).await
    }
}
