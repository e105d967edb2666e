//! A real Redis server. `REDIS_SERVER` names another program to run, such as `valkey-server`.

use std::os::unix::process::CommandExt;
use std::process::Command;

use tempfile::TempDir;

use crate::process::Process;
use crate::waiting::HarnessError;

pub struct Redis {
    pub port: u16,
    pub process: Process,
    command: Command,
    config: String,
    folder: TempDir,
}

impl Redis {
    /// `config` is lines for its configuration file. See [`crate::Setup::has_own_group`].
    pub async fn launch(
        port: u16,
        config: &str,
        has_own_group: bool,
    ) -> Result<Self, HarnessError> {
        let (folder, is_sentinel) = (tempfile::tempdir()?, config.contains("sentinel"));
        let base = if is_sentinel { "" } else { "save \"\"\nrepl-diskless-sync-delay 0" };
        let config = format!("bind 127.0.0.1\nport {port}\n{base}\n{config}\n");
        let mut command =
            Command::new(std::env::var("REDIS_SERVER").unwrap_or("redis-server".into()));
        command.arg("redis.conf").args(is_sentinel.then_some("--sentinel")).current_dir(&folder);
        if has_own_group {
            command.process_group(0);
        }
        std::fs::write(folder.path().join("redis.conf"), &config)?;
        Ok(Self {
            port,
            process: Process::spawn_listening(&mut command, port).await?,
            command,
            config,
            folder,
        })
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    /// Starts it again after `process.kill()`, with no data.
    pub async fn relaunch(&mut self) -> Result<(), HarnessError> {
        std::fs::write(self.folder.path().join("redis.conf"), &self.config)?;
        self.process = Process::spawn_listening(&mut self.command, self.port).await?;
        Ok(())
    }
}
