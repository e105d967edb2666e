//! Why a player has left.

use outrigger_proto::goodbye::Reason;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Parting {
    Left,
    Dropped,
    Kicked,
    Replaced,
    Transferred,
    Closed,
}

impl Parting {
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

impl From<Reason> for Parting {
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
