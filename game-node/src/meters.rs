//! A node's metrics. No label holds a topic or other text from a script or a player.

use std::sync::LazyLock;

use metrics::{Counter, Gauge, Histogram, counter, gauge, histogram};
use outrigger_node_core::HostFigures;
use outrigger_proto::goodbye::Reason;
use outrigger_runtime::DropReason;

pub struct Meters {
    pub servers: Gauge,
    pub players: Gauge,
    pub resumes: Counter,
    pub script_errors: Counter,
    pub failed_starts: Counter,
    pub sick_closes: Counter,
    pub bytes_received: Counter,
    pub bytes_sent: Counter,
    pub frames_sent: Counter,
}

pub static METERS: LazyLock<Meters> = LazyLock::new(|| Meters {
    servers: gauge!("outrigger_servers"),
    players: gauge!("outrigger_players"),
    resumes: counter!("outrigger_resumes_total"),
    script_errors: counter!("outrigger_script_errors_total"),
    failed_starts: counter!("outrigger_failed_starts_total"),
    sick_closes: counter!("outrigger_sick_servers_closed_total"),
    bytes_received: counter!("outrigger_received_bytes_total"),
    bytes_sent: counter!("outrigger_sent_bytes_total"),
    frames_sent: counter!("outrigger_sent_frames_total"),
});

/// Starts each series with a label at 0, so that an alert sees its first increase.
pub fn start() {
    DropReason::ALL.into_iter().for_each(|reason| drops(reason).increment(0));
    (1..)
        .map_while(|number| Reason::try_from(number).ok())
        .for_each(|reason| goodbyes(reason).increment(0));
}

pub fn tick_seconds(place: &str) -> Histogram {
    histogram!("outrigger_tick_seconds", "place" => place.to_owned())
}

pub fn count_dropped(reason: DropReason, messages: u64) {
    if messages > 0 {
        drops(reason).increment(messages);
    }
}

fn drops(reason: DropReason) -> Counter {
    counter!("outrigger_messages_dropped_total", "reason" => reason.label())
}

pub fn goodbyes(reason: Reason) -> Counter {
    let reason = reason.as_str_name().trim_start_matches("REASON_").to_lowercase();
    counter!("outrigger_goodbyes_total", "reason" => reason)
}

/// One node's share of its version's figures.
pub struct VersionMeters {
    /// What it has added to them.
    version: String,
    players: u32,
    errors: u64,
}

impl VersionMeters {
    pub fn new(version: String) -> Self {
        let mut meters = Self { version: version.clone(), players: 0, errors: 0 };
        meters.record(version, 0, 0);
        meters
    }

    /// `errors` counts from the node's start. The version changes only in a reload.
    pub fn record(&mut self, version: String, players: u32, errors: u64) {
        let gauge =
            |version: &str| gauge!("outrigger_version_players", "version" => version.to_owned());
        if version == self.version {
            gauge(&version).increment(f64::from(players) - f64::from(self.players));
        } else {
            gauge(&self.version).decrement(self.players);
            gauge(&version).increment(players);
        }
        counter!("outrigger_version_script_errors_total", "version" => version.clone())
            .increment(errors - self.errors);
        *self = Self { version, players, errors };
    }
}

/// One host's share of the process's figures.
pub struct ServiceMeters {
    /// Each with what this host has added to it.
    gauges: [(Gauge, f64); 4],
    commits: Counter,
}

impl ServiceMeters {
    pub fn new() -> Self {
        ["changed", "read", "failed", "busy"]
            .into_iter()
            .for_each(|it| service_calls(it).increment(0));
        let gauge = |name| (gauge!(format!("outrigger_service_{name}")), 0.0);
        let gauges = ["partitions", "keys", "calls_waiting", "memory_bytes"].map(gauge);
        Self { gauges, commits: counter!("outrigger_service_commits_total") }
    }

    pub fn record(
        &mut self,
        HostFigures { partitions, keys, calls, memory, outcomes, commits }: HostFigures,
    ) {
        for ((gauge, added), now) in self.gauges.iter_mut().zip([partitions, keys, calls, memory]) {
            gauge.increment(now as f64 - std::mem::replace(added, now as f64));
        }
        outcomes.into_iter().for_each(|(outcome, count)| service_calls(outcome).increment(count));
        self.commits.increment(commits);
    }
}

fn service_calls(outcome: &'static str) -> Counter {
    counter!("outrigger_service_calls_total", "outcome" => outcome)
}
