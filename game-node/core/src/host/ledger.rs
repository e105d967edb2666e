//! A host's requests to the keeper, and what each was for.

use std::collections::BTreeMap;

use outrigger_runtime::KeyNumber;
use outrigger_store_core::{Call, Commit, Query, Request, ServiceCallId, ServiceChanges};

use crate::calls::CallKey;

pub enum Purpose {
    /// With its changes to the host's partitions, which a refusal makes it repeat.
    Commit(ServiceChanges),
    Survey,
    Due,
    Load(Vec<KeyNumber>),
    /// With the calls, and the ids that were asked for.
    Recall(Vec<ServiceCallId>, Vec<ServiceCallId>),
    /// A method's `get`.
    Script(CallKey),
    Staff(u64),
}

#[derive(Default)]
pub struct Ledger {
    last_call: u64,
    purposes: BTreeMap<Call, Purpose>,
    unsent: Vec<(Call, Request)>,
    losses: u64,
    is_committing: bool,
}

impl Ledger {
    pub fn is_committing(&self) -> bool {
        self.is_committing
    }

    pub fn ask(&mut self, purpose: Purpose, request: Request) {
        self.last_call += 1;
        self.purposes.insert(Call(self.last_call), purpose);
        self.unsent.push((Call(self.last_call), request));
    }

    pub fn query(&mut self, purpose: Purpose, query: Query) {
        self.ask(purpose, Request::Query(query));
    }

    pub fn commit(&mut self, commit: Commit) {
        let ServiceChanges { standing, take, free, .. } = &commit.services;
        let moves = ServiceChanges {
            standing: standing.clone(),
            take: take.clone(),
            free: free.clone(),
            keys: [].into(),
        };
        self.is_committing = true;
        self.ask(Purpose::Commit(moves), Request::Commit(Commit { losses: self.losses, ..commit }));
    }

    pub fn take_answered(&mut self, call: Call) -> Option<Purpose> {
        self.purposes
            .remove(&call)
            .inspect(|it| self.is_committing &= !matches!(it, Purpose::Commit(_)))
    }

    /// Hears that the lease has been revoked, after which the commit gets no answer.
    pub fn lose(&mut self) {
        (self.losses, self.is_committing) = (self.losses + 1, false);
        self.purposes.retain(|_, it| {
            !matches!(it, Purpose::Commit(_) | Purpose::Survey | Purpose::Recall(..))
        });
    }

    pub fn take_unsent(&mut self) -> Option<Vec<(Call, Request)>> {
        (!self.unsent.is_empty()).then(|| std::mem::take(&mut self.unsent))
    }
}
