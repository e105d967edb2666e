//! What a server asks of its store, and what it is told. A value is JSON, or `None` if there is none.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use outrigger_storable::Snapshot;

use crate::{Board, BoardChange, Fence, Found, Key, Lease, Query, ServiceChanges, ServiceKey};

/// How many letters may wait for one key.
pub const MAILBOX_SIZE: usize = 1000;

/// Pairs a request with its answer, within one server.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Call(pub u64);

/// A later letter from the same sender has a greater id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct MailId(pub i64);

#[derive(Debug)]
pub enum Request {
    /// Gives [`Answer::Value`].
    Read(Key),
    /// Gives [`Answer::Value`] once this server has the key's lock. The server must not have it
    /// already, even if a commit that releases it is under way.
    Lock(Key),
    /// Gives [`Answer::Committed`] or [`Answer::Refused`], however many tries it takes to learn which.
    /// A server has one under way at a time.
    Commit(Commit),
    /// Gives [`Answer::Mail`] once there is some.
    Mail(MailQuery),
    /// Gives [`Answer::Found`].
    Query(Query),
    /// Withdraws the [`Request::Mail`] that was made with the same call.
    Cancel,
}

/// A server's sessions as they stood at one instant, and the writes that its scripts had asked for by
/// then. All of it takes effect, or none.
#[derive(Clone, Debug, Default)]
pub struct Commit {
    /// How often the server had heard [`Event::Lost`]. A commit from before the latest is ignored.
    pub losses: u64,
    /// The sessions that have changed.
    pub sessions: BTreeMap<Key, Snapshot>,
    pub released: BTreeSet<Key>,
    /// The letters whose effects are in `sessions`.
    pub taken: Vec<MailId>,
    pub writes: BTreeMap<Key, Write>,
    /// In the order in which they were sent.
    pub mail: Vec<OutgoingLetter>,
    pub services: ServiceChanges,
    /// In the order in which they were asked for.
    pub boards: Vec<BoardChange>,
}

impl Commit {
    /// About how many bytes each session and each written value takes.
    pub fn sizes(&self) -> impl Iterator<Item = (&Key, usize)> + Clone {
        let sessions = self.sessions.iter().map(|(key, snapshot)| (key, snapshot.size()));
        let size = |write: &Write| write.value.as_ref().map_or(0, Bytes::len);
        sessions.chain(self.writes.iter().map(move |(key, write)| (key, size(write))))
    }

    /// The value that it gives to a key. Making a session's takes time.
    pub fn value_of(&self, key: &Key) -> Option<Bytes> {
        match self.writes.get(key) {
            Some(write) => write.value.clone(),
            None => self.sessions.get(key).filter(|it| !it.is_nil()).map(Snapshot::to_json),
        }
    }

    /// How many letters it adds to each mailbox that must have room for them.
    pub fn room_needed(&self) -> BTreeMap<&Key, usize> {
        let refusable = self.mail.iter().filter(|letter| letter.can_be_refused);
        let mut needed: BTreeMap<_, _> = refusable.map(|letter| (&letter.to, 0)).collect();
        for letter in &self.mail {
            needed.entry(&letter.to).and_modify(|count| *count += 1);
        }
        needed
    }
}

/// A change to a key that no session has.
#[derive(Clone, Debug)]
pub struct Write {
    pub expected: Expected,
    pub value: Option<Bytes>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Expected {
    Anything,
    Value(Option<Bytes>),
}

#[derive(Clone, Debug)]
pub struct OutgoingLetter {
    pub to: Key,
    pub json: Bytes,
    /// Whether a script is there to hear that the mailbox is full. If none is, the letter goes in
    /// regardless, since nobody would take back what was paid for it.
    pub can_be_refused: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Letter {
    pub id: MailId,
    pub sender: Fence,
    pub json: Bytes,
}

#[derive(Clone, Debug)]
pub struct MailQuery {
    pub key: Key,
    /// Letters that have been handled, and are in the mailbox until the next commit.
    pub taken: Vec<MailId>,
    /// Senders whose mail is not wanted for now.
    pub held_senders: Vec<Fence>,
}

#[derive(Debug, PartialEq)]
pub enum Answer {
    Value(Option<Bytes>),
    Committed,
    /// Nothing of the commit has taken effect, or ever will.
    Refused(Box<Refusal>),
    /// The oldest letters, in order.
    Mail(Vec<Letter>),
    Found(Found),
}

/// What stood in a commit's way. It may name nothing, if that had passed by the time it was looked for.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Refusal {
    pub writes: BTreeMap<Key, Obstacle>,
    /// Each mailbox that is too full, with how many more letters it takes.
    pub full: BTreeMap<Key, usize>,
    /// The keys for which the database raised an error at mail.
    pub rejected_mail: BTreeSet<Key>,
    /// Likewise for the changes to services' keys.
    pub rejected_services: BTreeSet<ServiceKey>,
    /// Likewise for boards, by name.
    pub rejected_boards: BTreeSet<String>,
    /// Those that another transaction has had for too long.
    pub busy_boards: BTreeSet<String>,
    /// Boards as a submission has named them, which have the other order.
    pub misordered: BTreeSet<Board>,
}

impl Refusal {
    /// Why a change to this board is not to be tried again, if it is not.
    pub fn of_board(&self, board: &Board) -> Option<Failure> {
        if self.misordered.contains(board) {
            return Some(Failure::OtherOrder(board.name.clone()));
        }
        self.rejected_boards.get(&board.name).cloned().map(Failure::RejectedBoard)
    }
}

/// Why a key could not be locked or written.
#[derive(Clone, Debug, PartialEq)]
pub enum Obstacle {
    Held(Lease),
    /// Another transaction had the row just then.
    Busy,
    /// The value is this, and not the expected one.
    Changed(Option<Bytes>),
    /// The database raised an error at this row alone.
    Rejected,
}

#[derive(Debug)]
pub enum Event {
    Answered(Call, Result<Answer, Failure>),
    /// The commit that is under way has met with a failure or with silence, and is still being tried.
    CommitDelayed,
    /// Another server has taken one of this one's locks, which ends them all. A commit that was under
    /// way, and any wait for mail, will get no answer.
    Lost,
}

/// The text is what scripts get. They may pass it on to players, so it names no address.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Failure {
    #[error("unreachable: the store's database does not answer")]
    Unreachable,
    #[error("locked: a session has {0}")]
    Locked(Key),
    #[error("lost: another server has taken the session's lock")]
    Lost,
    #[error("busy: other servers keep changing {0}")]
    Busy(Key),
    #[error("full: {MAILBOX_SIZE} letters are waiting for {0}")]
    Full(Key),
    #[error("failed: the database refuses to change {0}")]
    Rejected(Key),
    #[error("failed: the database refuses to change the board {0:?}")]
    RejectedBoard(String),
    #[error("busy: something else keeps the board {0:?} locked")]
    BusyBoard(String),
    #[error("failed: the board {0:?} has rows in the other order")]
    OtherOrder(String),
}
