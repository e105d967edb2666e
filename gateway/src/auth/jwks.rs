//! The studio's public keys, from a file or a URL, read again when they may have been rotated.

use std::time::{Duration, Instant};

use jsonwebtoken::{DecodingKey, Header};
use parking_lot::Mutex;
use tonic::Status;

use super::keys::{PublicKey, usable_keys};

const MAX_AGE: Duration = Duration::from_secs(5 * 60);
/// Tokens with unknown keys cannot make the gateway read more often than this.
const MIN_INTERVAL: Duration = Duration::from_secs(5);
const FETCH_TIME: Duration = Duration::from_secs(3);
const NO_USABLE_KEY: &str = "it has no RSA, P-256, P-384 or Ed25519 key for verifying signatures";

pub struct Jwks {
    source: String,
    /// The keys as last read, or why there are none.
    keys: Mutex<Result<Vec<PublicKey>, String>>,
    tried: tokio::sync::Mutex<Instant>,
}

impl Jwks {
    /// A file must be usable now. A URL may come up later.
    pub async fn open(source: &str) -> Result<Self, String> {
        let jwks = Self {
            source: source.to_owned(),
            keys: Mutex::new(Err(String::new())),
            tried: Instant::now().into(),
        };
        jwks.refresh().await;
        jwks.fault().filter(|_| !jwks.is_url()).map_or(Ok(jwks), Err)
    }

    /// Why no token can be verified.
    pub fn fault(&self) -> Option<String> {
        self.keys.lock().as_ref().err().cloned()
    }

    /// Reads again whenever there are no keys, since a gateway that is not ready gets no join to make it.
    pub async fn keep_trying(&self) {
        loop {
            tokio::time::sleep(MIN_INTERVAL).await;
            if self.fault().is_some() {
                self.refresh().await;
            }
        }
    }

    /// For a token with no key id, the only key that there is for its algorithm.
    pub async fn key(&self, header: &Header) -> Result<Option<DecodingKey>, Status> {
        let find = || {
            let keys = self.keys.lock();
            let keys = keys
                .as_ref()
                .map_err(|_| Status::unavailable("the login's keys cannot be read"))?;
            let mut fitting = keys.iter().filter(|it| it.algorithms.contains(&header.alg));
            let found = match header.kid {
                Some(_) => fitting.find(|it| it.id == header.kid),
                None => fitting.next().filter(|_| fitting.next().is_none()),
            };
            Ok(found.map(|it| it.key.clone()))
        };
        // Only those who need new keys wait for them, and one other login in each `MAX_AGE`.
        let (tried, interval) = match find() {
            Ok(Some(_)) => (self.tried.try_lock().ok(), MAX_AGE),
            _ => (Some(self.tried.lock().await), MIN_INTERVAL),
        };
        if let Some(mut tried) = tried.filter(|tried| tried.elapsed() >= interval) {
            *tried = Instant::now();
            self.refresh().await;
        }
        find()
    }

    fn is_url(&self) -> bool {
        self.source.starts_with("http://") || self.source.starts_with("https://")
    }

    /// The keys outlast a source that cannot be read, but not one that has withdrawn them.
    async fn refresh(&self) {
        let (read, mut keys) = (self.read().await, self.keys.lock());
        let why = match read {
            Ok(read) if !read.is_empty() => return *keys = Ok(read),
            Ok(_) => {
                *keys = Err(NO_USABLE_KEY.to_owned());
                NO_USABLE_KEY.to_owned()
            }
            Err(why) => why,
        };
        tracing::warn!("cannot use the JWKS: {why}");
        if keys.is_err() {
            *keys = Err(why);
        }
    }

    async fn read(&self) -> Result<Vec<PublicKey>, String> {
        let fetch = async {
            let client = reqwest::Client::builder().timeout(FETCH_TIME).build()?;
            client.get(&self.source).send().await?.error_for_status()?.text().await
        };
        let text = match self.is_url() {
            true => {
                fetch.await.map_err(|error| outrigger_transport::explain(&error.without_url()))?
            }
            false => tokio::fs::read_to_string(&self.source)
                .await
                .map_err(|error| format!("{}: {error}", self.source))?,
        };
        usable_keys(&text).map_err(|error| format!("it is not a JWK set: {error}"))
    }
}
