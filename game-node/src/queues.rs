//! The metrics of the tickets that this node's servers have.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use metrics::{counter, gauge, histogram};
use outrigger_runtime::QueueEvent;

/// A server with tickets reports them more often than this, unless it has closed.
const SILENCE: Duration = Duration::from_secs(3);

#[derive(Clone, Copy)]
struct Share {
    heard: Instant,
    tickets: u32,
    players: u32,
    longest: Duration,
}

/// For each queue, each server's share.
#[derive(Default)]
pub struct QueueMeters(BTreeMap<String, BTreeMap<String, Share>>);

impl QueueMeters {
    pub fn record(&mut self, server: &str, news: QueueEvent, heard: Instant) {
        match news {
            QueueEvent::Waiting { queue, tickets, players, longest } => {
                let share = Share { heard, tickets, players, longest };
                self.0.entry(queue).or_default().insert(server.to_owned(), share);
            }
            QueueEvent::Ended { queue, status, waited } => {
                if status == "matched" {
                    histogram!("outrigger_queue_wait_seconds", "queue" => queue.clone())
                        .record(waited);
                }
                counter!("outrigger_queue_tickets_total", "queue" => queue, "status" => status)
                    .increment(1);
            }
            QueueEvent::Matched { .. } => {}
        }
    }

    pub fn publish(&mut self, now: Instant) {
        for (queue, shares) in &mut self.0 {
            shares.retain(|_, it| now < it.heard + SILENCE);
            let (label, all) = ([("queue", queue.clone())], || shares.values());
            gauge!("outrigger_queue_tickets", &label).set(all().map(|it| it.tickets).sum::<u32>());
            gauge!("outrigger_queue_players", &label).set(all().map(|it| it.players).sum::<u32>());
            gauge!("outrigger_queue_longest_wait_seconds", &label)
                .set(all().map(|it| it.longest).max().unwrap_or_default());
        }
    }
}
