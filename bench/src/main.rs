//! Runs each workload on Outrigger and on its peers, and prints a table. `bench/run` starts it.

mod clients;
mod cost;
mod fleet;
mod peers;
mod saves;
mod scale;
mod tenfold;
mod topics;

use std::time::Duration;

use anyhow::Result;
use clap::{Parser, ValueEnum};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Workload {
    Replication,
    Calls,
    Broadcast,
    Idle,
    Topics,
    Outage,
    Crowd,
    World,
    Servers,
    Joins,
    Saves,
    Tenfold,
    Soak,
}

#[derive(Parser)]
struct Options {
    /// The workloads to run [default: all]
    workloads: Vec<Workload>,
    /// Measure once and briefly, for tuning
    #[arg(long)]
    quick: bool,
}

/// How each figure is taken.
#[derive(Clone, Copy)]
pub struct Method {
    pub warm_up: Duration,
    pub window: Duration,
    pub rounds: usize,
}

impl Method {
    /// Measures each contender in turn, round after round so that drift hits all alike, and gives
    /// the median of each of their figures.
    pub async fn medians<C, const N: usize, const M: usize>(
        self,
        contenders: [C; N],
        measure: impl AsyncFn(&C) -> Result<[f64; M]>,
    ) -> Result<[[f64; M]; N]> {
        let mut all = [const { Vec::new() }; N];
        for _ in 0..self.rounds {
            for (contender, figures) in contenders.iter().zip(&mut all) {
                figures.push(measure(contender).await?);
            }
        }
        Ok(all.map(|mut figures| {
            std::array::from_fn(|index| {
                figures.sort_by(|a, b| a[index].total_cmp(&b[index]));
                figures[figures.len() / 2][index]
            })
        }))
    }
}

/// Prints one line of the table. A target is the most that the ratio may be.
pub fn compare(
    what: &str,
    unit: &str,
    ours: f64,
    (other, theirs): (&str, f64),
    target: Option<f64>,
) {
    let verdict = target
        .map_or(String::new(), |most| format!("≤ {most}× {}", verdict(ours <= most * theirs)));
    println!(
        "| {what} | {ours:.2} {unit} | {other} {theirs:.2} {unit} | {:.2}× | {verdict} |",
        ours / theirs
    );
}

pub fn state(what: &str, ours: &str, target: &str, is_met: bool) {
    println!("| {what} | {ours} | | | {target} {} |", verdict(is_met));
}

fn verdict(is_met: bool) -> &'static str {
    if is_met { "met" } else { "MISSED" }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let options = Options::parse();
    rlimit::increase_nofile_limit(u64::MAX)?;
    let (warm_up, window, rounds) = if options.quick { (1, 3, 1) } else { (4, 10, 3) };
    let method = Method {
        warm_up: Duration::from_secs(warm_up),
        window: Duration::from_secs(window),
        rounds,
    };
    println!("| Workload | Outrigger | Against | Ratio | Target |\n|---|---|---|---|---|");
    let is_chosen =
        |workload: &&Workload| options.workloads.is_empty() || options.workloads.contains(workload);
    for workload in Workload::value_variants().iter().filter(is_chosen) {
        match workload {
            Workload::Replication => peers::replication(method).await,
            Workload::Calls => peers::calls(method).await,
            Workload::Broadcast => peers::broadcast(method).await,
            Workload::Idle => peers::idle(method).await,
            Workload::Topics => topics::steady(method).await,
            Workload::Outage => topics::outage().await,
            Workload::Crowd => scale::crowd(method).await,
            Workload::World => scale::world(method).await,
            Workload::Servers => scale::servers(method).await,
            Workload::Joins => scale::joins(method).await,
            Workload::Saves => saves::all(method).await,
            Workload::Tenfold => tenfold::all(method).await,
            Workload::Soak => scale::soak(method).await,
        }?;
    }
    Ok(())
}
