//! Reading and writing one key, with no session.

use bytes::Bytes;
use outrigger_runtime::saved::{Answer, Expected, Key};
use sqlx::AnyConnection;

use crate::database::{CALL_TIME, Pool};
use crate::locks::{GRACE, Lease};
use crate::{Database, StoreError};

const PAGE: i64 = 1000;

/// A key's row, which nobody else can change until the transaction ends.
pub(crate) struct Row {
    pub value: Option<Bytes>,
    /// Whoever has it locked.
    pub lease: Option<Lease>,
}

impl Database {
    pub async fn read(&self, key: &Key) -> Result<Option<Bytes>, StoreError> {
        let query =
            sqlx::query_scalar("SELECT value FROM outrigger_entries WHERE store = $1 AND key = $2");
        let query = query.bind(key.store.as_bytes()).bind(key.key.as_bytes());
        let value: Option<Option<Vec<u8>>> = self
            .attempt(Pool::Calls, CALL_TIME, async move |it| query.fetch_optional(it).await)
            .await?;
        Ok(value.flatten().map(Bytes::from))
    }

    /// Gives the value that is there, and writes nothing, if that is not the expected one.
    pub async fn write(
        &self,
        key: &Key,
        expected: &Expected,
        value: Option<&[u8]>,
    ) -> Result<Answer, StoreError> {
        let mut written = self.write_unless_locked(key, expected, value).await?;
        if let Err(Lease { fence, has_expired: true }) = written {
            tokio::time::sleep(GRACE).await;
            self.revoke(fence).await?;
            written = self.write_unless_locked(key, expected, value).await?;
        }
        written.map_err(|_| StoreError::Locked(key.clone()))
    }

    /// The names of the stores that hold anything.
    pub async fn stores(&self) -> Result<Vec<String>, StoreError> {
        let query = sqlx::query_scalar(
            "SELECT DISTINCT store FROM outrigger_entries WHERE value IS NOT NULL ORDER BY store",
        );
        self.attempt(Pool::Calls, 20 * CALL_TIME, async move |it| query.fetch_all(it).await)
            .await
            .map(texts)
    }

    /// Some of a store's keys, in order, starting at `from`. There are no more once it gives none.
    pub async fn keys(&self, from: &Key) -> Result<Vec<String>, StoreError> {
        let query = sqlx::query_scalar(
            "SELECT key FROM outrigger_entries WHERE store = $1 AND key >= $2 AND value IS NOT NULL ORDER BY key LIMIT $3",
        );
        let query = query.bind(from.store.as_bytes()).bind(from.key.as_bytes()).bind(PAGE);
        self.attempt(Pool::Calls, CALL_TIME, async move |it| query.fetch_all(it).await)
            .await
            .map(texts)
    }

    async fn write_unless_locked(
        &self,
        key: &Key,
        expected: &Expected,
        value: Option<&[u8]>,
    ) -> Result<Result<Answer, Lease>, StoreError> {
        self.transact(Pool::Calls, CALL_TIME, async move |transaction| {
            let row = take_row(transaction, key).await?;
            if let Some(lease) = row.lease {
                return Ok(Err(lease));
            }
            let is_expected = !matches!(expected, Expected::Value(it) if *it != row.value);
            let query = match if is_expected { value } else { row.value.as_deref() } {
                // This also takes back a row that was made only to be locked.
                None => on_key("DELETE FROM outrigger_entries WHERE store = $1 AND key = $2", key),
                Some(value) if is_expected => {
                    let update = "UPDATE outrigger_entries SET value = $3, fence = NULL WHERE store = $1 AND key = $2";
                    on_key(update, key).bind(value)
                }
                Some(_) => return Ok(Ok(Answer::Value(row.value))),
            };
            query.execute(transaction).await?;
            Ok(Ok(if is_expected { Answer::Done } else { Answer::Value(None) }))
        })
        .await
    }
}

/// A query whose first two parameters are the store and the key.
pub(crate) fn on_key<'q>(
    sql: &'static str,
    key: &Key,
) -> sqlx::query::Query<'q, sqlx::Any, sqlx::any::AnyArguments> {
    sqlx::query(sql).bind(key.store.as_bytes()).bind(key.key.as_bytes())
}

/// Both databases lock a row by writing it, and this also makes one that is not there.
pub(crate) async fn take_row(transaction: &mut AnyConnection, key: &Key) -> sqlx::Result<Row> {
    use sqlx::Row as _;
    let upsert = "INSERT INTO outrigger_entries (store, key) VALUES ($1, $2)
        ON CONFLICT (store, key) DO UPDATE SET fence = outrigger_entries.fence RETURNING value, fence";
    let row = on_key(upsert, key).fetch_one(&mut *transaction).await?;
    let lease = match row.try_get(1)? {
        Some(fence) => Lease::find(transaction, fence).await?,
        None => None,
    };
    Ok(Row { value: row.try_get::<Option<Vec<u8>>, _>(0)?.map(Bytes::from), lease })
}

fn texts(rows: Vec<Vec<u8>>) -> Vec<String> {
    rows.iter().map(|bytes| String::from_utf8_lossy(bytes).into_owned()).collect()
}
