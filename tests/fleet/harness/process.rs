//! What tests do with a process. A failure here is a panic.

use std::io::Write;
use std::process::{Command, ExitStatus};

use outrigger_harness::{Process, Signal};

use super::{SECRET, eventually};

/// The binary with the tests' secret. `args` are split at spaces.
pub fn outrigger(args: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_outrigger"));
    command.env_clear().env("OUTRIGGER_SECRET", SECRET).current_dir(env!("CARGO_MANIFEST_DIR"));
    command.args(args.split_whitespace());
    command
}

pub trait TestProcess: Sized {
    fn start(command: &mut Command) -> Self;

    /// Runs a command to its end, and gives its exit code too.
    async fn run(command: &mut Command) -> (Self, i32);

    /// The first line on either stream that holds `text`, once there is one.
    async fn line(&self, text: &str) -> String;

    /// Standard output, once it holds `text` this many times. Lines lag behind what they tell of.
    async fn stdout_with(&self, count: usize, text: &str) -> String;

    fn type_in(&mut self, text: &str);

    fn signal(&self, name: &str);

    async fn ending(&mut self) -> ExitStatus;

    async fn exit_code(&mut self) -> i32 {
        self.ending().await.code().expect("it was killed by a signal")
    }

    fn resident_megabytes(&self) -> u64;
}

impl TestProcess for Process {
    fn start(command: &mut Command) -> Self {
        Self::spawn(command).unwrap_or_else(|error| panic!("{error}; use tests/run"))
    }

    async fn run(command: &mut Command) -> (Self, i32) {
        let mut process = Self::start(command);
        let code = process.exit_code().await;
        (process, code)
    }

    async fn line(&self, text: &str) -> String {
        self.wait_for_line(text).await.unwrap()
    }

    async fn stdout_with(&self, count: usize, text: &str) -> String {
        let has_them = |output: &String| output.matches(text).count() >= count;
        eventually(text, async || Some(self.stdout()).filter(has_them)).await
    }

    fn type_in(&mut self, text: &str) {
        self.child.stdin.as_mut().unwrap().write_all(text.as_bytes()).unwrap();
    }

    fn signal(&self, name: &str) {
        self.send(match name {
            "TERM" => Signal::TERM,
            "KILL" => Signal::KILL,
            "INT" => Signal::INT,
            "STOP" => Signal::STOP,
            "CONT" => Signal::CONT,
            "QUIT" => Signal::QUIT,
            _ => panic!("no test sends {name}"),
        });
    }

    async fn ending(&mut self) -> ExitStatus {
        eventually("the process to exit", async || self.try_wait()).await
    }

    fn resident_megabytes(&self) -> u64 {
        let pid = self.child.id().to_string();
        let output = Command::new("ps").args(["-o", "rss=", "-p", &pid]).output().unwrap();
        String::from_utf8_lossy(&output.stdout).trim().parse::<u64>().unwrap() >> 10
    }
}
