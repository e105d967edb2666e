//! Each database does what the simulations' model of one does, for any run of operations.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use outrigger_storable::Recorder;
use outrigger_store_core::*;
use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, IteratorRandom};
use rand::{RngExt, SeedableRng};

use super::on_both;
use crate::fleet::harness::Database;
use crate::sim::store::key;

on_both! { a_database_agrees_with_the_model }

const HOUR: Duration = Duration::from_secs(3600);

struct Dealer {
    random: StdRng,
    last_turn: i64,
    /// The partitions that no lease has.
    free: Vec<(Partition, Fence, Option<String>)>,
}

impl Dealer {
    fn key(&mut self) -> Key {
        key("s", ["", "a", "b\0", "';--é"].choose(&mut self.random).unwrap())
    }

    fn some<T, C: FromIterator<T>>(&mut self, mut make: impl FnMut(&mut Self) -> T) -> C {
        (0..self.random.random_range(0..3)).map(|_| make(self)).collect()
    }

    fn value(&mut self) -> Option<bytes::Bytes> {
        [None, Some("1"), Some("2")].choose(&mut self.random).unwrap().map(Into::into)
    }

    fn commit(&mut self, model: &MemoryDatabase) -> Commit {
        let session = |it: &mut Self| {
            let mut recorder = Recorder::default();
            if it.random.random_bool(0.2) {
                recorder.nil()
            } else {
                recorder.number(it.random.random_range(1..3).into())
            }
            (it.key(), recorder.snapshot())
        };
        let write = |it: &mut Self| {
            let expected =
                if it.random.random() { Expected::Anything } else { Expected::Value(it.value()) };
            (it.key(), Write { expected, value: it.value() })
        };
        let letter = |it: &mut Self| OutgoingLetter {
            to: it.key(),
            json: "7".into(),
            can_be_refused: it.random.random(),
        };
        Commit {
            losses: 0,
            sessions: self.some(session),
            released: self.some(Self::key),
            taken: self.letters(model).iter().skip(1).map(|letter| letter.id).collect(),
            writes: self.some(write),
            mail: self.some(letter),
            services: self.service_changes(),
            boards: self.some(Self::board_change),
        }
    }

    fn board_change(&mut self) -> BoardChange {
        let order = *[None, None, Some(Order::Highest), Some(Order::Lowest)]
            .choose(&mut self.random)
            .unwrap();
        let mode = *[Mode::Best, Mode::Set, Mode::Add].choose(&mut self.random).unwrap();
        let score = *[0.0, 1.0, -1.0, 0.1, 5e-324, MAX_SCORE].choose(&mut self.random).unwrap();
        let submission = Some(Submission { mode, score, data: self.value() })
            .filter(|_| self.random.random_bool(0.8));
        let edit = if self.random.random_bool(0.05) {
            BoardEdit::Delete
        } else {
            BoardEdit::Row(self.key().key, submission)
        };
        BoardChange { board: Board { name: self.key().key, order }, edit }
    }

    fn service_key(&mut self) -> ServiceKey {
        let Key { store, key } = self.key();
        ServiceKey { service: store, key }
    }

    fn call_id(&mut self, key: &ServiceKey) -> ServiceCallId {
        ServiceCallId(format!("{} {}", key.key, self.random.random_range(0..6)))
    }

    fn time(&mut self) -> Duration {
        Duration::from_secs(self.random.random_range(1..4))
    }

    fn service_changes(&mut self) -> ServiceChanges {
        let changes = |it: &mut Self| {
            let (key, mut recorder) = (it.service_key(), Recorder::default());
            if it.random.random() {
                recorder.nil()
            } else {
                recorder.number(1.0)
            }
            let answer = |it: &mut Self| {
                let recorded = Recorded {
                    answer: vec![it.random.random()].into(),
                    keep: HOUR,
                    root: it.call_id(&key),
                };
                (it.call_id(&key), recorded)
            };
            let timer = |it: &mut Self| {
                let (method, arguments, due) = ("m".to_owned(), "[]".into(), it.time());
                let refund =
                    it.random.random_bool(0.3).then(|| Refund { to: it.key(), json: "7".into() });
                let timer = Timer {
                    method,
                    arguments,
                    due,
                    tries: 2,
                    is_saved_call: it.random.random(),
                    refund,
                };
                (it.call_id(&key), it.random.random_bool(0.6).then_some(timer))
            };
            let data = it.random.random_bool(0.7).then(|| recorder.snapshot());
            let changes = KeyChanges { data, answers: it.some(answer), timers: it.some(timer) };
            (key, changes)
        };
        let version = |it: &mut Self| ["a", "b"].choose(&mut it.random).unwrap().to_string();
        let willingness =
            *[Willingness::Gone, Willingness::Reluctant, Willingness::Canary, Willingness::Willing]
                .choose(&mut self.random)
                .unwrap();
        ServiceChanges {
            standing: Some(Standing { version: version(self), willingness })
                .filter(|_| self.random.random()),
            take: self.some(|it| {
                let wanted = it.service_key().partition();
                (wanted, it.free.iter().find(|it| it.0 == wanted).map_or(Fence(0), |it| it.1))
            }),
            free: self.some(|it| {
                (it.service_key().partition(), Some(version(it)).filter(|_| it.random.random()))
            }),
            keys: self.some(changes),
        }
    }

