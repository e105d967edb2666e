//! Connections, the schema, and what is done when either fails.

use std::time::{Duration, Instant};

use outrigger_runtime::saved::{Key, LOST};
use parking_lot::Mutex;
use scopeguard::ScopeGuard;
use sqlx::any::AnyPoolOptions;
use sqlx::migrate::{MigrateError, Migration, MigrationType, Migrator};
use sqlx::{AnyConnection, AnyPool, ConnectOptions, Connection, SqlSafeStr};
use tokio::sync::{OnceCell, Semaphore};

use crate::StoreUrl;

/// A database that is frozen or cut off signals nothing, so this long counts as a failure.
pub(crate) const CALL_TIME: Duration = Duration::from_secs(6);

/// What differs between the two databases.
struct Dialect {
    /// In order, from version 1. One that has been released is never changed.
    migrations: &'static [&'static str],
    /// Run on each new connection.
    settings: &'static str,
    begin: &'static str,
    /// In each of the two pools.
    connections: u32,
}

const SQLITE: Dialect = Dialect {
    migrations: &[include_str!("../migrations/1.sqlite.sql")],
    settings: "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON",
    begin: "BEGIN IMMEDIATE",
    connections: 1,
};

const POSTGRES: Dialect = Dialect {
    migrations: &[include_str!("../migrations/1.postgres.sql")],
    // A node that stalls in a transaction must not keep its rows from the rest of the fleet.
    settings: "SET idle_in_transaction_session_timeout = '3s'; SET lock_timeout = '5s';
        SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'",
    begin: "BEGIN ISOLATION LEVEL READ COMMITTED",
    connections: 4,
};

#[derive(Clone, Debug, thiserror::Error)]
pub enum StoreError {
    #[error("the store at {place} is unavailable: {cause}")]
    Unavailable { place: String, cause: String },
    #[error("locked: a session has {0}")]
    Locked(Key),
    #[error("{LOST}")]
    Revoked,
}

impl StoreError {
    /// Scripts may pass it on to players, so it names no address.
    pub(crate) fn for_scripts(&self) -> String {
        match self {
            Self::Unavailable { .. } => {
                "unreachable: the store's database does not answer".to_owned()
            }
            Self::Locked(_) | Self::Revoked => self.to_string(),
        }
    }
}

/// Sessions have connections of their own, so that no flood of other calls can cost a lease.
#[derive(Clone, Copy)]
pub(crate) enum Pool {
    Calls,
    Sessions,
}

/// It connects, and makes or migrates its tables, when it is first used.
pub struct Database {
    url: StoreUrl,
    dialect: &'static Dialect,
    pools: [(AnyPool, Semaphore); 2],
    migrated: OnceCell<()>,
    /// The last failure and its time, during an outage.
    failed: Mutex<Option<(Instant, StoreError)>>,
}

impl Database {
    pub fn new(url: StoreUrl) -> Self {
        sqlx::any::install_default_drivers();
        let dialect = if url.file.is_some() { &SQLITE } else { &POSTGRES };
        let pool = |()| {
            let options = AnyPoolOptions::new()
                .max_connections(dialect.connections)
                .acquire_timeout(CALL_TIME / 2);
            let options =
                options.after_connect(|connection, _| Box::pin(configure(connection, dialect)));
            let pool = options.connect_lazy_with(url.options.clone().disable_statement_logging());
            (pool, Semaphore::new(dialect.connections as usize))
        };
        Self {
            pools: [(); 2].map(pool),
            url,
            dialect,
            migrated: OnceCell::new(),
            failed: Mutex::new(None),
        }
    }

    /// Fails unless it can be used.
    pub async fn check(&self) -> Result<(), StoreError> {
        self.attempt(Pool::Calls, CALL_TIME, async |_| Ok(())).await
    }

