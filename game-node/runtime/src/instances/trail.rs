//! Guesses which instances the scripts will use next, from the order in which they did in the last tick.
//!
//! In a large world the parts that move lie far apart in memory, and a loop over them spends its time waiting
//! for each in turn. Fetching a batch ahead of it lets those waits overlap. A wrong guess costs only time.

use outrigger_tree::InstanceId;

use crate::kernel::shortcut::Address;

const BATCH: usize = 16;
/// That is 2 MiB.
const MOST_STEPS: usize = 1 << 16;

#[derive(Clone, Copy)]
pub struct Step {
    pub object: Address,
    pub id: InstanceId,
    /// Where its node and its value lay. These are only ever hints to the processor.
    pub node: Address,
    pub value: Address,
}

#[derive(Default)]
pub struct Trail {
    tick: u64,
    /// The first `taken` are this tick's, and the rest are from before.
    steps: Vec<Step>,
    taken: usize,
}

impl Trail {
    /// What the next step was last time.
    #[inline]
    pub fn expected(&self) -> Option<Step> {
        self.steps.get(self.taken).copied()
    }

    /// Gives a step that is some way off, whose memory is worth asking for now.
    #[inline(always)]
    pub fn follow(&mut self, tick: u64, step: Step) -> Option<&Step> {
        if self.tick != tick {
            self.steps.truncate(self.taken);
            (self.tick, self.taken) = (tick, 0);
        }
        match self.steps.get_mut(self.taken) {
            Some(old) => *old = step,
            None if self.taken < MOST_STEPS => self.steps.push(step),
            None => return None,
        }
        self.taken += 1;
        self.steps.get(self.taken + BATCH + BATCH / 2)
    }

    /// The steps that are next, once in each batch of them. Otherwise it is empty.
    #[inline]
    pub fn next_batch(&self) -> &[Step] {
        let next = self.steps.get(self.taken..).filter(|_| self.taken.is_multiple_of(BATCH));
        next.map_or(&[], |rest| &rest[..rest.len().min(BATCH)])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_loop_that_repeats_has_each_later_step_fetched_once_before_it_is_taken() {
        let (mut trail, mut fetched) = (Trail::default(), Vec::new());
        for (tick, number) in [1, 2].into_iter().flat_map(|tick| (0..200).map(move |it| (tick, it)))
        {
            let (id, nowhere) = (InstanceId(number), std::ptr::null());
            let ahead =
                trail.follow(tick, Step { object: nowhere, id, node: nowhere, value: nowhere });
            assert!(ahead.iter().all(|it| tick == 2 && it.id.0 > number));
            fetched.extend(ahead.map(|it| it.id.0));
        }
        assert_eq!(fetched, Vec::from_iter(25..200));
    }
}
