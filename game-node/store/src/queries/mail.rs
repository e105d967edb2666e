//! Finding the letters that wait for some keys, and removing those that have been taken.

use outrigger_store_core::{Fence, Letter, MailId, MailQuery};

use crate::script::{Dialect, Rows, Script, list, numbered};

/// The most that one search gives. They are the oldest, so each sender's stay in order.
const MAX_LETTERS: usize = 1000;
const MAX_BYTES: usize = 4 << 20;

pub fn find(dialect: Dialect, queries: &[MailQuery]) -> Script {
    let mut script = Script::reading(dialect);
    let taken = list(queries.iter().flat_map(|query| &query.taken).map(|id| id.0));
    let held = queries.iter().enumerate().flat_map(|(n, query)| {
        query.held_senders.iter().map(move |Fence(sender)| format!(", ({n}, {sender})"))
    });
    script.add_with(
        "wanted (n, store, key)",
        numbered(queries.iter().map(|query| &query.key)),
        &format!(
            ", found AS (
                SELECT n, id, sum(length(message)) OVER (ORDER BY id) AS bytes
                FROM wanted JOIN outrigger_mail USING (store, key)
                WHERE id NOT IN ({taken}) AND id NOT IN (SELECT id FROM outrigger_taken)
                AND (n, sender) NOT IN (VALUES (-1, 0){})
            ) SELECT 'letter', n, id, sender, message FROM found JOIN outrigger_mail USING (id)
            WHERE bytes <= {MAX_BYTES} ORDER BY id LIMIT {MAX_LETTERS}",
            String::from_iter(held)
        ),
    );
    script
}

/// The letters for each of this many queries.
pub fn letters(rows: &Rows, queries: usize) -> Vec<Vec<Letter>> {
    let mut letters = vec![Vec::new(); queries];
    for (n, row) in rows.about("letter", 0..queries) {
        if let (Some(id), Some(sender), Some(json)) = (row.number(2), row.number(3), row.bytes(4)) {
            letters[n].push(Letter { id: MailId(id), sender: Fence(sender), json });
        }
    }
    letters
}

/// Deletes the letters if `condition` holds, and gives a row that [`is_sweep_due`] can read.
pub fn delete(script: &mut Script, taken: &[MailId], condition: &str) {
    if !taken.is_empty() {
        let taken = list(taken.iter().map(|id| id.0));
        script.add(&format!("DELETE FROM outrigger_mail WHERE id IN ({taken}) AND {condition}"));
        script.add("SELECT 'hidden' FROM outrigger_taken LIMIT 1");
    }
}

/// If `condition` holds, makes the letters count as deleted without touching their rows.
pub fn hide(script: &mut Script, taken: &[MailId], condition: &str) {
    let taken = list(taken.iter().map(|id| id.0));
    script.add(&format!(
        "INSERT INTO outrigger_taken SELECT id FROM outrigger_mail WHERE id IN ({taken}) AND {condition}
        ON CONFLICT DO NOTHING"
    ));
}

pub fn is_sweep_due(rows: &Rows) -> bool {
    rows.labelled("hidden").next().is_some()
}

/// Deletes the letters that are hidden, as far as nobody has their rows.
pub fn sweep(dialect: Dialect) -> Script {
    let mut script = Script::writing(dialect);
    script.add(&format!(
        "DELETE FROM outrigger_mail WHERE id IN (SELECT id FROM outrigger_taken JOIN outrigger_mail m USING (id) {})",
        script.skipping_locked("m")
    ));
    script.add("DELETE FROM outrigger_taken AS t WHERE NOT EXISTS (SELECT 1 FROM outrigger_mail m WHERE m.id = t.id)");
    script.add("COMMIT");
    script
}
