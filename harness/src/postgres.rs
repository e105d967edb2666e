//! A real PostgreSQL, whose programs must be on the path.

use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::process::Signal;
use tempfile::TempDir;

use crate::process::Process;
use crate::waiting::{HarnessError, free_port, wait_for};

const NOBODY: u32 = 65534;

pub struct Postgres {
    pub port: u16,
    pub process: Option<Process>,
    pub folder: TempDir,
}

impl Postgres {
    pub async fn launch() -> Result<Self, HarnessError> {
        let mut postgres = Self { port: free_port()?, process: None, folder: tempfile::tempdir()? };
        if postgres.folder.path().metadata()?.uid() == 0 {
            chown(postgres.folder.path(), Some(NOBODY), None)?;
        }
        let mut making = Process::spawn(postgres.command("initdb").args([
            "--no-sync",
            "--auth=trust",
            "--username=game",
        ]))?;
        wait_for("initdb", async || making.try_wait()).await?;
        postgres.relaunch().await.map(|()| postgres)
    }

    /// Starts it again once its process has ended, with its data.
    pub async fn relaunch(&mut self) -> Result<(), HarnessError> {
        let flags = [
            &format!("--port={}", self.port),
            "--listen_addresses=127.0.0.1",
            "--unix_socket_directories=",
        ];
        let process = Process::spawn(self.command("postgres").args(flags))?;
        let process = self.process.insert(process);
        process.wait_for_start(|it| it.find_line("ready to accept connections")).await.map(drop)
    }

    /// With a password, which it does not check, so that tests can look for that in logs.
    pub fn url_at(port: u16) -> String {
        format!("postgres://game:hunter2@127.0.0.1:{port}/postgres")
    }

    pub fn url(&self) -> String {
        Self::url_at(self.port)
    }

    /// It refuses to run as root.
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.env("PGDATA", self.folder.path()).env("LC_ALL", "C").current_dir("/");
        if self.folder.path().metadata().is_ok_and(|it| it.uid() == NOBODY) {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }
}

impl Drop for Postgres {
    /// SIGKILL would leave its shared memory behind.
    fn drop(&mut self) {
        self.process.iter_mut().for_each(|process| process.stop(Signal::QUIT));
    }
}
