//! Marks ids in a sorted list, for less than a search or a hash map would take.

use outrigger_tree::InstanceId;

/// So few that they stay in the cache.
const SLOTS: usize = 1 << 14;

pub struct Marks {
    /// For the low bits of an id, the last place in the list that has them. The others are left from before.
    slots: Box<[u32; SLOTS]>,
    marked: Vec<bool>,
}

impl Marks {
    pub fn new() -> Self {
        Self { slots: Box::new([0; SLOTS]), marked: Vec::new() }
    }

    /// Turns to another list, with nothing marked.
    pub fn start(&mut self, list: &[InstanceId]) {
        (0..).zip(list).for_each(|(place, id)| self.slots[slot_of(*id)] = place);
        self.marked.clear();
        self.marked.resize(list.len(), false);
    }

    /// Gives whether the list has it.
    #[inline]
    pub fn mark(&mut self, list: &[InstanceId], id: InstanceId) -> bool {
        let guess = self.slots[slot_of(id)] as usize;
        let place = match list.get(guess) {
            Some(other) if *other == id => Some(guess),
            Some(other) if slot_of(*other) == slot_of(id) => list.binary_search(&id).ok(),
            _ => None,
        };
        place.inspect(|place| self.marked[*place] = true).is_some()
    }

    /// Takes out of the list what has not been marked.
    pub fn sweep(&self, list: &mut Vec<InstanceId>, mut take: impl FnMut(InstanceId)) {
        let mut marked = self.marked.iter();
        list.extract_if(.., |_| marked.next() == Some(&false)).for_each(&mut take);
    }
}

fn slot_of(id: InstanceId) -> usize {
    id.0 as usize % SLOTS
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_that_share_a_slot_and_those_of_an_earlier_list_are_told_apart() {
        let ids =
            |numbers: &[usize]| Vec::from_iter(numbers.iter().map(|it| InstanceId(*it as u64)));
        let (mut marks, mut list) = (Marks::new(), ids(&[5, 6, SLOTS + 5, 2 * SLOTS + 5]));
        marks.start(&ids(&[7, 8]));
        marks.start(&list);
        let asked = ids(&[5, 7, 8, 2 * SLOTS + 5, 3 * SLOTS + 5]);
        let found = Vec::from_iter(asked.into_iter().map(|id| marks.mark(&list, id)));
        assert_eq!(found, [true, false, false, true, false]);
        let mut swept = Vec::new();
        marks.sweep(&mut list, |id| swept.push(id));
        assert_eq!((list, swept), (ids(&[5, 2 * SLOTS + 5]), ids(&[6, SLOTS + 5])));
    }
}
