//! The ids that the messages carry as text, each with a type of its own.
//!
//! One that a node makes up starts with its maker's, so a gateway can route by it alone.
//!
//! | Id | Shape |
//! |---|---|
//! | Server | `NODE-NUMBER` |
//! | Ticket | `SERVER.SECRET` |
//! | Visit | `SERVER.NUMBER` |
//! | Resume token | `VISIT.SECRET` |

use std::fmt;

macro_rules! text_ids {
    ($($(#[$doc:meta])* $name:ident)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub struct $name(String);

        impl $name {
            pub fn new(text: impl Into<String>) -> Self {
                Self(text.into())
            }

            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(out)
            }
        }
    )*};
}

text_ids! {
    /// One run of a node.
    NodeId
    ServerId
    /// Who a player is, on any server and on any day.
    PlayerId
    /// One player's time on one server, from the use of their ticket until they leave.
    VisitId
}

/// The right to a seat. It is a secret, so it cannot be printed by accident.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Ticket(String);

/// A visit, among those of its own server.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct VisitNumber(pub u64);

impl NodeId {
    pub fn from_random(bits: u64) -> Self {
        Self(format!("{:012x}", bits >> 16))
    }

    pub fn server(&self, number: u64) -> ServerId {
        ServerId(format!("{self}-{number}"))
    }
}

impl ServerId {
    pub fn node(&self) -> NodeId {
        NodeId::new(self.0.rsplit_once('-').map_or("", |(node, _)| node))
    }

    pub fn ticket(&self, secret: u128) -> Ticket {
        Ticket(format!("{self}.{secret:032x}"))
    }

    pub fn visit(&self, VisitNumber(number): VisitNumber) -> VisitId {
        VisitId(format!("{self}.{number}"))
    }

    fn before_dot(text: &str) -> Self {
        Self::new(text.split_once('.').map_or("", |(server, _)| server))
    }
}

impl VisitId {
    pub fn of_resume_token(token: &str) -> Self {
        Self::new(token.rsplit_once('.').map_or("", |(visit, _)| visit))
    }

    pub fn resume_token(&self, secret: u128) -> String {
        format!("{self}.{secret:032x}")
    }

    pub fn server(&self) -> ServerId {
        ServerId::before_dot(&self.0)
    }

    pub fn number(&self) -> Option<VisitNumber> {
        self.0.split_once('.')?.1.parse().ok().map(VisitNumber)
    }
}

impl Ticket {
    pub fn new(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    pub fn server(&self) -> ServerId {
        ServerId::before_dot(&self.0)
    }

    pub fn into_text(self) -> String {
        self.0
    }
}

impl fmt::Debug for Ticket {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "a ticket for {}", self.server())
    }
}
