//! Runs each workload on Outrigger and on its peers, and prints a table. `bench/run` starts it.

mod boards;
mod clients;
mod cost;
mod directory;
mod fleet;
mod floors;
mod luau;
mod peers;
mod queues;
mod saves;
mod scale;
mod services;
mod streaming;
mod table;
mod tenfold;
mod topics;

use std::time::Duration;

use anyhow::Result;
use clap::{Parser, ValueEnum};

use table::{Figure, compare, state};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Workload {
    Replication,
    Calls,
    Broadcast,
    Idle,
    Topics,
    Ping,
    Luau,
    Outage,
    Directory,
    /// 10,000 light clients
    Throng,
    /// 2,000 bots that run Luau
    Crowd,
    World,
    Streaming,
    Servers,
    Joins,
    Saves,
    Services,
    Queues,
    Boards,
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
    /// Measures each contender in turn, round after round so that drift hits all alike.
    pub async fn figures<C, const N: usize, const M: usize>(
        self,
        contenders: [C; N],
        measure: impl AsyncFn(&C) -> Result<[f64; M]>,
    ) -> Result<[[Figure; M]; N]> {
        let mut all = [const { Vec::new() }; N];
        for _ in 0..self.rounds {
            for (contender, rounds) in contenders.iter().zip(&mut all) {
                rounds.push(measure(contender).await?);
            }
        }
        Ok(all.map(|rounds| {
            std::array::from_fn(|index| Figure(rounds.iter().map(|it| it[index]).collect()))
        }))
    }

    pub async fn medians<C, const N: usize, const M: usize>(
        self,
        contenders: [C; N],
        measure: impl AsyncFn(&C) -> Result<[f64; M]>,
    ) -> Result<[[f64; M]; N]> {
        Ok(self.figures(contenders, measure).await?.map(|figures| figures.map(|it| it.median())))
    }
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
            Workload::Ping => topics::ping(method).await,
            Workload::Luau => luau::all(method).await,
            Workload::Directory => directory::all(method).await,
            Workload::Throng => scale::throng(method).await,
            Workload::Outage => topics::outage().await,
            Workload::Crowd => scale::crowd(method).await,
            Workload::World => scale::world(method).await,
            Workload::Streaming => streaming::all(method).await,
            Workload::Servers => scale::servers(method).await,
            Workload::Joins => scale::joins(method).await,
            Workload::Saves => saves::all(method).await,
            Workload::Services => services::all(method).await,
            Workload::Queues => queues::all(method).await,
            Workload::Boards => boards::all(method).await,
            Workload::Tenfold => tenfold::all(method).await,
            Workload::Soak => scale::soak(method).await,
        }?;
    }
    Ok(())
}