    fn query(&mut self) -> Query {
        let key = self.service_key();
        match self.random.random_range(0..11) {
            0 => Query::Survey,
            6 => Query::Keys {
                from: self.key(),
                prefix: ["", "b"].choose(&mut self.random).unwrap().to_string(),
                limit: 2,
            },
            7 => Query::Boards(key.key),
            8 => {
                Query::Rows(key.key, Window::Top { skip: self.random.random_range(0..3), count: 2 })
            }
            9 => Query::Rows(key.key, Window::At(self.key().key)),
            10 => {
                Query::Rows(key.key, Window::Around(self.key().key, self.random.random_range(0..4)))
            }
            1 => Query::Due {
                after: TimerPosition(self.time() / 2, self.call_id(&key)),
                until: self.time(),
            },
            2 => Query::Data(self.some(Self::service_key)),
            3 => Query::Recall(self.some(|it| it.call_id(&key))),
            4 => Query::ServiceKeys(key),
            _ => Query::Timers(key),
        }
    }

    fn letters(&mut self, model: &MemoryDatabase) -> Vec<Letter> {
        let letters: Vec<_> = self.some(|it| {
            model.mail.iter().rev().take(8).choose(&mut it.random).map(|it| it.1.clone())
        });
        letters.into_iter().flatten().collect()
    }

    fn operation(&mut self, model: &MemoryDatabase) -> Operation {
        let node = KeeperId(self.random.random_range(1..3));
        let latest = model.leases.keys().last().map_or(1, |fence| fence.0);
        let fence = Fence((latest - self.random.random_range(0..3)).max(1));
        self.last_turn += 1;
        let turn = Turn { fence, number: self.last_turn };
        match self.random.random_range(0..26) {
            0 => Operation::Open(node, self.random.random_range(1..3)),
            1 | 2 => {
                Operation::Renew(node, if self.random.random() { HOUR } else { Duration::ZERO })
            }
            3 => Operation::Retire(node, model.leases.keys().take(1).copied().collect()),
            4 => Operation::Revoke(vec![fence]),
            5 | 6 => Operation::Read(self.some(Self::key)),
            7..=9 => {
                Operation::Lock { turn, take: self.some(Self::key), free: self.some(Self::key) }
            }
            10 | 11 => Operation::FindMail(vec![MailQuery {
                key: key("s", "b\0"),
                taken: self.letters(model).iter().map(|letter| letter.id).collect(),
                held_senders: self.letters(model).iter().map(|letter| letter.sender).collect(),
            }]),
            12..=17 => Operation::Query(fence, self.some(Self::query)),
            _ => Operation::Commit(turn, Arc::new(self.commit(model))),
        }
    }
}

/// The two clocks agree only to the hour.
fn roughly(mut outcome: Outcome) -> Outcome {
    if let Outcome::Found(all) = &mut outcome {
        for found in all {
            if let Found::Survey(Survey { time_left, .. }) = found {
                *time_left = HOUR * time_left.div_duration_f64(HOUR).round() as u32;
            }
        }
    }
    outcome
}

async fn a_database_agrees_with_the_model(database: Database) {
    let real = outrigger_store::Database::new(database.url.parse().unwrap());
    let (mut model, mut now, mut kinds) =
        (MemoryDatabase::default(), Duration::ZERO, BTreeMap::new());
    let mut dealer = Dealer { random: StdRng::seed_from_u64(1), last_turn: 0, free: Vec::new() };
    let letter = OutgoingLetter { to: key("s", "a"), json: "0".into(), can_be_refused: true };
    let nearly_full = Commit { mail: vec![letter; MAILBOX_SIZE], ..Commit::default() };
    let mut history = vec![
        Operation::Open(KeeperId(1), 1),
        Operation::Renew(KeeperId(1), HOUR),
        Operation::Commit(Turn { fence: Fence(1), number: 1 }, Arc::new(nearly_full)),
    ];
    for step in 0..2000 {
        let operation = history[step].clone();
        let outcome = roughly(model.execute(&operation, now));
        assert_eq!(
            roughly(real.execute(&operation).await.unwrap()),
            outcome,
            "step {step}: {operation:?}"
        );
        let text = format!("{outcome:?}");
        for kind in [
            "Revoked",
            "has_lapsed: true",
            "has_lapsed: false",
            "Changed",
            "Busy",
            "full: {Key",
            "Letter",
            "own: [P",
            "lapsed: [L",
            "Due([(",
            "answer: Some",
            "Timers([(",
            "misordered: {B",
            "rank: 3",
            "order: Lowest",
        ] {
            *kinds.entry(kind).or_insert(0) += usize::from(text.contains(kind));
        }
        now += Duration::from_millis(1);
        if let Outcome::Found(found) =
            model.execute(&Operation::Query(Fence(0), vec![Query::Survey]), now)
            && let [Found::Survey(survey)] = &found[..]
        {
            dealer.free.clone_from(&survey.free);
        }
        let next = match operation {
            Operation::Open(node, _) => Operation::Renew(node, HOUR),
            // A repeat, or one that arrives late.
            _ if dealer.random.random_bool(0.15) => {
                history[dealer.random.random_range(step.saturating_sub(5)..=step)].clone()
            }
            _ => dealer.operation(&model),
        };
        if matches!(operation, Operation::Renew(_, Duration::ZERO)) {
            tokio::time::sleep(Duration::from_millis(3)).await;
        }
        history.extend((step >= 2).then_some(next));
    }
    assert!(kinds.values().all(|count| *count > 0), "{kinds:?}");
}
