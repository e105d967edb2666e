//! The statements of a commit that concern services.

use std::time::Duration;

use outrigger_store_core::{Fence, KeyChanges, ServiceChanges, ServiceKey, Standing};

use super::leases::NOW;
use crate::script::{Literal, Script};

/// Makes the changes if `condition` holds.
pub fn apply(script: &mut Script, fence: Fence, changes: &ServiceChanges, condition: &str) {
    changes.standing.iter().for_each(|it| set_standing(script, fence, it, condition));
    move_partitions(script, fence, changes, condition);
    write_data(script, changes.keys.iter(), condition);
    write_timers(script, changes.keys.iter(), condition);
    write_answers(script, changes.keys.values(), condition);
}

pub fn micros(time: Duration) -> i64 {
    time.as_micros().try_into().unwrap_or(i64::MAX)
}

fn set_standing(script: &mut Script, Fence(fence): Fence, standing: &Standing, condition: &str) {
    let lock = script.skipping_locked("h");
    script.add(&format!(
        "DELETE FROM outrigger_hosts WHERE fence IN (SELECT fence FROM outrigger_hosts h
            WHERE NOT EXISTS (SELECT 1 FROM outrigger_leases l WHERE l.fence = h.fence) {lock})"
    ));
    script.add_with(
        "own (version, willingness)",
        [[Literal::text(&standing.version), Literal::Number(standing.willingness as i64)]],
        &format!(
            "INSERT INTO outrigger_hosts (fence, version, willingness)
            SELECT {fence}, version, willingness FROM own WHERE {condition}
            ON CONFLICT (fence) DO UPDATE SET version = excluded.version, willingness = excluded.willingness"
        ),
    );
}

/// A partition that another host is taking just then is passed over, so two cannot deadlock.
fn move_partitions(
    script: &mut Script,
    Fence(fence): Fence,
    changes: &ServiceChanges,
    condition: &str,
) {
    let lock = script.skipping_locked("p");
    script.add_with(
        "wanted (part, fence)",
        changes.take.iter().map(|(part, old)| [part.0.into(), old.0].map(Literal::Number)),
        &format!(
            "UPDATE outrigger_partitions SET fence = {fence}, version = NULL WHERE part IN (
                SELECT p.part FROM wanted w JOIN outrigger_partitions p ON p.part = w.part AND p.fence = w.fence
                WHERE {condition} {lock})"
        ),
    );
    script.add_with(
        "freed (part, version)",
        changes.free.iter().map(|(part, version)| {
            [Literal::Number(part.0.into()), Literal::Bytes(version.as_deref().map(str::as_bytes))]
        }),
        &format!(
            "UPDATE outrigger_partitions AS p SET fence = 0, version = f.version FROM freed f
            WHERE p.part = f.part AND p.fence = {fence} AND {condition}"
        ),
    );
}

fn write_data<'a>(
    script: &mut Script,
    keys: impl Iterator<Item = (&'a ServiceKey, &'a KeyChanges)>,
    condition: &str,
) {
    let changed = keys.filter_map(|(key, changes)| Some((key, changes.data.as_ref()?)));
    let (removed, kept): (Vec<_>, Vec<_>) = changed.partition(|(_, data)| data.is_nil());
    script.add_with(
        "removed (service, key)",
        removed.iter().map(|(key, _)| [Literal::ServiceKey(key)]),
        &format!(
            "DELETE FROM outrigger_services WHERE (service, key) IN (SELECT service, key FROM removed) AND {condition}"
        ),
    );
    let kept = Vec::from_iter(kept.into_iter().map(|(key, data)| (key, data.to_json())));
    script.add_with(
        "changed (service, key, data)",
        kept.iter().map(|(key, json)| [Literal::ServiceKey(key), Literal::Bytes(Some(json))]),
        &format!(
            "INSERT INTO outrigger_services (service, key, data) SELECT service, key, data FROM changed
            WHERE {condition} ON CONFLICT (service, key) DO UPDATE SET data = excluded.data"
        ),
    );
}

fn write_timers<'a>(
    script: &mut Script,
    keys: impl Iterator<Item = (&'a ServiceKey, &'a KeyChanges)> + Clone,
    condition: &str,
) {
    const COLUMNS: &str = "id, part, service, key, method, arguments, due, tries, is_saved_call, refund_store, refund_key, refund";
    let timers =
        keys.flat_map(|(key, it)| it.timers.iter().map(move |(id, timer)| (key, id, timer)));
    script.add_with(
        "ended (id, service, key)",
        timers.clone().map(|(key, id, _)| [Literal::text(&id.0), Literal::ServiceKey(key)]),
        &format!(
            "DELETE FROM outrigger_timers WHERE id IN (
                SELECT id FROM ended JOIN outrigger_timers USING (id, service, key)) AND {condition}"
        ),
    );
    script.add_with(
        &format!("made ({COLUMNS})"),
        timers.filter_map(|(key, id, timer)| {
            let (timer, refund) = timer.as_ref().map(|it| (it, it.refund.as_ref()))?;
            Some([
                Literal::text(&id.0),
                Literal::Number(key.partition().0.into()),
                Literal::ServiceKey(key),
                Literal::text(&timer.method),
                Literal::Bytes(Some(&timer.arguments)),
                Literal::Number(micros(timer.due)),
                Literal::Number(timer.tries.into()),
                Literal::Number(timer.is_saved_call.into()),
                Literal::Bytes(refund.map(|it| it.to.store.as_bytes())),
                Literal::Bytes(refund.map(|it| it.to.key.as_bytes())),
                Literal::Bytes(refund.map(|it| &*it.json)),
            ])
        }),
        &format!(
            "INSERT INTO outrigger_timers ({COLUMNS}) SELECT {COLUMNS} FROM made WHERE {condition}
            ON CONFLICT DO NOTHING"
        ),
    );
}

/// Each commit that adds answers deletes more of those that have expired, so the table needs no other upkeep.
fn write_answers<'a>(
    script: &mut Script,
    keys: impl Iterator<Item = &'a KeyChanges> + Clone,
    condition: &str,
) {
    let answers = keys.flat_map(|changes| &changes.answers);
    let count @ 1.. = answers.clone().count() else { return };
    let (most, lock) = (2 * count + 16, script.skipping_locked("a"));
    script.add(&format!(
        "DELETE FROM outrigger_answers WHERE id IN (SELECT id FROM outrigger_answers a WHERE expires < {NOW}
            AND NOT EXISTS (SELECT 1 FROM outrigger_timers t WHERE t.id = a.root) ORDER BY expires LIMIT {most} {lock})"
    ));
    script.add_with(
        "given (id, root, keep, answer)",
        answers.map(|(id, it)| {
            let keep = Literal::Number(it.keep.as_millis() as i64);
            [Literal::text(&id.0), Literal::text(&it.root.0), keep, Literal::Bytes(Some(&it.answer))]
        }),
        &format!(
            "INSERT INTO outrigger_answers (id, root, expires, answer)
            SELECT id, root, {NOW} + keep, answer FROM given WHERE {condition} ON CONFLICT DO NOTHING"
        ),
    );
}
