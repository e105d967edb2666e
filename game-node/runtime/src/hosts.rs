//! The hosts that a game may make requests of.

use std::net::{IpAddr, Ipv4Addr};

use ipnet::IpNet;
use url::{Host, Url};

/// The ranges of IANA's special-purpose registries that are not globally reachable, and multicast. Of IPv6,
/// only those inside 2000::/3 are here, with those that hold an IPv4 address.
const NOT_PUBLIC: [&str; 17] = [
    "0.0.0.0/8",
    "10.0.0.0/8",
    "100.64.0.0/10",
    "127.0.0.0/8",
    "169.254.0.0/16",
    "172.16.0.0/12",
    "192.0.0.0/24",
    "192.0.2.0/24",
    "192.168.0.0/16",
    "198.18.0.0/15",
    "198.51.100.0/24",
    "203.0.113.0/24",
    "224.0.0.0/3",
    "2001::/23",
    "2001:db8::/32",
    "2002::/16",
    "3fff::/20",
];

#[derive(Clone, Debug)]
pub struct AllowedHost {
    host: Host,
    /// With `None`, it is the scheme's own.
    port: Option<u16>,
    /// Whether it may be at an address that is not public.
    pub(crate) is_private: bool,
}

impl AllowedHost {
    /// `entry` is a name or an address, with a port or without. An address may be private, as it says what it is.
    pub fn new(entry: &str, is_private: bool) -> Result<Self, String> {
        // Neither scheme's own port is then dropped.
        let parse = |scheme| Url::parse(&format!("{scheme}://{entry}")).ok();
        let is_bare = !entry.contains(['/', '\\', '@', '?', '#', '*']);
        let urls = parse("http").zip(parse("https")).filter(|_| is_bare);
        let Some((host, port)) =
            urls.and_then(|(a, b)| Some((a.host()?.to_owned(), a.port().or(b.port()))))
        else {
            return Err(format!(
                "{entry:?} is not a host, such as \"api.example.com\" or \"127.0.0.1:8080\""
            ));
        };
        let is_private = match host {
            Host::Domain(_) => is_private,
            Host::Ipv4(address) => !is_public(address.into()),
            Host::Ipv6(address) => !is_public(address.into()),
        };
        Ok(Self { host, port, is_private })
    }

    pub(crate) fn has(&self, url: &Url) -> bool {
        let is_port = self
            .port
            .map_or(url.port().is_none(), |port| url.port_or_known_default() == Some(port));
        is_port && url.host().is_some_and(|host| host == self.host)
    }
}

pub fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        // A NAT64 gateway's form of an IPv4 address.
        IpAddr::V6(it) if it.segments()[..6] == [0x64, 0xff9b, 0, 0, 0, 0] => {
            is_public(Ipv4Addr::from_bits(it.to_bits() as u32).into())
        }
        IpAddr::V6(it) if it.segments()[0] >> 13 != 1 => false,
        address => NOT_PUBLIC
            .iter()
            .all(|range| range.parse::<IpNet>().is_ok_and(|it| !it.contains(&address))),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_addresses_of_the_open_internet_are_public() {
        let private = "0.0.0.0 10.1.2.3 100.64.0.1 127.0.0.1 169.254.1.1 172.31.0.1 192.168.0.1 255.255.255.255 \
            :: ::1 fd00::1 fe80::1 ff02::1 ::ffff:10.0.0.1 64:ff9b::a00:1 2002:a00:1::";
        for (addresses, is_public) in
            [(private, false), ("172.32.0.1 100.128.0.1 2600::1 64:ff9b::ac20:1", true)]
        {
            for address in addresses.split(' ') {
                assert_eq!(super::is_public(address.parse().unwrap()), is_public, "{address}");
            }
        }
    }
}
