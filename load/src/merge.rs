//! Makes one test of several generators' results.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use crate::checks::Check;
use crate::limits::Limits;
use crate::summary::{About, Sample, Summary};

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum MergeError {
    #[error("{0} and {1} hold the same run")]
    Repeated(String, String),
    #[error("{0} had ended before {1} began, by their machines' clocks, so they are not one test")]
    Apart(String, String),
    #[error("{0} has no figures, as its test did not start")]
    Unstarted(String),
}

/// Takes at least one result, each with its file's name. The whole is held to `limits`, and to each part's.
pub fn merge(mut parts: Vec<(String, Summary)>, limits: Limits) -> Result<Summary, MergeError> {
    parts.sort_by_key(|(_, part)| part.about.date);
    for (index, (name, part)) in parts.iter().enumerate() {
        if part.timeline.is_empty() {
            return Err(MergeError::Unstarted(name.clone()));
        }
        for (earlier_name, earlier) in &parts[..index] {
            if earlier.about.generators.iter().any(|it| part.about.generators.contains(it)) {
                return Err(MergeError::Repeated(earlier_name.clone(), name.clone()));
            } else if since(earlier.about.date, part) > earlier.seconds {
                return Err(MergeError::Apart(earlier_name.clone(), name.clone()));
            }
        }
    }
    let mut whole = Summary::with_checks(about(&parts), checks(&parts));
    whole.timeline = timeline(whole.about.date, &parts);
    let limits = parts.iter().map(|(_, part)| part.limits).fold(limits, Limits::stricter);
    parts.into_iter().for_each(|(_, part)| whole.absorb(part));
    Ok(whole.judged_by(limits))
}

impl Summary {
    /// Generators that watch the same fleet see the same ticks and errors, so those are not added up.
    fn absorb(&mut self, part: Self) {
        let offset = since(self.about.date, &part);
        self.ended_early |= part.ended_early;
        self.bots += part.bots;
        self.seconds = self.seconds.max(offset + part.seconds);
        self.join_ms.add(&part.join_ms);
        self.round_trip_ms.add(&part.round_trip_ms);
        for (node, times) in part.tick_ms {
            let known = self.tick_ms.entry(node).or_default();
            if times.percentiles().count > known.percentiles().count {
                *known = times;
            }
        }
        self.resumes += part.resumes;
        self.transfers += part.transfers;
        self.rejoins += part.rejoins;
        part.failures
            .into_iter()
            .for_each(|(why, count)| *self.failures.entry(why).or_default() += count);
        self.client_script_errors += part.client_script_errors;
        self.first_client_script_error =
            self.first_client_script_error.take().or(part.first_client_script_error);
        self.server_script_errors = self.server_script_errors.max(part.server_script_errors);
        self.first_server_script_error =
            self.first_server_script_error.take().or(part.first_server_script_error);
        self.bytes_down += part.bytes_down;
        self.bytes_up += part.bytes_up;
        if part.own_cores * self.cores as f64 >= self.own_cores * part.cores as f64 {
            (self.own_cores, self.cores) = (part.own_cores, part.cores);
        }
        for mut cost in part.faults {
            cost.second += offset;
            self.faults.push(cost);
        }
    }
}

fn since(start: SystemTime, part: &Summary) -> f64 {
    part.about.date.duration_since(start).unwrap_or(Duration::ZERO).as_secs_f64()
}

fn about(parts: &[(String, Summary)]) -> About {
    let all = || parts.iter().map(|(_, part)| &part.about);
    let distinct = |read: fn(&About) -> Option<&String>| {
        let values =
            std::collections::BTreeSet::from_iter(all().filter_map(read).map(String::as_str));
        (!values.is_empty()).then(|| Vec::from_iter(values).join(" and "))
    };
    About {
        game: distinct(|it| it.game.as_ref()),
        game_version: distinct(|it| it.game_version.as_ref()),
        command: Vec::from_iter(all().map(|it| it.command.as_str())).join("\n"),
        generators: all().flat_map(|it| it.generators.clone()).collect(),
        ..parts[0].1.about.clone()
    }
}

