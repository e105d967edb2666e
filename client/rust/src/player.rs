//! Runs a game's client scripts over a connection.

use std::time::Duration;

use outrigger_client_core::{ClientError, Event, Undelivered};
use outrigger_proto::{self as pb, goodbye::Reason};
use outrigger_runtime::{Client, Clock, Fault, Handover, Machine, Report};
use tokio::sync::mpsc::Receiver;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use crate::connection::Connection;
use crate::options::JoinOptions;

/// A player's name, and where they are.
pub struct PlayerLocation {
    pub name: String,
    pub server: String,
    pub place: String,
}

/// Watches a player.
pub trait Observer {
    /// After each tick.
    fn report(&mut self, location: &PlayerLocation, report: Report);

    /// As the player leaves a server, before the scripts on any next one are told.
    fn undelivered(&mut self, _: &[Undelivered]) {}

    /// Sees each event before the scripts do, and may change it.
    fn event(&mut self, _: &mut Event) {}

    /// Before each tick, which was due at that time. It may send frames of its own.
    fn tick(&mut self, _due: std::time::Instant, _: &mut Connection) {}
}

struct Scripts {
    client: Client,
    location: PlayerLocation,
    started: Instant,
    next_tick: Instant,
}

/// Plays until `stop`, or until the player is sent away. Lines from `chat` are said in the game.
///
/// Scripts run inside this future, so it is not `Send`, and it needs a stack of `STACK_BYTES`.
pub async fn play(
    options: JoinOptions,
    mut chat: Receiver<String>,
    observer: &mut impl Observer,
    stop: CancellationToken,
) -> Result<(), ClientError> {
    let mut connection = Connection::open(options);
    let mut stage = Stage::Between(Handover::default());
    let fault = loop {
        let next_tick = stage.scripts().map(|scripts| scripts.next_tick);
        let has_room = stage.scripts().is_some_and(|scripts| !scripts.client.is_typing());
        let outcome = tokio::select! {
            () = stop.cancelled() => break None,
            () = sleep_until(next_tick.unwrap_or_else(Instant::now)), if next_tick.is_some() => {
                stage.scripts().map_or(Ok(()), |scripts| scripts.tick(&mut connection, observer))
            }
            Some(line) = chat.recv(), if has_room => {
                if let Some(scripts) = stage.scripts() { scripts.client.say(line); }
                Ok(())
            }
            event = connection.next() => match event {
                None => break None,
                Some(event) => stage.handle(event, &mut connection, observer),
            },
        };
        if let Err(fault) = outcome {
            break Some(ClientError::Fault(fault.to_string()));
        }
    };
    let (closed, undelivered) = connection.close_with_undelivered().await;
    let last_tick = stage.finish(undelivered, observer);
    let untyped = last_tick.iter().flat_map(Handover::unsent_chat);
    observer.undelivered(&Vec::from_iter(
        untyped.map(|message| Undelivered { message, is_lost: true }),
    ));
    fault.or(last_tick.err().map(|fault| ClientError::Fault(fault.to_string()))).map_or(closed, Err)
}

/// The scripts of the server that the player is on, or what the last have left for the next.
enum Stage {
    Playing(Box<Scripts>),
    Between(Handover),
}

impl Stage {
    fn scripts(&mut self) -> Option<&mut Scripts> {
        if let Self::Playing(scripts) = self { Some(scripts) } else { None }
    }

    fn handle(
        &mut self,
        mut event: Event,
        connection: &mut Connection,
        observer: &mut impl Observer,
    ) -> Result<(), Fault> {
        observer.event(&mut event);
        match (event, self.scripts()) {
            (Event::Tick(tick), Some(scripts)) if tick.welcome.is_none() => {
                scripts.client.receive(*tick);
                let frames = scripts.client.run_inputs(scripts.clock(Instant::now()))?;
                frames.into_iter().for_each(|frame| connection.send(frame));
            }
            (Event::Tick(first), _) => {
                let handover = self.finish(connection.take_undelivered(), observer)?;
                *self = Self::Playing(Box::new(Scripts::start(*first, handover)?));
            }
            (Event::Disconnected(_), _) => {}
            (Event::Resumed, _) => tracing::info!("the connection dropped, and has been resumed"),
            (Event::Left(goodbye), _) => {
                if goodbye.as_ref().is_none_or(|goodbye| goodbye.reason() != Reason::Transferred) {
                    let why = goodbye.map_or("the connection was lost".to_owned(), |it| it.detail);
                    tracing::warn!("{}; joining again", why.escape_debug());
                }
                *self = Self::Between(self.finish(connection.take_undelivered(), observer)?);
            }
        }
        Ok(())
    }

    /// Lets the scripts hear what the server said last, and ends them.
    fn finish(
        &mut self,
        mut undelivered: Vec<Undelivered>,
        observer: &mut impl Observer,
    ) -> Result<Handover, Fault> {
        let mut scripts = match std::mem::replace(self, Self::Between(Handover::default())) {
            Self::Playing(scripts) => scripts,
            Self::Between(handover) => return Ok(handover),
        };
        if scripts.client.has_unheard() {
            let tick = scripts.client.tick(scripts.clock(scripts.next_tick))?;
            observer.report(&scripts.location, tick.report);
            undelivered.extend(Undelivered::unsent(tick.frames));
        }
        observer.undelivered(&undelivered);
        Ok(scripts.client.hand_over(undelivered.into_iter().map(|it| (it.message, it.is_lost))))
    }
}

impl Scripts {
    fn start(first: pb::ServerFrame, handover: Handover) -> Result<Self, Fault> {
        let pb::Welcome { player, server_id: server, place, .. } =
            first.welcome.clone().unwrap_or_default();
        let name = first.added.iter().find(|it| it.id == player).map(|it| it.name.clone());
        let location = PlayerLocation { name: name.unwrap_or_default(), server, place };
        let mut client =
            Client::new(first, Machine::real(rand::random()), clock_at(Duration::ZERO))?;
        client.take_over(handover);
        let now = Instant::now();
        Ok(Self { client, location, started: now, next_tick: now })
    }

    fn clock(&self, now: Instant) -> Clock {
        clock_at(now.min(self.next_tick) - self.started + self.client.tick_period())
    }

    fn tick(
        &mut self,
        connection: &mut Connection,
        observer: &mut impl Observer,
    ) -> Result<(), Fault> {
        observer.tick(self.next_tick.into_std(), connection);
        let tick = self.client.tick(self.clock(self.next_tick))?;
        tick.frames.into_iter().for_each(|frame| connection.send(frame));
        observer.report(&self.location, tick.report);
        // Missed ticks are skipped.
        self.next_tick = Instant::now().max(self.next_tick + self.client.tick_period());
        Ok(())
    }
}

fn clock_at(elapsed: Duration) -> Clock {
    Clock { elapsed, unix: std::time::UNIX_EPOCH.elapsed().unwrap_or_default() }
}
