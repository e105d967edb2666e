//! What scripts can ask of the world outside their VM, and what they can be told.

use bytes::Bytes;
use outrigger_proto::{self as pb, PlayerId, ServerId, VisitNumber};
use outrigger_store_core as store;
use outrigger_tree::Value;

/// Pairs a request with its reply, within one VM.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct CallId(pub u64);

#[derive(Debug)]
pub enum Request {
    Store(store::Request),
    Fleet(FleetRequest),
    Transfer(TransferRequest),
    /// What a test asks of its simulated fleet, as JSON.
    Test(Bytes),
    /// Nobody waits for the reply to this call any more.
    Cancel,
}

/// A call that a gateway can answer.
#[derive(Debug)]
pub enum FleetRequest {
    /// Gives [`Reply::Servers`]. With no place, it asks about all.
    Servers { place: Option<String> },
    /// Gives [`Reply::Server`].
    Find(PlayerId),
    /// Gives [`Reply::Server`].
    Reserve(pb::OpenRequest),
}

/// Gives [`Reply::Moved`], once the party has seats and is being sent to them.
#[derive(Debug)]
pub struct TransferRequest {
    pub party: Vec<VisitNumber>,
    pub place: Option<String>,
    pub server: Option<ServerId>,
    /// For `player.transferData`, or empty.
    pub data_json: String,
}

#[derive(Debug)]
pub enum Reply {
    Store(store::Answer),
    Servers(Vec<pb::ServerInfo>),
    Server(Option<ServerId>),
    Moved,
    /// The results of the other side's remote function.
    Values(Vec<Value>),
    /// A storable value.
    Json(Bytes),
}

impl Request {
    /// The request as the store's keeper takes it, if it concerns the keeper.
    pub fn for_store(self, CallId(call): CallId) -> Option<(store::Call, store::Request)> {
        match self {
            Self::Store(request) => Some((store::Call(call), request)),
            Self::Cancel => Some((store::Call(call), store::Request::Cancel)),
            _ => None,
        }
    }
}

impl Reply {
    /// The error for a reply that is not of the kind that its request gives.
    pub(crate) fn unexpected(&self) -> mlua::Error {
        mlua::Error::runtime("the call was answered with the wrong kind of reply")
    }
}

/// Why a call has failed. The variant is the code that a script may act on.
///
/// Scripts may pass the text on to players, so it must hold no address or credential.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum CallError {
    #[error(transparent)]
    Store(#[from] store::Failure),
    #[error("full: {0}")]
    Full(String),
    #[error("unknown: {0}")]
    Unknown(String),
    #[error("refused: {0}")]
    Refused(String),
    #[error("failed: {0}")]
    Failed(String),
    #[error("unreachable: {0}")]
    Unreachable(String),
    /// The script that was asked has raised this error, which crosses as it is.
    #[error("{0}")]
    Raised(String),
}
