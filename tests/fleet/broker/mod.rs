//! The broker against real Redis servers, with numbered messages checked at each subscriber.

mod contract;
mod faults;
mod limits;
mod services;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use outrigger_broker::{Backend, Broker, Delivery, Endpoint};
use tokio_util::task::AbortOnDropHandle;

use super::harness::until;

pub fn backend(url: &str) -> Backend {
    Backend::redis(url.parse().unwrap(), "test")
}

/// What one subscriber has heard.
#[derive(Debug, Default)]
pub struct Tally {
    /// The last number from each publisher on each topic.
    last: BTreeMap<(String, String), u64>,
    /// Each number that was not the next.
    faults: Vec<String>,
    gaps: Vec<String>,
}

impl Tally {
    /// A message is a number, and then any padding.
    fn hear(&mut self, topic: &str, from: &str, payload: &[u8]) {
        // Unoptimised, trimming the padding takes longer than carrying it.
        let (number, padding) =
            payload.split_at(payload.iter().take_while(|it| it.is_ascii_digit()).count());
        assert!(padding == b" ".repeat(padding.len()), "the padding has changed");
        let number: u64 = str::from_utf8(number).unwrap().parse().unwrap();
        let last = self.last.insert((from.to_owned(), topic.to_owned()), number).unwrap_or(0);
        if number != last + 1 {
            self.faults.push(format!("{number} after {last} from {from} on {topic}"));
        }
    }

    fn take(&mut self, endpoint: &Endpoint) {
        for delivery in endpoint.take() {
            match delivery {
                Delivery::Batch { topic, from, messages } => {
                    messages.iter().for_each(|it| self.hear(&topic, &from, it))
                }
                Delivery::Gap(topic) => self.gaps.push(topic.to_string()),
            }
        }
    }
}

/// A node with one server, which subscribes to all of [`TOPICS`].
pub struct Member {
    name: String,
    broker: Broker,
    endpoint: Endpoint,
    published: u64,
    tally: Tally,
}

/// Enough to fall on each primary of a cluster.
pub const TOPICS: [&str; 8] = ["a", "b", "c", "d", "e", "f", "g", "h"];

impl Member {
    fn new(name: usize, backend: &Backend) -> Self {
        let (name, broker) = (format!("server-{name}"), Broker::start(backend));
        let mut endpoint = broker.endpoint(&name);
        TOPICS.into_iter().for_each(|topic| endpoint.subscribe(topic.into()));
        Self { name, broker, endpoint, published: 0, tally: Tally::default() }
    }

    /// Publishes the next number on every topic.
    fn publish(&mut self, padding: usize) {
        self.published += 1;
        let message = bytes::Bytes::from(self.published.to_string() + &" ".repeat(padding));
        TOPICS
            .into_iter()
            .for_each(|topic| self.endpoint.publish(topic.into(), vec![message.clone()]));
    }
}

/// Nodes that all hear each other.
pub struct Members(Arc<Mutex<Vec<Member>>>);

impl Members {
    pub fn new(backends: impl IntoIterator<Item = Backend>) -> Self {
        let members =
            backends.into_iter().enumerate().map(|(name, backend)| Member::new(name, &backend));
        Self(Arc::new(Mutex::new(members.collect())))
    }

    pub fn on(urls: &[&str]) -> Self {
        Self::new(urls.iter().map(|url| backend(url)))
    }

    pub fn with<T>(&self, index: usize, use_it: impl FnOnce(&mut Member) -> T) -> T {
        let member = &mut self.0.lock().unwrap()[index];
        member.tally.take(&member.endpoint);
        use_it(member)
    }

    /// Has every member publish until the handle is dropped.
    pub fn chatter(&self, interval: Duration) -> AbortOnDropHandle<()> {
        let members = self.0.clone();
        AbortOnDropHandle::new(tokio::spawn(async move {
            loop {
                members.lock().unwrap().iter_mut().for_each(|member| member.publish(0));
                tokio::time::sleep(interval).await;
            }
        }))
    }

    pub async fn flushed(&self, index: usize) {
        until("Redis to have it all", async || {
            self.with(index, |member| member.broker.is_flushed())
        })
        .await;
    }

    /// Waits until all have heard what has been published so far, and checks that they heard it
    /// once, in order and with no gap.
    pub async fn settle(&self) {
        let published: Vec<_> =
            self.0.lock().unwrap().iter().map(|it| (it.name.clone(), it.published)).collect();
        for index in 0..published.len() {
            let has_it_all = |member: &mut Member| {
                assert!(
                    member.tally.faults.is_empty() && member.tally.gaps.is_empty(),
                    "{:?}",
                    member.tally
                );
                let last = |from: &str, topic: &str| {
                    member.tally.last.get(&(from.into(), topic.into())).copied()
                };
                published.iter().all(|(from, count)| match *from == member.name {
                    true => last(from, TOPICS[0]).is_none(),
                    false => TOPICS.iter().all(|topic| last(from, topic).unwrap_or(0) >= *count),
                })
            };
            until("every message", async || self.with(index, has_it_all)).await;
        }
    }

    /// Runs `fault` under traffic, and checks that nothing was lost before, during or after it.
    pub async fn survive(&self, fault: impl Future<Output = ()>) {
        let chatter = self.chatter(Duration::from_millis(20));
        pause(50).await;
        self.settle().await;
        fault.await;
        pause(200).await;
        self.settle().await;
        drop(chatter);
        self.settle().await;
    }
}

/// Lets traffic flow for some milliseconds.
pub async fn pause(milliseconds: u64) {
    tokio::time::sleep(Duration::from_millis(milliseconds)).await;
}
