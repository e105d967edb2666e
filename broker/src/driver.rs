//! Runs one lane against its backend, and reconnects it.

use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::mpsc::{self, UnboundedReceiver};
use tokio::time::sleep;

use crate::Unavailable;
use crate::connection::{Connection, Lanes, Push};
use crate::lane::Micros;
use crate::relay::{Command, Relay};

const RECONNECT_DELAY: Duration = Duration::from_millis(200);

/// Why a connection's work has ended.
enum End {
    Lost(Unavailable),
    /// The lane has left, or its broker has been dropped.
    Done,
}

pub struct Driver {
    relay: Relay,
    commands: UnboundedReceiver<(Instant, Command)>,
    started: Instant,
}

impl Driver {
    pub fn new(relay: Relay, commands: UnboundedReceiver<(Instant, Command)>) -> Self {
        Self { relay, commands, started: Instant::now() }
    }

    pub async fn run(mut self, backend: Arc<dyn Lanes>, index: usize) {
        loop {
            let (sender, mut pushes) = mpsc::unbounded_channel();
            let end = match self.obey_during(backend.connect(index, sender)).await {
                Continue(Ok(mut connection)) => self.converse(&mut *connection, &mut pushes).await,
                Continue(Err(why)) => Break(End::Lost(why)),
                Break(end) => Break(end),
            };
            let Break(End::Lost(why)) = end else { return };
            tracing::debug!(lane = index, "reconnecting: {why}");
            self.relay.set_down(true);
            self.relay.lane.disconnected();
            if self.obey_during(sleep(RECONNECT_DELAY)).await.is_break() {
                return;
            }
        }
    }

    async fn converse(
        &mut self,
        connection: &mut dyn Connection,
        pushes: &mut UnboundedReceiver<Push>,
    ) -> ControlFlow<End> {
        while !self.relay.lane.has_left() {
            while let Ok(command) = self.commands.try_recv() {
                self.obey(Some(command))?;
            }
            let now = self.now();
            let Some(request) = self.relay.poll_request(now) else {
                let idle =
                    Duration::from_micros((self.relay.lane.idle_until(now) - now).max(0) as u64);
                tokio::select! {
                    command = self.commands.recv() => self.obey(command)?,
                    Some(push) = pushes.recv() => self.hear(push)?,
                    () = sleep(idle) => {}
                }
                continue;
            };
            let mut answered = connection.request(request);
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
                Ok(reply) => self.relay.handle_reply(now, reply),
                Err(why) => return Break(End::Lost(why)),
            }
            self.relay.set_down(false);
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
        self.relay.obey(at, command);
        Continue(())
    }

    fn hear(&mut self, push: Push) -> ControlFlow<End> {
        match push {
            Ok((topic, payload)) => self.relay.handle_push(self.now(), &topic, payload),
            Err(why) => return Break(End::Lost(why)),
        }
        Continue(())
    }

    fn now(&self) -> Micros {
        self.started.elapsed().as_micros() as Micros
    }
}
