//! One connection to either database.

use std::time::Duration;

use futures_util::{Stream, TryStreamExt};
use sqlx::postgres::PgRow;
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqliteRow, SqliteSynchronous};
use sqlx::{
    AssertSqlSafe, ConnectOptions, PgConnection, Row as _, SqliteConnection, TypeInfo, ValueRef,
};
use tokio::time::timeout;

use crate::StoreUrl;
use crate::script::{Cell, Row, Rows};

const CONNECT_TIME: Duration = Duration::from_secs(3);

#[derive(Clone, Debug, thiserror::Error)]
pub enum QueryError {
    #[error("{0}")]
    CannotConnect(String),
    /// The connection has failed, and the script may or may not have run.
    #[error("{0}")]
    Broken(String),
    /// The database has answered with an error.
    #[error("{1}")]
    Refused(Reason, String),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reason {
    /// It objects to some row, as a constraint or a trigger does.
    BadRow,
    LockTimeout,
    Other,
}

pub enum Connection {
    Postgres(PgConnection),
    Sqlite(SqliteConnection),
}

impl Connection {
    pub async fn open(url: &StoreUrl) -> Result<Self, QueryError> {
        let connect = async {
            match url {
                StoreUrl::Postgres(options) => {
                    // PgBouncer refuses this setting by default, so a query with floats makes it for itself.
                    let options = options.clone().extra_float_digits(None);
                    options.disable_statement_logging().connect().await.map(Self::Postgres)
                }
                StoreUrl::Sqlite(file) => {
                    tokio::fs::create_dir_all(file.parent().unwrap_or(file)).await?;
                    let options = SqliteConnectOptions::new()
                        .filename(file)
                        .create_if_missing(true)
                        .journal_mode(SqliteJournalMode::Wal)
                        .synchronous(SqliteSynchronous::Full)
                        .pragma("fullfsync", "ON");
                    options.disable_statement_logging().connect().await.map(Self::Sqlite)
                }
            }
        };
        match timeout(CONNECT_TIME, connect).await {
            Ok(connected) => connected.map_err(|it| QueryError::CannotConnect(it.to_string())),
            Err(_) => Err(QueryError::CannotConnect(NO_ANSWER.to_owned())),
        }
    }

    /// Runs `sql`, unless the database is silent for as long as `patience`. The connection can be
    /// used again unless the error is [`QueryError::Broken`].
    pub async fn run(&mut self, sql: &str, patience: Duration) -> Result<Rows, QueryError> {
        let result = self.fetch(sql, patience).await;
        // An error leaves its transaction open. SQLite refuses this if there was none, which is as good.
        if let Err(QueryError::Refused(_, why)) = &result
            && let Err(QueryError::Broken(_)) = self.fetch("ROLLBACK", patience).await
        {
            return Err(QueryError::Broken(why.clone()));
        }
        result
    }

    async fn fetch(&mut self, sql: &str, patience: Duration) -> Result<Rows, QueryError> {
        let query = sqlx::raw_sql(AssertSqlSafe(sql));
        match self {
            Self::Postgres(it) => collect(query.fetch(it), postgres_row, patience).await,
            Self::Sqlite(it) => collect(query.fetch(it), sqlite_row, patience).await,
        }
    }
}

const NO_ANSWER: &str = "it does not answer";

async fn collect<R>(
    mut stream: impl Stream<Item = sqlx::Result<R>> + Unpin,
    convert: fn(&R) -> sqlx::Result<Row>,
    patience: Duration,
) -> Result<Rows, QueryError> {
    let mut rows = Vec::new();
    loop {
        let next = timeout(patience, stream.try_next()).await;
        match next.map_err(|_| QueryError::Broken(NO_ANSWER.to_owned()))?.map_err(classify)? {
            Some(row) => rows.push(convert(&row).map_err(classify)?),
            None => return Ok(Rows(rows)),
        }
    }
}

fn classify(error: sqlx::Error) -> QueryError {
    /// An error in a trigger, a value that is too large, and a constraint.
    const SQLITE_ROW_CODES: [i32; 3] = [1, 18, 19];
    /// A trigger can raise any code, so all count as a row's but those about the connection, the
    /// transaction, or the state of the database as a whole.
    const POSTGRES_OTHER_CLASSES: [&str; 7] = ["08", "25", "40", "53", "55", "57", "58"];
    const POSTGRES_LOCK_NOT_AVAILABLE: &str = "55P03";

    let Some(refusal) = error.as_database_error() else {
        return QueryError::Broken(error.to_string());
    };
    let code = refusal.code().unwrap_or_default();
    let is_bad_row = match refusal.try_downcast_ref::<sqlx::sqlite::SqliteError>() {
        Some(_) => code.parse().is_ok_and(|code: i32| SQLITE_ROW_CODES.contains(&(code & 0xff))),
        None => !POSTGRES_OTHER_CLASSES.iter().any(|class| code.starts_with(class)),
    };
    let reason = match is_bad_row {
        true => Reason::BadRow,
        false if code == POSTGRES_LOCK_NOT_AVAILABLE => Reason::LockTimeout,
        false => Reason::Other,
    };
    QueryError::Refused(reason, refusal.message().to_owned())
}

fn postgres_row(row: &PgRow) -> sqlx::Result<Row> {
    let cell = |column| {
        let value = row.try_get_raw(column)?;
        Ok(match value.type_info().name() {
            _ if value.is_null() => Cell::Null,
            "INT8" => Cell::Number(row.try_get(column)?),
            "INT4" => Cell::Number(row.try_get::<i32, _>(column)?.into()),
            "FLOAT8" => Cell::Real(row.try_get(column)?),
            "BYTEA" => Cell::Bytes(row.try_get::<Vec<u8>, _>(column)?.into()),
            _ => Cell::Bytes(row.try_get_unchecked::<String, _>(column)?.into()),
        })
    };
    (0..row.len()).map(cell).collect::<sqlx::Result<_>>().map(Row)
}

fn sqlite_row(row: &SqliteRow) -> sqlx::Result<Row> {
    let cell = |column| {
        let value = row.try_get_raw(column)?;
        Ok(match value.type_info().name() {
            _ if value.is_null() => Cell::Null,
            "INTEGER" => Cell::Number(row.try_get(column)?),
            "REAL" => Cell::Real(row.try_get(column)?),
            _ => Cell::Bytes(row.try_get_unchecked::<Vec<u8>, _>(column)?.into()),
        })
    };
    (0..row.len()).map(cell).collect::<sqlx::Result<_>>().map(Row)
}
