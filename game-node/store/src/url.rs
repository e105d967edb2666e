//! The `--store` URL.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use sqlx::any::AnyConnectOptions;
use sqlx::postgres::PgConnectOptions;

/// It never repeats the URL, which may hold a password.
#[derive(Debug, thiserror::Error)]
#[error(
    "the store's URL is not valid. It looks like postgres://user:password@host[:port]/database or sqlite:FILE"
)]
pub struct BadUrl;

#[derive(Clone)]
pub struct StoreUrl {
    pub(crate) options: AnyConnectOptions,
    /// SQLite's.
    pub(crate) file: Option<PathBuf>,
    /// Where it is, with no credentials.
    pub(crate) place: String,
}

impl StoreUrl {
    pub fn sqlite(file: &Path) -> Result<Self, BadUrl> {
        // A name such as `:memory:` would otherwise mean something else to SQLite.
        let file = std::path::absolute(file).map_err(|_| BadUrl)?;
        let encoded = percent_encode(file.as_os_str().as_encoded_bytes(), NON_ALPHANUMERIC);
        let options = format!("sqlite:{encoded}?mode=rwc").parse().map_err(|_| BadUrl)?;
        Ok(Self { options, place: file.display().to_string(), file: Some(file) })
    }

    pub fn file(&self) -> Option<&Path> {
        self.file.as_deref()
    }
}

impl FromStr for StoreUrl {
    type Err = BadUrl;

    fn from_str(url: &str) -> Result<Self, BadUrl> {
        let url = url.trim();
        match url.split_once(':') {
            Some(("sqlite", path)) => {
                Self::sqlite(Path::new(path.strip_prefix("//").unwrap_or(path)))
            }
            Some(("postgres" | "postgresql", _)) => {
                let parsed = PgConnectOptions::from_str(url).map_err(|_| BadUrl)?;
                let place = format!("{}:{}", parsed.get_host(), parsed.get_port());
                Ok(Self { options: url.parse().map_err(|_| BadUrl)?, file: None, place })
            }
            _ => Err(BadUrl),
        }
    }
}
