//! Leaderboards, in memory.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;

use crate::{
    Board, BoardChange, BoardPlan, BoardSummary, Mode, Order, PAGE, RankedRow, Submission, Window,
};

#[derive(Default)]
pub struct Boards(BTreeMap<String, Rows>);

struct Rows {
    order: Order,
    /// From the first to the last.
    sorted: Vec<Row>,
}

struct Row {
    key: String,
    sort_key: f64,
    data: Option<Bytes>,
}

impl Boards {
    /// The boards that the changes take to have the order that they do not have.
    pub(super) fn misordered(&self, changes: &[BoardChange], may_make: bool) -> BTreeSet<Board> {
        let mut boards = BTreeSet::new();
        let plans = BoardPlan::all(changes).into_iter();
        for (name, plan) in plans.filter(|(name, _)| may_make || self.0.contains_key(*name)) {
            let kept = self.0.get(name).filter(|_| !plan.starts_over);
            let order = kept.map_or(plan.first_order(), |rows| rows.order);
            let other = plan.orders.iter().find(|it| **it != order);
            boards.extend(other.map(|&it| Board { name: name.to_owned(), order: Some(it) }));
        }
        boards
    }

    pub(super) fn apply(&mut self, changes: &[BoardChange]) {
        for (name, plan) in BoardPlan::all(changes) {
            let kept = self.0.remove(name).filter(|_| !plan.starts_over);
            let mut rows = kept.unwrap_or(Rows { order: plan.first_order(), sorted: Vec::new() });
            plan.rows.into_iter().for_each(|(key, submission)| rows.edit(key, submission));
            self.0.extend((!rows.sorted.is_empty()).then(|| (name.to_owned(), rows)));
        }
    }

    pub(super) fn list(&self, from: &String) -> Vec<BoardSummary> {
        let summary = |(name, it): (&String, &Rows)| BoardSummary {
            name: name.clone(),
            order: it.order,
            rows: it.sorted.len() as u64,
        };
        self.0.range::<String, _>(from..).take(PAGE).map(summary).collect()
    }

    pub(super) fn read(&self, name: &str, window: &Window) -> Vec<RankedRow> {
        let Some(rows) = self.0.get(name) else { return Vec::new() };
        let span = match window {
            Window::Top { skip, count } => Some((*skip as usize, *count as usize)),
            Window::At(key) => rows.find(key).map(|index| (index, 1)),
            Window::Around(key, count) => rows.find(key).map(|index| {
                let count = *count as usize;
                let last_start = rows.sorted.len().saturating_sub(count);
                (index.saturating_sub(count / 2).min(last_start), count)
            }),
        };
        let (skip, count) = span.unwrap_or_default();
        let ranked = |(index, row): (usize, &Row)| RankedRow {
            key: row.key.clone(),
            score: rows.order.turn(row.sort_key),
            rank: index as u64 + 1,
            data: row.data.clone(),
        };
        rows.sorted.iter().enumerate().skip(skip).take(count).map(ranked).collect()
    }
}

impl Rows {
    fn find(&self, key: &str) -> Option<usize> {
        self.sorted.iter().position(|row| row.key == key)
    }

    fn edit(&mut self, key: &str, submission: Option<&Submission>) {
        let old = self.find(key).map(|index| (index, self.sorted.remove(index)));
        let Some(Submission { mode, score, data }) = submission else { return };
        let mut row =
            Row { key: key.to_owned(), sort_key: self.order.turn(*score), data: data.clone() };
        if let Some((index, old)) = old {
            match mode {
                Mode::Best if row.sort_key >= old.sort_key => {
                    return self.sorted.insert(index, old);
                }
                Mode::Add => row.sort_key += old.sort_key,
                _ => {}
            }
            row.data = row.data.or(old.data);
            if row.sort_key == old.sort_key {
                return self.sorted.insert(index, row);
            }
        }
        self.sorted.insert(self.sorted.partition_point(|it| it.sort_key <= row.sort_key), row);
    }
}
