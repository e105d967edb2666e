//! Sends scripts to the database, over connections that are kept for the next.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Semaphore;

use crate::StoreUrl;
use crate::connection::{Connection, QueryError};
use crate::migrate::migrate;
use crate::script::{Dialect, Rows, Script};

/// A connection that has lain idle may have been dropped on the way with no sign of it. So after this
/// long, the script is sent again on a new one.
const OLD_CONNECTION_PATIENCE: Duration = Duration::from_secs(3);
const NEW_CONNECTION_PATIENCE: Duration = Duration::from_secs(15);

/// Renewals keep a connection to themselves, so that they need no new one however busy the rest are.
#[derive(Clone, Copy)]
pub enum Use {
    General,
    Renewal,
}

/// It opens a connection whenever none is idle. The keeper bounds how many scripts run at once.
pub struct Pool {
    pub url: StoreUrl,
    pub dialect: Dialect,
    /// For each [`Use`].
    idle: [Mutex<Vec<Connection>>; 2],
    /// SQLite has one writer at a time, and does not serve those who wait for it in order.
    turns: Semaphore,
    is_migrated: AtomicBool,
}

impl Pool {
    pub fn new(url: StoreUrl) -> Self {
        let (dialect, turns) = match url {
            StoreUrl::Postgres(_) => (Dialect::Postgres, Semaphore::MAX_PERMITS),
            StoreUrl::Sqlite(_) => (Dialect::Sqlite, 1),
        };
        let (idle, is_migrated) = Default::default();
        Self { url, dialect, idle, turns: Semaphore::new(turns), is_migrated }
    }

    /// The script may be run twice. It may take `allowance` longer than usual.
    pub async fn run(
        &self,
        purpose: Use,
        script: &Script,
        allowance: Duration,
    ) -> Result<Rows, QueryError> {
        let _turn = self.turns.acquire().await;
        let idle = &self.idle[purpose as usize];
        let mut old = idle.lock().pop();
        loop {
            let (mut connection, patience) = match old.take() {
                Some(old) => (old, OLD_CONNECTION_PATIENCE),
                None => (self.connect().await?, NEW_CONNECTION_PATIENCE),
            };
            match connection.run(&script.sql, patience + allowance).await {
                // Whatever ended this one has most likely ended the other idle ones too.
                Err(QueryError::Broken(_)) if patience == OLD_CONNECTION_PATIENCE => {
                    self.idle[Use::General as usize].lock().clear();
                }
                broken @ Err(QueryError::Broken(_)) => return broken,
                result => {
                    let mut idle = idle.lock();
                    if matches!(purpose, Use::General) || idle.is_empty() {
                        idle.push(connection);
                    }
                    return result;
                }
            }
        }
    }

    async fn connect(&self) -> Result<Connection, QueryError> {
        let mut connection = Connection::open(&self.url).await?;
        if !self.is_migrated.load(Ordering::Relaxed) {
            let migrated = migrate(&mut connection, self.dialect).await;
            migrated.map_err(|error| QueryError::CannotConnect(error.to_string()))?;
            self.is_migrated.store(true, Ordering::Relaxed);
        }
        Ok(connection)
    }
}
