//! The backend for a fleet within one process. Lanes run against it just as they do against Redis.

mod directory;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::sync::mpsc::UnboundedSender;

use crate::connection::{Connection, Lanes, Push};
use crate::lane::shard::Shard;
use crate::lane::{Micros, Reply, Request};
use crate::{Topic, Unavailable};

#[derive(Default)]
pub struct Memory {
    hub: Arc<Mutex<Hub>>,
    entries: Mutex<directory::Entries>,
}

struct Hub {
    started: Instant,
    shard: Shard,
    subscribers: HashMap<Topic, Vec<UnboundedSender<Push>>>,
}

impl Default for Hub {
    fn default() -> Self {
        Self { started: Instant::now(), shard: Shard::default(), subscribers: HashMap::new() }
    }
}

struct MemoryConnection {
    hub: Arc<Mutex<Hub>>,
    pushes: UnboundedSender<Push>,
}

#[async_trait]
impl Lanes for Memory {
    fn count(&self) -> usize {
        1
    }

    async fn connect(
        &self,
        _: usize,
        pushes: UnboundedSender<Push>,
    ) -> Result<Box<dyn Connection>, Unavailable> {
        Ok(Box::new(MemoryConnection { hub: self.hub.clone(), pushes }))
    }
}

#[async_trait]
impl Connection for MemoryConnection {
    async fn request(&mut self, request: Request) -> Result<Option<Reply>, Unavailable> {
        let hub = &mut *self.hub.lock();
        match request {
            Request::Subscribe(topics) => {
                for topic in topics {
                    hub.subscribers.entry(topic).or_default().push(self.pushes.clone());
                }
            }
            Request::Unsubscribe(topics) => {
                for topic in topics {
                    let mut others = hub.subscribers.remove(&topic).unwrap_or_default();
                    others.retain(|it| !it.same_channel(&self.pushes) && !it.is_closed());
                    hub.subscribers.extend((!others.is_empty()).then_some((topic, others)));
                }
            }
            Request::Call(caller, op) => {
                let now = hub.started.elapsed().as_micros() as Micros;
                let (reply, published) = hub.shard.call(now, &caller, op);
                for (topic, payload) in published {
                    for subscriber in hub.subscribers.get(&topic).into_iter().flatten() {
                        let _ = subscriber.send(Ok((topic.clone(), payload.clone())));
                    }
                }
                return Ok(Some(reply));
            }
        }
        Ok(None)
    }
}
