//! Queries, which change nothing. Any number of them go in one message.

use std::time::Duration;

use outrigger_store_core::{
    Fence, Found, Key, Lease, PAGE, Partition, Query, Recalled, Refund, SHOWN_TIMERS,
    ServiceCallId, ServiceKey, Standing, Survey, Timer, TimerPosition, Willingness,
};

use super::leases::{NOW, has_lapsed};
use super::overflow::HAS_VALUE;
use super::ranks;
use super::services::micros;
use crate::script::{Dialect, Literal, Row, Script};

/// The label of the row that follows each query's own.
const END: &str = "end";
/// What [`timer`] reads.
const TIMER: &str =
    "method, arguments, due, tries, is_saved_call, refund_store, refund_key, refund";

pub fn script(dialect: Dialect, Fence(asker): Fence, queries: &[Query]) -> Script {
    let mut script = Script::reading(dialect);
    for query in queries {
        match query {
            Query::Survey => ask_survey(&mut script, asker),
            Query::Due { after: TimerPosition(due, id), until } => script.add_with(
                "last (id)",
                [[Literal::text(&id.0)]],
                &format!(
                    "SELECT 'due', due, id, service, key FROM outrigger_timers
                    WHERE due BETWEEN {0} AND {1} AND (due > {0} OR id > (SELECT id FROM last))
                    AND part IN (SELECT part FROM outrigger_partitions WHERE fence = {asker})
                    ORDER BY due, id LIMIT {PAGE}",
                    micros(*due),
                    micros(*until)
                ),
            ),
            Query::Data(keys) => script.add_with(
                "wanted (n, service, key)",
                (0..).zip(keys).map(|(n, key)| [Literal::Number(n), Literal::ServiceKey(key)]),
                "SELECT 'data', (SELECT data FROM outrigger_services s WHERE s.service = w.service AND s.key = w.key)
                FROM wanted w ORDER BY n",
            ),
            Query::Recall(ids) => script.add_with(
                "wanted (n, id)",
                (0..).zip(ids).map(|(n, id)| [Literal::Number(n), Literal::text(&id.0)]),
                &format!(
                    "SELECT 'call', (SELECT answer FROM outrigger_answers a WHERE a.id = w.id), {TIMER}
                    FROM wanted w LEFT JOIN outrigger_timers t ON t.id = w.id ORDER BY n"
                ),
            ),
            Query::ServiceKeys(from) => script.add_with(
                "start (service, key)",
                [[Literal::ServiceKey(from)]],
                &format!(
                    "SELECT 'name', key FROM outrigger_services WHERE service = (SELECT service FROM start)
                    AND key >= (SELECT key FROM start) ORDER BY key LIMIT {PAGE}"
                ),
            ),
            Query::Timers(key) => script.add_with(
                "wanted (service, key)",
                [[Literal::ServiceKey(key)]],
                &format!(
                    "SELECT 'timer', id, {TIMER} FROM wanted JOIN outrigger_timers USING (service, key)
                    ORDER BY due, id LIMIT {SHOWN_TIMERS}"
                ),
            ),
            Query::Keys { from, prefix, limit } => {
                // No UTF-8 has this byte.
                let end = [prefix.as_bytes(), &[0xff]].concat();
                let start = [&from.store, prefix.max(&from.key)].map(|it| Literal::text(it));
                script.add_with(
                    "span (store, first, past)",
                    [[start[0], start[1], Literal::Bytes(Some(&end))]],
                    &format!(
                        "SELECT 'name', key FROM outrigger_entries e WHERE store = (SELECT store FROM span)
                        AND key >= (SELECT first FROM span) AND key < (SELECT past FROM span) AND {HAS_VALUE}
                        ORDER BY key LIMIT {limit}"
                    ),
                );
            }
            Query::Boards(from) => ranks::ask_list(&mut script, from),
            Query::Rows(name, window) => ranks::ask_rows(&mut script, name, window),
        }
        script.add(&format!("SELECT '{END}'"));
    }
    script
}

pub fn all_found(rows: &[Row], queries: &[Query]) -> Vec<Found> {
    let groups = rows.split(|row| row.bytes(0).is_some_and(|label| label == END));
    queries.iter().zip(groups).map(|(query, rows)| found(query, rows)).collect()
}

