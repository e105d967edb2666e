//! Sets of players, closed under intersection and complement.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::InstanceId;

/// Some players, or everyone but some players. Players are named by their `Player` instances.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Audience {
    inverted: bool,
    /// `None` when empty, so that the two common audiences allocate nothing.
    listed: Option<Arc<BTreeSet<InstanceId>>>,
}

impl Audience {
    pub const NOBODY: Self = Self { inverted: false, listed: None };
    pub const EVERYONE: Self = Self { inverted: true, listed: None };

    pub fn only(players: impl IntoIterator<Item = InstanceId>) -> Self {
        let players: BTreeSet<_> = players.into_iter().collect();
        Self { inverted: false, listed: (!players.is_empty()).then(|| Arc::new(players)) }
    }

    pub fn is_nobody(&self) -> bool {
        *self == Self::NOBODY
    }

    pub fn contains(&self, player: InstanceId) -> bool {
        self.inverted != self.listed.as_ref().is_some_and(|listed| listed.contains(&player))
    }

    /// The members, unless this is everyone but some.
    pub fn members(&self) -> Option<impl Iterator<Item = InstanceId>> {
        (!self.inverted).then(|| self.listed())
    }

    pub fn and(&self, other: &Self) -> Self {
        match (self, other) {
            (Self { inverted: true, listed: None }, rest)
            | (rest, Self { inverted: true, listed: None }) => rest.clone(),
            (some @ Self { inverted: false, .. }, rest)
            | (rest, some @ Self { inverted: false, .. }) => {
                Self::only(some.listed().filter(|&player| rest.contains(player)))
            }
            _ => Self::only(self.listed().chain(other.listed())).complement(),
        }
    }

    pub fn without(&self, other: &Self) -> Self {
        self.and(&other.complement())
    }

    /// Who is left out, for an operator to read. It is empty if nobody is.
    pub(crate) fn describe_hiding(&self) -> String {
        match (self.inverted, self.listed().count()) {
            (true, 0) => String::new(),
            (true, count) => format!("hidden from {count}"),
            (false, 0) => "hidden".to_owned(),
            (false, count) => format!("hidden from all but {count}"),
        }
    }

    fn complement(&self) -> Self {
        Self { inverted: !self.inverted, listed: self.listed.clone() }
    }

    fn listed(&self) -> impl Iterator<Item = InstanceId> {
        self.listed.iter().flat_map(|listed| listed.iter().copied())
    }

    pub(crate) fn heap_size(&self) -> usize {
        self.listed.as_ref().map_or(0, |listed| 128 + 16 * listed.len())
    }
}
