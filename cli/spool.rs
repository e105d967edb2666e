//! Lines on their way to a stream that may be slow, or that nobody reads. Writing one never waits.

use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

pub const DROPPED: &str = "outrigger_log_lines_dropped_total";

/// With this much waiting, new lines are dropped.
const MAX_BYTES: usize = 8 << 20;
/// How much is written at a time, so that a slow reader is seen to make progress.
const CHUNK_BYTES: usize = 16 << 10;
/// How long the process waits, as it exits, for a stream that takes nothing.
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct Spool(Arc<(Mutex<Waiting>, Condvar)>);

#[derive(Default)]
struct Waiting {
    bytes: Vec<u8>,
    is_writing: bool,
    dropped: u64,
}

impl Spool {
    /// `name` is the stream's, for the warning.
    pub fn start(name: &'static str, mut stream: impl Write + Send + 'static) -> Self {
        let spool = Self(Arc::default());
        let shared = spool.0.clone();
        std::thread::spawn(move || {
            let (waiting, changed) = &*shared;
            loop {
                let mut guard = waiting.lock();
                guard.is_writing = false;
                changed.notify_all();
                changed.wait_while(&mut guard, |it| it.bytes.is_empty());
                let next = Waiting { is_writing: true, ..Waiting::default() };
                let Waiting { bytes, dropped, .. } = std::mem::replace(&mut *guard, next);
                drop(guard);
                for chunk in bytes.chunks(CHUNK_BYTES) {
                    let _ = stream.write_all(chunk);
                    changed.notify_all();
                }
                if dropped > 0 {
                    tracing::warn!("{dropped} lines were dropped, as {name} was not read in time");
                }
            }
        });
        spool
    }

    /// Waits until everything has been written, or the stream stops taking it.
    pub fn drain(&self) {
        let (waiting, changed) = &*self.0;
        let mut waiting = waiting.lock();
        while (waiting.is_writing || !waiting.bytes.is_empty())
            && !changed.wait_for(&mut waiting, PATIENCE).timed_out()
        {}
    }
}

/// Each write is kept or dropped whole.
impl Write for Spool {
    fn write(&mut self, line: &[u8]) -> std::io::Result<usize> {
        let mut waiting = self.0.0.lock();
        if waiting.bytes.len() < MAX_BYTES {
            waiting.bytes.extend_from_slice(line);
            self.0.1.notify_all();
        } else {
            waiting.dropped += 1;
            metrics::counter!(DROPPED).increment(1);
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}
