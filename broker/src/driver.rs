//! Runs one lane against its backend, reconnects it, and hands its events to the inboxes.

use std::collections::HashMap;
use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use bytes::Bytes;
use tokio::sync::mpsc::{self, UnboundedReceiver};
use tokio::time::sleep;

use crate::backend::{Lanes, Link, Push};
use crate::endpoint::Inbox;
use crate::lane::{Event, Lane, Micros, Origin};
use crate::{Topic, Unavailable};

const RECONNECT_DELAY: Duration = Duration::from_millis(200);

pub enum Command {
    Subscribe(Topic, Arc<Inbox>),
    Unsubscribe(Topic, Arc<Inbox>),
    /// The topic, who publishes, and the messages.
    Publish(Topic, Arc<str>, Vec<Bytes>),
    Vouch(Origin),
    Leave,
}

/// Why a connection's work has ended.
enum End {
    Lost(Unavailable),
    /// The lane has left, or its broker has been dropped.
    Done,
}

pub struct Driver {
    lane: Lane,
    commands: UnboundedReceiver<(Instant, Command)>,
    /// Each topic's inboxes, and since when each has listened.
    inboxes: HashMap<Topic, Vec<(Arc<Inbox>, Micros)>>,
    /// The bytes that wait for Redis in all lanes.
    waiting: Arc<AtomicUsize>,
    started: Instant,
    /// Whether the connection has failed, and no request has been answered since.
    is_down: bool,
}

impl Driver {
    pub fn new(
        lane: Lane,
        commands: UnboundedReceiver<(Instant, Command)>,
        waiting: Arc<AtomicUsize>,
    ) -> Self {
        Self {
            lane,
            commands,
            inboxes: HashMap::new(),
            waiting,
            started: Instant::now(),
            is_down: false,
        }
    }

    pub async fn run(mut self, backend: Arc<dyn Lanes>, index: usize) {
        loop {
            let (sender, mut pushes) = mpsc::unbounded_channel();
            let end = match self.obey_during(backend.connect(index, sender)).await {
                Continue(Ok(mut link)) => self.converse(&mut *link, &mut pushes).await,
                Continue(Err(why)) => Break(End::Lost(why)),
                Break(end) => Break(end),
            };
            let Break(End::Lost(why)) = end else { return };
            tracing::debug!(lane = index, "reconnecting: {why}");
            self.set_down(true);
            self.lane.disconnected();
            if self.obey_during(sleep(RECONNECT_DELAY)).await.is_break() {
                return;
            }
        }
    }

    async fn converse(
        &mut self,
        link: &mut dyn Link,
        pushes: &mut UnboundedReceiver<Push>,
    ) -> ControlFlow<End> {
        while !self.lane.has_left() {
            while let Ok(command) = self.commands.try_recv() {
                self.obey(Some(command))?;
            }
            let now = self.now();
            let Some(request) = self.releasing(|lane| lane.poll_request(now)) else {
                let idle = Duration::from_micros((self.lane.idle_until(now) - now).max(0) as u64);
                tokio::select! {
                    command = self.commands.recv() => self.obey(command)?,
                    Some(push) = pushes.recv() => self.hear(push)?,
                    () = sleep(idle) => {}
                }
                continue;
            };
            let mut answered = link.request(request);
            let reply = loop {
                tokio::select! {
                    reply = &mut answered => break reply,
                    command = self.commands.recv() => self.obey(command)?,
                    Some(push) = pushes.recv() => self.hear(push)?,
                }
            };
            let now = self.now();
            for _ in 0..pushes.len() {
                pushes.try_recv().map_or(Continue(()), |push| self.hear(push))?;
            }
            match reply {
                Ok(reply) => self.releasing(|lane| lane.handle_reply(now, reply)),
                Err(why) => return Break(End::Lost(why)),
            }
            self.set_down(false);
            self.hand_out();
        }
        Break(End::Done)
    }

    async fn obey_during<T>(&mut self, future: impl Future<Output = T>) -> ControlFlow<End, T> {
        tokio::pin!(future);
        loop {
            tokio::select! {
                output = &mut future => return Continue(output),
                command = self.commands.recv() => self.obey(command)?,
            }
        }
    }

    fn obey(&mut self, command: Option<(Instant, Command)>) -> ControlFlow<End> {
        let Some((at, command)) = command else { return Break(End::Done) };
        let at = at.saturating_duration_since(self.started).as_micros() as Micros;
        match command {
            Command::Subscribe(topic, inbox) => {
                self.inboxes.entry(topic.clone()).or_default().push((inbox, at));
                self.lane.subscribe(at, topic);
            }
            Command::Unsubscribe(topic, inbox) => {
                let others = self.inboxes.entry(topic.clone()).or_default();
                others.retain(|(other, _)| !Arc::ptr_eq(other, &inbox));
                if others.is_empty() {
                    self.inboxes.remove(&topic);
                    self.lane.unsubscribe(&topic);
                }
            }
            Command::Publish(topic, from, messages) => {
                self.lane.publish(at, topic, &from, messages)
            }
            Command::Vouch(origin) => self.lane.vouch_for(at, origin),
            Command::Leave => self.lane.leave(),
        }
        Continue(())
    }

    fn hear(&mut self, push: Push) -> ControlFlow<End> {
        match push {
            Ok((topic, payload)) => self.lane.handle_push(self.now(), &topic, payload),
            Err(why) => return Break(End::Lost(why)),
        }
        self.hand_out();
        Continue(())
    }

    fn hand_out(&mut self) {
        while let Some(event) = self.lane.poll_event() {
            let inboxes = |topic: &Topic| self.inboxes.get(topic).into_iter().flatten();
            match event {
                Event::Batch { topic, from, messages, published, was_read } => {
                    let (from, count) = (Arc::from(from), messages.len() as u64);
                    for (inbox, _) in
                        inboxes(&topic).filter(|(it, since)| it.id != from && published >= *since)
                    {
                        count_deliveries(count, inbox.deliver(&topic, &from, &messages), was_read);
                    }
                }
                Event::Gap(topic) => inboxes(&topic).for_each(|(inbox, _)| inbox.gap(&topic)),
                Event::Garbage => metrics::counter!("outrigger_topic_garbage_total").increment(1),
            }
        }
    }

    /// Does something to the lane, and gives back the room that it frees in the queue.
    fn releasing<T>(&mut self, action: impl FnOnce(&mut Lane) -> T) -> T {
        let before = self.lane.waiting_bytes();
        let result = action(&mut self.lane);
        let freed = before - self.lane.waiting_bytes();
        if freed > 0 {
            self.waiting.fetch_sub(freed, Ordering::Relaxed);
            metrics::gauge!("outrigger_topic_queued_bytes").decrement(freed as f64);
        }
        result
    }

    fn set_down(&mut self, is_down: bool) {
        if std::mem::replace(&mut self.is_down, is_down) != is_down {
            metrics::gauge!("outrigger_topic_lanes_down").increment(if is_down { 1 } else { -1 });
        }
    }

    fn now(&self) -> Micros {
        self.started.elapsed().as_micros() as Micros
    }
}

fn count_deliveries(count: u64, had_room: bool, was_repaired: bool) {
    if !had_room {
        return metrics::counter!("outrigger_topic_messages_dropped_total").increment(count);
    }
    metrics::counter!("outrigger_topic_messages_delivered_total").increment(count);
    if was_repaired {
        metrics::counter!("outrigger_topic_messages_repaired_total").increment(count);
    }
}
