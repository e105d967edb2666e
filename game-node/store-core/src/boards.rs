//! Leaderboards. A board exists for as long as it has rows, and keeps the order that its first was given.

use std::collections::BTreeMap;
use std::fmt;

use bytes::Bytes;

use crate::names::check_lengths;

/// Every whole number up to this is exact, and no sum of such scores can overflow.
pub const MAX_SCORE: f64 = (1u64 << 53) as f64;

/// Which score ranks first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Order {
    #[default]
    Highest = -1,
    Lowest = 1,
}

impl Order {
    /// Turns a score into a sort key, of which the least ranks first, and back. It gives no negative zero.
    pub fn turn(self, number: f64) -> f64 {
        number * f64::from(self as i8) + 0.0
    }
}

impl fmt::Display for Order {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(if *self == Self::Highest { "highest" } else { "lowest" })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Board {
    pub name: String,
    /// With `None`, it is whichever the board has.
    pub order: Option<Order>,
}

impl Board {
    pub fn new(name: String, order: Option<Order>) -> Result<Self, String> {
        check_lengths("board", &name, "").map(|()| Self { name, order })
    }

    pub fn check_key(&self, key: String) -> Result<String, String> {
        check_lengths("board", &self.name, &key).map(|()| key)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mode {
    Best,
    Set,
    Add,
}

#[derive(Clone, Debug)]
pub struct Submission {
    pub mode: Mode,
    pub score: f64,
    /// JSON. With `None`, the row keeps what it has.
    pub data: Option<Bytes>,
}

#[derive(Clone, Debug)]
pub enum BoardEdit {
    /// `None` removes the key's row.
    Row(String, Option<Submission>),
    Delete,
}

#[derive(Clone, Debug)]
pub struct BoardChange {
    pub board: Board,
    pub edit: BoardEdit,
}

impl BoardChange {
    /// About how many bytes it takes.
    pub fn size(&self) -> usize {
        let BoardEdit::Row(key, submission) = &self.edit else { return self.board.name.len() };
        let data = submission.as_ref().and_then(|it| it.data.as_ref());
        self.board.name.len() + key.len() + data.map_or(0, Bytes::len)
    }
}

/// All that one commit does to one board.
#[derive(Default)]
pub struct BoardPlan<'a> {
    /// Whether it is deleted before the rest is done.
    pub starts_over: bool,
    /// The orders that its submissions ask for. The first is the one that it gets if it has no rows.
    pub orders: Vec<Order>,
    pub rows: Vec<(&'a str, Option<&'a Submission>)>,
}

impl<'a> BoardPlan<'a> {
    pub fn all(changes: &'a [BoardChange]) -> BTreeMap<&'a str, Self> {
        let mut plans: BTreeMap<_, Self> = BTreeMap::new();
        for BoardChange { board, edit } in changes {
            let plan = plans.entry(&*board.name).or_default();
            match edit {
                BoardEdit::Delete => *plan = Self { starts_over: true, ..Self::default() },
                BoardEdit::Row(key, submission) => {
                    let order = board.order.filter(|it| !plan.orders.contains(it));
                    plan.orders.extend(order.filter(|_| submission.is_some()));
                    plan.rows.push((key, submission.as_ref()));
                }
            }
        }
        plans
    }

    pub fn first_order(&self) -> Order {
        self.orders.first().copied().unwrap_or_default()
    }
}

/// Which of a board's rows are wanted.
#[derive(Clone, Debug)]
pub enum Window {
    Top {
        skip: u64,
        count: u32,
    },
    /// The key's own row.
    At(String),
    /// That many rows, with the key's in the middle unless it is near an end.
    Around(String, u32),
}

#[derive(Clone, Debug, PartialEq)]
pub struct RankedRow {
    pub key: String,
    pub score: f64,
    pub rank: u64,
    pub data: Option<Bytes>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct BoardSummary {
    pub name: String,
    pub order: Order,
    pub rows: u64,
}
