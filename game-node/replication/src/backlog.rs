//! What a viewer whose link is slow has yet to be sent.
//!
//! Structure and messages wait in order, as steps. A value waits beside them, and a newer one takes its
//! place, so values never pile up. Each remembers the step that followed its first writing: it cannot go
//! before the steps ahead of that, and no message from that one on can go before it.

use std::collections::{BTreeMap, VecDeque};

use outrigger_tree::{Audience, InstanceId, Value};
use rustc_hash::FxHashMap;

use crate::frames::{Part, Stamp, TickFrames};
use crate::packer::{Heading, Move, Packer};
use crate::poses::Grid;

/// With this much that cannot be replaced by anything newer, or with this much of values, the viewer is given up.
const MAX_KEPT_BYTES: usize = 8 << 20;
const MAX_VALUE_BYTES: usize = 64 << 20;
/// A viewer with more than this of steps is streamed nothing new.
const BUSY_BYTES: usize = 4 << 10;
/// About what a value takes on the wire, and in memory, besides its own heap.
const WIRE_BYTES: usize = 12;
const MEMORY_BYTES: usize = 160;

enum Step {
    Structure(Vec<Part>),
    Message(Part),
}

struct Owed {
    heading: Heading<'static>,
    value: Value,
    /// The number of the next step when it was first written, and the number of that release.
    since: u64,
    round: u64,
}

#[derive(Default)]
pub struct Backlog {
    steps: VecDeque<Step>,
    /// The number of the first of those, and of the one after the last message.
    first: u64,
    after_message: u64,
    latest: FxHashMap<InstanceId, Vec<Owed>>,
    /// Values that nothing may replace, by the step that they go ahead of.
    fixed: BTreeMap<u64, Vec<(InstanceId, Owed)>>,
    kept_bytes: usize,
    value_bytes: usize,
    /// Counts the releases.
    round: u64,
    /// Whether the last release has left something.
    pub is_late: bool,
}

/// One release's updates.
struct Outgoing<'a> {
    updates: &'a mut Vec<TickFrames>,
    frames: TickFrames,
    stamp: Stamp,
    grid: Option<Grid>,
    room: usize,
    /// A client applies an update's changes before its messages, and its additions before its removals.
    has_structure: bool,
    has_messages: bool,
}

impl Owed {
    fn size(&self) -> usize {
        MEMORY_BYTES + self.heading.name().len() + self.value.heap_size()
    }
}

impl Backlog {
    pub fn is_empty(&self) -> bool {
        self.steps.is_empty() && self.latest.is_empty() && self.fixed.is_empty()
    }

    pub fn is_busy(&self) -> bool {
        self.kept_bytes > BUSY_BYTES
    }

    pub fn has_overflowed(&self) -> bool {
        self.kept_bytes > MAX_KEPT_BYTES || self.value_bytes > MAX_VALUE_BYTES
    }

    pub fn push_structure(&mut self, parts: Vec<Part>) {
        self.kept_bytes += parts.iter().map(size_of_part).sum::<usize>();
        self.steps.push_back(Step::Structure(parts));
    }

    pub fn push_message(&mut self, part: Part) {
        self.kept_bytes += size_of_part(&part);
        self.steps.push_back(Step::Message(part));
        self.after_message = self.next_step();
    }

    /// Call it after the structure of the same delta has been pushed.
    pub fn owe(&mut self, id: InstanceId, heading: Heading<'static>, value: Value) {
        let mut new = Owed { heading, value, since: self.next_step(), round: self.round };
        let owed = self.latest.entry(id).or_default();
        let old =
            owed.iter().position(|it| it.heading == new.heading).map(|at| owed.swap_remove(at));
        if let Some(old) = old {
            self.value_bytes -= old.size();
            let mut references = Vec::new();
            new.value.references(&mut references);
            // A reference may be to something that a later step adds, so it cannot take an older place.
            if references.is_empty() {
                (new.since, new.round) = (old.since, old.round);
            } else if old.since < self.after_message {
                self.fix(id, old);
            }
        }
        self.value_bytes += new.size();
        self.latest.entry(id).or_default().push(new);
    }

    /// Call it before the structure that takes the instance away is pushed. Its values go ahead of that.
    pub fn lose(&mut self, id: InstanceId) {
        for owed in self.latest.remove(&id).unwrap_or_default() {
            self.value_bytes -= owed.size();
            if owed.since < self.after_message {
                self.fix(id, owed);
            }
        }
    }

