//! A method that is called at set times.
//!
//! The time of a schedule's last run is the data of a key, which has one owner like any other. When a run
//! is due, one commit moves that time on and makes a timer for the method.

use std::time::Duration;

use chrono::DateTime;
use croner::Cron;
use croner::parser::{CronParser, Seconds, Year};
use outrigger_runtime::{Data, Effects};
use outrigger_storable::Recorder;
use outrigger_store_core::{KeyChanges, ServiceCallId, ServiceKey, Timer};

#[derive(Clone, Debug)]
pub struct Schedule {
    cron: Cron,
    to: ServiceKey,
    method: String,
}

impl Schedule {
    pub fn new(cron: &str, to: ServiceKey, method: String) -> Result<Self, String> {
        let parser =
            CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed).build();
        let schedule =
            Self { cron: parser.parse(cron).map_err(|error| error.to_string())?, to, method };
        schedule.next_after(0).map(|_| schedule).ok_or_else(|| "no date matches it".to_owned())
    }

    /// The key that has the time of the last run. No service can have its name.
    pub(crate) fn key(name: &str) -> ServiceKey {
        ServiceKey { service: String::new(), key: name.to_owned() }
    }

    /// Gives the changes to its own key and to the method's. The times that were missed make one run.
    /// A schedule that is new or has a new `cron` starts from now.
    pub(crate) fn check(
        &self,
        name: &str,
        data: Option<&Data>,
        unix: Duration,
    ) -> (Effects, Option<(ServiceKey, KeyChanges)>) {
        let (json, now) = (data.map(Data::json).unwrap_or_default(), unix.as_secs());
        let stored = str::from_utf8(&json).unwrap_or_default().trim_matches('"').split_once(' ');
        let last = stored
            .filter(|(_, cron)| *cron == self.cron.as_str())
            .and_then(|(last, _)| last.parse().ok());
        let due = last.and_then(|last| self.next_after(last)).filter(|due| *due <= now);
        if last.is_some() && due.is_none() {
            return Default::default();
        }
        let mut recorder = Recorder::default();
        recorder.text(format!("{now} {}", self.cron.as_str()).as_bytes());
        let run = due.zip(last).map(|(due, last)| {
            let id = |checked: u64| {
                ServiceCallId::default().derive(&["schedule", name, &checked.to_string()])
            };
            let (method, arguments, due) =
                (self.method.clone(), "[]".into(), Duration::from_secs(due));
            let timer =
                Timer { method, arguments, due, tries: 0, is_saved_call: false, refund: None };
            // A run that is still failing gives way, so that runs do not pile up.
            let timers = [(id(last), None), (id(now), Some(timer))].into();
            (self.to.clone(), KeyChanges { timers, ..KeyChanges::default() })
        });
        (Effects { data: Some(recorder.snapshot()), ..Effects::default() }, run)
    }

    /// Both times are in Unix seconds.
    fn next_after(&self, last: u64) -> Option<u64> {
        let next =
            self.cron.find_next_occurrence(&DateTime::from_timestamp(last as i64, 0)?, false);
        Some(next.ok()?.timestamp() as u64)
    }
}
