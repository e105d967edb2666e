//! Flags that several commands share.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};
use axum::http::HeaderValue;
use clap::Args;
use ipnet::IpNet;
use outrigger_broker::Backend;
use outrigger_gateway::{AuthConfig, GatewayConfig, Guests, JoinLimit, is_staff_key, parse_origin};
use outrigger_transport::{Listener, Metrics, Secret, Tls};

const SECRET_VARIABLE: &str = "OUTRIGGER_SECRET";
const OTHER_SECRET_VARIABLE: &str = "OUTRIGGER_OTHER_SECRET";

/// The fleet's secret or a staff key. It has no flag, since other users can read a command line.
pub fn secret_or_key() -> Result<Secret> {
    let secret = std::env::var(SECRET_VARIABLE).ok();
    let missing = || {
        format!(
            "{SECRET_VARIABLE} is not set: give every part of a fleet the same one, of 16 characters or more"
        )
    };
    parse_secret(SECRET_VARIABLE, &secret.with_context(missing)?)
}

/// The fleet's secret, and the one that it is changing to or from, if there is one.
pub fn secret() -> Result<Secret> {
    let mut secret = secret_or_key()?;
    if let Some(other) =
        std::env::var(OTHER_SECRET_VARIABLE).ok().filter(|it| !it.trim().is_empty())
    {
        secret = secret.or(parse_secret(OTHER_SECRET_VARIABLE, &other)?);
    }
    ensure!(
        !is_staff_key(&secret),
        "this needs the fleet's own secret in {SECRET_VARIABLE}, and not a staff key"
    );
    Ok(secret)
}

fn parse_secret(variable: &str, text: &str) -> Result<Secret> {
    text.parse().map_err(|weakness| anyhow!("{variable} {weakness}"))
}

/// For a flag that takes `player.joinData`.
pub fn join_data(json: &str) -> Result<String, String> {
    outrigger_gateway::check_join_data(json).map(|()| json.to_owned())
}

pub fn secret_or_new() -> Result<Secret> {
    match std::env::var_os(SECRET_VARIABLE) {
        Some(_) => secret(),
        None => Ok(uuid::Uuid::new_v4().to_string().parse()?),
    }
}

pub fn percentage(text: &str) -> Result<f64, &'static str> {
    let number = text.trim().trim_end_matches('%').trim_end().parse().ok();
    number.filter(|it| (0.0..=100.0).contains(it)).ok_or("expected a percentage from 0 to 100")
}

#[derive(Args)]
pub struct FleetName {
    /// Starts every Redis key and channel, so that fleets can share a Redis
    #[arg(long = "fleet", value_name = "NAME", default_value = "default", value_parser = fleet_name)]
    pub name: String,
}

impl FleetName {
    /// The URL is parsed here, since clap would repeat a bad one, password and all.
    pub fn on_redis(&self, url: &str) -> Result<Backend> {
        Ok(Backend::redis(url.parse()?, &self.name))
    }
}

fn fleet_name(name: &str) -> Result<String, &'static str> {
    let is_plain =
        !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c));
    if is_plain { Ok(name.to_owned()) } else { Err("use letters, digits, '-', '_' and '.'") }
}

#[derive(Args)]
#[command(next_help_heading = "TLS")]
pub struct TlsFlags {
    /// A PEM certificate chain for the players' port
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// Its private key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// A PEM certificate chain for the admin port
    #[arg(long, value_name = "FILE", requires = "admin_tls_key")]
    admin_tls_cert: Option<PathBuf>,
    /// Its private key
    #[arg(long, value_name = "FILE", requires = "admin_tls_cert")]
    admin_tls_key: Option<PathBuf>,
}

