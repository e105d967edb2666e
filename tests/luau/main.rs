//! The tests that are written in Luau, each found by its file: the cases of the script API, and the tests
//! of every game in the project, which run on the simulator as `outrigger test` runs them.

mod cases;
#[allow(dead_code, reason = "the rest of it is for the tests beside it")]
#[path = "../sim/rig.rs"]
mod rig;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use libtest_mimic::{Arguments, Trial};

fn main() {
    let mut trials =
        vec![trial("a case fails when it should".to_owned(), cases::a_case_fails_when_it_should)];
    for file in entries("tests/luau/cases") {
        trials.extend(cases::trials(
            &file.display().to_string(),
            &std::fs::read_to_string(&file).unwrap(),
        ));
    }
    for game in entries("examples").into_iter().chain(
        [
            "tests/games/outside",
            "tests/games/probe",
            "tests/games/queues",
            "tests/games/services",
            "tests/games/space",
        ]
        .map(Into::into),
    ) {
        trials.extend(tests_of(&game));
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}

fn entries(folder: &str) -> Vec<PathBuf> {
    let mut paths =
        Vec::from_iter(std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()));
    paths.sort();
    paths
}

fn tests_of(folder: &Path) -> Vec<Trial> {
    let (game, files) = (
        Arc::new(outrigger_node::load(folder).unwrap()),
        outrigger_node::load_tests(folder).unwrap(),
    );
    let paths =
        Vec::from_iter(files.keys().filter(|path| outrigger_simulator::is_test(path)).cloned());
    assert!(!paths.is_empty(), "{} has no test", folder.display());
    let run = |path: String| {
        let (game, files) = (game.clone(), files.clone());
        trial(folder.join(&path).display().to_string(), move || {
            outrigger_simulator::run_test(&game, &files, &path, 1).outcome
        })
    };
    paths.into_iter().map(run).collect()
}

/// It runs on a stack that is large enough for Luau.
fn trial(name: String, run: impl FnOnce() -> Result<(), String> + Send + 'static) -> Trial {
    let thread = std::thread::Builder::new().stack_size(outrigger_runtime::STACK_BYTES);
    Trial::test(name, move || {
        Ok(thread.spawn(run)?.join().unwrap_or(Err("it panicked".to_owned()))?)
    })
}
