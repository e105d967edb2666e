//! A child process whose output can be waited for. It is killed when it is dropped.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use super::{SECRET, eventually};

type Lines = Arc<Mutex<Vec<String>>>;

pub struct Process {
    child: Child,
    stdout: Lines,
    stderr: Lines,
    readers: Vec<JoinHandle<()>>,
}

/// The binary with the tests' secret. `args` are split at spaces.
pub fn outrigger(args: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_outrigger"));
    command.env_clear().env("OUTRIGGER_SECRET", SECRET).current_dir(env!("CARGO_MANIFEST_DIR"));
    command.args(args.split_whitespace());
    command
}

impl Process {
    pub fn start(command: &mut Command) -> Self {
        let spawned =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let mut child = spawned
            .unwrap_or_else(|error| panic!("cannot start {command:?}: {error}; use tests/run"));
        let (stdout, stderr) = (Lines::default(), Lines::default());
        let readers =
            vec![collect(child.stdout.take(), &stdout), collect(child.stderr.take(), &stderr)];
        Self { child, stdout, stderr, readers }
    }

    /// Runs a command to its end, and gives its exit code too.
    pub async fn run(command: &mut Command) -> (Self, i32) {
        let mut process = Self::start(command);
        let code = process.exit_code().await;
        (process, code)
    }

    pub fn stdout(&self) -> String {
        self.stdout.lock().unwrap().join("\n")
    }

    pub fn stderr(&self) -> String {
        self.stderr.lock().unwrap().join("\n")
    }

    /// The first line on either stream that holds `text`, once there is one.
    pub async fn line(&self, text: &str) -> String {
        let find =
            |lines: &Lines| lines.lock().unwrap().iter().find(|line| line.contains(text)).cloned();
        eventually(text, async || find(&self.stdout).or_else(|| find(&self.stderr))).await
    }

    /// Standard output, once it holds `text` this many times. Lines lag behind what they tell of.
    pub async fn stdout_with(&self, count: usize, text: &str) -> String {
        let has_them = |output: &String| output.matches(text).count() >= count;
        eventually(text, async || Some(self.stdout()).filter(has_them)).await
    }

    /// A field of the log line that says where the process is listening.
    pub async fn announced(&self, field: &str) -> String {
        let line = self.line(" is listening").await;
        let value =
            line.split(' ').find_map(|word| word.strip_prefix(&format!("{field}="))).unwrap();
        value.trim_matches('"').to_owned()
    }

    pub fn type_in(&mut self, text: &str) {
        self.child.stdin.as_mut().unwrap().write_all(text.as_bytes()).unwrap();
    }

    pub fn signal(&self, name: &str) {
        let script = format!("kill -{name} {}", self.child.id());
        assert!(Command::new("sh").args(["-c", &script]).status().unwrap().success());
    }

    pub fn stop_with(&mut self, signal: &str) {
        self.signal(signal);
        let _ = self.child.wait();
    }

    pub fn kill(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }

    pub async fn ending(&mut self) -> std::process::ExitStatus {
        let status =
            eventually("the process to exit", async || self.child.try_wait().unwrap()).await;
        self.readers.drain(..).for_each(|reader| reader.join().unwrap());
        status
    }

    pub async fn exit_code(&mut self) -> i32 {
        self.ending().await.code().expect("it was killed by a signal")
    }

    pub fn resident_megabytes(&self) -> u64 {
        let pid = self.child.id().to_string();
        let output = Command::new("ps").args(["-o", "rss=", "-p", &pid]).output().unwrap();
        String::from_utf8_lossy(&output.stdout).trim().parse::<u64>().unwrap() >> 10
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            for lines in [&self.stdout, &self.stderr].map(|lines| lines.lock().unwrap()) {
                let last = &lines[lines.len().saturating_sub(8)..];
                last.iter().for_each(|line| eprintln!("[{}] {line:.300}", self.child.id()));
            }
        }
    }
}

fn collect(stream: Option<impl Read + Send + 'static>, lines: &Lines) -> JoinHandle<()> {
    let (stream, lines) = (BufReader::new(stream.unwrap()), lines.clone());
    std::thread::spawn(move || {
        stream.lines().map_while(Result::ok).for_each(|it| lines.lock().unwrap().push(it))
    })
}
