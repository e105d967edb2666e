//! How many joins each address may make.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv6Addr};
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::http::HeaderMap;
use ipnet::IpNet;
use parking_lot::Mutex;

/// An address may use this much time's allowance at once.
const BURST: Duration = Duration::from_secs(10);

#[derive(Clone, Debug)]
pub struct JoinLimit {
    /// 0 for no limit.
    pub per_second: u32,
    /// Those whose `X-Forwarded-For` is believed.
    pub trusted_proxies: Vec<IpNet>,
}

#[derive(Clone)]
pub struct Limiter {
    limit: Arc<JoinLimit>,
    /// When each address will have its whole allowance again.
    whole_at: Arc<Mutex<HashMap<IpAddr, Instant>>>,
}

impl Limiter {
    pub fn new(limit: JoinLimit) -> Self {
        Self { limit: Arc::new(limit), whole_at: Arc::default() }
    }

    /// Whom a request counts against: the last hop that is not a trusted proxy.
    pub fn client(&self, peer: IpAddr, headers: &HeaderMap) -> IpAddr {
        let forwarded = headers.get_all("x-forwarded-for").iter().rev();
        let mut hops = forwarded.flat_map(|list| list.to_str().unwrap_or_default().rsplit(','));
        let mut client = peer.to_canonical();
        while self.limit.trusted_proxies.iter().any(|proxy| proxy.contains(&client))
            && let Some(hop) = hops.next().and_then(|hop| hop.trim().parse::<IpAddr>().ok())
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
        self.limit.per_second > 0
    }

    pub fn allows(&self, client: IpAddr, now: Instant) -> bool {
        let Some(cost) = Duration::from_secs(1).checked_div(self.limit.per_second) else {
            return true;
        };
        let mut all = self.whole_at.lock();
        // Before the table grows, it loses the addresses that owe nothing.
        if all.len() == all.capacity() {
            all.retain(|_, whole_at| *whole_at > now);
        }
        let whole_at = all.entry(client).or_insert(now);
        let after = now.max(*whole_at) + cost;
        if after <= now + BURST {
            *whole_at = after;
        }
        after <= now + BURST
    }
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
        let (limiter, now) = (limiter(), Instant::now());
        let allowed =
            |address: [u8; 4], at| (0..99).filter(|_| limiter.allows(address.into(), at)).count();
        assert_eq!(
            [
                allowed([1; 4], now),
                allowed([2; 4], now),
                allowed([1; 4], now + Duration::from_secs(1))
            ],
            [20, 20, 2]
        );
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
        assert_eq!(client("10.0.0.1", "nonsense"), "10.0.0.1");
    }
}
