//! Works out what an instance has from its ancestors, in time that does not grow with the tree's depth.

use outrigger_tree::{InstanceId, Node, Tree};
use rustc_hash::FxHashMap;

/// The answers so far. They hold only while the tree stays as it is.
pub struct Inherited<T> {
    answers: FxHashMap<InstanceId, T>,
    /// It is empty between calls, and kept for its room.
    unknown: Vec<InstanceId>,
}

impl<T: Clone> Inherited<T> {
    pub fn new() -> Self {
        Self { answers: FxHashMap::default(), unknown: Vec::new() }
    }

    /// `step` gives an instance's answer from its parent's, which the topmost has none of.
    pub fn of(
        &mut self,
        tree: &Tree,
        id: InstanceId,
        step: impl Fn(Option<T>, InstanceId, &Node) -> T,
    ) -> Option<T> {
        let Self { answers, unknown } = self;
        let mut answer = tree.lineage(id).find_map(|above| {
            let known = answers.get(&above).cloned();
            unknown.extend(known.is_none().then_some(above));
            known
        });
        for below in unknown.drain(..).rev() {
            let own = step(answer, below, tree.get(below)?);
            answers.insert(below, own.clone());
            answer = Some(own);
        }
        answer
    }
}
