//! One test, from its first line to its verdict.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use outrigger_node_core::LoadedGame;
use outrigger_runtime::{CallError, CallId, Game, Machine, Reply, Request, Tester};

use crate::clock::Tasks;
use crate::cluster::Cluster;
use crate::commands::{Answer, Commands};
use crate::fleet::Fleet;
use crate::journal::TEST;

/// How much of the game's time a test may take, unless it sets another limit.
const TIME_LIMIT: Duration = Duration::from_secs(2 * 60 * 60);
/// The fleet runs on for this long after a test's last line, so that an error which that causes is seen.
const SETTLING_TIME: Duration = Duration::from_secs(1);

pub struct Verdict {
    /// A failure starts with its file and line.
    pub outcome: Result<(), String>,
    pub game_time: Duration,
    /// The latest lines that the test and the game have logged.
    pub lines: Vec<String>,
}

/// Whether the file at this path in a game is a test, and not a module that tests use.
pub fn is_test(path: &str) -> bool {
    let lower = path.to_lowercase();
    path.starts_with("tests/") && (lower.ends_with(".test.luau") || lower.ends_with(".test.lua"))
}

/// Runs the test at `path`, which is one of `tests`. It needs a stack of `STACK_BYTES`.
pub fn run_test(
    game: &Arc<LoadedGame>,
    tests: &BTreeMap<String, String>,
    path: &str,
    seed: u64,
) -> Verdict {
    let cluster = Rc::new(Cluster::new(game.clone(), seed));
    let fleet = Fleet::new(cluster.clone()).into();
    let commands =
        Rc::new(Commands { fleet, cluster: cluster.clone(), time_limit: TIME_LIMIT.into() });
    let files = game.game.files.clone().into_iter().chain(tests.clone()).collect();
    let machine = Machine::simulated(cluster.random() as i32);
    let tester = Tester::start(
        Arc::new(Game { files, ..Game::clone(&game.game) }),
        path,
        machine,
        cluster.clock.since(Duration::ZERO),
    );
    let outcome =
        tester.map_err(|fault| fault.to_string()).and_then(|tester| see_out(tester, &commands));
    let lines = std::mem::take(&mut commands.fleet.borrow_mut().journal.lines).into();
    Verdict { outcome, game_time: cluster.clock.elapsed(), lines }
}

fn see_out(mut tester: Tester, commands: &Rc<Commands>) -> Result<(), String> {
    let (clock, mut under_way, mut finished) = (&commands.cluster.clock, Tasks::new(), None);
    // The calls that the test's other threads were making as it ended. They are seen through.
    let (mut open, mut left_open) = (BTreeSet::new(), None);
    while finished.is_none_or(|at| clock.elapsed() < at + SETTLING_TIME) {
        clock.step();
        let (requests, report) = tester.tick(clock.since(Duration::ZERO));
        commands.fleet.borrow_mut().journal.record(TEST, report);
        for (call, request) in requests {
            if let Request::Test(json) = request {
                open.insert(call);
                under_way.spawn(call, obey(commands.clone(), call, json));
            } else {
                open.remove(&call);
                under_way.cancel(call);
            }
        }
        for (call, answer) in under_way.poll() {
            open.remove(&call);
            tester.answer(call, answer.map(Reply::Json).map_err(CallError::Raised));
        }
        let mut fleet = commands.fleet.borrow_mut();
        fleet.step();
        if let Some(failure) = fleet.journal.failure.take() {
            return Err(tester.locate(failure));
        }
        let limit = *commands.time_limit.borrow();
        let ending = tester.outcome().transpose().map_err(|failure| tester.locate(failure))?;
        if ending.is_some() && left_open.get_or_insert_with(|| open.clone()).is_disjoint(&open) {
            finished.get_or_insert(clock.elapsed());
        } else if clock.elapsed() > limit {
            let who = if ending.is_some() {
                "a thread of the test is still waiting for the fleet"
            } else {
                "the test is still waiting here"
            };
            return Err(
                tester.locate(format!("{who} after {} s of game time", limit.as_secs_f64()))
            );
        }
    }
    Ok(())
}

async fn obey(commands: Rc<Commands>, call: CallId, json: bytes::Bytes) -> (CallId, Answer) {
    match serde_json::from_slice(&json) {
        Ok(command) => (call, commands.obey(call, command).await),
        Err(error) => (call, Err(format!("bad argument: {error}"))),
    }
}
