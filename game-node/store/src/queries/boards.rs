//! The statements of a commit that change leaderboards.
//!
//! A commit holds the row of each board that it changes, so the board's bands stay true. It takes the
//! rows that it will change out of their bands' counts, changes them, counts them in again, and then
//! evens out the bands. Rows are found by subqueries with a limit, which no planner turns into a scan.

use std::collections::{BTreeMap, BTreeSet};

use outrigger_store_core::{Board, BoardChange, BoardPlan, Mode, Order, Submission};

use crate::script::{Dialect, Literal, Rows, Script};

/// A band that has twice this many rows is cut into bands of this many.
const BAND: usize = 512;
/// One that has fewer joins the band before it.
const LEAST_BAND: usize = 64;
/// How many rows of deleted boards a sweep removes.
const SWEEP: usize = 2000;
/// The ids of the boards in a table `named`.
const NAMED: &str = "(SELECT id FROM outrigger_boards JOIN named USING (name))";

pub struct Changes<'a>(BTreeMap<&'a str, BoardPlan<'a>>);

impl<'a> Changes<'a> {
    pub fn new(changes: &'a [BoardChange]) -> Self {
        Self(BoardPlan::all(changes))
    }

    /// If `condition` holds, makes or locks each board. `refuse_if` makes a statement of a query's source.
    pub fn decide(&self, script: &mut Script, condition: &str, refuse_if: impl Fn(&str) -> String) {
        self.open(script, condition, |_| true);
        let misordered = "wanted w JOIN outrigger_boards b USING (name)
            WHERE w.sign <> CASE WHEN w.new_sign = 0 THEN b.sign ELSE w.new_sign END";
        let found = format!("SELECT 'misordered', n FROM {misordered}");
        for statement in [found, refuse_if(misordered)] {
            let rows = (0..).zip(self.orders()).map(|(n, (name, order))| {
                let plan = &self.0[name];
                let new_sign = if plan.starts_over { plan.first_order() as i64 } else { 0 };
                let [n, sign, new_sign] = [n, order as i64, new_sign].map(Literal::Number);
                [n, Literal::text(name), sign, new_sign]
            });
            script.add_with("wanted (n, name, sign, new_sign)", rows, &statement);
        }
    }

    /// Makes the changes if `condition` holds, and in any case leaves no board empty.
    pub fn apply(&self, script: &mut Script, condition: &str) {
        let unname =
            "UPDATE outrigger_boards SET name = NULL WHERE name IN (SELECT name FROM named)";
        self.add_for(script, |it| it.starts_over, &format!("{unname} AND {condition}"));
        self.open(script, condition, |it| it.starts_over && !it.rows.is_empty());
        self.count(script, "-", condition);
        self.edit(script, condition);
        self.count(script, "+", condition);
        self.even_out(script, condition);
        let is_empty = is_empty("outrigger_boards.id");
        self.add_for(script, |_| true, &format!("{unname} AND {is_empty}"));
        if !self.0.is_empty() {
            script.add("DELETE FROM outrigger_bands WHERE board IN (SELECT id FROM outrigger_boards WHERE name IS NULL)");
            script.add("SELECT 'deleted' FROM outrigger_boards WHERE name IS NULL LIMIT 1");
        }
    }

    pub fn misordered(&self, rows: &Rows) -> BTreeSet<Board> {
        let board = |((name, order), _): ((&str, _), _)| Board {
            name: name.to_owned(),
            order: Some(order),
        };
        rows.about("misordered", self.orders()).map(board).collect()
    }

    fn orders(&self) -> impl Iterator<Item = (&'a str, Order)> {
        self.0.iter().flat_map(|(name, plan)| plan.orders.iter().map(|order| (*name, *order)))
    }

    /// Adds a statement that can read the names of some of the boards as `named`.
    fn add_for(&self, script: &mut Script, is_wanted: fn(&BoardPlan) -> bool, statement: &str) {
        let named = self.0.iter().filter(|(_, plan)| is_wanted(plan));
        script.add_with("named (name)", named.map(|(name, _)| [Literal::text(name)]), statement);
    }

