//! What server-side processes cost. The figures come from Linux's `/proc`.

use anyhow::{Context, Result};
use outrigger_harness::Process;

/// To the nanosecond, since `stat` counts only in hundredths of a second. No server here ends a thread
/// while it is measured.
pub fn cpu_seconds<'a>(processes: impl IntoIterator<Item = &'a Process>) -> Result<f64> {
    let of = |process: &Process| {
        let threads = std::fs::read_dir(format!("/proc/{}/task", process.child.id()))?.flatten();
        let stats =
            threads.flat_map(|thread| std::fs::read_to_string(thread.path().join("schedstat")));
        let nanoseconds = stats.filter_map(|stat| stat.split(' ').next()?.parse::<f64>().ok());
        Ok(nanoseconds.reduce(|a, b| a + b).context("the kernel gives no schedstat")? / 1e9)
    };
    processes.into_iter().map(of).sum()
}

pub fn resident_bytes<'a>(processes: impl IntoIterator<Item = &'a Process>) -> Result<f64> {
    let of = |process: &Process| {
        let status = std::fs::read_to_string(format!("/proc/{}/status", process.child.id()))?;
        let field = status
            .lines()
            .find_map(|line| line.strip_prefix("VmRSS:"))
            .context("the process ended")?;
        Ok(field.trim_end_matches("kB").trim().parse::<f64>()? * 1024.0)
    };
    processes.into_iter().map(of).sum()
}
