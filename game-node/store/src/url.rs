//! The `--store` URL.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use sqlx::postgres::PgConnectOptions;

/// It never repeats the URL, which may hold a password.
#[derive(Debug, thiserror::Error)]
#[error(
    "the store's URL is not valid. It looks like postgres://user:password@host[:port]/database or sqlite:FILE"
)]
pub struct BadUrl;

#[derive(Clone)]
pub enum StoreUrl {
    Postgres(Box<PgConnectOptions>),
    Sqlite(PathBuf),
}

impl StoreUrl {
    pub fn sqlite(file: &Path) -> Result<Self, BadUrl> {
        // A name such as `:memory:` would otherwise mean something else to SQLite.
        std::path::absolute(file).map(Self::Sqlite).map_err(|_| BadUrl)
    }

    pub fn file(&self) -> Option<&Path> {
        if let Self::Sqlite(file) = self { Some(file) } else { None }
    }

    /// Where the database is, with no credentials.
    pub(crate) fn address(&self) -> String {
        match self {
            Self::Postgres(options) => format!("{}:{}", options.get_host(), options.get_port()),
            Self::Sqlite(file) => file.display().to_string(),
        }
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
                url.parse().map(|options| Self::Postgres(Box::new(options))).map_err(|_| BadUrl)
            }
            _ => Err(BadUrl),
        }
    }
}