    /// Boards are locked in the order of their names, so that two commits cannot deadlock.
    fn open(&self, script: &mut Script, condition: &str, is_wanted: fn(&BoardPlan) -> bool) {
        script.add_with(
            "named (name, sign, edits)",
            self.0.iter().filter(|(_, plan)| is_wanted(plan)).map(|(name, plan)| {
                let [sign, edits] =
                    [plan.first_order() as i64, plan.rows.len() as i64].map(Literal::Number);
                [Literal::text(name), sign, edits]
            }),
            &format!(
                "INSERT INTO outrigger_boards AS b (name, sign, last_seq)
                SELECT name, sign, edits FROM named WHERE {condition} ORDER BY name
                ON CONFLICT (name) DO UPDATE SET last_seq = b.last_seq + excluded.last_seq"
            ),
        );
        let first_band = format!(
            "INSERT INTO outrigger_bands (board, place, seq, size)
            SELECT id, -1e300, 0, 0 FROM {NAMED} n WHERE {condition} ON CONFLICT DO NOTHING"
        );
        self.add_for(script, is_wanted, &first_band);
    }

    /// Adds the rows that are to be changed to their bands' sizes, or takes them away.
    fn count(&self, script: &mut Script, sign: &str, condition: &str) {
        let keys =
            self.0.iter().flat_map(|(name, plan)| plan.rows.iter().map(|row| (*name, row.0)));
        script.add_with(
            "touched (name, key)",
            BTreeSet::from_iter(keys).into_iter().map(|(name, key)| [name, key].map(Literal::text)),
            &format!(
                ", found AS MATERIALIZED (SELECT (
                    SELECT (SELECT id FROM outrigger_bands k WHERE k.board = s.board AND (k.place, k.seq) <= (s.place, s.seq)
                        ORDER BY k.place DESC, k.seq DESC LIMIT 1)
                    FROM outrigger_scores s WHERE s.key = t.key AND s.board = b.id
                ) AS id FROM touched t JOIN outrigger_boards b USING (name) WHERE {condition})
                UPDATE outrigger_bands AS k SET size = size {sign} f.n
                FROM (SELECT id, count(*) AS n FROM found GROUP BY id) f WHERE k.id = f.id"
            ),
        );
    }

    /// A statement can change a row only once, so a key's second edit goes in a second round.
    fn edit(&self, script: &mut Script, condition: &str) {
        let mut rounds: BTreeMap<(usize, Option<Mode>), Vec<_>> = BTreeMap::new();
        for (name, plan) in &self.0 {
            let mut earlier = BTreeMap::new();
            for (later, &(key, submission)) in (0..plan.rows.len() as i64).rev().zip(&plan.rows) {
                let round = *earlier.entry(key).and_modify(|count| *count += 1).or_insert(0);
                let (score, data) =
                    submission.map_or((0.0, None), |it| (it.score, it.data.as_deref()));
                rounds.entry((round, submission.map(|it: &Submission| it.mode))).or_default().push(
                    [
                        Literal::text(name),
                        Literal::text(key),
                        Literal::Real(score),
                        Literal::Number(later),
                        Literal::Bytes(data),
                    ],
                );
            }
        }
        for ((_, mode), rows) in rounds {
            script.add_with(
                "edits (name, key, score, later, data)",
                rows,
                &statement_for(mode, condition),
            );
        }
    }

    fn even_out(&self, script: &mut Script, condition: &str) {
        let is_small =
            format!("board IN {NAMED} AND size < {LEAST_BAND} AND seq > 0 AND {condition}");
        let join = format!(
            ", small AS MATERIALIZED (SELECT size, (
                SELECT id FROM outrigger_bands p WHERE p.board = k.board AND (p.place, p.seq) < (k.place, k.seq)
                AND (p.size >= {LEAST_BAND} OR p.seq = 0) ORDER BY p.place DESC, p.seq DESC LIMIT 1
            ) AS id FROM outrigger_bands k WHERE {is_small})
            UPDATE outrigger_bands AS k SET size = k.size + s.n
            FROM (SELECT id, sum(size) AS n FROM small GROUP BY id) s WHERE k.id = s.id"
        );
        let next = |column| {
            format!(
                "(SELECT s.{column} FROM outrigger_scores s WHERE s.board = c.board AND (s.place, s.seq) >= (c.place, c.seq)
                ORDER BY s.place, s.seq LIMIT 1 OFFSET {BAND})"
            )
        };
        let (place, seq, most) = (next("place"), next("seq"), 2 * BAND);
        let cut = format!(
            "INSERT INTO outrigger_bands (board, place, seq, size) SELECT * FROM (
                WITH RECURSIVE cuts (board, place, seq, rest) AS (
                    SELECT board, place, seq, size FROM outrigger_bands WHERE board IN {NAMED} AND size >= {most}
                    UNION ALL SELECT board, {place}, {seq}, rest - {BAND} FROM cuts c WHERE rest >= {most}
                ) SELECT board, place, seq, CASE WHEN rest >= {most} THEN {BAND} ELSE rest END FROM cuts
            ) c WHERE {condition} ON CONFLICT (board, place, seq) DO UPDATE SET size = excluded.size"
        );
        for statement in [join, format!("DELETE FROM outrigger_bands WHERE {is_small}"), cut] {
            self.add_for(script, |it| !it.rows.is_empty(), &statement);
        }
    }
}

