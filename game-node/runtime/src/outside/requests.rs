//! What scripts can ask of the world outside their VM, and what they can be told.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use bytes::Bytes;
use outrigger_proto::{self as pb, PlayerId, ServerId, VisitNumber};
use outrigger_store_core::{self as store, ServiceCallId, ServiceKey};
use outrigger_tree::Value;

/// How long a call of a service may take.
pub const SERVICE_TIME: Duration = Duration::from_secs(30);
/// For a request, and for a response.
pub const MAX_HTTP_BODY: usize = 1 << 20;

/// Pairs a request with its reply, within one VM.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct CallId(pub u64);

#[derive(Debug)]
pub enum Request {
    Store(store::Request),
    Fleet(FleetRequest),
    Transfer(TransferRequest),
    Server(ServerRequest),
    Service(ServiceCall),
    Http(HttpRequest),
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
    /// Gives [`Reply::Server`]. Unlike `Find`, it follows a player who is being transferred.
    Locate(Addressee),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Addressee {
    Server(ServerId),
    Player(PlayerId),
}

/// `messaging:request`. It gives [`Reply::Json`], with a list.
#[derive(Debug)]
pub struct ServerRequest {
    pub to: Addressee,
    pub name: String,
    pub json: Bytes,
    pub timeout: Duration,
}

/// Gives [`Reply::Json`], with a list.
#[derive(Clone, Debug)]
pub struct ServiceCall {
    pub id: ServiceCallId,
    pub to: ServiceKey,
    pub method: String,
    /// A JSON list.
    pub arguments: Bytes,
    /// Whether it was in a commit of the caller's sessions, so that it runs even if the caller dies.
    pub is_saved: bool,
}

/// Gives [`Reply::Http`]. It has been checked against the game's list of hosts, and may hold secrets.
pub struct HttpRequest {
    pub url: String,
    pub method: String,
    /// By their names in lower case.
    pub headers: BTreeMap<String, Vec<u8>>,
    pub body: Bytes,
    pub timeout: Duration,
    /// Whether the host may be at an address that is not public.
    pub may_be_private: bool,
}

impl fmt::Debug for HttpRequest {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("HttpRequest").field("method", &self.method).finish_non_exhaustive()
    }
}

#[derive(Debug)]
pub struct HttpResponse {
    pub status: u16,
    /// By their names in lower case.
    pub headers: BTreeMap<String, Vec<u8>>,
    pub body: Bytes,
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
    Http(HttpResponse),
    /// The results of the other side's remote function.
    Values(Vec<Value>),
    /// A storable value, or a list of them.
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

impl CallError {
    pub fn http_timeout() -> Self {
        Self::Timeout(
            "no whole response came in time, so the request may or may not have taken effect"
                .to_owned(),
        )
    }

    pub fn http_too_large() -> Self {
        Self::Failed("the response is too large: the limit is 1 MB".to_owned())
    }

    /// For a call of a service that has had no answer within [`SERVICE_TIME`].
    pub fn in_doubt() -> Self {
        let seconds = SERVICE_TIME.as_secs();
        Self::Timeout(format!(
            "the service gave no answer in {seconds} s, so the call may or may not take effect"
        ))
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
    #[error("timeout: {0}")]
    Timeout(String),
    #[error("busy: {0}")]
    Busy(String),
    #[error("ring: {0}")]
    Ring(String),
    #[error("lost: {0}")]
    Lost(String),
    /// The script that was asked has raised this error, which crosses as it is.
    #[error("{0}")]
    Raised(String),
}
