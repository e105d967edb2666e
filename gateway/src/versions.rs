//! Which versions of the game take players, and which of them are canaries.

use std::collections::BTreeMap;

use outrigger_proto as pb;
use sha2::{Digest, Sha256};

/// Each version, with the percentage of new players that it gets if it is a canary.
#[derive(Clone, Debug, Default)]
pub struct Versions(BTreeMap<String, Option<f64>>);

/// How well a node's version suits a player or a server, best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fit {
    Wanted,
    Ordinary,
    /// It is used only when nothing else has room.
    OtherCanary,
}

impl Versions {
    /// A version is a canary if all its nodes say so, and the newest of them gives its share. If that
    /// would leave no ordinary version, the oldest is one.
    pub fn of<'a>(reports: impl Iterator<Item = &'a pb::NodeReport>) -> Self {
        let mut staying = Vec::from_iter(reports.filter(|it| !it.draining));
        staying.sort_by_key(|it| it.started);
        let mut shares = BTreeMap::new();
        for node in &staying {
            let share = shares.entry(node.game_version.clone()).or_insert(node.canary);
            *share = share.and(node.canary);
        }
        if let Some(oldest) = staying.first().filter(|_| shares.values().all(Option::is_some)) {
            shares.insert(oldest.game_version.clone(), None);
        }
        Self(shares)
    }

    /// Its percentage, if it is a canary.
    pub fn canary(&self, version: &str) -> Option<f64> {
        *self.0.get(version)?
    }

    /// The canary that this player is sent to, if any. A player who comes back gets the same answer,
    /// and so do those who were in a canary when its share grows.
    pub fn canary_for(&self, player_id: &str) -> Option<&str> {
        let mut canaries = self.0.iter().filter_map(|(it, share)| Some((it, (*share)?))).peekable();
        let hash = Sha256::new_with_prefix(canaries.peek()?.0).chain_update(player_id).finalize();
        let mut draw = f64::from(u32::from_le_bytes(*hash.first_chunk()?)) * 100.0 / 2_f64.powi(32);
        let drawn = canaries.find(|(_, share)| {
            draw -= share;
            draw < 0.0
        });
        drawn.map(|(version, _)| version.as_str())
    }

    /// If no node that takes players runs `wanted`, any ordinary version is wanted.
    pub fn fit(&self, version: &str, wanted: &str) -> Fit {
        match self.canary(version) {
            _ if version == wanted => Fit::Wanted,
            Some(_) => Fit::OtherCanary,
            None if self.0.contains_key(wanted) => Fit::Ordinary,
            None => Fit::Wanted,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn versions(nodes: &[(&str, Option<f64>)]) -> Versions {
        let report = |(started, &(version, canary)): (u64, &(&str, _))| pb::NodeReport {
            started,
            canary,
            game_version: version.into(),
            ..Default::default()
        };
        Versions::of(Vec::from_iter((0..).zip(nodes).map(report)).iter())
    }

    fn sent_to(version: &str, versions: &Versions) -> Vec<u32> {
        (0..4000).filter(|id| versions.canary_for(&format!("p{id}")) == Some(version)).collect()
    }

    #[test]
    fn a_canary_gets_its_share_and_keeps_its_players_as_that_grows() {
        let at = |share| sent_to("new", &versions(&[("old", None), ("new", Some(share))]));
        let [none, tenth, half, all] = [0.0, 10.0, 50.0, 100.0].map(at);
        assert_eq!((none.len(), all.len()), (0, 4000));
        assert!(tenth.len().abs_diff(400) < 60 && half.len().abs_diff(2000) < 100);
        assert!(tenth.iter().all(|id| half.contains(id)));
        let two = versions(&[("old", None), ("a", Some(50.0)), ("b", Some(50.0))]);
        assert_eq!(sent_to("a", &two).len() + sent_to("b", &two).len(), 4000);
    }

    #[test]
    fn a_promoted_version_is_no_canary_though_its_nodes_say_so() {
        let (tenth, half) = (Some(10.0), Some(50.0));
        assert_eq!(versions(&[("a", None), ("b", tenth), ("b", half)]).canary("b"), half);
        assert_eq!(versions(&[("a", None), ("b", None), ("b", half)]).canary("b"), None);
        let next = versions(&[("b", tenth), ("a", half)]);
        assert_eq!((next.canary("b"), next.canary("a")), (None, half));
    }
}
