//! The messages in `proto/outrigger/v1`, which are the public contract, and the constants that
//! those files state. It needs only prost; the `grpc` feature adds tonic's service stubs.

mod ids;

pub use ids::{NodeId, PlayerId, ServerId, Ticket, VisitId, VisitNumber};

include!(concat!(env!("OUT_DIR"), "/outrigger.v1.rs"));

/// The files as an encoded `FileDescriptorSet`, for gRPC reflection.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));

/// Describes the JSON calls of a gateway's admin port.
pub const OPENAPI: &str = include_str!("../openapi.json");

/// The value of [`Hello::protocol_version`] that this build speaks.
pub const PROTOCOL_VERSION: u32 = 1;

/// The most bytes in a [`ServerFrame`].
pub const MAX_SERVER_FRAME: usize = 2 << 20;

/// The most bytes in a [`ClientFrame`].
pub const MAX_CLIENT_FRAME: usize = 64 << 10;

/// The most messages in a [`ClientFrame`].
pub const MAX_FRAME_MESSAGES: usize = 1024;

/// The place that players join unless they name another.
pub const MAIN_PLACE: &str = "main";
/// The matchmaker's service. No game's own has this name, since hidden folders are not loaded.
pub const QUEUE_SERVICE: &str = ".queues";

/// The `from` of what a backend publishes and requests.
pub const FROM_BACKEND: &str = "gateway";

/// The most bytes in a [`ServerFrame::piece`].
pub const MAX_PIECE: usize = 8 << 10;

/// How long a resumable visit outlives its connection.
pub const RESUME_TIME: std::time::Duration = std::time::Duration::from_secs(15);

/// See `NodeReport.revision`. It rises when gateways and nodes can no longer work with older ones.
pub const FLEET_REVISION: u32 = 1;
pub const OTHER_REVISION: &str =
    "the node and the gateway are of releases that cannot share a fleet; see CHANGELOG.md";

/// How often a node lists all its players, which keeps their claims in the directory from expiring.
pub const ROSTER_INTERVAL: std::time::Duration = std::time::Duration::from_secs(10 * 60);

/// How long the console can show what a node that has gone left behind.
pub const HISTORY_TIME: std::time::Duration = std::time::Duration::from_secs(30 * 60);

impl Hello {
    /// The server that the client wants.
    pub fn server_id(&self) -> ServerId {
        match self.resume_token.is_empty() {
            true => Ticket::new(&self.ticket).server(),
            false => VisitId::of_resume_token(&self.resume_token).server(),
        }
    }
}

impl ServerInfo {
    pub fn id(&self) -> ServerId {
        ServerId::new(&self.server_id)
    }
}

impl NodeReport {
    pub fn id(&self) -> NodeId {
        NodeId::new(&self.node_id)
    }

    /// Whether the two would take the same players.
    pub fn has_role_of(&self, other: &Self) -> bool {
        (self.draining, &self.game_version, self.canary)
            == (other.draining, &other.game_version, other.canary)
    }

    pub fn has_drained(&self) -> bool {
        self.draining && self.servers.is_empty()
    }
}

impl Revocations {
    pub fn merge(&mut self, other: Self) {
        self.complete_since_ms = self.complete_since_ms.min(other.complete_since_ms);
        for (name, until) in other.until_ms {
            let known = self.until_ms.entry(name).or_default();
            *known = until.max(*known);
        }
    }
}

impl Goodbye {
    /// Its reason as one lower-case word, such as `kicked`.
    pub fn label(&self) -> String {
        self.reason().as_str_name().trim_start_matches("REASON_").to_lowercase()
    }

    pub fn bad_ticket() -> Self {
        Self::new(goodbye::Reason::BadTicket, "the ticket is unknown, used or expired")
    }

    pub fn too_slow() -> Self {
        Self::new(goodbye::Reason::TooSlow, "the client did not keep up with the server")
    }

    pub fn replaced() -> Self {
        Self::new(goodbye::Reason::Replaced, "this player has logged in again")
    }

    pub fn new(reason: goodbye::Reason, detail: impl Into<String>) -> Self {
        Self { reason: reason.into(), detail: detail.into(), ..Self::default() }
    }
}

impl Sample {
    /// Takes in the same second of another server or node.
    pub fn add(&mut self, other: &Self) {
        self.second = other.second;
        self.players += other.players;
        self.ticks += other.ticks;
        self.total_tick_ms += other.total_tick_ms;
        self.slowest_tick_ms = self.slowest_tick_ms.max(other.slowest_tick_ms);
        self.bytes_sent += other.bytes_sent;
        self.bytes_received += other.bytes_received;
    }

    pub fn mean_tick_ms(&self) -> f64 {
        self.total_tick_ms / f64::from(self.ticks.max(1))
    }
}
