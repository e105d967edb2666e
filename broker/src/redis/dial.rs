//! Opens a connection to one Redis.

use std::net::SocketAddr;
use std::time::Duration;

use redis::aio::MultiplexedConnection;
use redis::io::AsyncDNSResolver;
use redis::{
    AsyncConnectionConfig, Client, ConnectionAddr, ConnectionInfo, RedisError, RedisFuture,
    RedisResult,
};

use super::url::{Address, RedisUrl};
use crate::Unavailable;

/// A Redis that is frozen or cut off signals nothing, so silence for this long counts as a failure.
const TIMEOUT: Duration = Duration::from_secs(3);

/// Leads to this address whatever name is asked for.
struct Announced(Address);

impl AsyncDNSResolver for Announced {
    fn resolve<'a, 'b: 'a>(
        &'a self,
        _: &'b str,
        _: u16,
    ) -> RedisFuture<'a, Box<dyn Iterator<Item = SocketAddr> + Send + 'a>> {
        Box::pin(async { Ok(Box::new(tokio::net::lookup_host(self.0.clone()).await?) as _) })
    }
}

/// Clusters and sentinels announce IP addresses, which certificates seldom list. So a certificate must be
/// valid for a host in the URL, or else for the announced one.
pub async fn connect(
    url: &RedisUrl,
    info: ConnectionInfo,
    config: AsyncConnectionConfig,
) -> RedisResult<MultiplexedConnection> {
    let config = config.set_connection_timeout(Some(TIMEOUT)).set_response_timeout(Some(TIMEOUT));
    if let ConnectionAddr::TcpTls { host, port, insecure, tls_params } = info.addr().clone() {
        let announced = (host, port);
        for (name, _) in url.seeds.iter().filter(|_| !url.seeds.contains(&announced)) {
            let named = ConnectionAddr::TcpTls {
                host: name.clone(),
                port,
                insecure,
                tls_params: tls_params.clone(),
            };
            let config = config.clone().set_dns_resolver(Announced(announced.clone()));
            match open(info.clone().set_addr(named), &config).await {
                Err(error) if is_bad_certificate(&error) => {}
                other => return other,
            }
        }
    }
    open(info, &config).await
}

async fn open(
    info: ConnectionInfo,
    config: &AsyncConnectionConfig,
) -> RedisResult<MultiplexedConnection> {
    Client::open(info)?.get_multiplexed_async_connection_with_config(config).await
}

/// The `redis` crate shows only the text of what rustls has said.
fn is_bad_certificate(error: &RedisError) -> bool {
    error.is_io_error() && error.to_string().contains("certificate")
}

pub fn unavailable(error: RedisError) -> Unavailable {
    Unavailable {
        why: error.to_string(),
        is_refusal: !error.is_io_error() || is_bad_certificate(&error),
    }
}
