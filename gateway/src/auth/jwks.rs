//! The studio's public keys, from a file or a URL, read again when they may have been rotated.

use std::time::{Duration, Instant};

use jsonwebtoken::DecodingKey;
use jsonwebtoken::jwk::JwkSet;
use parking_lot::Mutex;
use tonic::Status;

const MAX_AGE: Duration = Duration::from_secs(5 * 60);
/// Tokens with unknown keys cannot make the gateway read more often than this.
const MIN_INTERVAL: Duration = Duration::from_secs(5);
const FETCH_TIME: Duration = Duration::from_secs(3);

pub struct Jwks {
    source: String,
    /// `None` until it has been read.
    keys: Mutex<Option<JwkSet>>,
    tried: tokio::sync::Mutex<Instant>,
}

impl Jwks {
    /// A file must be readable now. A URL may come up later.
    pub async fn open(source: &str) -> Result<Self, String> {
        let jwks = Self {
            source: source.to_owned(),
            keys: Mutex::new(None),
            tried: Instant::now().into(),
        };
        match jwks.read().await {
            Err(why) if !jwks.is_url() => return Err(why),
            result => jwks.keep(result),
        }
        Ok(jwks)
    }

    /// With no id, the only key that there is.
    pub async fn key(&self, id: Option<&str>) -> Result<Option<DecodingKey>, Status> {
        let find = || {
            let keys = self.keys.lock();
            let keys = keys
                .as_ref()
                .ok_or_else(|| Status::unavailable("the login's keys cannot be read"))?;
            let key =
                id.map_or(keys.keys.first().filter(|_| keys.keys.len() == 1), |id| keys.find(id));
            Ok(key.and_then(|key| DecodingKey::from_jwk(key).ok()))
        };
        // Only those who need new keys wait for them.
        let (tried, interval) = match find() {
            Ok(Some(_)) => (self.tried.try_lock().ok(), MAX_AGE),
            _ => (Some(self.tried.lock().await), MIN_INTERVAL),
        };
        if let Some(mut tried) = tried.filter(|tried| tried.elapsed() >= interval) {
            *tried = Instant::now();
            self.keep(self.read().await);
        }
        find()
    }

    fn is_url(&self) -> bool {
        self.source.starts_with("http://") || self.source.starts_with("https://")
    }

    fn keep(&self, read: Result<JwkSet, String>) {
        match read {
            Ok(keys) => *self.keys.lock() = Some(keys),
            Err(why) => tracing::warn!("cannot read the JWKS: {why}"),
        }
    }

    async fn read(&self) -> Result<JwkSet, String> {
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
        serde_json::from_str(text.trim_start_matches('\u{feff}'))
            .map_err(|error| format!("it is not a JWK set: {error}"))
    }
}
