//! What server-side processes cost. The figures come from Linux's `/proc`.

use std::fs::{read_dir, read_to_string};

use anyhow::{Context, Result};
use outrigger_harness::Process;

/// No server here ends a thread while it is measured.
pub fn cpu_seconds<'a>(processes: impl IntoIterator<Item = &'a Process>) -> Result<f64> {
    processes.into_iter().map(|process| threads_cpu_seconds(process, |_| true)).sum()
}

/// Of the threads whose names match. It is to the nanosecond, where `stat` has only hundredths of a second.
pub fn threads_cpu_seconds(process: &Process, matches: impl Fn(&str) -> bool) -> Result<f64> {
    let threads = read_dir(format!("/proc/{}/task", process.child.id()))?.flatten();
    let chosen = threads
        .map(|thread| thread.path())
        .filter(|it| read_to_string(it.join("comm")).is_ok_and(|name| matches(name.trim_end())));
    let stats = chosen.flat_map(|thread| read_to_string(thread.join("schedstat")));
    let nanoseconds = stats.filter_map(|stat| stat.split(' ').next()?.parse::<f64>().ok());
    Ok(nanoseconds.reduce(|a, b| a + b).context("the kernel gives no schedstat")? / 1e9)
}

/// A page that several of them share, as they do the program's, counts once.
pub fn resident_bytes<'a>(processes: impl IntoIterator<Item = &'a Process>) -> Result<f64> {
    let of = |process: &Process| {
        let rollup = read_to_string(format!("/proc/{}/smaps_rollup", process.child.id()))?;
        let field = rollup
            .lines()
            .find_map(|line| line.strip_prefix("Pss:"))
            .context("the process ended")?;
        Ok(field.trim_end_matches("kB").trim().parse::<f64>()? * 1024.0)
    };
    processes.into_iter().map(of).sum()
}
