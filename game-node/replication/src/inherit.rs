//! Works out what an instance has from its ancestors, in time that does not grow with the tree's depth.

use outrigger_tree::{InstanceId, Node, Tree};
use rustc_hash::FxHashMap;

/// The answers so far. They hold only while the tree stays as it is.
pub struct Inherited<T>(FxHashMap<InstanceId, T>);

impl<T: Clone> Inherited<T> {
    pub fn new() -> Self {
        Self(FxHashMap::default())
    }

    /// `step` gives an instance's answer from its parent's, which the topmost has none of.
    pub fn of(
        &mut self,
        tree: &Tree,
        id: InstanceId,
        step: impl Fn(Option<T>, InstanceId, &Node) -> T,
    ) -> Option<T> {
        let mut unknown = Vec::new();
        let mut answer = tree.lineage(id).find_map(|above| {
            let known = self.0.get(&above).cloned();
            unknown.extend(known.is_none().then_some(above));
            known
        });
        for below in unknown.into_iter().rev() {
            let own = step(answer, below, tree.get(below)?);
            self.0.insert(below, own.clone());
            answer = Some(own);
        }
        answer
    }
}
