//! A child process whose output can be waited for.

use std::collections::VecDeque;
use std::io::{BufRead, BufReader, Read};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::thread::JoinHandle;

use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process};

use crate::waiting::{HarnessError, wait_for};

/// How much of each stream is kept. Older lines are forgotten.
const KEPT_BYTES: usize = 16 << 20;

type Lines = Arc<Mutex<VecDeque<String>>>;

/// It is killed when it is dropped, or when this process ends, however that happens.
pub struct Process {
    pub child: Child,
    /// The program's name, and its subcommand if it has one.
    pub name: String,
    streams: [Lines; 2],
    readers: Vec<JoinHandle<()>>,
    /// A shell that kills it once its own input ends, as that does when this process is gone.
    minder: Child,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Result<Self, HarnessError> {
        let program = std::path::Path::new(command.get_program()).file_name().unwrap_or_default();
        let verb = command
            .get_args()
            .next()
            .filter(|it| it.as_encoded_bytes().iter().all(u8::is_ascii_alphabetic));
        let name = Vec::from_iter([program].into_iter().chain(verb).map(|it| it.to_string_lossy()))
            .join(" ");
        let spawned =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let failed = |error: std::io::Error| HarnessError::Start {
            what: name.clone(),
            why: error.to_string(),
        };
        let mut child = spawned.map_err(failed)?;
        let minder = mind(&child).map_err(|error| {
            let _ = child.kill().and_then(|()| child.wait());
            failed(std::io::Error::other(format!("/bin/sh: {error}")))
        })?;
        let streams: [Lines; 2] = Default::default();
        let readers = [
            child.stdout.take().map(|it| collect(it, &streams[0])),
            child.stderr.take().map(|it| collect(it, &streams[1])),
        ];
        Ok(Self { child, name, streams, readers: readers.into_iter().flatten().collect(), minder })
    }

    /// Returns once it listens at this port on loopback.
    pub async fn spawn_listening(command: &mut Command, port: u16) -> Result<Self, HarnessError> {
        let mut process = Self::spawn(command)?;
        process.wait_for_start(|_| std::net::TcpStream::connect(("127.0.0.1", port)).ok()).await?;
        Ok(process)
    }

    /// Waits until `get` gives something, unless the process ends first.
    pub async fn wait_for_start<T>(
        &mut self,
        get: impl Fn(&Self) -> Option<T>,
    ) -> Result<T, HarnessError> {
        let what = format!("{} to start", self.name);
        let outcome = wait_for(&what, async || match get(self) {
            None => self.try_wait().map(|_| None),
            found => Some(found),
        });
        let found = outcome.await?.or_else(|| get(self));
        found.ok_or_else(|| HarnessError::Start { what: self.name.clone(), why: self.last_words() })
    }

    pub fn stdout(&self) -> String {
        self.streams[0].lock().make_contiguous().join("\n")
    }

    pub fn stderr(&self) -> String {
        self.streams[1].lock().make_contiguous().join("\n")
    }

    /// The first line on either stream that holds `text`.
    pub fn find_line(&self, text: &str) -> Option<String> {
        self.streams
            .iter()
            .find_map(|lines| lines.lock().iter().find(|line| line.contains(text)).cloned())
    }

    pub async fn wait_for_line(&self, text: &str) -> Result<String, HarnessError> {
        wait_for(&format!("{text:?} from {}", self.name), async || self.find_line(text)).await
    }

    pub fn last_words(&self) -> String {
        let last = self.streams.iter().rev().find_map(|lines| lines.lock().back().cloned());
        last.as_deref().unwrap_or("it said nothing").trim_start_matches("error: ").to_owned()
    }

    /// A child's id cannot pass to another process until it has been waited for, which ends its readers.
    pub fn send(&self, signal: Signal) {
        if !self.readers.is_empty() {
            let _ = kill_process(Pid::from_child(&self.child), signal);
        }
    }

    /// How it has ended, if it has. All its output has then been read.
    pub fn try_wait(&mut self) -> Option<ExitStatus> {
        let status = self.child.try_wait().ok()??;
        self.dismiss_minder();
        self.readers.drain(..).for_each(|reader| drop(reader.join()));
        Some(status)
    }

    pub fn kill(&mut self) {
        self.stop(Signal::KILL);
    }

    /// Sends the signal, and blocks until the process has ended.
    pub fn stop(&mut self, signal: Signal) {
        self.send(signal);
        self.readers.clear();
        let _ = self.child.wait();
        self.dismiss_minder();
    }

    fn dismiss_minder(&mut self) {
        let _ = self.minder.kill().and_then(|()| self.minder.wait());
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        for lines in
            self.streams.iter().filter(|_| std::thread::panicking()).map(|lines| lines.lock())
        {
            let last = lines.range(lines.len().saturating_sub(8)..);
            last.for_each(|line| eprintln!("[{} {}] {line:.300}", self.name, self.child.id()));
        }
    }
}

/// It has a process group of its own, so that Ctrl-C does not end it first.
fn mind(child: &Child) -> std::io::Result<Child> {
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", &format!("read _; kill -KILL {}", child.id())]).process_group(0);
    shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()
}

fn collect(stream: impl Read + Send + 'static, lines: &Lines) -> JoinHandle<()> {
    let (lines, mut bytes) = (lines.clone(), 0);
    std::thread::spawn(move || {
        for line in BufReader::new(stream).split(b'\n').map_while(Result::ok) {
            let (mut lines, line) = (lines.lock(), String::from_utf8_lossy(&line).into_owned());
            while bytes > KEPT_BYTES {
                bytes -= lines.pop_front().map_or(bytes, |old| size_of::<String>() + old.len());
            }
            bytes += size_of::<String>() + line.len();
            lines.push_back(line);
        }
    })
}
