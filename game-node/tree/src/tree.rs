//! The shape of the tree: which instances exist and where they hang.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::BuildHasher;

use outrigger_proto as pb;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::journal::Journal;
use crate::node::Position;
use crate::schema::Schema;
use crate::{Audience, Class, InstanceId, Node, Slot, TreeError};

/// A server's tree, or a client's mirror of one.
///
/// Instances sit in a flat map. Nothing here recurses, so a tree may be as deep as it is large.
#[derive(Debug)]
pub struct Tree {
    pub(crate) nodes: FxHashMap<InstanceId, Node>,
    /// (parent, order) to child.
    children: BTreeMap<(InstanceId, u64), InstanceId>,
    /// (parent, hash of name, order) to child.
    names: BTreeMap<(InstanceId, u64, u64), InstanceId>,
    /// (target, holder, slot) for each reference that a slot holds.
    pub(crate) referrers: BTreeSet<(InstanceId, InstanceId, Slot)>,
    /// Only a server's tree keeps one.
    pub(crate) journal: Option<Journal>,
    pub(crate) schema: Schema,
    /// In a mirror, where the server has the instances that the client has moved.
    pub(crate) displaced: FxHashMap<InstanceId, Position>,
    /// The last number given out as an id or an order.
    counter: u64,
    pub(crate) size: usize,
}

impl Tree {
    /// The tree that a server owns.
    pub fn server() -> Self {
        Self::new(Some(Journal::default()), InstanceId::RESOURCES.0)
    }

    /// A client's mirror, before its first tick. It takes the classes from the server's welcome.
    pub fn mirror(classes: &[pb::Class]) -> Self {
        Self { schema: Schema::new(classes), ..Self::new(None, InstanceId::FIRST_LOCAL.0) }
    }

    fn new(journal: Option<Journal>, counter: u64) -> Self {
        let roots = [
            (InstanceId::WORLD, Class::World, "world"),
            (InstanceId::PLAYERS, Class::Folder, "players"),
            (InstanceId::RESOURCES, Class::Folder, "resources"),
        ];
        let nodes = roots.map(|(id, class, name)| {
            (id, Node { is_shown: true, ..Node::new(class, name.to_owned()) })
        });
        Self {
            size: nodes.iter().map(|(_, node)| node.size()).sum(),
            nodes: nodes.into_iter().collect(),
            children: BTreeMap::new(),
            names: BTreeMap::new(),
            referrers: BTreeSet::new(),
            journal,
            schema: Schema::default(),
            displaced: FxHashMap::default(),
            counter,
        }
    }

    /// Otherwise it is a mirror.
    pub fn is_servers(&self) -> bool {
        self.journal.is_some()
    }

    /// About how many bytes the tree takes.
    pub fn size(&self) -> usize {
        self.size + self.journal.as_ref().map_or(0, Journal::size)
    }

    /// How many values a message on this remote may have.
    pub fn max_values(&self, remote: InstanceId) -> usize {
        let own = self.get(remote).and_then(|it| it.property("maxValues"));
        own.map_or(crate::codec::MAX_VALUES, |it| it.as_number() as usize)
    }

    /// How many instances it has, with or without a parent.
    pub fn count(&self) -> usize {
        self.nodes.len()
    }

    pub fn get(&self, id: InstanceId) -> Option<&Node> {
        self.nodes.get(&id)
    }

    pub fn node(&self, id: InstanceId) -> Result<&Node, TreeError> {
        self.get(id).ok_or(TreeError::Destroyed)
    }

    pub fn children(&self, id: InstanceId) -> impl DoubleEndedIterator<Item = InstanceId> {
        self.children.range((id, 0)..=(id, u64::MAX)).map(|(_, &child)| child)
    }

    pub(crate) fn child_at(&self, position: Position) -> Option<InstanceId> {
        self.children.get(&(position.parent, position.order)).copied()
    }

    /// The first child of that name.
    pub fn find(&self, parent: InstanceId, name: &str) -> Option<InstanceId> {
        let hash = FxBuildHasher.hash_one(name);
        let candidates = self.names.range((parent, hash, 0)..=(parent, hash, u64::MAX));
        candidates.map(|(_, &child)| child).find(|child| self.nodes[child].name == name)
    }

    /// `id` and then its descendants, each before its children. Empty if `id` is destroyed.
    pub fn subtree(&self, id: InstanceId) -> Vec<InstanceId> {
        let mut found = Vec::new();
        let mut pending = Vec::from_iter(self.get(id).map(|_| id));
        while let Some(next) = pending.pop() {
            found.push(next);
            pending.extend(self.children(next).rev());
        }
        found
    }

    /// `id` and then its ancestors, nearest first.
    pub fn lineage(&self, id: InstanceId) -> impl Iterator<Item = InstanceId> {
        std::iter::successors(Some(id), |&id| self.get(id)?.parent())
    }

    pub fn is_in_world(&self, id: InstanceId) -> bool {
        self.lineage(id).last() == Some(InstanceId::WORLD)
    }

    /// The names from the root down to `id`, joined by dots.
    pub fn full_name(&self, id: InstanceId) -> String {
        let mut names: Vec<_> =
            self.lineage(id).flat_map(|id| self.get(id)).map(Node::name).collect();
        names.reverse();
        names.join(".")
    }

    /// Makes an instance with no parent, named after its class.
    pub fn create(&mut self, class: Class) -> InstanceId {
        self.adopt(Node::new(class, class.name().to_owned()))
    }

