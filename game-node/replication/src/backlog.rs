//! What a viewer whose link is slow has yet to be sent.
//!
//! Structure and messages wait in order, as steps. Values wait beside them, where a newer one replaces an
//! older. A value may go at any time after the steps that add what it names, and must go before the first
//! message that followed its writing. So the nearest values need not wait for messages, or those for ever.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use outrigger_tree::InstanceId;
use rustc_hash::FxHashMap;

use crate::frames::Fragment;
use crate::outgoing::{Outgoing, Written};

/// With this much that cannot be replaced by anything newer, the viewer is given up.
const MAX_KEPT_BYTES: usize = 8 << 20;
/// A viewer with more than this of structure waiting is streamed nothing new.
const BUSY_BYTES: usize = 4 << 10;
/// About what a value takes on the wire besides its own heap, and what it takes of one viewer's memory.
const WIRE_BYTES: usize = 12;
const MEMORY_BYTES: usize = 128;

enum Step {
    /// With the instances that it adds.
    Structure(Vec<Fragment>, Vec<InstanceId>),
    Message(Fragment),
}

struct Owed {
    written: Arc<Written>,
    /// It may go once the step numbered `ready` is next, and must go before a message numbered `due` or more.
    ready: u64,
    due: u64,
    /// The release after which the viewer's value became outdated.
    round: u64,
}

#[derive(Default)]
pub struct Backlog {
    steps: VecDeque<Step>,
    /// The number of the first of those, and of the one after the last message.
    first: u64,
    after_message: u64,
    /// For each instance that a waiting step adds, the number of the step after that.
    arriving: FxHashMap<InstanceId, u64>,
    latest: FxHashMap<InstanceId, Vec<Owed>>,
    /// Values that a message needs and that nothing newer may replace, by the step that they go ahead of.
    fixed: BTreeMap<u64, Vec<Arc<Written>>>,
    values: usize,
    kept_bytes: usize,
    structure_bytes: usize,
    /// Counts the releases.
    round: u64,
    /// Whether the last release has left something.
    pub is_late: bool,
}

impl Backlog {
    pub fn is_empty(&self) -> bool {
        self.steps.is_empty() && self.latest.is_empty() && self.fixed.is_empty()
    }

    pub fn is_busy(&self) -> bool {
        self.is_late && self.structure_bytes > BUSY_BYTES
    }

    pub fn has_overflowed(&self) -> bool {
        self.kept_bytes > MAX_KEPT_BYTES
    }

    /// About how much memory it takes that other viewers do not share.
    pub fn size(&self) -> usize {
        MEMORY_BYTES * (self.values + self.arriving.len())
    }

    pub fn push_structure(&mut self, fragments: Vec<Fragment>, added: Vec<InstanceId>) {
        let (bytes, after) =
            (fragments.iter().map(Fragment::size).sum::<usize>(), self.next_step() + 1);
        (self.kept_bytes, self.structure_bytes) =
            (self.kept_bytes + bytes, self.structure_bytes + bytes);
        self.arriving.extend(added.iter().map(|id| (*id, after)));
        self.steps.push_back(Step::Structure(fragments, added));
    }

    pub fn push_message(&mut self, fragment: Fragment) {
        self.kept_bytes += fragment.size();
        self.steps.push_back(Step::Message(fragment));
        self.after_message = self.next_step();
    }

    /// Call it after the structure of the same delta has been pushed.
    pub fn owe(&mut self, written: Arc<Written>) {
        let (id, mut named) = (written.id, Vec::new());
        written.value.references(&mut named);
        let ready = named.iter().chain([&id]).filter_map(|it| self.arriving.get(it)).max();
        let mut new = Owed {
            written,
            ready: ready.copied().unwrap_or(0),
            due: self.next_step(),
            round: self.round,
        };
        let owed = self.latest.entry(id).or_default();
        let same = owed.iter().position(|it| it.written.heading == new.written.heading);
        match same.map(|at| owed.swap_remove(at)) {
            None => self.values += 1,
            Some(old) => {
                (new.ready, new.round) = (new.ready.max(old.ready), old.round);
                if new.ready <= old.due { new.due = old.due } else { self.fix_if_needed(old) }
            }
        }
        self.latest.entry(id).or_insert_with(|| Vec::with_capacity(1)).push(new);
    }

    /// Call it before the structure that takes the instance away is pushed.
    pub fn lose(&mut self, id: InstanceId) {
        for owed in self.latest.remove(&id).unwrap_or_default() {
            self.values -= 1;
            self.fix_if_needed(owed);
        }
    }

