//! Questions for the database that change nothing.

use std::time::Duration;

use bytes::Bytes;

use crate::{
    BoardSummary, Key, RankedRow, Recalled, ServiceCallId, ServiceKey, Survey, Timer,
    TimerPosition, Window,
};

/// The most rows that a query gives, where it takes no limit of its own.
pub const PAGE: usize = 1000;
/// The most timers that [`Query::Timers`] gives, since it gives their arguments too.
pub const SHOWN_TIMERS: usize = 50;

#[derive(Clone, Debug)]
pub enum Query {
    /// Gives [`Found::Survey`].
    Survey,
    /// Gives [`Found::Due`], with a page of the timers in the asker's partitions.
    Due { after: TimerPosition, until: Duration },
    /// Gives [`Found::Data`].
    Data(Vec<ServiceKey>),
    /// Gives [`Found::Recalled`].
    Recall(Vec<ServiceCallId>),
    /// Gives [`Found::Names`], with a page of the service's keys that have data, from this one on.
    ServiceKeys(ServiceKey),
    /// Gives [`Found::Timers`], with the key's next ones.
    Timers(ServiceKey),
    /// Gives [`Found::Names`], with the store's keys that have a value, from this one on.
    Keys { from: Key, prefix: String, limit: u32 },
    /// Gives [`Found::Boards`], with a page of those from this name on.
    Boards(String),
    /// Gives [`Found::Rows`], of the board with this name.
    Rows(String, Window),
}

/// Where a query names several things, there is an item for each.
#[derive(Clone, Debug, PartialEq)]
pub enum Found {
    Survey(Survey),
    Due(Vec<(TimerPosition, ServiceKey)>),
    Data(Vec<Option<Bytes>>),
    Recalled(Vec<Recalled>),
    Names(Vec<String>),
    Timers(Vec<(ServiceCallId, Timer)>),
    Boards(Vec<BoardSummary>),
    Rows(Vec<RankedRow>),
}
