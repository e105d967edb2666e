//! Answers a load test, and sends and counts numbered probes for it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use outrigger_broker::Delivery;
use outrigger_node_core::Input;
use outrigger_proto as pb;

use crate::inspector::LoadTest;
use crate::servers::Servers;

const PROBE_INTERVAL: Duration = Duration::from_millis(50);
/// A test that has not asked for this long is over.
const RUN_TIME: Duration = Duration::from_secs(30);

pub fn inspect(servers: &Arc<Servers>, request: pb::InspectRequest) -> pb::Inspection {
    let all = servers.all();
    if request.audit {
        all.iter().for_each(|server| server.send(Input::Audit));
    }
    let found = servers.facilities.inspector.with_tests(|runs| {
        let run = runs.entry(request.run.clone()).or_insert_with(|| start(servers, request.run));
        (run.asked, run.is_probing) = (Instant::now(), request.probe);
        pb::Inspection {
            tick_micros: std::mem::take(&mut run.found.tick_micros),
            matched: std::mem::take(&mut run.found.matched),
            probe_delay_ms: std::mem::take(&mut run.found.probe_delay_ms),
            ..run.found.clone()
        }
    });
    let (game_name, game_version) = servers
        .with_table(|table, _| (table.game().name.clone(), table.game().version().to_owned()));
    pb::Inspection {
        game_name,
        game_version,
        node_id: servers.node_id.to_string(),
        servers: all.iter().map(|server| server.listing.describe(Instant::now())).collect(),
        visits: all
            .iter()
            .flat_map(|it| it.presences())
            .map(|it| (it.visit, it.player_id))
            .collect(),
        is_draining: servers.is_draining(),
        ..found
    }
}

fn start(servers: &Arc<Servers>, name: String) -> LoadTest {
    let (facilities, topic) =
        (servers.facilities.clone(), Arc::<str>::from(format!("outrigger probe {name}")));
    let mut endpoint = facilities.broker.endpoint(servers.node_id.as_str());
    endpoint.subscribe(topic.clone());
    let running = servers.running.clone();
    let probe = move |runs: &mut HashMap<String, LoadTest>| {
        let Some(run) = runs.get_mut(&name).filter(|run| run.asked.elapsed() < RUN_TIME) else {
            runs.remove(&name);
            return false;
        };
        // Probes stand for scripts, and so stop once a drain has closed the last server.
        if run.is_probing && !(running.is_closed() && running.is_empty()) {
            run.found.probes_published += 1;
            let probe = format!("{} {}", run.found.probes_published, unix_ms());
            run.endpoint.publish(topic.clone(), vec![probe.into()]);
        }
        run.endpoint.take().into_iter().for_each(|delivery| count(&mut run.found, delivery));
        true
    };
    tokio::spawn(async move {
        while facilities.inspector.with_tests(&probe) {
            tokio::time::sleep(PROBE_INTERVAL).await;
        }
    });
    LoadTest {
        asked: Instant::now(),
        is_probing: false,
        endpoint,
        found: pb::Inspection::default(),
    }
}

fn unix_ms() -> u64 {
    std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64
}

/// A probe is a batch of one message: its number, and when it was published.
fn count(found: &mut pb::Inspection, delivery: Delivery) {
    let Delivery::Batch { from, messages, .. } = delivery else { return found.gaps += 1 };
    let text = String::from_utf8_lossy(&messages[0]);
    let mut numbers = text.split(' ').flat_map(str::parse::<u64>);
    let number = numbers.next().unwrap_or_default();
    if let Some(published) = numbers.next() {
        let delay = found.probe_delay_ms.entry(published / 100).or_default();
        *delay = (*delay).max(unix_ms().saturating_sub(published) as u32);
    }
    let first = pb::ProbesHeard { first: number, last: number, out_of_step: 0 };
    let next = |heard: &mut pb::ProbesHeard| {
        heard.out_of_step += u64::from(Some(number) != heard.last.checked_add(1));
        heard.last = number;
    };
    found.probes_heard.entry(from.to_string()).and_modify(next).or_insert(first);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_probe_that_is_lost_repeated_or_late_is_counted() {
        for (numbers, faults) in [("3 4 5", 0), ("1 3", 1), ("1 1 2", 1), ("1 3 2 4", 3)] {
            let mut found = pb::Inspection::default();
            for number in numbers.split(' ') {
                count(
                    &mut found,
                    Delivery::Batch {
                        topic: "t".into(),
                        from: "a".into(),
                        messages: [number.into()].into(),
                    },
                );
            }
            assert_eq!(found.probes_heard["a"].out_of_step, faults, "{numbers}");
        }
    }
}
