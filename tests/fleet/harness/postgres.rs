//! A real PostgreSQL, and a database of either kind.

use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::process::Command;

use tempfile::TempDir;

use super::{Process, TestProcess, free_port, outrigger};

const NOBODY: u32 = 65534;

pub struct Postgres {
    pub port: u16,
    process: Option<Process>,
    folder: TempDir,
}

impl Postgres {
    pub async fn start() -> Self {
        let mut postgres =
            Self { port: free_port(), process: None, folder: tempfile::tempdir().unwrap() };
        if postgres.folder.path().metadata().unwrap().uid() == 0 {
            chown(postgres.folder.path(), Some(NOBODY), None).unwrap();
        }
        let (made, code) = Process::run(postgres.command("initdb").args([
            "--no-sync",
            "--auth=trust",
            "--username=game",
        ]))
        .await;
        assert_eq!(code, 0, "{}", made.stderr());
        postgres.restart().await;
        postgres
    }

    /// Starts it again after [`Postgres::crash`], with its data.
    pub async fn restart(&mut self) {
        let port = format!("--port={}", self.port);
        let process = Process::start(self.command("postgres").args([
            &port,
            "--listen_addresses=127.0.0.1",
            "--unix_socket_directories=",
        ]));
        process.line("ready to accept connections").await;
        self.process = Some(process);
    }

    /// Restarts it with this certificate and key, both in PEM.
    pub async fn secure(&mut self, certificate: &str, key: &str) {
        let owner = self.folder.path().metadata().unwrap().uid();
        for (name, text) in [("server.crt", certificate), ("server.key", key)] {
            let path = self.folder.path().join(name);
            std::fs::write(&path, text).unwrap();
            std::fs::set_permissions(&path, std::os::unix::fs::PermissionsExt::from_mode(0o600))
                .unwrap();
            chown(&path, Some(owner), None).unwrap();
        }
        self.sql("ALTER SYSTEM SET ssl = on").await;
        self.crash().await;
        self.restart().await;
    }

    pub async fn crash(&mut self) {
        let mut process = self.process.take().unwrap();
        process.signal("QUIT");
        process.exit_code().await;
    }

    /// With a password, which it does not check, so that tests can look for that in logs.
    pub fn url_at(port: u16) -> String {
        format!("postgres://game:hunter2@127.0.0.1:{port}/postgres")
    }

    pub fn url(&self) -> String {
        Self::url_at(self.port)
    }

    /// What `psql` prints for these statements, which must succeed.
    pub async fn sql(&self, statements: &str) -> String {
        let (process, code) = Process::run(psql(&self.url()).args(["--command", statements])).await;
        assert_eq!(code, 0, "{}", process.stderr());
        process.stdout()
    }

    /// Starts PgBouncer in front of it, in transaction mode with one connection for all its clients.
    pub async fn pooler(&self) -> (Process, String) {
        let (port, folder) = (free_port(), self.folder.path());
        let settings = format!(
            "[databases]\npostgres = host=127.0.0.1 port={} user=game\n[pgbouncer]\nlisten_addr = 127.0.0.1\n\
            listen_port = {port}\nunix_socket_dir =\nauth_type = any\npool_mode = transaction\ndefault_pool_size = 1\n",
            self.port
        );
        std::fs::write(folder.join("pgbouncer.ini"), settings).unwrap();
        let process = Process::start(self.command("pgbouncer").arg(folder.join("pgbouncer.ini")));
        process.line("process up").await;
        (process, Self::url_at(port))
    }

    /// It refuses to run as root.
    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.env("PGDATA", self.folder.path()).env("LC_ALL", "C").current_dir("/");
        if self.folder.path().metadata().unwrap().uid() == NOBODY {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }
}

/// It prints bare values, and reads statements from its input unless it is given some.
pub fn psql(url: &str) -> Command {
    let mut command = Command::new("psql");
    command.args([
        "--no-psqlrc",
        "--quiet",
        "--tuples-only",
        "--no-align",
        "--set=ON_ERROR_STOP=1",
        url,
    ]);
    command
}

impl Drop for Postgres {
    /// SIGKILL would leave its shared memory behind.
    fn drop(&mut self) {
        self.process.iter_mut().for_each(|process| process.stop(outrigger_harness::Signal::QUIT));
    }
}

pub struct Database {
    pub url: String,
    _keep: Box<dyn Send>,
}

impl Database {
    pub async fn sqlite() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self {
            url: format!("sqlite:{}/é?%41#/store.db", folder.path().display()),
            _keep: Box::new(folder),
        }
    }

    pub async fn postgres() -> Self {
        let postgres = Postgres::start().await;
        Self { url: Postgres::url_at(postgres.port), _keep: Box::new(postgres) }
    }

    pub fn at(url: String) -> Self {
        Self { url, _keep: Box::new(()) }
    }

    pub fn flag(&self) -> String {
        format!("--store {}", self.url)
    }

    /// What `outrigger store` prints, or its error.
    pub async fn ask(&self, args: &str) -> Result<String, String> {
        let (process, code) =
            Process::run(&mut outrigger(&format!("store {args} {}", self.flag()))).await;
        if code == 0 { Ok(process.stdout()) } else { Err(process.stderr()) }
    }
}
