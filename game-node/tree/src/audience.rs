//! Sets of players, closed under intersection and complement.

use std::sync::Arc;

use crate::InstanceId;

/// Some players, or everyone but some players. Players are named by their `Player` instances.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Audience {
    inverted: bool,
    /// In order. `None` when empty, so that the two common audiences allocate nothing.
    listed: Option<Arc<[InstanceId]>>,
}

impl Audience {
    pub const NOBODY: Self = Self { inverted: false, listed: None };
    pub const EVERYONE: Self = Self { inverted: true, listed: None };

    pub fn only(players: impl IntoIterator<Item = InstanceId>) -> Self {
        let mut players = Vec::from_iter(players);
        players.sort();
        players.dedup();
        Self { inverted: false, listed: (!players.is_empty()).then(|| players.into()) }
    }

    pub fn is_nobody(&self) -> bool {
        !self.inverted && self.listed.is_none()
    }

    pub fn contains(&self, player: InstanceId) -> bool {
        self.inverted != self.listed().binary_search(&player).is_ok()
    }

    /// The members, unless this is everyone but some.
    pub fn members(&self) -> Option<&[InstanceId]> {
        (!self.inverted).then(|| self.listed())
    }

    pub fn and(&self, other: &Self) -> Self {
        match (self, other) {
            (Self { inverted: true, listed: None }, rest)
            | (rest, Self { inverted: true, listed: None }) => rest.clone(),
            (some @ Self { inverted: false, .. }, rest)
            | (rest, some @ Self { inverted: false, .. }) => {
                Self::only(some.listed().iter().copied().filter(|&player| rest.contains(player)))
            }
            _ => Self::only([self.listed(), other.listed()].concat()).complement(),
        }
    }

    pub fn or(&self, other: &Self) -> Self {
        self.complement().without(other).complement()
    }

    pub fn without(&self, other: &Self) -> Self {
        self.and(&other.complement())
    }

    /// About how many bytes it takes outside itself.
    pub fn heap_size(&self) -> usize {
        self.listed.as_ref().map_or(0, |listed| 32 + size_of_val(&**listed))
    }

    /// Who is left out, for an operator to read. It is empty if nobody is.
    pub(crate) fn describe_hiding(&self) -> String {
        match (self.inverted, self.listed().len()) {
            (true, 0) => String::new(),
            (true, count) => format!("hidden from {count}"),
            (false, 0) => "hidden".to_owned(),
            (false, count) => format!("hidden from all but {count}"),
        }
    }

    fn complement(&self) -> Self {
        Self { inverted: !self.inverted, listed: self.listed.clone() }
    }

    fn listed(&self) -> &[InstanceId] {
        self.listed.as_deref().unwrap_or_default()
    }
}
