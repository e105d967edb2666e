//! Tells one task which of its many links have been woken, so that it need not poll them all.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Wake, Waker};

use parking_lot::Mutex;

#[derive(Default)]
pub struct Wakes(Arc<Mutex<Queue>>);

#[derive(Default)]
struct Queue {
    woken: Vec<Arc<Member>>,
    /// It is `None` while the task is at work, so that what it does to its own links does not wake it.
    task: Option<Waker>,
}

struct Member {
    id: u64,
    is_queued: AtomicBool,
    queue: std::sync::Weak<Mutex<Queue>>,
}

impl Wakes {
    /// A waker that puts `id` in the queue.
    pub fn waker(&self, id: u64) -> Waker {
        Arc::new(Member { id, is_queued: false.into(), queue: Arc::downgrade(&self.0) }).into()
    }

    /// Begins the task's turn.
    pub fn begin(&self) {
        self.0.lock().task = None;
    }

    /// The ids that have been woken, each once.
    pub fn take(&self) -> impl Iterator<Item = u64> + use<> {
        std::mem::take(&mut self.0.lock().woken).into_iter().map(|member| {
            member.is_queued.swap(false, Ordering::AcqRel);
            member.id
        })
    }

    /// Ends the task's turn. It gets another once any id has been woken.
    pub fn rest(&self, cx: &Context) {
        let mut queue = self.0.lock();
        if queue.woken.is_empty() {
            queue.task = Some(cx.waker().clone());
        } else {
            cx.waker().wake_by_ref();
        }
    }
}

impl Wake for Member {
    fn wake(self: Arc<Self>) {
        if !self.is_queued.swap(true, Ordering::AcqRel)
            && let Some(queue) = self.queue.upgrade()
        {
            let mut queue = queue.lock();
            queue.woken.push(self);
            let task = queue.task.take();
            drop(queue);
            task.into_iter().for_each(Waker::wake);
        }
    }
}
