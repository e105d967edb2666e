//! Runs one of a game's tests. What it asks of its simulated fleet goes out as [`Request::Test`].

mod excerpt;

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use mlua::{Function, MultiValue, Table, Thread, Value};
use outrigger_proto::ServerId;
use outrigger_storable::Size;
use outrigger_tree::Tree;

use crate::Result;
use crate::features::Features;
use crate::game::Game;
use crate::kernel::{self, Clock, Context, Machine, Outcome, Run};
use crate::outside::{CallError, CallId, Callee, Outside, Reply, Request};
use crate::report::Report;
use crate::scripts::Script;
use crate::side::{Fault, Role, Side};

/// These would be of an empty game of the test's own, so using one there is a slip.
const GAME_GLOBALS: [&str; 8] =
    ["game", "world", "store", "service", "messaging", "Chat", "Resources", "World"];

pub struct Tester {
    features: Features,
    path: String,
    thread: Thread,
    outcome: Rc<RefCell<Option<Result<(), String>>>>,
    answers: Vec<(CallId, Result<Reply, CallError>)>,
}

impl Tester {
    /// Runs the file at `path` until it first waits. `game` has the tests among its files.
    pub fn start(
        game: Arc<Game>,
        path: &str,
        machine: Machine,
        clock: Clock,
    ) -> Result<Self, Fault> {
        let source = game
            .files
            .get(path)
            .cloned()
            .ok_or_else(|| Fault(format!("there is no test {path}")))?;
        let (server_id, place, data_json) = (ServerId::default(), String::new(), String::new());
        let side = Side {
            role: Role::Test,
            run: 0,
            server_id,
            place,
            data_json,
            game,
            drops: Default::default(),
        };
        let features = Features::new(side, Tree::mirror(&[]), machine, clock)?;
        let (kernel, outcome) = (&features.kernel, Rc::new(RefCell::new(None)));
        GAME_GLOBALS.into_iter().try_for_each(|name| kernel.globals.raw_remove(name))?;
        kernel.globals.raw_set("fleet", library(&features)?)?;

        let (owner, slot) = (kernel.owners.begin(Run::MAIN), outcome.clone());
        let script = Script { name: path, path, source: &source, itself: Value::Nil };
        let thread =
            kernel.lua().create_thread(features.scripts.modules.compile(owner, script)?)?;
        let cancelled = format!("{path}: the test's own thread was cancelled");
        kernel.threads.supervise(&thread, Context::of(owner), MultiValue::new(), move |outcome| {
            slot.replace(Some(match outcome {
                Outcome::Returned(_) => Ok(()),
                Outcome::Failed(failure) => Err(failure.for_log()),
                Outcome::Stopped => Err(cancelled),
            }));
        });
        Ok(Self { features, path: path.to_owned(), thread, outcome, answers: Vec::new() })
    }

    pub fn answer(&mut self, call: CallId, reply: Result<Reply, CallError>) {
        self.answers.push((call, reply));
    }

    pub fn tick(&mut self, clock: Clock) -> (Vec<(CallId, Request)>, Report) {
        let outside = &self.features.outside;
        self.features.begin_tick(clock);
        self.answers.drain(..).for_each(|(call, reply)| outside.answer(call, reply));
        self.features.step();
        (outside.take_requests(), self.features.take_report())
    }

    /// How the test has ended, if it has. One that nothing could ever wake again has failed.
    pub fn outcome(&self) -> Option<Result<(), String>> {
        let Features { kernel, outside, .. } = &self.features;
        let is_stuck = || kernel.threads.is_idle() && outside.pending_calls(|_| true).is_empty();
        let stuck = || Err("the test never finishes: nothing can end this wait".to_owned());
        self.outcome.borrow().clone().or_else(|| is_stuck().then(stuck))
    }

    /// If a failure names no line, gives it the one at which the test is waiting, or else the test's file.
    pub fn locate(&self, failure: String) -> String {
        let has_line = |text: &str| {
            text.split(": ").next().is_some_and(|it| it.contains(".lua") || it.contains(".code>"))
        };
        if has_line(&failure) {
            return failure;
        }
        let here =
            self.features.kernel.threads.endings.failure_at(&self.thread, &failure).for_log();
        if has_line(&here) { here } else { format!("{}: {failure}", self.path) }
    }
}

/// Makes `fleet`.
fn library(Features { kernel, side, outside, storable, .. }: &Features) -> Result<Table> {
    let storable = storable.clone();
    let ask = move |outside: &Outside, command: Value| {
        let (json, storable) =
            (storable.encode(&command, "the arguments", Size::Stored)?, storable.clone());
        outside.call(Callee::Test, Request::Test(json), move |reply| match reply {
            Reply::Json(json) => Ok(MultiValue::from_iter([storable.decode_stored(&json)?])),
            other => Err(other.unexpected()),
        })
    };
    let excerpt =
        |side: &Side, (function, line): (Function, usize)| excerpt::of(&side.game, &function, line);
    let spawn: Function = kernel.globals.raw_get::<Table>("task")?.raw_get("spawn")?;
    let natives = (kernel.waiting(outside, ask)?, kernel.function(side, excerpt)?, spawn);
    kernel::engine_script(&kernel.lua(), include_str!("fleet.luau")).call(natives)
}