    /// Does `work` in its turn, and within `limit` from then.
    pub(crate) async fn attempt<T>(
        &self,
        pool: Pool,
        limit: Duration,
        work: impl AsyncFnOnce(&mut AnyConnection) -> sqlx::Result<T>,
    ) -> Result<T, StoreError> {
        let (connections, turns) = &self.pools[pool as usize];
        let asked = Instant::now();
        let _turn = turns.acquire().await;
        // Those in line behind a failure would otherwise each wait to fail too.
        if let Some((_, error)) = self.failed.lock().as_ref().filter(|(at, _)| *at > asked) {
            return Err(error.clone());
        }
        let work = async {
            self.migrated.get_or_try_init(|| self.migrate()).await?;
            // Only a connection whose work has ended well is used again.
            let mut connection =
                scopeguard::guard(connections.acquire().await?, |it| drop(it.detach()));
            let done = work(&mut connection).await?;
            drop(ScopeGuard::into_inner(connection));
            Ok(done)
        };
        let cause = match tokio::time::timeout(limit, work).await {
            Ok(Ok(done)) => {
                if self.failed.lock().take().is_some() {
                    tracing::info!("the store at {} is available again", self.url.place);
                }
                return Ok(done);
            }
            Err(_) | Ok(Err(sqlx::Error::PoolTimedOut)) => "it does not answer".to_owned(),
            Ok(Err(sqlx::Error::Migrate(error)))
                if matches!(*error, MigrateError::VersionMissing(_)) =>
            {
                "a later version of Outrigger has migrated it".to_owned()
            }
            Ok(Err(error)) => error.to_string(),
        };
        metrics::counter!("outrigger_store_failures_total").increment(1);
        let error = StoreError::Unavailable { place: self.url.place.clone(), cause };
        if self.failed.lock().replace((Instant::now(), error.clone())).is_none() {
            tracing::warn!("{error}");
        }
        Err(error)
    }

    /// Does `work` in a transaction.
    pub(crate) async fn transact<T>(
        &self,
        pool: Pool,
        limit: Duration,
        work: impl AsyncFnOnce(&mut AnyConnection) -> sqlx::Result<T>,
    ) -> Result<T, StoreError> {
        let begin = self.dialect.begin;
        self.attempt(pool, limit, async move |connection| {
            let mut transaction = connection.begin_with(begin).await?;
            let done = work(&mut transaction).await?;
            transaction.commit().await?;
            Ok(done)
        })
        .await
    }

    /// On a connection of its own, since a pool hides why it cannot make one.
    async fn migrate(&self) -> sqlx::Result<()> {
        if let Some(folder) = self.url.file().and_then(|file| file.parent()) {
            tokio::fs::create_dir_all(folder).await?;
        }
        let migration = |(version, sql): (i64, &&'static str)| {
            Migration::new(
                version,
                format!("format {version}").into(),
                MigrationType::Simple,
                (*sql).into_sql_str(),
                false,
            )
        };
        let mut migrator =
            Migrator::with_migrations((1..).zip(self.dialect.migrations).map(migration).collect());
        // The studio's own program may keep its migrations in the same database.
        migrator.dangerous_set_table_name("outrigger_migrations");
        let mut connection = self.url.options.clone().disable_statement_logging().connect().await?;
        // SQLite has no lock for migrating, so of two processes that start together one may fail once.
        for is_last in [false, false, true] {
            let migrated = async {
                configure(&mut connection, self.dialect).await?;
                Ok::<_, sqlx::Error>(migrator.run_direct(None, &mut connection, false).await?)
            };
            match migrated.await {
                Err(_) if !is_last => tokio::time::sleep(Duration::from_millis(200)).await,
                outcome => return outcome.and(connection.close().await),
            }
        }
        Ok(())
    }
}

async fn configure(connection: &mut AnyConnection, dialect: &'static Dialect) -> sqlx::Result<()> {
    sqlx::raw_sql(dialect.settings).execute(connection).await.map(drop)
}
