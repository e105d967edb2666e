//! Makes the tables, or brings them up to this version's format.

use std::time::Duration;

use crate::connection::{Connection, QueryError, Reason};
use crate::script::{Dialect, Script};

/// For PostgreSQL and for SQLite, in order from format 1. One that has been released is never changed.
const MIGRATIONS: [(&str, &str); 5] = [
    (include_str!("../migrations/1.postgres.sql"), include_str!("../migrations/1.sqlite.sql")),
    (include_str!("../migrations/2.postgres.sql"), include_str!("../migrations/2.sqlite.sql")),
    (include_str!("../migrations/3.postgres.sql"), include_str!("../migrations/3.sqlite.sql")),
    (include_str!("../migrations/4.postgres.sql"), include_str!("../migrations/4.sqlite.sql")),
    (include_str!("../migrations/5.postgres.sql"), include_str!("../migrations/5.sqlite.sql")),
];

/// It has a name of its own, since the studio's program may keep its migrations in the same database.
const MAKE_RECORD: &str = "CREATE TABLE IF NOT EXISTS outrigger_migrations (
    version BIGINT PRIMARY KEY,
    description TEXT NOT NULL,
    installed_on TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP,
    success BOOLEAN NOT NULL,
    checksum BYTEA NOT NULL,
    execution_time BIGINT NOT NULL
)";

const PATIENCE: Duration = Duration::from_secs(6);
const TRIES: usize = 3;

/// Changes nothing, and needs no right to, if the tables are up to date.
///
/// It takes no lock of its own. When several nodes start together, one of them records the new
/// version first. The others' transactions then fail on that record, and they look again.
pub async fn migrate(connection: &mut Connection, dialect: Dialect) -> Result<(), QueryError> {
    let refuse = |why: String| Err(QueryError::Refused(Reason::Other, why));
    let mut failure = String::new();
    for tries_left in (0..=TRIES).rev() {
        let query = "SELECT 'version', max(version) FROM outrigger_migrations";
        let version = match connection.run(query, PATIENCE).await {
            Ok(rows) => {
                rows.labelled("version").find_map(|row| row.number(1)).unwrap_or(0) as usize
            }
            Err(QueryError::Refused(..)) => 0,
            Err(other) => return Err(other),
        };
        if version == MIGRATIONS.len() {
            return Ok(());
        } else if version > MIGRATIONS.len() {
            return refuse("a later version of Outrigger has migrated it".to_owned());
        } else if tries_left > 0 {
            match connection.run(&script(dialect, version).sql, PATIENCE).await {
                Err(QueryError::Refused(_, why)) => failure = why,
                other => drop(other?),
            }
        }
    }
    refuse(format!(
        "its tables cannot be made or migrated: {failure}. If this role is not meant to, run \
        `outrigger store list` once as the role that owns them"
    ))
}

fn script(dialect: Dialect, from: usize) -> Script {
    let mut script = Script::writing(dialect);
    script.add(MAKE_RECORD);
    for (version, (postgres, sqlite)) in (1..).zip(MIGRATIONS).skip(from) {
        script.add(&format!(
            "INSERT INTO outrigger_migrations (version, description, success, checksum, execution_time)
            VALUES ({version}, 'format {version}', TRUE, '', 0)"
        ));
        script.add(if dialect == Dialect::Postgres { postgres } else { sqlite });
    }
    script.add("COMMIT");
    script
}
