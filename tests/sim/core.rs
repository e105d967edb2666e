//! A server's core, driven by hand.

use std::sync::Arc;
use std::time::{Duration, Instant};

use outrigger_node_core::*;
use outrigger_proto::{self as pb, NodeId, VisitNumber, message::Kind};
use outrigger_runtime::{Arrival, Level, Log, Machine};
use prost::Message;

#[test]
fn inputs_can_be_run_and_answered_between_two_ticks() {
    let script =
        "Net.AddEvent('ping', function() print('heard in', game.tick); Net.Broadcast('pong') end)";
    let folder = crate::fleet::harness::folder_with(&[("server/main.luau", script)]);
    let (game, mut now) = (Arc::new(outrigger_node::load(folder.path()).unwrap()), Instant::now());
    let capacity =
        Capacity { standing_servers: 1, max_servers: 1, has_memory: Box::new(|_, _| true) };
    let mut table =
        ServerTable::new(NodeId::new("node"), game.clone(), capacity, Arc::new(drop), now);
    let Some(TableOutput::Opened(listing)) = table.poll_output(now) else { panic!("no server") };
    let options = ServerOptions {
        in_fleet: false,
        shares_errors: false,
        has_store: false,
        machine: Machine::simulated(1),
    };
    let (mut core, visit) =
        (ServerCore::new(listing, &game, options, now, Duration::ZERO), VisitNumber(1));
    core.handle(
        Input::Join(Arrival { visit, identity: Default::default(), data_json: String::new() }),
        now,
    );
    for _ in 0..3 {
        now = core.next_deadline().unwrap();
        core.tick(now, Duration::ZERO);
        while core.poll_output(now).is_some() {}
    }

    let (due, messages) =
        (core.next_deadline(), crate::fleet::harness::net_frame("ping", &[]).messages);
    core.handle(Input::Messages(visit, Stamped { run: 0, tick: 1, messages }), now);
    core.run_inputs(now, Duration::ZERO);
    let mut sent = Vec::new();
    while let Some(output) = core.poll_output(now) {
        if let Output::Frames(all) = output {
            sent.extend(all.into_iter().flat_map(|(_, frames)| frames).flatten())
        }
    }
    let answer = pb::ServerFrame::decode(&sent[..]).unwrap().messages.remove(0).kind;
    assert!(matches!(answer, Some(Kind::NetEvent(event)) if event.name == "pong"));
    assert_eq!(core.next_deadline(), due);

    core.tick(due.unwrap(), Duration::ZERO);
    let logs = std::iter::from_fn(|| core.poll_output(now)).flat_map(|output| match output {
        Output::Report(report) => report.logs,
        _ => Vec::new(),
    });
    assert_eq!(Vec::from_iter(logs), [Log::new(Level::Print, "heard in 3")]);
}
