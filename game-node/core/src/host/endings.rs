//! What the end of a call leaves to be saved, logged and answered.

use std::time::{Duration, Instant};

use outrigger_proto::outcome::Kind;
use outrigger_runtime::{Effects, Level, Log};
use outrigger_store_core::{KeyChanges, OutgoingLetter, Refund, ServiceCallId, ServiceKey, Timer};

use super::calls::{Call, Origin};
use super::timers;
use super::unsaved::Share;

const LOGGED_ARGUMENT_BYTES: usize = 1024;

pub struct Ending {
    pub outcome: Kind,
    pub effects: Effects,
    /// A schedule's timer, which is on another key.
    pub other: Option<(ServiceKey, KeyChanges)>,
    /// If the method has failed, its error with the traceback.
    pub for_log: Option<String>,
    /// Whether it has failed through no decision of the method's.
    pub is_mishap: bool,
}

impl From<Kind> for Ending {
    fn from(outcome: Kind) -> Self {
        Self { outcome, effects: Effects::default(), other: None, for_log: None, is_mishap: false }
    }
}

impl Ending {
    pub fn mishap(why: String) -> Self {
        Self { for_log: Some(why.clone()), is_mishap: true, ..Kind::Failed(why).into() }
    }

    /// For the metrics.
    pub fn label(&self) -> &'static str {
        match self.outcome {
            Kind::Results(_) if self.effects.is_empty() => "read",
            Kind::Results(_) => "changed",
            Kind::Busy(_) => "busy",
            _ => "failed",
        }
    }

    /// Also gives the line for the log, if it has failed and no caller is there to hear that.
    pub fn into_share(
        self,
        id: &ServiceCallId,
        call: &Call,
        now: Instant,
        unix: Duration,
    ) -> (Share, Option<Log>) {
        let Self { outcome, effects, other, for_log, is_mishap } = self;
        let has_effects = !effects.is_empty();
        let Effects { data, mut mail, boards, published, timers } = effects;
        let mut changes = KeyChanges { data, timers, ..KeyChanges::default() };
        let is_awaited = call.is_awaited(now);
        let is_put_off = |timer: &Timer| match &outcome {
            Kind::Results(_) => false,
            _ if !timer.is_saved_call => !is_awaited,
            // A missing method may come with a deploy, but a caller that is still there should hear of its slip,
            // and a payment that can be given back should not wait for that.
            Kind::Unknown(_) => !is_awaited && timer.refund.is_none(),
            // What was paid for a saved call is saved too, so only its method may refuse it.
            outcome => is_mishap || matches!(outcome, Kind::Busy(_)),
        };
        let recorded_as = match &call.timer {
            Some(timer) if is_put_off(timer) => {
                changes.timers.insert(id.clone(), Some(timers::put_off(timer, unix)));
                let again = |why| {
                    format!(
                        "{why}\nThe timer {} of {} will call {} again.",
                        id.0, call.to, call.method
                    )
                };
                let why = for_log.map(|why| Log::new(Level::Error, again(why)));
                let outcome =
                    Kind::Timeout("the call cannot be run now, and will be later".to_owned());
                return (
                    Share { changes, answers: vec![(id.clone(), outcome)], ..Share::default() },
                    why,
                );
            }
            Some(timer) => {
                changes.timers.insert(id.clone(), None);
                let refund = timer.refund.clone().filter(|_| !matches!(outcome, Kind::Results(_)));
                mail.extend(refund.map(|Refund { to, json }| OutgoingLetter {
                    to,
                    json,
                    can_be_refused: false,
                }));
                timer.is_saved_call.then(|| id.clone())
            }
            // A caller that has given the call an id of its own may repeat it long after.
            None if has_effects
                || (call.keep_seconds > 0
                    && call.parent.is_none()
                    && matches!(outcome, Kind::Results(_))) =>
            {
                (call.origin == Origin::Sent).then(|| id.clone())
            }
            None => call
                .id_of_try(id)
                .filter(|_| call.parent.as_ref().is_some_and(|it| it.may_have_run)),
        };
        changes
            .answers
            .extend(recorded_as.map(|it| (it.clone(), call.record(id, &outcome, it == *id))));
        // A caller that is only slow will still be told, so this is no error.
        let unheard = for_log.filter(|_| !is_awaited).map(|why| {
            let text = format!("a call of {} has failed with no caller waiting: {why}", call.to);
            // They are what staff need to put right whatever it was meant to do.
            let arguments = &call.arguments[..call.arguments.len().min(LOGGED_ARGUMENT_BYTES)];
            Log::new(Level::Warn, text)
                .with("method", &*call.method)
                .with("arguments", String::from_utf8_lossy(arguments))
        });
        (
            Share {
                changes,
                mail,
                boards,
                published,
                answers: vec![(id.clone(), outcome)],
                others: Vec::from_iter(other),
            },
            unheard,
        )
    }
}