/// A check fails if it has failed for any generator.
fn checks(parts: &[(String, Summary)]) -> Vec<Check> {
    let mut checks = Vec::<Check>::new();
    for (file, check) in
        parts.iter().flat_map(|(file, part)| part.checks.iter().map(move |it| (file, it)))
    {
        let check = Check { detail: format!("{file}: {}", check.detail), ..check.clone() };
        match checks.iter_mut().find(|it| it.name == check.name) {
            None => checks.push(check),
            Some(known) if known.verdict == check.verdict => {
                known.detail += &format!("; {}", check.detail)
            }
            Some(known) if known.verdict < check.verdict => *known = check,
            Some(_) => {}
        }
    }
    checks
}

/// A generator's sample stands for each second since its last one.
fn timeline(start: SystemTime, parts: &[(String, Summary)]) -> Vec<Sample> {
    let mut seconds = BTreeMap::<u64, Sample>::new();
    for (_, part) in parts {
        let offset = since(start, part).round() as u64;
        let mut done = offset;
        for sample in &part.timeline {
            let last = (offset + sample.second.round() as u64).max(done + 1);
            for second in std::mem::replace(&mut done, last) + 1..=last {
                let sum = seconds
                    .entry(second)
                    .or_insert(Sample { second: second as f64, ..Sample::default() });
                sum.playing += sample.playing;
                sum.bytes_down += sample.bytes_down;
                sum.bytes_up += sample.bytes_up;
                sum.own_cores = sum.own_cores.max(sample.own_cores);
                if second == last {
                    sum.add_round_trips(
                        sample.round_trip_ms.clone().try_into().unwrap_or_default(),
                    );
                    sum.tick_p99 = sum.tick_p99.into_iter().chain(sample.tick_p99).reduce(f64::max);
                }
            }
        }
    }
    seconds.into_values().collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::summary::Generator;

    /// Ten seconds from `start`, with `count` round trips of `ms` each, as read back from its JSON.
    fn part(start: u64, count: usize, ms: u64) -> (String, Summary) {
        let date = SystemTime::UNIX_EPOCH + Duration::from_secs(start);
        let about = About {
            date,
            game: None,
            game_version: None,
            outrigger_version: String::new(),
            seed: 1,
            generators: vec![Generator { id: start as u32, seed: 1 }],
            command: String::new(),
        };
        let mut part = Summary::with_checks(
            about,
            vec![Check::new("quick", (ms > 500).then(String::new), String::new())],
        );
        (0..count).for_each(|_| part.round_trip_ms.record(Duration::from_millis(ms)));
        part.timeline = (1..=10)
            .map(|it| Sample { second: it.into(), playing: 5, ..Sample::default() })
            .collect();
        part.seconds = 10.0;
        (
            format!("{start}.json"),
            serde_json::from_str(&serde_json::to_string(&part).unwrap()).unwrap(),
        )
    }

    #[test]
    fn percentiles_come_from_all_the_times_and_not_from_each_generators_own() {
        let whole = merge(vec![part(103, 5, 900), part(100, 995, 10)], Limits::default()).unwrap();
        let times = whole.round_trip_ms.percentiles();
        assert_eq!(
            (times.count, times.p99.round(), times.max.round(), whole.passed),
            (1000, 10.0, 900.0, false)
        );
        assert_eq!(
            Vec::from_iter(whole.timeline.iter().map(|it| it.playing)),
            [5, 5, 5, 10, 10, 10, 10, 10, 10, 10, 5, 5, 5]
        );
    }

    #[test]
    fn a_limit_holds_for_the_whole_test() {
        let parts = [100, 101].map(|start| {
            let (name, part) = part(start, 1, 1);
            let limits = Limits { max_drops: Some(5), max_p99: None };
            (name, Summary { rejoins: 4, ..part }.judged_by(limits))
        });
        assert!(parts.iter().all(|(_, part)| part.passed));
        assert!(!merge(parts.into(), Limits::default()).unwrap().passed);
    }

    #[test]
    fn results_that_are_not_parts_of_one_test_are_refused() {
        let refusal = |start| {
            merge(vec![part(100, 1, 1), part(start, 1, 1)], Limits::default())
                .unwrap_err()
                .to_string()
        };
        assert!(refusal(100).contains("same run") && refusal(111).contains("not one test"));
        let whole = merge(vec![part(100, 1, 1), part(103, 1, 1)], Limits::default()).unwrap();
        let again = merge(vec![("whole".into(), whole), part(103, 1, 1)], Limits::default());
        assert_eq!(again.unwrap_err(), MergeError::Repeated("whole".into(), "103.json".into()));
    }
}
