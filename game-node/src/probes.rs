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
    let found = servers.services.inspector.with_tests(|runs| {
        let run = runs.entry(request.run.clone()).or_insert_with(|| start(servers, request.run));
        (run.asked, run.is_probing) = (Instant::now(), request.probe);
        pb::Inspection {
            tick_micros: std::mem::take(&mut run.found.tick_micros),
            ..run.found.clone()
        }
    });
    pb::Inspection {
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
    let (services, topic) =
        (servers.services.clone(), Arc::<str>::from(format!("outrigger probe {name}")));
    let mut endpoint = services.broker.endpoint(servers.node_id.as_str());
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
            run.endpoint
                .publish(topic.clone(), vec![run.found.probes_published.to_string().into()]);
        }
        run.endpoint.take().into_iter().for_each(|delivery| count(&mut run.found, delivery));
        true
    };
    tokio::spawn(async move {
        while services.inspector.with_tests(&probe) {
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

fn count(found: &mut pb::Inspection, delivery: Delivery) {
    let Delivery::Message { from, payload, .. } = delivery else { return found.gaps += 1 };
    let number: u64 = String::from_utf8_lossy(&payload).parse().unwrap_or_default();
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
                    Delivery::Message {
                        topic: "t".into(),
                        from: "a".into(),
                        payload: number.into(),
                    },
                );
            }
            assert_eq!(found.probes_heard["a"].out_of_step, faults, "{numbers}");
        }
    }
}
