//! All the sessions as they stood at one instant.

use std::collections::BTreeMap;

use outrigger_storable::{Recorder, Snapshot};
use outrigger_store_core::{Commit, MailId};

use super::{Ending, Session, SessionId, Sessions, hash};
use crate::Result;
use crate::kernel::Charge;
use crate::values::storable;

/// What there is to save of all the sessions, as they stood at one instant.
#[derive(Default)]
pub struct Checkpoint {
    changed: BTreeMap<SessionId, Snapshot>,
    taken: BTreeMap<SessionId, Vec<MailId>>,
    released: Vec<SessionId>,
    _charges: Vec<Charge>,
}

impl Checkpoint {
    /// Reads through every session's data. It must not be called while a script runs.
    pub fn take(sessions: &Sessions) -> Result<Self> {
        let (mut checkpoint, mut recorder, mut news) =
            (Self::default(), Recorder::default(), Vec::new());
        let mut spent = 0;
        for (&id, session) in &mut sessions.tables.borrow_mut().all {
            let left_out = sessions.requests.storable.record(
                &session.shared.cell.raw_get(1)?,
                spent,
                &mut recorder,
            )?;
            spent += recorder.position();
            if !session.saved.as_ref().is_some_and(|saved| recorder.matches(saved)) {
                checkpoint._charges.push(sessions.kernel.memory.charge(recorder.position()));
                checkpoint.changed.insert(id, recorder.snapshot());
            }
            if !session.taken.is_empty() {
                checkpoint.taken.insert(id, session.taken.clone());
            }
            checkpoint.released.extend((!session.is_open).then_some(id));
            if let Some(entry) = left_out.as_ref().filter(|_| left_out != session.left_out) {
                news.push(format!(
                    "{} is saved without {}",
                    session.shared.key,
                    entry.describe("data")
                ));
            }
            session.left_out = left_out;
        }
        news.into_iter().for_each(|text| sessions.kernel.log.error(text));
        Ok(checkpoint)
    }

    pub fn has_changes(&self) -> bool {
        !self.changed.is_empty() || !self.taken.is_empty()
    }

    pub fn is_empty(&self) -> bool {
        !self.has_changes() && self.released.is_empty()
    }

    pub fn releases(&self, id: SessionId) -> bool {
        self.released.binary_search(&id).is_ok()
    }

    /// Leaves the closed sessions to be released by a later commit.
    pub fn keep_keys(&mut self) {
        self.released.clear();
    }

    /// Puts back the data of each session that has changed since. No script is running.
    pub fn roll_back(&self, sessions: &Sessions) -> Result<()> {
        let now = Self::take(sessions)?;
        for (id, session) in &sessions.tables.borrow().all {
            let [then, now] = [self, &now].map(|it| it.changed.get(id).or(session.saved.as_ref()));
            // Equal data may be in another order, which its JSON does not show.
            let old = then.filter(|_| then != now).map(Snapshot::to_json);
            if let Some(old) = old.filter(|old| now.is_none_or(|now| now.to_json() != old)) {
                sessions.kernel.memory.beyond_limit(|| {
                    let old = sessions.kernel.lua().create_sequence_from([sessions
                        .requests
                        .storable
                        .decode_stored(&old)?])?;
                    storable::restore(&session.shared.cell, &old)
                })?;
            }
        }
        Ok(())
    }

    pub fn has_same_data(&self, other: &Self) -> bool {
        self.changed == other.changed
    }

    pub fn add_to(&self, sessions: &Sessions, commit: &mut Commit) {
        let tables = sessions.tables.borrow();
        let key = |id| tables.all.get(id).map(|session| session.shared.key.clone());
        commit.sessions =
            self.changed.iter().filter_map(|(id, it)| Some((key(id)?, it.clone()))).collect();
        commit.released = self.released.iter().filter_map(key).collect();
        commit.taken = self.taken.values().flatten().copied().collect();
    }

    /// Hears that the database has it.
    pub fn confirm(self, sessions: &Sessions) {
        let mut tables = sessions.tables.borrow_mut();
        for (id, snapshot) in self.changed {
            let Some(session) = tables.all.get_mut(&id) else { continue };
            session._charge = sessions.charge_for(Some(&snapshot));
            (session.saved, session.is_missing) = (Some(snapshot), false);
        }
        for (id, taken) in self.taken {
            tables.all.entry(id).and_modify(|session| drop(session.taken.drain(..taken.len())));
        }
        for id in &self.released {
            let Some(Session { shared, saved, .. }) = tables.all.remove(id) else { continue };
            tables.by_key.remove(&shared.key);
            shared.ending.set(Some(Ending::Saved(hash(saved.as_ref()))));
        }
        drop(tables);
        self.released.into_iter().for_each(|id| sessions.kernel.signals.forget(&sessions.lost(id)));
    }
}
