//! What each role may do.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    View,
    Support,
    Backend,
    Operate,
}

/// The console's page names these in `data-needs`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Right {
    /// Nodes, servers, players, errors, queues and profiles.
    See,
    /// One key of a store, or one board.
    Read,
    /// Trees, services' data, and what stores and boards there are.
    Explore,
    Kick,
    /// Calling, requesting, publishing and mailing.
    Call,
    /// Drains, rollouts, tails, removing scores and load tests.
    Operate,
    /// Being a node, and revoking keys. No role has it.
    Own,
}

impl Role {
    pub const ALL: [Self; 4] = [Self::View, Self::Support, Self::Backend, Self::Operate];

    pub fn name(self) -> &'static str {
        match self {
            Self::View => "view",
            Self::Support => "support",
            Self::Backend => "backend",
            Self::Operate => "operate",
        }
    }

    pub fn rights(self) -> &'static [Right] {
        use Right::*;
        match self {
            Self::View => &[See],
            Self::Support => &[See, Read, Explore, Kick],
            Self::Backend => &[Read, Call],
            Self::Operate => &[See, Read, Explore, Kick, Call, Operate],
        }
    }
}
