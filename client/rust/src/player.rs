//! Runs a game's client scripts over a connection.

use std::time::Duration;

use outrigger_client_core::{ClientError, Event};
use outrigger_proto::{self as pb, goodbye::Reason};
use outrigger_runtime::{Client, Clock, Fault, Machine, Report};
use tokio::sync::mpsc::Receiver;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use crate::connection::Connection;
use crate::options::JoinOptions;

/// Watches a player.
pub trait Observer {
    /// After each tick. `name` is the player's.
    fn report(&mut self, name: &str, report: Report);

    /// Sees each event before the scripts do, and may change it.
    fn event(&mut self, _: &mut Event) {}

    /// Before each tick, which was due at that time. It may send frames of its own.
    fn tick(&mut self, _due: std::time::Instant, _: &Connection) {}
}

/// The scripts of the server that the player is on.
struct Scripts {
    client: Client,
    name: String,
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
    let mut scripts: Option<Scripts> = None;
    let fault = loop {
        let next_tick = scripts.as_ref().map(|scripts| scripts.next_tick);
        let has_room = scripts.as_ref().is_some_and(|scripts| !scripts.client.is_typing());
        let outcome = tokio::select! {
            () = stop.cancelled() => break None,
            () = sleep_until(next_tick.unwrap_or_else(Instant::now)), if next_tick.is_some() => {
                scripts.iter_mut().try_for_each(|scripts| scripts.tick(&connection, observer))
            }
            Some(line) = chat.recv(), if has_room => {
                if let Some(scripts) = &mut scripts { scripts.client.say(line); }
                Ok(())
            }
            event = connection.next() => match event {
                None => break None,
                Some(event) => handle(event, &mut scripts, observer),
            },
        };
        if let Err(fault) = outcome {
            break Some(ClientError::Fault(fault.to_string()));
        }
    };
    let last_tick = finish(scripts, observer);
    let closed = connection.close().await;
    fault.or(last_tick.err().map(|fault| ClientError::Fault(fault.to_string()))).map_or(closed, Err)
}

fn handle(
    mut event: Event,
    scripts: &mut Option<Scripts>,
    observer: &mut impl Observer,
) -> Result<(), Fault> {
    observer.event(&mut event);
    match (event, scripts.as_mut()) {
        (Event::Tick(tick), Some(scripts)) if tick.welcome.is_none() => {
            scripts.client.receive(*tick)
        }
        (Event::Tick(first), _) => finish(scripts.replace(Scripts::start(*first)?), observer)?,
        (Event::Resumed, _) => tracing::info!("the connection dropped, and has been resumed"),
        (Event::Left(goodbye), _) => {
            if goodbye.as_ref().is_none_or(|goodbye| goodbye.reason() != Reason::Transferred) {
                let why = goodbye.map_or("the connection was lost".to_owned(), |it| it.detail);
                tracing::warn!("{}; joining again", why.escape_debug());
            }
            finish(scripts.take(), observer)?;
        }
    }
    Ok(())
}

/// Lets the scripts hear what the server said last. Nothing that they send is of use any more.
fn finish(scripts: Option<Scripts>, observer: &mut impl Observer) -> Result<(), Fault> {
    if let Some(mut scripts) = scripts.filter(|scripts| scripts.client.has_unheard()) {
        let tick = scripts.client.tick(scripts.clock())?;
        observer.report(&scripts.name, tick.report);
    }
    Ok(())
}

impl Scripts {
    fn start(first: pb::ServerFrame) -> Result<Self, Fault> {
        let own_id = first.welcome.as_ref().map(|welcome| welcome.player);
        let name = first.added.iter().find(|it| Some(it.id) == own_id).map(|it| it.name.clone());
        let client = Client::new(first, Machine::real(rand::random()), clock_at(Duration::ZERO))?;
        let now = Instant::now();
        Ok(Self { client, name: name.unwrap_or_default(), started: now, next_tick: now })
    }

    fn clock(&self) -> Clock {
        clock_at(self.next_tick - self.started + self.client.tick_period())
    }

    fn tick(&mut self, connection: &Connection, observer: &mut impl Observer) -> Result<(), Fault> {
        observer.tick(self.next_tick.into_std(), connection);
        let tick = self.client.tick(self.clock())?;
        tick.frames.into_iter().for_each(|frame| connection.send(frame));
        observer.report(&self.name, tick.report);
        // The first tick ran as the server's arrived. Going on half a tick out of step keeps later
        // ones from racing the server's. Missed ticks are skipped.
        let period = self.client.tick_period();
        let step = if self.next_tick == self.started { period / 2 * 3 } else { period };
        self.next_tick = Instant::now().max(self.next_tick + step);
        Ok(())
    }
}

fn clock_at(elapsed: Duration) -> Clock {
    Clock { elapsed, unix: std::time::UNIX_EPOCH.elapsed().unwrap_or_default() }
}
