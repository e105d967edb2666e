//! Turns nodes' reports into changes, and changes back into reports.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use outrigger_broker::FEED_TIME;
use outrigger_proto::{self as pb, feed_entry::Change};

/// How often a node's whole report is written, so that the feed always has one for a new reader.
const WHOLE_INTERVAL: Duration = FEED_TIME.checked_div(2).unwrap();

/// What the feed was last told of one node, and when it was last told all of it.
#[derive(Default)]
pub struct Encoder(Option<(pb::NodeReport, Instant)>);

impl Encoder {
    pub fn add(&mut self, now: Instant, report: pb::NodeReport, entry: &mut pb::FeedEntry) {
        match &mut self.0 {
            Some((last, whole_at))
                if now < *whole_at + WHOLE_INTERVAL && is_same_but_for_servers(last, &report) =>
            {
                entry.changes.push(change(last, &report));
                *last = report;
            }
            _ => {
                entry.reports.push(report.clone());
                self.0 = Some((report, now));
            }
        }
    }
}

/// The fields that are not compared never change.
fn is_same_but_for_servers(a: &pb::NodeReport, b: &pb::NodeReport) -> bool {
    a.has_role_of(b) && a.places == b.places
}

fn change(last: &pb::NodeReport, report: &pb::NodeReport) -> Change {
    let mut old = HashMap::<_, _>::from_iter(last.servers.iter().map(|it| (&it.server_id, it)));
    let changed = report.servers.iter().filter(|it| old.remove(&it.server_id) != Some(*it));
    Change {
        node_id: report.node_id.clone(),
        base: last.sequence,
        sequence: report.sequence,
        spare_servers: report.spare_servers,
        servers: changed.cloned().collect(),
        closed_servers: old.into_keys().cloned().collect(),
    }
}

/// Each node's report as the feed has it, and when that was read.
#[derive(Default)]
pub struct Decoder(HashMap<String, (pb::NodeReport, Instant)>);

impl Decoder {
    /// Gives `learn` each report that the entry brings up to date. A change whose base is not known is
    /// passed over, as is one that comes late from a gateway that the node has left.
    pub fn apply(
        &mut self,
        now: Instant,
        entry: pb::FeedEntry,
        mut learn: impl FnMut(&pb::NodeReport),
    ) {
        for report in entry.reports {
            if self.0.get(&report.node_id).is_none_or(|(known, _)| known.sequence < report.sequence)
            {
                learn(&report);
                self.0.insert(report.node_id.clone(), (report, now));
            }
        }
        for change in entry.changes {
            let known = self.0.get_mut(&change.node_id);
            let Some((report, read_at)) = known.filter(|(it, _)| it.sequence == change.base) else {
                continue;
            };
            (report.sequence, report.spare_servers, *read_at) =
                (change.sequence, change.spare_servers, now);
            report.servers.retain(|it| !change.closed_servers.contains(&it.server_id));
            for server in change.servers {
                match report.servers.iter_mut().find(|it| it.server_id == server.server_id) {
                    Some(known) => *known = server,
                    None => report.servers.push(server),
                }
            }
            learn(report);
        }
    }

    pub fn expire(&mut self, now: Instant) {
        self.0.retain(|_, (_, read_at)| now < *read_at + FEED_TIME);
    }
}

#[cfg(test)]
mod tests {
    use prost::Message;

    use super::*;

    fn report(sequence: u64, servers: &[(u32, u32)]) -> pb::NodeReport {
        let server = |&(number, players): &(u32, u32)| pb::ServerInfo {
            server_id: format!("a-{number}"),
            players,
            info_json: "x".repeat(100),
            ..Default::default()
        };
        let servers = servers.iter().map(server).collect();
        pb::NodeReport { node_id: "a".into(), sequence, servers, ..Default::default() }
    }

    fn entry(written: &mut Encoder, now: Instant, report: &pb::NodeReport) -> pb::FeedEntry {
        let mut entry = pb::FeedEntry::default();
        written.add(now, report.clone(), &mut entry);
        entry
    }

    fn learnt(read: &mut Decoder, entry: pb::FeedEntry) -> Option<pb::NodeReport> {
        let mut last = None;
        read.apply(Instant::now(), entry, |it| last = Some(it.clone()));
        last
    }

    #[test]
    fn a_reader_gets_each_report_from_only_what_changed() {
        let (mut written, mut read) = Default::default();
        for (report, most_bytes) in [
            (report(1, &[(1, 0), (2, 5), (3, 9)]), 400),
            (report(2, &[(1, 0), (2, 5), (3, 9)]), 10),
            (report(5, &[(1, 0), (2, 6), (3, 9)]), 130),
            (report(6, &[(2, 6), (3, 9), (4, 0)]), 130),
            (pb::NodeReport { draining: true, ..report(7, &[(2, 6)]) }, 130),
        ] {
            let entry = entry(&mut written, Instant::now(), &report);
            assert!(entry.encoded_len() <= most_bytes, "{entry:?}");
            assert_eq!(learnt(&mut read, entry), Some(report));
        }
    }

    #[test]
    fn a_reader_that_missed_a_change_waits_for_the_next_whole_report() {
        let ((mut written, mut read), now) = (Default::default(), Instant::now());
        let [first, _, third] =
            [1, 2, 3].map(|it| entry(&mut written, now, &report(it, &[(it as u32, 0)])));
        learnt(&mut read, first.clone());
        assert_eq!(learnt(&mut read, third), None);
        let fourth = report(4, &[(3, 0)]);
        assert_eq!(
            learnt(&mut read, entry(&mut written, now + WHOLE_INTERVAL, &fourth)),
            Some(fourth)
        );
        assert_eq!(learnt(&mut read, first), None);
    }
}
