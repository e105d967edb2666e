//! What all of a node's servers share.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Instant;

use outrigger_broker::Broker;
use outrigger_runtime::{Level, Log, Report};
use outrigger_store::Store;
use parking_lot::Mutex;

use crate::changes::Changes;
use crate::gateways::Gateways;
use crate::inspector::Inspector;
use crate::meters::{self, METERS};
use crate::queues::QueueMeters;
use crate::recent::Recent;
use crate::repeats::Repeats;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct LogSource {
    pub server: String,
    pub place: String,
}

pub type LogSink = Arc<dyn Fn(&LogSource, Log) + Send + Sync>;

pub struct Facilities {
    pub broker: Broker,
    pub store: Option<Store>,
    pub gateways: Gateways,
    pub changes: Arc<Changes>,
    pub inspector: Inspector,
    pub queues: Mutex<QueueMeters>,
    pub recent: Recent,
    pub output: LogSink,
    pub repeats: Mutex<Repeats<LogSource>>,
    /// The percentage of new players that its version is to get, if it is a canary.
    pub canary: Mutex<Option<f64>>,
    pub in_fleet: bool,
    pub shares_errors: bool,
    pub tokio: tokio::runtime::Handle,
    pub script_errors: AtomicU64,
    /// Whether a drain has closed a server before its `bindToClose` had finished.
    pub cut_short: AtomicBool,
}

impl Facilities {
    /// How many uncaught errors the node's scripts have raised.
    pub fn script_errors(&self) -> u64 {
        self.script_errors.load(Ordering::Relaxed)
    }

    /// Passes on what a server has logged and counted: to the metrics, the console and the output.
    pub fn report(&self, server: &str, place: &str, report: Report) {
        if report.errors > 0 {
            METERS.script_errors.increment(report.errors);
            self.script_errors.fetch_add(report.errors, Ordering::Relaxed);
            self.inspector.record_errors(report.errors, report.first_error().unwrap_or_default());
        }
        report.dropped.into_iter().for_each(|(why, count)| meters::count_dropped(why, count));
        let now = Instant::now();
        for news in report.queues {
            self.inspector.record_queue(&news);
            self.queues.lock().record(server, news, now);
        }
        for log in report.logs {
            let source = LogSource { server: server.to_owned(), place: place.to_owned() };
            if log.level == Level::Error {
                self.recent.add_error(&source.server, &log.text);
                if !self.repeats.lock().admit(now, source.clone(), &log.text) {
                    continue;
                }
            }
            (self.output)(&source, log);
        }
    }

    /// Logs how many errors were folded in the windows that are over by `now`, or in all of them.
    pub fn sum_up_repeats(&self, now: Option<Instant>) {
        let lines = self.repeats.lock().sum_up(now);
        lines
            .into_iter()
            .for_each(|(source, line)| (self.output)(&source, Log::new(Level::Error, line)));
    }
}
