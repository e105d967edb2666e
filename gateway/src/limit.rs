//! How many joins each address may make.

use std::net::{IpAddr, Ipv6Addr, SocketAddr};
use std::num::NonZeroU32;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use axum::http::HeaderMap;
use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter};
use ipnet::IpNet;

/// An address may use this many seconds' allowance at once.
const BURST_SECONDS: NonZeroU32 = NonZeroU32::new(10).unwrap();
/// After this many joins, the addresses that have their whole allowance again are forgotten.
const SWEEP_INTERVAL: u32 = 4096;

#[derive(Clone, Debug)]
pub struct JoinLimit {
    /// 0 for no limit.
    pub per_second: u32,
    /// Those whose `X-Forwarded-For` is believed.
    pub trusted_proxies: Vec<IpNet>,
}

#[derive(Clone)]
pub struct Limiter {
    trusted_proxies: Arc<[IpNet]>,
    rate: Option<Arc<DefaultKeyedRateLimiter<IpAddr>>>,
    joins: Arc<AtomicU32>,
}

impl Limiter {
    pub fn new(JoinLimit { per_second, trusted_proxies }: JoinLimit) -> Self {
        let quota = NonZeroU32::new(per_second)
            .map(|rate| Quota::per_second(rate).allow_burst(rate.saturating_mul(BURST_SECONDS)));
        Self {
            trusted_proxies: trusted_proxies.into(),
            rate: quota.map(RateLimiter::keyed).map(Arc::new),
            joins: Arc::default(),
        }
    }

    /// Whom a request counts against: the last hop that is not a trusted proxy.
    pub fn client(&self, peer: IpAddr, headers: &HeaderMap) -> IpAddr {
        let forwarded = headers.get_all("x-forwarded-for").iter().rev();
        let mut hops = forwarded.flat_map(|list| list.to_str().unwrap_or_default().rsplit(','));
        let mut client = peer.to_canonical();
        while self.trusted_proxies.iter().any(|proxy| proxy.contains(&client))
            && let Some(hop) = hops.next().and_then(|hop| address_of(hop.trim()))
        {
            client = hop.to_canonical();
        }
        match client {
            // One subscriber has a whole /64.
            IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
            address => address,
        }
    }

    pub fn is_on(&self) -> bool {
        self.rate.is_some()
    }

    pub fn allows(&self, client: IpAddr) -> bool {
        let Some(rate) = &self.rate else { return true };
        if self.joins.fetch_add(1, Ordering::Relaxed).is_multiple_of(SWEEP_INTERVAL) {
            rate.retain_recent();
        }
        rate.check_key(&client).is_ok()
    }
}

/// Some proxies add the port, or put an IPv6 address in brackets.
fn address_of(hop: &str) -> Option<IpAddr> {
    hop.parse().map(|it: SocketAddr| it.ip()).or_else(|_| hop.trim_matches(['[', ']']).parse()).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn limiter() -> Limiter {
        Limiter::new(JoinLimit {
            per_second: 2,
            trusted_proxies: vec!["10.0.0.0/8".parse().unwrap()],
        })
    }

    #[test]
    fn each_address_has_a_burst_and_then_a_rate() {
        let (limiter, began) = (limiter(), std::time::Instant::now());
        for address in [[1; 4], [2; 4]] {
            let allowed = (0..9999).filter(|_| limiter.allows(address.into())).count();
            assert!(
                (20..=20 + began.elapsed().as_millis() as usize / 500).contains(&allowed),
                "{allowed}"
            );
        }
    }

    #[test]
    fn only_a_trusted_proxy_can_name_the_client() {
        let client = |peer: &str, forwarded: &str| {
            let headers = HeaderMap::from_iter([(
                "x-forwarded-for".parse().unwrap(),
                forwarded.parse().unwrap(),
            )]);
            limiter().client(peer.parse().unwrap(), &headers).to_string()
        };
        assert_eq!(client("192.0.2.1", "192.0.2.9"), "192.0.2.1");
        assert_eq!(client("10.0.0.1", "192.0.2.9, 192.0.2.2, 10.0.0.2"), "192.0.2.2");
        assert_eq!(client("::ffff:10.0.0.1", "2001:db8::1"), "2001:db8::");
        assert_eq!(client("10.0.0.1", "192.0.2.2:51000, 10.0.0.2:80"), "192.0.2.2");
        assert_eq!(client("10.0.0.1", "[2001:db8::1]:51000"), "2001:db8::");
        assert_eq!(client("10.0.0.1", "[2001:db8::1]"), "2001:db8::");
        assert_eq!(client("10.0.0.1", "nonsense"), "10.0.0.1");
    }
}
