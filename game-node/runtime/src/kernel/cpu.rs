//! How long a thread has run, not counting the time for which it waited for a core.

use std::cell::Cell;
use std::time::{Duration, Instant};

/// A reading is a system call, which a small handler should not have to pay for.
const GRAIN: Duration = Duration::from_micros(100);

thread_local!(static LAST: Cell<Option<(Instant, Duration)>> = const { Cell::new(None) });

/// The calling thread's CPU time, to within 100 µs.
pub fn thread_cpu_time() -> Duration {
    let now = Instant::now();
    let recent = LAST.get().filter(|(read_at, _)| now - *read_at < GRAIN);
    let reading = recent.unwrap_or_else(|| (now, cpu_time::ThreadTime::now().as_duration()));
    LAST.set(Some(reading));
    reading.1
}