    /// Fills the room. While both want it, half goes to the steps and half to the nearest values.
    pub fn release(&mut self, out: &mut Outgoing, distance: impl Fn(InstanceId) -> f32) {
        self.release_steps(out, out.room / 2);
        self.release_nearest(out, distance);
        self.release_steps(out, 0);
        (self.round, self.is_late) = (self.round + 1, !self.is_empty());
    }

    fn release_steps(&mut self, out: &mut Outgoing, reserve: usize) {
        let mut by_due = None;
        while out.room > reserve {
            if let Some(fixed) = self.fixed.first_entry().filter(|it| *it.key() <= self.first) {
                let values = fixed.remove();
                self.kept_bytes -=
                    values.iter().map(|it| MEMORY_BYTES + wire_size(it)).sum::<usize>();
                out.values(values);
                continue;
            }
            if let Some(Step::Message(_)) = self.steps.front() {
                let (first, by_due) = (self.first, by_due.get_or_insert_with(|| self.by_due()));
                let overdue =
                    std::iter::from_fn(|| Some(by_due.pop_if(|(due, _)| *due <= first)?.1));
                let values = self.take(overdue, out.room - reserve);
                if !values.is_empty() {
                    out.values(values);
                    continue;
                }
            }
            let Some(step) = self.steps.pop_front() else { break };
            self.first += 1;
            match step {
                Step::Message(fragment) => {
                    self.kept_bytes -= fragment.size();
                    out.message(fragment);
                }
                Step::Structure(fragments, added) => {
                    let bytes = fragments.iter().map(Fragment::size).sum::<usize>();
                    (self.kept_bytes, self.structure_bytes) =
                        (self.kept_bytes - bytes, self.structure_bytes - bytes);
                    for id in added {
                        (self.arriving.get(&id) == Some(&self.first))
                            .then(|| self.arriving.remove(&id));
                    }
                    out.structure(fragments);
                }
            }
        }
    }

    /// A value that has waited counts as nearer.
    fn release_nearest(&mut self, out: &mut Outgoing, distance: impl Fn(InstanceId) -> f32) {
        if out.room == 0 {
            return;
        }
        let rank = |(&id, owed): (&InstanceId, &Vec<Owed>)| {
            let oldest =
                owed.iter().filter(|it| it.ready <= self.first).map(|it| it.round).min()?;
            Some((distance(id) / (1 + self.round - oldest) as f32, id))
        };
        let mut ranked = Vec::from_iter(self.latest.iter().filter_map(rank));
        let order =
            |a: &(f32, InstanceId), b: &(f32, InstanceId)| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1));
        let most = out.room / WIRE_BYTES + 1;
        if ranked.len() > most {
            ranked.select_nth_unstable_by(most, order);
            ranked.truncate(most);
        }
        ranked.sort_unstable_by(order);
        out.values(self.take(ranked.into_iter().map(|(_, id)| id), out.room));
    }

    /// Takes about `room` bytes. An instance's values go together, so that its pose and its jumps agree.
    fn take(&mut self, ids: impl Iterator<Item = InstanceId>, room: usize) -> Vec<Arc<Written>> {
        let (mut taken, mut bytes) = (Vec::new(), 0);
        for id in ids {
            let mut rest = self.latest.remove(&id).unwrap_or_default();
            // What is fixed is older, and has to go first.
            let has_fixed = self.fixed.first_key_value().is_some_and(|(due, _)| *due <= self.first);
            for Owed { written, .. } in
                rest.extract_if(.., |it| it.ready <= self.first && !has_fixed)
            {
                bytes += wire_size(&written);
                taken.push(written);
            }
            self.latest.extend((!rest.is_empty()).then_some((id, rest)));
            if bytes >= room {
                break;
            }
        }
        self.values -= taken.len();
        taken
    }

    /// The values that some message waits for, soonest last.
    fn by_due(&self) -> Vec<(u64, InstanceId)> {
        let all = self.latest.values().flatten().filter(|it| it.due < self.after_message);
        let mut all = Vec::from_iter(all.map(|it| (it.due, it.written.id)));
        all.sort_unstable_by(|a, b| b.cmp(a));
        all
    }

    fn next_step(&self) -> u64 {
        self.first + self.steps.len() as u64
    }

    fn fix_if_needed(&mut self, owed: Owed) {
        if owed.due < self.after_message && self.first < self.after_message {
            self.kept_bytes += MEMORY_BYTES + wire_size(&owed.written);
            self.fixed.entry(owed.due).or_default().push(owed.written);
        }
    }
}

fn wire_size(written: &Written) -> usize {
    WIRE_BYTES + written.value.heap_size()
}
