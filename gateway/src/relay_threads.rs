//! The threads that relay. Each has a runtime of its own, which watches its trunks and their players' sockets.
//!
//! On the shared runtime, a frame would often be noticed by one thread and carried by another.

use std::collections::VecDeque;
use std::io;
use std::num::NonZero;

use parking_lot::Mutex;
use tokio::runtime::{Builder, Handle};
use tokio_util::sync::CancellationToken;

pub struct RelayThreads {
    stop: CancellationToken,
    runtimes: Mutex<VecDeque<Handle>>,
}

impl RelayThreads {
    /// Whatever they run is dropped at `stop`.
    pub fn new(stop: CancellationToken) -> Self {
        Self { stop, runtimes: Mutex::default() }
    }

    /// Starts a thread until there is one for each core, and then gives each in turn.
    pub fn next(&self) -> io::Result<Handle> {
        let mut runtimes = self.runtimes.lock();
        let has_all =
            runtimes.len() >= std::thread::available_parallelism().map_or(1, NonZero::get);
        let next = runtimes.pop_front_if(|_| has_all).map_or_else(|| self.start(), Ok)?;
        runtimes.push_back(next.clone());
        Ok(next)
    }

    fn start(&self) -> io::Result<Handle> {
        let (sender, started) = std::sync::mpsc::channel();
        let stopped = self.stop.clone().cancelled_owned();
        std::thread::Builder::new().name("relay".to_owned()).spawn(move || {
            // A busy trunk's task never sleeps, and must still hear its sockets.
            match Builder::new_current_thread().enable_all().event_interval(2).build() {
                Ok(runtime) => {
                    let _ = sender.send(Ok(runtime.handle().clone()));
                    runtime.block_on(stopped);
                }
                Err(error) => drop(sender.send(Err(error))),
            }
        })?;
        started.recv().map_err(io::Error::other)?
    }
}
