//! What goes into a server's core, and what comes out.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use outrigger_proto::{self as pb, VisitNumber};
use outrigger_replication::{Room, TickFrames};
use outrigger_runtime::{
    Arrival, CallError, FleetRequest, HttpRequest, LeaveReason, PublishRoom, Reply, Report,
    Snippet, SnippetOutcome, TopicChanges,
};
use outrigger_store_core as store;
use tonic::Status;

use crate::calls::{CallKey, Run};
use crate::exchange::PostInput;
use crate::lifecycle::Pace;
use crate::settings::LoadedGame;
use crate::visit::Stamped;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct MoveId(pub(super) u64);

pub enum Input {
    /// A player whose ticket has been redeemed.
    Join(Arrival),
    Messages(VisitNumber, Stamped),
    Latency(VisitNumber, Duration),
    Room(VisitNumber, Room),
    Leave(VisitNumber, LeaveReason),
    Kick(VisitNumber, pb::Goodbye),
    Topic {
        topic: Arc<str>,
        messages: Arc<[Bytes]>,
        from: Arc<str>,
    },
    Gap(Arc<str>),
    PublishRoom(PublishRoom),
    Post(PostInput),
    Store(Run, store::Event),
    Answer(CallKey, Result<Reply, CallError>),
    Seats(MoveId, Result<Vec<pb::JoinResponse>, Status>),
    /// It may come again with a quicker pace.
    Drain(Pace),
    /// A server whose place is no longer in the game closes.
    Reload(Arc<LoadedGame>),
    Audit,
    Snippet(Snippet),
}

pub enum Output {
    Topics(TopicChanges),
    /// For the exchange's own endpoint, which lasts as long as the server.
    Post(TopicChanges),
    /// A run of the scripts has ended. Its subscriptions are to be dropped, with what has come for them.
    RunEnded,
    /// For the keeper, which answers with [`Input::Store`].
    Store(Run, Vec<(store::Call, store::Request)>),
    /// The run has saved everything, and its locks can go.
    StoreClosed(Run),
    Frames(Vec<(VisitNumber, TickFrames)>),
    /// The player has left the game and their seat. They are to be told why, unless they hung up.
    Departed(VisitNumber, Option<pb::Goodbye>),
    /// It is answered with [`Input::Answer`], unless it is cancelled.
    Ask(CallKey, FleetRequest),
    /// Likewise.
    Fetch(CallKey, HttpRequest),
    Cancel(CallKey),
    /// It is answered with [`Input::Seats`].
    FindSeats(MoveId, pb::TransferRequest),
    Snippets(Vec<SnippetOutcome>),
    Report(Report),
    /// A tick, the sending of its outputs and the work since the last tick have taken this long.
    Ticked(Duration),
    /// The server is closing because it has stayed sick.
    Condemned,
    /// The scripts have been ended before their `bindToClose` had finished.
    CutShort {
        is_in_drain: bool,
    },
    /// The server is over, or has failed for this reason. Its core goes on until all is saved.
    Ended(Result<(), String>),
}
