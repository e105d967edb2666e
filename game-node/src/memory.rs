//! Whether the process has the memory for another server.

use std::time::{Duration, Instant};

use sysinfo::{MemoryRefreshKind, Pid, ProcessRefreshKind, ProcessesToUpdate, System};

/// A reading takes several files, which a rush of joins should not wait for each time.
const READING_LIFE: Duration = Duration::from_millis(100);

pub struct Memory {
    /// What the operator has allowed the process, in bytes.
    allowance: Option<u64>,
    /// `None` where the platform does not tell.
    system: Option<System>,
    bounds: Vec<(u64, u64)>,
    read_at: Option<Instant>,
}

impl Memory {
    pub fn new(allowance: Option<u64>) -> Self {
        Self { allowance, system: System::new().ok(), bounds: Vec::new(), read_at: None }
    }

    /// Whether, after `promised` more bytes have been taken, a server could still grow to its limit.
    /// Where that is most of the memory, half has to be free.
    ///
    /// Setting every server's whole limit aside would leave room for very few, and most stay small.
    pub fn has_room(&mut self, server_limit: usize, promised: usize) -> bool {
        let needed = (server_limit + server_limit * 3 / 10) as u64;
        if self.read_at.is_none_or(|at| at.elapsed() > READING_LIFE) {
            self.bounds =
                self.system.iter_mut().flat_map(|it| bounds(it, self.allowance)).collect();
            self.read_at = Some(Instant::now());
        }
        self.bounds.iter().all(|&(total, free)| free >= needed.min(total / 2) + promised as u64)
    }
}

/// The total and the free bytes of the machine, of the container and of the allowance.
fn bounds(system: &mut System, allowance: Option<u64>) -> impl Iterator<Item = (u64, u64)> + use<> {
    let own = Pid::from_u32(std::process::id());
    system.refresh_memory_specifics(MemoryRefreshKind::nothing().with_ram());
    let only_memory = ProcessRefreshKind::nothing().without_tasks().with_memory();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[own]), false, only_memory);
    let (total, process) = (system.total_memory(), system.process(own));
    // A container's cached files are given back when there is need, so they count as free.
    let container = process.and_then(|it| it.cgroup_limits()).map(|it| (it.total_memory, it.rss));
    let allowed = allowance.zip(process.map(|it| it.memory()));
    let limits = container.into_iter().chain(allowed);
    (limits.map(|(total, used)| (total, total.saturating_sub(used))))
        .chain([(total, system.available_memory())])
}