    /// Adds about `room` bytes of updates, and gives how much room is left. Of the values that could go,
    /// those with the least `distance` do, though one that has waited counts as nearer.
    pub fn release(
        &mut self,
        room: usize,
        (stamp, grid): (Stamp, Option<Grid>),
        distance: impl Fn(InstanceId) -> f32,
        updates: &mut Vec<TickFrames>,
    ) -> usize {
        let frames = TickFrames::new(stamp);
        let mut out = Outgoing {
            updates,
            frames,
            stamp,
            grid,
            room,
            has_structure: false,
            has_messages: false,
        };
        // No value is due before this step. It is looked for again once that has come.
        let mut due = 0;
        while out.room > 0 {
            if let Some(fixed) = self.fixed.first_entry().filter(|it| *it.key() <= self.first) {
                let values = fixed.remove();
                self.kept_bytes -= values.iter().map(|(_, it)| it.size()).sum::<usize>();
                out.values(values);
            } else if due <= self.first && !matches!(self.steps.front(), Some(Step::Structure(_))) {
                out.values(self.take_nearest(out.room, &distance));
                due = self.latest.values().flatten().map(|it| it.since).min().unwrap_or(u64::MAX);
            } else if let Some(step) = self.steps.pop_front() {
                self.first += 1;
                self.kept_bytes -= out.step(step);
            } else {
                break;
            }
        }
        out.seal();
        (self.round, self.is_late) = (self.round + 1, !self.is_empty());
        out.room
    }

    fn next_step(&self) -> u64 {
        self.first + self.steps.len() as u64
    }

    fn fix(&mut self, id: InstanceId, owed: Owed) {
        self.kept_bytes += owed.size();
        self.fixed.entry(owed.since).or_default().push((id, owed));
    }

    /// An instance's values go together, so that its position and its rotation agree.
    fn take_nearest(
        &mut self,
        room: usize,
        distance: impl Fn(InstanceId) -> f32,
    ) -> Vec<(InstanceId, Owed)> {
        let rank = |(&id, owed): (&InstanceId, &Vec<Owed>)| {
            let oldest =
                owed.iter().filter(|it| it.since <= self.first).map(|it| it.round).min()?;
            Some((distance(id) / (1 + self.round - oldest) as f32, id))
        };
        let mut ranked = Vec::from_iter(self.latest.iter().filter_map(rank));
        let order =
            |a: &(f32, InstanceId), b: &(f32, InstanceId)| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1));
        let most = room / WIRE_BYTES + 1;
        if ranked.len() > most {
            ranked.select_nth_unstable_by(most, order);
            ranked.truncate(most);
        }
        ranked.sort_unstable_by(order);
        let (mut taken, mut bytes) = (Vec::new(), 0);
        for (_, id) in ranked {
            let mut rest = self.latest.remove(&id).unwrap_or_default();
            for owed in rest.extract_if(.., |it| it.since <= self.first) {
                self.value_bytes -= owed.size();
                bytes += WIRE_BYTES + owed.value.heap_size();
                taken.push((id, owed));
            }
            self.latest.extend((!rest.is_empty()).then_some((id, rest)));
            if bytes >= room {
                break;
            }
        }
        taken
    }
}

impl Outgoing<'_> {
    /// Gives how many bytes the step was keeping.
    fn step(&mut self, step: Step) -> usize {
        let parts = match step {
            Step::Structure(parts) => {
                (self.has_structure || self.has_messages).then(|| self.seal());
                self.has_structure = true;
                parts
            }
            Step::Message(part) => {
                self.has_messages = true;
                vec![part]
            }
        };
        let kept = parts.iter().map(size_of_part).sum();
        parts.into_iter().for_each(|part| self.push(part));
        kept
    }

    fn values(&mut self, mut values: Vec<(InstanceId, Owed)>) {
        (self.has_messages && !values.is_empty()).then(|| self.seal());
        values.sort_by_key(|(id, _)| *id);
        let (mut packer, to) = (Packer::new(self.grid), &Audience::EVERYONE);
        for owed in values.chunk_by(|a, b| a.0 == b.0) {
            let mut pose = Move::default();
            for (id, Owed { heading, value, .. }) in owed {
                match (heading, value) {
                    (Heading::Property("position"), Value::Vec3(it)) => pose.position = Some(*it),
                    (Heading::Property("rotation"), Value::Quat(it)) => pose.rotation = Some(*it),
                    _ => packer.value(to, *id, heading, value),
                }
            }
            packer.pose(to, owed[0].0, pose);
        }
        packer.finish().into_iter().for_each(|parcel| self.push(Part::reliable(parcel.bytes)));
    }

    fn push(&mut self, part: Part) {
        self.room = self.room.saturating_sub(part.bytes.len());
        self.frames.push(part);
    }

    fn seal(&mut self) {
        let frames = std::mem::replace(&mut self.frames, TickFrames::new(self.stamp));
        self.updates.extend((!frames.is_empty()).then_some(frames));
        (self.has_structure, self.has_messages) = (false, false);
    }
}

fn size_of_part(part: &Part) -> usize {
    size_of::<Part>() + part.bytes.len()
}
