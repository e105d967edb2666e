//! `test`: runs a game's tests on a simulated fleet.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::Args;
use outrigger_simulator::{Verdict, is_test, run_test};
use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use crate::output::{line, plain};

/// How much of a failed test's log is shown.
const SHOWN_LINES: usize = 20;

#[derive(Args)]
pub struct TestCommand {
    /// The game's folder
    game: PathBuf,
    /// Run only the tests whose paths hold this text
    filter: Option<String>,
    /// Decides every random number and id. The same seed gives the same run
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Also write the results to this file, as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Show the last 10,000 lines that each test and its game print, even if it passes
    #[arg(long)]
    show_output: bool,
}

impl TestCommand {
    pub fn run(self) -> Result<()> {
        // However this run ends, it must not leave the last one's results standing.
        let unfinished = Verdict {
            outcome: Err("the tests did not run to their end".to_owned()),
            game_time: Duration::ZERO,
            lines: Vec::new(),
        };
        self.write_junit(vec![case("tests", unfinished, Duration::ZERO)])?;

        let (game, files) =
            (Arc::new(outrigger_node::load(&self.game)?), outrigger_node::load_tests(&self.game)?);
        let (all, filter) =
            (files.keys().filter(|path| is_test(path)), self.filter.as_deref().unwrap_or_default());
        ensure!(
            all.clone().next().is_some(),
            "{} has no tests: add a file such as tests/join.test.luau",
            self.game.display()
        );
        // A shell completes a path with the game's folder in front.
        let filter = filter.find("tests/").map_or(filter, |at| &filter[at..]);
        for path in files.keys().filter(|path| !path.starts_with("tests/")) {
            line(&plain(&format!("note: {path} is not in tests/, so it is not run")));
        }
        let (mut cases, mut failed) = (Vec::new(), 0);
        for path in all.filter(|path| path.contains(filter)) {
            let began = Instant::now();
            let verdict = run_test(&game, &files, path, self.seed);
            self.show(path, &verdict, began.elapsed());
            failed += usize::from(verdict.outcome.is_err());
            cases.push(case(path, verdict, began.elapsed()));
        }
        ensure!(!cases.is_empty(), "no test's path holds {filter:?}");
        line(&format!(
            "\n{} passed and {failed} failed, with --seed {}",
            cases.len() - failed,
            self.seed
        ));
        self.write_junit(cases)?;
        ensure!(failed == 0, "tests failed: {failed}");
        Ok(())
    }

    fn show(&self, path: &str, Verdict { outcome, game_time, lines }: &Verdict, took: Duration) {
        let (word, game_time) = (
            if outcome.is_ok() { "ok  " } else { "FAIL" },
            Duration::from_secs(game_time.as_secs()),
        );
        line(&plain(&format!(
            "{word} {path} ({} of game time in {:.2}s)",
            humantime::format_duration(game_time),
            took.as_secs_f64()
        )));
        let shown = if self.show_output {
            lines.len()
        } else {
            SHOWN_LINES * usize::from(outcome.is_err())
        };
        let log = lines[lines.len().saturating_sub(shown)..].iter().flat_map(|it| it.lines());
        log.for_each(|text| line(&format!("   | {}", plain(text))));
        outcome
            .as_ref()
            .err()
            .iter()
            .flat_map(|why| why.lines())
            .for_each(|text| line(&format!("     {}", plain(text))));
    }

    fn write_junit(&self, cases: Vec<TestCase>) -> Result<()> {
        let Some(file) = &self.junit else { return Ok(()) };
        let (mut report, mut suite) =
            (Report::new("outrigger"), TestSuite::new(self.game.display().to_string()));
        suite.add_property(("seed", &*self.seed.to_string())).add_test_cases(cases);
        report.add_test_suite(suite);
        std::fs::write(file, report.to_string()?)
            .with_context(|| format!("cannot write {}", file.display()))
    }
}

fn case(path: &str, Verdict { outcome, lines, .. }: Verdict, took: Duration) -> TestCase {
    // XML has no way to write these two.
    let for_xml = |text: String| text.replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
    let status = outcome.err().map(for_xml).map_or(TestCaseStatus::success(), |why| {
        let mut status = TestCaseStatus::non_success(NonSuccessKind::Failure);
        status.set_message(why.lines().next().unwrap_or_default()).set_description(why);
        status
    });
    let mut case = TestCase::new(path, status);
    case.set_classname("tests").set_time(took).set_system_out(for_xml(lines.join("\n")));
    case
}
