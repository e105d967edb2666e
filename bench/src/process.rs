//! Server-side processes, and what they cost. The figures come from Linux's `/proc`.

use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::io::{AsyncBufReadExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout, Command};
use tokio::time::{sleep, timeout};

const PATIENCE: Duration = Duration::from_secs(60);

/// It is killed when it is dropped.
pub struct Process {
    pub child: Child,
    lines: Lines<BufReader<ChildStdout>>,
}

impl Process {
    pub fn start(command: &mut Command) -> Result<Self> {
        command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .kill_on_drop(true);
        let mut child = command
            .spawn()
            .with_context(|| format!("cannot start {:?}", command.as_std().get_program()))?;
        let lines = BufReader::new(child.stdout.take().context("no output")?).lines();
        Ok(Self { child, lines })
    }

    pub async fn listening(command: &mut Command, port: u16) -> Result<Self> {
        let process = Self::start(command)?;
        until("a server to listen", async || {
            tokio::net::TcpStream::connect(("127.0.0.1", port)).await.is_ok()
        })
        .await?;
        Ok(process)
    }

    pub async fn redis(port: u16) -> Result<Self> {
        let args = ["--bind", "127.0.0.1", "--save", "", "--port", &port.to_string()];
        Self::listening(Command::new("redis-server").args(args), port).await
    }

    /// What follows `word` on the next line that holds it.
    pub async fn says(&mut self, word: &str) -> Result<String> {
        loop {
            let line =
                timeout(PATIENCE, self.lines.next_line()).await??.context("the process ended")?;
            if let Some((_, rest)) = line.split_once(word) {
                return Ok(rest.trim().to_owned());
            }
        }
    }

    fn read(&self, file: &str) -> Result<String> {
        Ok(std::fs::read_to_string(format!(
            "/proc/{}/{file}",
            self.child.id().context("the process ended")?
        ))?)
    }

    /// To the nanosecond, since `stat` counts only in hundredths of a second. No server here ends a
    /// thread while it is measured.
    fn cpu_seconds(&self) -> Result<f64> {
        let threads = std::fs::read_dir(format!(
            "/proc/{}/task",
            self.child.id().context("the process ended")?
        ))?;
        let nanoseconds = threads.flatten().filter_map(|thread| {
            std::fs::read_to_string(thread.path().join("schedstat"))
                .ok()?
                .split(' ')
                .next()?
                .parse::<f64>()
                .ok()
        });
        nanoseconds
            .reduce(|a, b| a + b)
            .map(|total| total / 1e9)
            .context("the kernel gives no schedstat")
    }

    fn resident_bytes(&self) -> Result<f64> {
        let status = self.read("status")?;
        let field =
            status.lines().find_map(|line| line.strip_prefix("VmRSS:")).context("no VmRSS")?;
        Ok(field.trim_end_matches("kB").trim().parse::<f64>()? * 1024.0)
    }
}

pub fn cpu_seconds(processes: &[Process]) -> Result<f64> {
    processes.iter().map(Process::cpu_seconds).sum()
}

pub fn resident_bytes(processes: &[Process]) -> Result<f64> {
    processes.iter().map(Process::resident_bytes).sum()
}

pub fn free_port() -> Result<u16> {
    Ok(std::net::TcpListener::bind("127.0.0.1:0")?.local_addr()?.port())
}

pub async fn until(what: &str, mut holds: impl AsyncFnMut() -> bool) -> Result<()> {
    let wait = async {
        while !holds().await {
            sleep(Duration::from_millis(20)).await;
        }
    };
    timeout(PATIENCE, wait).await.with_context(|| format!("gave up waiting for {what}"))
}
