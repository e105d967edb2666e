//! Why a player has left.

use outrigger_proto::goodbye::Reason;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LeaveReason {
    Left,
    Dropped,
    Kicked,
    Replaced,
    Transferred,
    Closed,
}

impl LeaveReason {
    /// As `leaving` gives it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Left => "left",
            Self::Dropped => "dropped",
            Self::Kicked => "kicked",
            Self::Replaced => "replaced",
            Self::Transferred => "transferred",
            Self::Closed => "closed",
        }
    }
}

impl From<Reason> for LeaveReason {
    fn from(reason: Reason) -> Self {
        match reason {
            Reason::TooSlow => Self::Dropped,
            Reason::Replaced => Self::Replaced,
            Reason::Transferred => Self::Transferred,
            Reason::ServerClosed => Self::Closed,
            _ => Self::Kicked,
        }
    }
}
