//! What goes into a host's core, and what comes out.

use std::collections::BTreeMap;
use std::sync::Arc;

use outrigger_proto as pb;
use outrigger_runtime::{CallError, FleetRequest, HttpRequest, Reply, Report, TopicChanges};
use outrigger_store_core as store;
use tonic::Status;

use crate::calls::CallKey;
use crate::exchange::PostInput;
use crate::settings::LoadedGame;

/// The `from` of what services publish and request.
pub const PUBLISHER: &str = "service";

pub enum HostInput {
    Post(PostInput),
    Store(store::Event),
    Answer(CallKey, Result<Reply, CallError>),
    /// The number comes back with the reply.
    Staff(u64, StaffRequest),
    Reload(Arc<LoadedGame>),
    /// The node is no longer a canary.
    Promote,
    /// The node is draining. The host keeps its partitions only while no other is willing to have them.
    Drain,
    /// The node's servers have all ended.
    Stop,
}

pub enum HostOutput {
    /// For the exchange's endpoint.
    Post(TopicChanges),
    /// What methods have published.
    Topics(TopicChanges),
    /// For the keeper, under a handle that is the host's own.
    Store(Vec<(store::Call, store::Request)>),
    /// It is answered with [`HostInput::Answer`].
    Ask(CallKey, FleetRequest),
    /// Likewise.
    Fetch(CallKey, HttpRequest),
    /// No method waits for this call any more.
    Cancel(CallKey),
    Staff(u64, Result<StaffReply, Status>),
    Report(Report),
    Figures(HostFigures),
}

/// What the console, the command line or a backend asks by way of a gateway.
pub enum StaffRequest {
    List(pb::ListServicesRequest),
    Read(pb::ReadServiceRequest),
    Call(pb::RepeatableCall),
}

pub enum StaffReply {
    List(pb::ListServicesResponse),
    Read(pb::ReadServiceResponse),
    Call(pb::CallServiceResponse),
}

#[derive(Default)]
pub struct HostFigures {
    pub partitions: usize,
    /// Those that are awake.
    pub keys: usize,
    /// Those that have come, and have not been answered.
    pub calls: usize,
    pub memory: usize,
    /// Since the last figures, how many calls have ended in each way.
    pub outcomes: BTreeMap<&'static str, u64>,
    pub commits: u64,
}
