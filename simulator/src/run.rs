//! One test, from its first line to its verdict.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use outrigger_node_core::LoadedGame;
use outrigger_runtime::{CallError, CallId, Game, Machine, Reply, Request, Tester};

use crate::clock::Tasks;
use crate::cluster::Cluster;
use crate::commands::{Answer, Commands};
use crate::fleet::Fleet;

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
    path.starts_with("tests/") && (path.ends_with(".test.luau") || path.ends_with(".test.lua"))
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
        Arc::new(Game { files, aliases: game.game.aliases.clone(), ..*game.game }),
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
    while finished.is_none_or(|at| clock.elapsed() < at + SETTLING_TIME) {
        clock.step();
        let (requests, report) = tester.tick(clock.since(Duration::ZERO));
        commands.fleet.borrow_mut().journal.record("the test", report);
        for (call, request) in requests {
            match request {
                Request::Test(json) => under_way.spawn(call, obey(commands.clone(), call, json)),
                _ => under_way.cancel(call),
            }
        }
        for (call, answer) in under_way.poll() {
            tester.answer(call, answer.map(Reply::Json).map_err(CallError::Raised));
        }
        let mut fleet = commands.fleet.borrow_mut();
        fleet.step();
        if let Some(failure) = fleet.journal.failure.take() {
            return Err(failure);
        }
        let limit = *commands.time_limit.borrow();
        if let Some(outcome) = tester.outcome() {
            outcome?;
            finished.get_or_insert(clock.elapsed());
        } else if clock.elapsed() > limit {
            return Err(tester.failure_here(&format!(
                "the test is still waiting here after {} s of game time",
                limit.as_secs_f64()
            )));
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