impl TlsFlags {
    /// Binds the players' port and the admin port.
    pub async fn bind(&self, listen: &str, admin: &str) -> Result<(Listener, Listener)> {
        let load = |cert: &Option<PathBuf>, key: &Option<PathBuf>| {
            cert.as_ref().zip(key.as_ref()).map(|(cert, key)| Tls::load(cert, key)).transpose()
        };
        let listen = Listener::bind(listen, load(&self.tls_cert, &self.tls_key)?).await?;
        Ok((listen, Listener::bind(admin, load(&self.admin_tls_cert, &self.admin_tls_key)?).await?))
    }
}

#[derive(Args)]
pub struct TokenFlags {
    /// The secret that login tokens are signed with (HS256)
    #[arg(long, value_name = "SECRET")]
    auth_secret: Option<String>,
    /// The `iss` that login tokens have
    #[arg(long, value_name = "TEXT")]
    auth_issuer: Option<String>,
    /// The `aud` that login tokens have. With public keys, a token that has any other is refused
    #[arg(long, value_name = "TEXT")]
    auth_audience: Option<String>,
}

impl From<TokenFlags> for AuthConfig {
    fn from(flags: TokenFlags) -> Self {
        // A variable that is set to nothing is not set.
        let given = |flag: Option<String>| flag.filter(|text| !text.is_empty());
        Self {
            secret: flags.auth_secret,
            issuer: given(flags.auth_issuer),
            audience: given(flags.auth_audience),
            ..Self::default()
        }
    }
}

#[derive(Args)]
pub struct GatewayFlags {
    /// Where players connect; port 0 picks a free one
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:7770")]
    listen: String,
    /// Where nodes, operators and backends connect
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:7771")]
    admin: String,
    #[command(flatten)]
    pub fleet: FleetName,
    /// Admit players who give only a name
    #[arg(long)]
    allow_guests: bool,
    #[command(flatten)]
    tokens: TokenFlags,
    /// The public keys that login tokens are signed with
    #[arg(long, value_name = "FILE|URL")]
    auth_jwks: Option<String>,
    /// A site whose pages may join, such as https://game.example.com, or *
    #[arg(long, value_name = "ORIGIN", value_delimiter = ',', value_parser = parse_origin)]
    allow_origin: Vec<HeaderValue>,
    /// Joins a second from one address, with ten seconds' worth at once; 0 for no limit
    #[arg(long, value_name = "N", default_value_t = 100)]
    join_rate: u32,
    /// A network, such as 10.0.0.0/8, whose X-Forwarded-For is believed
    #[arg(long, value_name = "CIDR", value_delimiter = ',', value_parser = network)]
    trusted_proxy: Vec<IpNet>,
    #[command(flatten)]
    tls: TlsFlags,
}

fn network(text: &str) -> Result<IpNet, ipnet::AddrParseError> {
    text.parse::<std::net::IpAddr>().map(IpNet::from).or_else(|_| text.parse())
}

impl GatewayFlags {
    /// With `dev`, guests are admitted and named by their names.
    pub async fn into_config(
        self,
        backend: Backend,
        secret: Secret,
        metrics: Metrics,
        dev: bool,
    ) -> Result<GatewayConfig> {
        let (listen, admin) = self.tls.bind(&self.listen, &self.admin).await?;
        let guests = match (dev, self.allow_guests) {
            (true, _) => Guests::ByName,
            (false, true) => Guests::Allowed,
            (false, false) => Guests::Refused,
        };
        let auth = AuthConfig { guests, jwks: self.auth_jwks, ..self.tokens.into() };
        if guests == Guests::Refused && auth.secret.is_none() && auth.jwks.is_none() {
            tracing::warn!("nobody can join: give --auth-secret, --auth-jwks or --allow-guests");
        }
        Ok(GatewayConfig {
            backend,
            fleet: self.fleet.name,
            secret,
            listen,
            admin,
            auth,
            join_limit: JoinLimit {
                per_second: self.join_rate,
                trusted_proxies: self.trusted_proxy,
            },
            origins: self.allow_origin,
            pages: axum::Router::new(),
            console_key: None,
            check_message: outrigger_runtime::check_message,
            metrics,
        })
    }
}