fn found(query: &Query, rows: &[Row]) -> Found {
    let rows = rows.iter();
    match query {
        Query::Survey => Found::Survey(rows.fold(Survey::default(), |mut survey, row| {
            add_to_survey(&mut survey, row);
            survey
        })),
        Query::Due { .. } => Found::Due(Vec::from_iter(rows.filter_map(|row| {
            let position = TimerPosition(time(row, 1)?, ServiceCallId(row.text(2)?));
            Some((position, ServiceKey { service: row.text(3)?, key: row.text(4)? }))
        }))),
        Query::Data(_) => Found::Data(rows.map(|row| row.bytes(1)).collect()),
        Query::Recall(_) => Found::Recalled(
            rows.map(|row| Recalled { answer: row.bytes(1), timer: timer(row) }).collect(),
        ),
        Query::Boards(_) => Found::Boards(rows.filter_map(ranks::summary).collect()),
        Query::Rows(..) => Found::Rows(rows.enumerate().filter_map(ranks::ranked).collect()),
        Query::ServiceKeys(_) | Query::Keys { .. } => {
            Found::Names(rows.filter_map(|row| row.text(1)).collect())
        }
        Query::Timers(_) => Found::Timers(
            rows.filter_map(|row| Some((ServiceCallId(row.text(1)?), timer(row)?))).collect(),
        ),
    }
}

fn ask_survey(script: &mut Script, asker: i64) {
    let has_lapsed = has_lapsed();
    script.add(&format!(
        "SELECT 'left', n.expires - {NOW} FROM outrigger_leases l JOIN outrigger_nodes n USING (node)
        WHERE l.fence = {asker}"
    ));
    script.add(&format!(
        "SELECT 'hosts', version, willingness, count(*) FROM outrigger_hosts JOIN outrigger_leases USING (fence)
        WHERE willingness > 0 AND NOT {has_lapsed} GROUP BY version, willingness"
    ));
    script.add(&format!(
        "SELECT CASE WHEN l.fence IS NULL THEN 'free' ELSE 'own' END, part, p.fence, version
        FROM outrigger_partitions p LEFT JOIN outrigger_leases l ON l.fence = p.fence
        WHERE l.fence IS NULL OR l.fence = {asker} ORDER BY part"
    ));
    script.add(&format!(
        "SELECT 'lapsed', fence FROM outrigger_leases WHERE fence IN (SELECT fence FROM outrigger_partitions)
        AND fence <> {asker} AND {has_lapsed} ORDER BY fence"
    ));
}

fn add_to_survey(survey: &mut Survey, row: &Row) -> Option<()> {
    let partition = || Some(Partition(row.number(1)? as u32));
    match &*row.text(0)? {
        "left" => survey.time_left = Duration::from_millis(row.number(1)?.max(0) as u64),
        "hosts" => {
            let kinds = [Willingness::Reluctant, Willingness::Canary, Willingness::Willing];
            let willingness = kinds.into_iter().find(|it| row.number(2) == Some(*it as i64))?;
            survey
                .hosts
                .insert(Standing { version: row.text(1)?, willingness }, row.number(3)? as u32);
        }
        "own" => survey.own.push(partition()?),
        "free" => survey.free.push((partition()?, Fence(row.number(2)?), row.text(3))),
        _ => survey.lapsed.push(Lease { fence: Fence(row.number(1)?), has_lapsed: true }),
    }
    Some(())
}

/// Reads the columns of [`TIMER`], which follow the label and one more.
fn timer(row: &Row) -> Option<Timer> {
    let refund =
        || Some(Refund { to: Key { store: row.text(7)?, key: row.text(8)? }, json: row.bytes(9)? });
    Some(Timer {
        method: row.text(2)?,
        arguments: row.bytes(3)?,
        due: time(row, 4)?,
        tries: row.number(5)? as u32,
        is_saved_call: row.number(6)? == 1,
        refund: refund(),
    })
}

fn time(row: &Row, column: usize) -> Option<Duration> {
    Some(Duration::from_micros(row.number(column)? as u64))
}
