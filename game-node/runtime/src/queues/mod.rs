//! Queues. The matchmaker is the Luau in this folder, which is added to each game that has any.
//!
//! | File | Job |
//! |---|---|
//! | `init` | The service that has a key for each queue, and proposes matches |
//! | `search`, `pool`, `teams` | One pass over a queue's tickets |
//! | `server` | The API of scripts |
//! | `syncing`, `starting` | Telling the service of a server's tickets, and acting on its proposals |
//! | `tickets`, `holds` | What is true of a ticket, and of a player |
//! | `peers` | Requests between servers |

mod rules;

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use mlua::{Table, Value};
use outrigger_proto::PlayerId;
use outrigger_storable::Size;

use crate::Result;
use crate::kernel::{self, Kernel, Text, refuse};
use crate::players::Players;
use crate::report::QueueEvent;
use crate::scripts::Modules;
use crate::side::Side;
use crate::values::storable::Storable;
pub use rules::{QueueRules, add_matchmaker, is_matchmaker};

/// A client answers a ping every three seconds.
const SILENCE: Duration = Duration::from_millis(4500);

pub struct Queues {
    kernel: Rc<Kernel>,
    side: Rc<Side>,
    storable: Rc<Storable>,
    modules: Rc<Modules>,
    players: Rc<Players>,
    news: RefCell<Vec<QueueEvent>>,
}

impl Queues {
    pub fn new(
        kernel: &Rc<Kernel>,
        side: &Rc<Side>,
        storable: &Rc<Storable>,
        modules: &Rc<Modules>,
        players: &Rc<Players>,
    ) -> Rc<Self> {
        let (kernel, side, storable, modules) =
            (kernel.clone(), side.clone(), storable.clone(), modules.clone());
        Rc::new(Self {
            kernel,
            side,
            storable,
            modules,
            players: players.clone(),
            news: RefCell::default(),
        })
    }

    /// Gives the matchmaker what it cannot do in Luau.
    pub fn connect(self: &Rc<Self>) -> Result<()> {
        let Some(settings) = self.module("settings")? else { return Ok(()) };
        let functions = [
            ("copyData", self.kernel.function(self, Self::copy_data)?),
            ("isSilent", self.kernel.function(self, Self::is_silent)?),
            ("logError", self.kernel.function(self, Self::log_error)?),
            ("noteWaiting", self.kernel.function(self, Self::note_waiting)?),
            ("noteEnding", self.kernel.function(self, Self::note_ending)?),
            ("noteMatched", self.kernel.function(self, Self::note_matched)?),
        ];
        settings.raw_set("native", kernel::library(&self.kernel.lua(), functions)?)
    }

    /// Starts a server's part, so that its players can be in other servers' tickets.
    pub fn start(self: &Rc<Self>) -> Result<()> {
        self.connect()?;
        self.module("server").map(drop)
    }

    pub fn named(&self, name: &str) -> Result<Table> {
        let queue =
            self.module("server")?.map(|all| all.raw_get::<Option<Table>>(name)).transpose()?;
        let Some(queue) = queue.flatten() else {
            return refuse!("unknown: game.toml has no queue {name:?}");
        };
        self.side.needs_store("a queue").map(|()| queue)
    }

    pub fn take_events(&self) -> Vec<QueueEvent> {
        self.news.take()
    }

    fn module(&self, name: &str) -> Result<Option<Table>> {
        let Some(path) = self.side.game.find(&rules::path_of(name)) else { return Ok(None) };
        let value = self.modules.value_of(path).map_err(mlua::Error::external)?;
        Ok(value.and_then(|it| it.as_table().cloned()))
    }

    fn copy_data(&self, data: Value) -> Result<Value> {
        self.storable.decode(&self.storable.encode(&data, "data", Size::Note)?)
    }

    /// Whether the player's link seems to be broken.
    fn is_silent(&self, Text(id): Text) -> Result<bool> {
        let Players { directory, roster, .. } = &*self.players;
        let heard =
            directory.by_id(&PlayerId::new(id)).and_then(|it| roster.with(it, |it| it.ponged)?);
        Ok(heard.is_some_and(|at| self.kernel.time.now() > at + SILENCE))
    }

    fn log_error(&self, Text(text): Text) -> Result<()> {
        self.kernel.log.error(text);
        Ok(())
    }

    fn note_waiting(
        &self,
        (Text(queue), tickets, players, longest): (Text, u32, u32, f64),
    ) -> Result<()> {
        self.note(QueueEvent::Waiting { queue, tickets, players, longest: seconds(longest) })
    }

    fn note_ending(&self, (Text(queue), Text(status), waited): (Text, Text, f64)) -> Result<()> {
        self.note(QueueEvent::Ended { queue, status, waited: seconds(waited) })
    }

    fn note_matched(
        &self,
        (players, Text(server), since, at): (Vec<String>, Text, f64, f64),
    ) -> Result<()> {
        self.note(QueueEvent::Matched { players, server, since: seconds(since), at: seconds(at) })
    }

    fn note(&self, news: QueueEvent) -> Result<()> {
        self.news.borrow_mut().push(news);
        Ok(())
    }
}

fn seconds(number: f64) -> Duration {
    Duration::try_from_secs_f64(number).unwrap_or_default()
}