    /// Returns whether the parent changed. An instance with no parent is on nobody's wire.
    pub fn set_parent(
        &mut self,
        id: InstanceId,
        to: Option<InstanceId>,
    ) -> Result<bool, TreeError> {
        let old = self.movable(id)?.position;
        if old.map(|position| position.parent) == to {
            return Ok(false);
        }
        if let Some(parent) = to {
            self.node(parent)?;
            let is_leaf = self.children(id).next().is_none();
            if parent == id || (!is_leaf && self.lineage(parent).any(|above| above == id)) {
                return Err(TreeError::Cycle(self.full_name(id)));
            }
        }
        match (&mut self.journal, old) {
            (Some(journal), _) => journal.moved(id),
            (None, Some(old)) if !id.is_local() => {
                self.displaced.entry(id).or_insert(old);
            }
            (None, _) => {}
        }
        // An instance that is placed right after it is made is ordered by its id, which the wire
        // can then leave out.
        if old.is_some() || id.0 != self.counter {
            self.counter += 1;
        }
        self.reposition(id, to.map(|parent| Position { parent, order: self.counter }));
        Ok(true)
    }

    /// Limits who sees `id` and its descendants. Nothing lifts a `ServerStorage`'s limit.
    pub fn set_visible_to(&mut self, id: InstanceId, players: Audience) -> Result<(), TreeError> {
        if self.movable(id)?.class == Class::ServerStorage {
            return Ok(());
        }
        let node = self.nodes.get_mut(&id).ok_or(TreeError::Destroyed)?;
        self.size = self.size + players.heap_size() - node.visible_to.heap_size();
        node.visible_to = players;
        self.journal.iter_mut().for_each(|journal| journal.limited(id));
        Ok(())
    }

    /// Who may see `id` as the tree stands now.
    pub fn audience(&self, id: InstanceId) -> Audience {
        let limits = self.lineage(id).flat_map(|id| self.get(id)).map(|node| &node.visible_to);
        let is_rooted = self.lineage(id).any(InstanceId::is_root);
        limits.fold(if is_rooted { Audience::EVERYONE } else { Audience::NOBODY }, |all, it| {
            all.and(it)
        })
    }

    /// Whether `player` may see `id` as the tree stands now.
    pub fn can_see(&self, player: InstanceId, id: InstanceId) -> bool {
        let allows = |id: &InstanceId| self.get(*id).is_some_and(|n| n.visible_to.contains(player));
        self.lineage(id).take_while(allows).any(InstanceId::is_root)
    }

    /// Copies a subtree and returns the copy, which has no parent. References within the subtree
    /// point at the copies, and properties that the engine owns start from their defaults.
    pub fn duplicate(&mut self, id: InstanceId) -> Result<InstanceId, TreeError> {
        self.movable(id)?;
        let originals = self.subtree(id);
        let mut copies = FxHashMap::default();
        for &original in &originals {
            let node = &self.nodes[&original];
            let parent = node.parent().and_then(|parent| copies.get(&parent).copied());
            let visible_to = node.visible_to.clone();
            let copy = self.adopt(Node { visible_to, ..Node::new(node.class, node.name.clone()) });
            self.reposition(copy, parent.map(|parent| Position { parent, order: copy.0 }));
            copies.insert(original, copy);
        }
        for original in originals {
            self.copy_slots(original, &copies);
        }
        Ok(copies[&id])
    }

    /// Takes `id` and its descendants out of the tree, and hands them over.
    pub fn remove(&mut self, id: InstanceId) -> Result<Vec<(InstanceId, Node)>, TreeError> {
        self.movable(id)?;
        let mut removed = Vec::new();
        for id in self.subtree(id) {
            self.reposition(id, None);
            self.displaced.remove(&id);
            let Some(node) = self.nodes.remove(&id) else { continue };
            self.size -= node.size();
            node.slots().for_each(|(slot, value)| self.forget_references(id, &slot, value));
            self.journal.iter_mut().for_each(|journal| journal.removed(id, &node));
            removed.push((id, node));
        }
        Ok(removed)
    }

    /// The instance, unless it is destroyed or a root.
    pub fn movable(&self, id: InstanceId) -> Result<&Node, TreeError> {
        let node = self.node(id)?;
        if id.is_root() { Err(TreeError::Fixed(node.name.clone())) } else { Ok(node) }
    }

    fn adopt(&mut self, node: Node) -> InstanceId {
        self.counter += 1;
        let id = InstanceId(self.counter);
        self.insert(id, node);
        id
    }

    pub(crate) fn insert(&mut self, id: InstanceId, node: Node) {
        self.size += node.size();
        self.nodes.insert(id, node);
    }

    /// Hangs `id` elsewhere and keeps the indexes in step, with no checks. Returns where it hung.
    pub(crate) fn reposition(
        &mut self,
        id: InstanceId,
        position: Option<Position>,
    ) -> Option<Position> {
        let node = self.nodes.get_mut(&id)?;
        let hash = FxBuildHasher.hash_one(node.name.as_str());
        let old = std::mem::replace(&mut node.position, position);
        if let Some(Position { parent, order }) = old {
            self.children.remove(&(parent, order));
            self.names.remove(&(parent, hash, order));
        }
        if let Some(Position { parent, order }) = position {
            self.children.insert((parent, order), id);
            self.names.insert((parent, hash, order), id);
        }
        old
    }
}
