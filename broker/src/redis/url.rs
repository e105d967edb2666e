//! The `--redis` URL.

use std::fmt;
use std::str::FromStr;

use percent_encoding::percent_decode_str;
use redis::io::tcp::TcpSettings;
use redis::{
    ConnectionAddr, ConnectionInfo, IntoConnectionInfo, ProtocolVersion, RedisConnectionInfo,
};

/// It never repeats the URL, which may hold a password.
#[derive(Debug, thiserror::Error)]
#[error(
    "the Redis URL is not valid: {0}. It looks like redis://[user:password@]host[:port][/db], \
     redis+sentinel://[user:password@]host:port,host:port/primary-name[/db][?sentinel_password=…] or \
     redis+cluster://[user:password@]host:port,host:port, with rediss for TLS"
)]
pub struct BadUrl(&'static str);

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Mode {
    Single,
    /// The name under which the sentinels know the primary.
    Sentinel(String),
    Cluster,
}

/// A host and a port.
pub(super) type Address = (String, u16);

/// Where a fleet's Redis is. Printing it shows no credentials.
#[derive(Clone)]
pub struct RedisUrl {
    pub(super) mode: Mode,
    /// The Redis itself, the sentinels, or some of the cluster's nodes.
    pub(super) seeds: Vec<Address>,
    /// The first seed, with the credentials, database and use of TLS that hold for all.
    template: ConnectionInfo,
    /// The sentinels' own credentials, if they have any.
    for_sentinels: Option<RedisConnectionInfo>,
}

impl FromStr for RedisUrl {
    type Err = BadUrl;

    fn from_str(url: &str) -> Result<Self, BadUrl> {
        let url = url.trim();
        let (url, query) = url.split_at(url.find("?sentinel_").unwrap_or(url.len()));
        let (scheme, rest) = url.split_once("://").ok_or(BadUrl("it has no scheme"))?;
        let (scheme, kind) = scheme.split_once('+').unwrap_or((scheme, ""));
        let (credentials, rest) = rest.split_at(rest.rfind('@').map_or(0, |at| at + 1));
        let (hosts, path) = rest.split_once('/').unwrap_or((rest, ""));
        let (mode, database) = match (scheme, kind, path.split_once('/').unwrap_or((path, ""))) {
            ("redis" | "rediss", "", _) if !hosts.contains(',') => (Mode::Single, path),
            ("redis" | "rediss", "", _) => {
                return Err(BadUrl("only Sentinel and Cluster take several hosts"));
            }
            ("redis" | "rediss", "cluster", _) => (Mode::Cluster, path),
            ("redis" | "rediss", "sentinel", ("", _)) => {
                return Err(BadUrl("it does not name the primary"));
            }
            ("redis" | "rediss", "sentinel", (name, database)) => {
                (Mode::Sentinel(name.to_owned()), database)
            }
            _ => return Err(BadUrl("its scheme is not known")),
        };
        let parse = |host| {
            let info =
                format!("{scheme}://{credentials}{host}/{database}").into_connection_info().ok()?;
            match info.addr().clone() {
                ConnectionAddr::Tcp(host, port) | ConnectionAddr::TcpTls { host, port, .. } => {
                    Some(((host, port), info))
                }
                _ => None,
            }
        };
        let parsed: Option<(Vec<_>, Vec<_>)> = hosts.split(',').map(parse).collect();
        let unreadable = || BadUrl("its host, port or database cannot be read");
        let (seeds, infos) = parsed.ok_or_else(unreadable)?;
        let for_sentinels = match mode {
            _ if query.is_empty() => None,
            Mode::Sentinel(_) => Some(sentinel_credentials(&query[1..])?),
            _ => return Err(BadUrl("only Sentinel takes a sentinel's credentials")),
        };
        Ok(Self {
            mode,
            seeds,
            template: infos.into_iter().next().ok_or_else(unreadable)?,
            for_sentinels,
        })
    }
}

fn sentinel_credentials(query: &str) -> Result<RedisConnectionInfo, BadUrl> {
    query.split('&').try_fold(RedisConnectionInfo::default(), |info, pair| {
        let (name, value) = pair.split_once('=').unwrap_or_default();
        match (name, percent_decode_str(value).decode_utf8_lossy()) {
            ("sentinel_username", value) => Ok(info.set_username(value)),
            ("sentinel_password", value) => Ok(info.set_password(value)),
            _ => Err(BadUrl(
                "it may end in sentinel_username and sentinel_password, and nothing else",
            )),
        }
    })
}

impl RedisUrl {
    pub(super) fn database(&self) -> i64 {
        self.template.redis_settings().db()
    }

    /// How to connect to a Redis at `address`.
    pub(super) fn at(&self, (host, port): Address) -> ConnectionInfo {
        let address = match self.template.addr().clone() {
            ConnectionAddr::TcpTls { insecure, tls_params, .. } => {
                ConnectionAddr::TcpTls { host, port, insecure, tls_params }
            }
            _ => ConnectionAddr::Tcp(host, port),
        };
        let settings = self.template.redis_settings().clone().set_protocol(ProtocolVersion::RESP3);
        let tcp = TcpSettings::default().set_nodelay(true);
        self.template.clone().set_addr(address).set_redis_settings(settings).set_tcp_settings(tcp)
    }

    /// The ways to connect to a sentinel, which has its own credentials, the primary's, or none.
    pub(super) fn sentinel_at(&self, address: Address) -> [ConnectionInfo; 2] {
        let info = self.at(address);
        let given =
            self.for_sentinels.clone().unwrap_or_else(|| info.redis_settings().clone().set_db(0));
        [
            info.clone().set_redis_settings(given),
            info.set_redis_settings(RedisConnectionInfo::default()),
        ]
    }
}

impl fmt::Display for RedisUrl {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let seeds: Vec<_> =
            self.seeds.iter().map(|(host, port)| format!("{host}:{port}")).collect();
        out.write_str(&seeds.join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_url_is_read_and_shown_without_its_password() {
        let url: RedisUrl = "rediss+sentinel://me:p%40ss@a:1,[::1]:2/games/3".parse().unwrap();
        assert_eq!((&url.mode, url.database()), (&Mode::Sentinel("games".into()), 3));
        assert_eq!(url.to_string(), "a:1,::1:2");
        assert_eq!(url.at(("b".into(), 4)).redis_settings().password(), Some("p@ss"));
        assert_eq!("redis://a".parse::<RedisUrl>().unwrap().to_string(), "a:6379");
        assert_eq!("redis+cluster://a:1,b:2".parse::<RedisUrl>().unwrap().mode, Mode::Cluster);
    }

    #[test]
    fn a_bad_url_is_refused_without_being_repeated() {
        for url in [
            "hunter2",
            "http://:hunter2@a",
            "redis://:hunter2@a:x",
            "redis+sentinel://:hunter2@a",
            "redis://:hunter2@a,b",
            "redis://a?sentinel_password=hunter2",
            "redis+sentinel://a/b?sentinel_pass=hunter2",
        ] {
            let error = url.parse::<RedisUrl>().err().unwrap().to_string();
            assert!(!error.contains("hunter2"), "{error}");
        }
    }
}
