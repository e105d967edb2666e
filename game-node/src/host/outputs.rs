//! Sends on what a tick gives out: to players, to the broker, to the fleet and to the log.

use std::sync::atomic::Ordering;

use outrigger_runtime::{Log, Report, ServerTick, TopicChanges};

use super::Host;
use crate::meters::{self, METERS};
use crate::session::Command;

impl Host {
    pub(super) fn send_on(&mut self, tick: ServerTick) {
        // A player who hears that something was published can then count on its being on its way.
        self.relay(tick.topics);
        if let Some(store) = &self.store {
            store.send(tick.store);
        }
        for (session, batch) in tick.batches {
            if let Some(guest) = self.seats.get(&session)
                && let Err(batch) = guest.outlet.try_send(batch)
            {
                guest.seat.send(Command::Send(Box::new(batch)));
            }
        }
        for (session, goodbye) in tick.departures {
            // One who has neither hung up nor been sent away is leaving only for a reload.
            if goodbye.is_some() || self.seats.get(&session).is_some_and(|guest| guest.has_hung_up)
            {
                self.moving.remove(&session);
                if let (Some(guest), Some(goodbye)) = (self.seats.remove(&session), goodbye) {
                    guest.seat.send(Command::End(Box::new(goodbye)));
                }
            }
        }
        if let Some(info) = tick.info.filter(|info| *info != *self.hosted.info_json.lock()) {
            *self.hosted.info_json.lock() = info;
            self.hosted.news.changed();
        }
        tick.fleet.into_iter().for_each(|(call, request)| self.ask_fleet(call, request));
        self.report(tick.report);
    }

    /// Has its sessions saved, whether or not its scripts have finished.
    pub(super) fn end_runtime(&mut self) {
        let last = self.runtime.end();
        self.send_on(last);
    }

    fn relay(&mut self, changes: TopicChanges) {
        for (topic, is_subscribed) in changes.subscribed {
            match is_subscribed {
                true => self.endpoint.subscribe(topic.into()),
                false => self.endpoint.unsubscribe(&topic),
            }
        }
        for (topic, messages) in changes.published {
            self.endpoint.publish(topic.into(), messages);
        }
    }

    fn report(&self, report: Report) {
        METERS.script_errors.increment(report.errors);
        self.services.script_errors.fetch_add(report.errors, Ordering::Relaxed);
        if report.errors > 0 {
            self.services
                .inspector
                .record_errors(report.errors, report.first_error().unwrap_or_default());
        }
        report
            .dropped
            .into_iter()
            .for_each(|(why, count)| meters::count_dropped(why.label(), count));
        for log in report.logs {
            if let Log::Error(text) = &log {
                self.services.recent.add_error(&self.hosted.id, text);
            }
            (self.services.output)(&self.hosted.id, log);
        }
    }
}
