//! Sets of players, closed under intersection and complement.

use std::borrow::Cow;
use std::sync::Arc;

use crate::InstanceId;

/// Some players, or everyone but some players. Players are named by their `Player` instances.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Audience {
    inverted: bool,
    listed: Listed,
}

/// Most lists in a streamed world have two players at most, and those allocate nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
enum Listed {
    #[default]
    None,
    One(InstanceId),
    /// These are in order.
    Two([InstanceId; 2]),
    Several(Arc<[InstanceId]>),
}

impl Audience {
    pub const NOBODY: Self = Self { inverted: false, listed: Listed::None };
    pub const EVERYONE: Self = Self { inverted: true, listed: Listed::None };

    pub fn only(players: impl IntoIterator<Item = InstanceId>) -> Self {
        let mut players = players.into_iter();
        let Some(first) = players.next() else { return Self::NOBODY };
        let Some(second) = players.find(|it| *it != first) else {
            return Self { inverted: false, listed: Listed::One(first) };
        };
        let Some(third) = players.find(|it| *it != first && *it != second) else {
            let listed = Listed::Two([first.min(second), first.max(second)]);
            return Self { inverted: false, listed };
        };
        let mut players = Vec::from_iter([first, second, third].into_iter().chain(players));
        players.sort();
        players.dedup();
        Self { inverted: false, listed: Listed::Several(players.into()) }
    }

    pub fn is_nobody(&self) -> bool {
        matches!(self, Self { inverted: false, listed: Listed::None })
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
            (Self { inverted: true, listed: Listed::None }, rest)
            | (rest, Self { inverted: true, listed: Listed::None }) => rest.clone(),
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
        match self.members() {
            Some(players) => Self::only(players.iter().copied().filter(|it| !other.contains(*it))),
            None => self.and(&other.complement()),
        }
    }

    /// As [`Audience::without`]. A copy takes an atomic count, which is dear in a loop over a large world.
    pub fn less(&self, other: &Self) -> Cow<'_, Self> {
        if other.is_nobody() { Cow::Borrowed(self) } else { Cow::Owned(self.without(other)) }
    }

    /// About how many bytes it takes outside itself.
    pub fn heap_size(&self) -> usize {
        if let Listed::Several(listed) = &self.listed { 32 + size_of_val(&**listed) } else { 0 }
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
        match &self.listed {
            Listed::None => &[],
            Listed::One(player) => std::slice::from_ref(player),
            Listed::Two(players) => players,
            Listed::Several(players) => players,
        }
    }
}