/// A row whose score stays the same keeps its `seq`, and so its place among its equals.
fn statement_for(mode: Option<Mode>, condition: &str) -> String {
    let edits = format!("edits e JOIN outrigger_boards b USING (name) WHERE {condition}");
    let (place, only_if) = match mode {
        None => {
            return format!(
                "DELETE FROM outrigger_scores WHERE (key, board) IN (SELECT e.key, b.id FROM {edits})"
            );
        }
        Some(Mode::Best) => ("excluded.place", "WHERE excluded.place < s.place"),
        Some(Mode::Set) => ("excluded.place", ""),
        Some(Mode::Add) => ("s.place + excluded.place", ""),
    };
    format!(
        "INSERT INTO outrigger_scores AS s (key, board, place, seq, data)
        SELECT e.key, b.id, b.sign * e.score, b.last_seq - e.later, e.data FROM {edits}
        ON CONFLICT (key, board) DO UPDATE SET place = {place}, data = coalesce(excluded.data, s.data),
        seq = CASE WHEN {place} = s.place THEN s.seq ELSE excluded.seq END {only_if}"
    )
}

fn is_empty(board: &str) -> String {
    format!(
        "(SELECT seq FROM outrigger_scores WHERE board = {board} ORDER BY place, seq LIMIT 1) IS NULL"
    )
}

/// Takes the rows of a commit or of a sweep.
pub fn is_sweep_due(rows: &Rows) -> bool {
    rows.labelled("deleted").next().is_some()
}

/// Removes some of what deleted boards have left. All at once, a large one would hold up every save.
pub fn sweep(dialect: Dialect) -> Script {
    let mut script = Script::writing(dialect);
    let (scores_lock, boards_lock) = (script.skipping_locked("s"), script.skipping_locked("b"));
    let row_id = if dialect == Dialect::Sqlite {
        "rowid IN (SELECT rowid"
    } else {
        "ctid = ANY (ARRAY(SELECT ctid"
    };
    let end = if dialect == Dialect::Sqlite { ")" } else { "))" };
    script.add(&format!(
        "DELETE FROM outrigger_scores WHERE {row_id} FROM outrigger_scores s
        WHERE board = (SELECT min(id) FROM outrigger_boards WHERE name IS NULL)
        ORDER BY place, seq LIMIT {SWEEP} {scores_lock}{end}"
    ));
    script.add(&format!(
        "DELETE FROM outrigger_boards WHERE id IN (SELECT id FROM outrigger_boards b WHERE name IS NULL AND {} {boards_lock})",
        is_empty("b.id")
    ));
    script.add("COMMIT");
    script.add("SELECT 'deleted' FROM outrigger_boards WHERE name IS NULL LIMIT 1");
    script
}
