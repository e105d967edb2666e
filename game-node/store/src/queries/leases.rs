//! Making, renewing and ending leases.

use std::time::Duration;

use outrigger_store_core::{Fence, KeeperId, LEASE_TIME, Outcome};

use crate::script::{Dialect, Literal, Rows, Script, list};

/// In Unix milliseconds, by the database's clock.
pub const NOW: &str = "(SELECT now FROM outrigger_clock)";
/// A dead node's leases are revoked when their keys are wanted. The rest are cleared away after this.
const KEPT_FOR: Duration = Duration::from_secs(7 * 24 * 60 * 60);

/// Whether the row of `outrigger_leases` has lapsed.
pub fn has_lapsed() -> String {
    format!(
        "{NOW} > CASE WHEN outrigger_leases.node IS NULL THEN outrigger_leases.expires ELSE coalesce(
            (SELECT n.expires FROM outrigger_nodes n WHERE n.node = outrigger_leases.node), 0) END"
    )
}

pub fn open(dialect: Dialect, KeeperId(node): KeeperId, count: usize) -> Script {
    let mut script = Script::writing(dialect);
    let long_ago = format!("{NOW} - {}", KEPT_FOR.as_millis());
    let dead = format!("outrigger_nodes WHERE expires < {long_ago} AND node <> {node}");
    script.add(&format!(
        "DELETE FROM outrigger_leases WHERE expires < {long_ago} OR node IN (SELECT node FROM {dead})"
    ));
    script.add(&format!("DELETE FROM {dead}"));
    script.add(&format!(
        "INSERT INTO outrigger_nodes (node, expires) VALUES ({node}, {NOW} + {})
        ON CONFLICT (node) DO UPDATE SET expires = excluded.expires",
        LEASE_TIME.as_millis()
    ));
    script.add_with(
        "made (node, expires)",
        vec![[Literal::Number(node), Literal::Number(i64::MAX)]; count],
        "INSERT INTO outrigger_leases (node, expires) SELECT node, expires FROM made RETURNING 'lease', fence",
    );
    script.add("COMMIT");
    script
}

/// It writes no row that a commit does, and does not wait for PostgreSQL's disk or replicas: if it is
/// lost in a crash, the next one stands in for it.
pub fn renew(dialect: Dialect, KeeperId(node): KeeperId, lasts: Duration) -> Script {
    let mut script = Script::writing(dialect);
    let own = format!("outrigger_leases WHERE node = {node}");
    script.add_for(Dialect::Postgres, "SET LOCAL synchronous_commit = off");
    script.add(&format!(
        "INSERT INTO outrigger_nodes (node, expires) SELECT {node}, {NOW} + {} WHERE EXISTS (SELECT 1 FROM {own})
        ON CONFLICT (node) DO UPDATE SET expires = excluded.expires",
        lasts.as_millis()
    ));
    script.add(&format!("SELECT 'lease', fence FROM {own}"));
    script.add("COMMIT");
    script
}

pub fn found(rows: &Rows) -> Outcome {
    Outcome::Leases(rows.labelled("lease").filter_map(|row| row.number(1)).map(Fence).collect())
}

pub fn retire(dialect: Dialect, KeeperId(node): KeeperId, fences: &[Fence]) -> Script {
    let mut script = Script::writing(dialect);
    script.add(&format!("DELETE FROM outrigger_leases WHERE fence IN ({})", numbers(fences)));
    script.add(&format!(
        "DELETE FROM outrigger_nodes WHERE node = {node}
        AND NOT EXISTS (SELECT 1 FROM outrigger_leases WHERE node = {node})"
    ));
    script.add("COMMIT");
    script
}

pub fn revoke(dialect: Dialect, fences: &[Fence]) -> Script {
    let mut script = Script::writing(dialect);
    let (fences, has_lapsed) = (numbers(fences), has_lapsed());
    script.add(&format!("DELETE FROM outrigger_leases WHERE fence IN ({fences}) AND {has_lapsed}"));
    script.add("COMMIT");
    script
}

fn numbers(fences: &[Fence]) -> String {
    list(fences.iter().map(|fence| fence.0))
}
