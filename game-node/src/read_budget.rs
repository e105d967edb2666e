//! What one client may hand its server between two ticks. Past that, its socket is left unread.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::{Context, Poll};

use futures_util::task::AtomicWaker;

const TICK_BUDGET: usize = 512 << 10;
/// Each frame and each message costs something beyond its bytes.
const FRAME_COST: usize = 1024;
const MESSAGE_COST: usize = 128;

#[derive(Default)]
pub struct ReadBudget {
    spent: AtomicUsize,
    reader: AtomicWaker,
}

/// Part of a budget, which comes back when the server's thread drops it.
pub struct ReadCharge {
    cost: usize,
    budget: Arc<ReadBudget>,
}

impl ReadBudget {
    /// Is ready while another frame may be read.
    pub fn poll_room(&self, cx: &Context) -> Poll<()> {
        self.reader.register(cx.waker());
        if self.spent.load(Ordering::Acquire) < TICK_BUDGET {
            Poll::Ready(())
        } else {
            Poll::Pending
        }
    }

    pub fn charge(self: &Arc<Self>, frame_bytes: usize, messages: usize) -> ReadCharge {
        let cost = FRAME_COST + frame_bytes + MESSAGE_COST * messages;
        self.spent.fetch_add(cost, Ordering::AcqRel);
        ReadCharge { cost, budget: self.clone() }
    }
}

impl Drop for ReadCharge {
    fn drop(&mut self) {
        if self.budget.spent.fetch_sub(self.cost, Ordering::AcqRel) >= TICK_BUDGET {
            self.budget.reader.wake();
        }
    }
}
