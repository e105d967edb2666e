//! A test's figures in words, for a terminal and for the page.

use std::fmt;

use crate::checks::Verdict;
use crate::costs::FaultCost;
use crate::summary::{Sample, Summary};
use crate::times::Percentiles;

/// Above this share of the machine, the figures say more about the generator than about the fleet.
const BUSY_GENERATOR: f64 = 0.6;

pub const COST_HEADINGS: [&str; 10] = [
    "fault",
    "at",
    "victim",
    "dropped",
    "resumed",
    "moved",
    "out p50",
    "out max",
    "longest stall",
    "topics late",
];

impl FaultCost {
    pub(crate) fn cells(&self) -> [String; 10] {
        let out = self.out_ms.measured();
        [
            self.fault.clone(),
            format!("{:.1} s", self.second),
            self.victim.clone(),
            self.dropped.to_string(),
            self.resumed.to_string(),
            self.moved.to_string(),
            milliseconds(out.map(|it| it.p50), 0),
            milliseconds(out.map(|it| it.max), 0),
            milliseconds(self.stall_ms, 0),
            milliseconds(self.topic_delay_ms.map(f64::from), 0),
        ]
    }
}

impl Summary {
    pub fn outcome(&self) -> &'static str {
        match self {
            Self { ended_early: true, .. } => "ended early",
            Self { passed: true, .. } => "passed",
            _ => "failed",
        }
    }

    /// Each kind of time that was measured.
    pub(crate) fn times(&self) -> Vec<(String, Percentiles)> {
        let ticks = self.tick_ms.iter().map(|(node, times)| (format!("tick on {node}"), times));
        let own =
            [("join".to_owned(), &self.join_ms), ("round trip".to_owned(), &self.round_trip_ms)];
        own.into_iter()
            .chain(ticks)
            .filter_map(|(what, times)| Some((what, times.measured()?)))
            .collect()
    }

    /// Which test this was, each part with its label.
    pub(crate) fn identity(&self) -> Vec<(&'static str, String)> {
        let about = &self.about;
        let game = about.game.as_ref().map_or("not known".to_owned(), |name| {
            format!("{name}, version {}", about.game_version.as_deref().unwrap_or_default())
        });
        let mut parts = vec![
            ("date", humantime::format_rfc3339_seconds(about.date).to_string()),
            ("game", game),
            ("outrigger", about.outrigger_version.clone()),
            (
                "seed",
                Vec::from_iter(about.generators.iter().map(|it| it.seed.to_string())).join(", "),
            ),
        ];
        parts.extend(about.command.lines().map(|it| ("command", it.to_owned())));
        parts
    }

    /// The other figures, each with its label.
    pub(crate) fn facts(&self) -> Vec<(&'static str, String)> {
        if self.timeline.is_empty() {
            return Vec::new();
        }
        let rate = |bytes: u64| bytes as f64 / self.seconds / 1e3;
        let is_busy = self.own_cores > BUSY_GENERATOR * self.cores as f64;
        let caution = if is_busy { ": it may be measuring itself" } else { "" };
        let Self {
            bots,
            seconds,
            resumes,
            transfers,
            rejoins,
            server_script_errors,
            client_script_errors,
            ..
        } = self;
        let mut facts = vec![
            (
                "joins",
                format!(
                    "{} of {bots} bots, in a test of {seconds:.0} s",
                    self.join_ms.percentiles().count
                ),
            ),
            ("moves", format!("{resumes} resumed, {transfers} transferred, {rejoins} dropped")),
            (
                "traffic",
                format!(
                    "{:.1} kB/s down, {:.1} kB/s up",
                    rate(self.bytes_down),
                    rate(self.bytes_up)
                ),
            ),
            (
                "script errors",
                format!("{server_script_errors} on servers, {client_script_errors} on bots"),
            ),
            ("generator", format!("{:.2} of {} cores{caution}", self.own_cores, self.cores)),
        ];
        for (name, error) in [
            ("a server's error", &self.first_server_script_error),
            ("first bot error", &self.first_client_script_error),
        ] {
            facts.extend(error.iter().map(|it| (name, it.lines().take(1).collect())));
        }
        facts.extend(
            self.failures.iter().map(|(why, count)| ("failed", format!("{count} × {why}"))),
        );
        facts
    }

    /// The summary for a terminal. The lines hold text from the game and its servers.
    pub fn lines(&self) -> Vec<String> {
        let facts = self.identity().into_iter().chain(self.facts());
        let mut lines = Vec::from_iter(facts.map(|(label, fact)| format!("{label:<22}{fact}")));
        lines.extend([
            String::new(),
            format!(
                "{:<22}{:>9}{:>9}{:>9}{:>9}{:>9}",
                "milliseconds", "count", "p50", "p90", "p99", "max"
            ),
        ]);
        for (what, Percentiles { count, p50, p90, p99, max }) in self.times() {
            lines.push(format!("{what:<22}{count:>9}{p50:>9.1}{p90:>9.1}{p99:>9.1}{max:>9.1}"));
        }
        if !self.faults.is_empty() {
            let rows = [COST_HEADINGS.map(str::to_owned)]
                .into_iter()
                .chain(self.faults.iter().map(FaultCost::cells));
            lines.push(String::new());
            lines.extend(rows.map(|[fault, at, victim, dropped, resumed, moved, p50, max, stall, late]| {
                format!("{fault:<15}{at:>7}  {victim:<22}{dropped:>8}{resumed:>8}{moved:>6}{p50:>10}{max:>10}{stall:>14}{late:>12}")
            }));
        }
        lines.push(String::new());
        lines.extend(
            self.checks
                .iter()
                .map(|it| format!("{:<9}{} ({})", it.verdict.to_string(), it.name, it.detail)),
        );
        lines
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Passed => "passed",
            Self::Failed => "FAILED",
            Self::Skipped => "skipped",
        })
    }
}

impl fmt::Display for Sample {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { playing, own_cores, .. } = self;
        let [round_trip, tick] = [self.round_trip_p99, self.tick_p99].map(|it| milliseconds(it, 1));
        write!(
            out,
            "{playing} playing, p99 round trip {round_trip}, p99 tick {tick}, own CPU {own_cores:.2} cores"
        )
    }
}

fn milliseconds(time: Option<f64>, decimals: usize) -> String {
    time.map_or("-".to_owned(), |time| format!("{time:.decimals$} ms"))
}
