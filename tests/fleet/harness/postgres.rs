//! A real PostgreSQL, and a database of either kind.

use std::os::unix::fs::{MetadataExt, chown};
use std::process::Command;

use super::{Postgres, Process, TestProcess, free_port, outrigger};

pub trait TestPostgres {
    async fn start() -> Postgres {
        Postgres::launch().await.unwrap()
    }

    /// Restarts it with this certificate and key, both in PEM.
    async fn secure(&mut self, certificate: &str, key: &str);

    async fn crash(&mut self);

    /// What `psql` prints for these statements, which must succeed.
    async fn sql(&self, statements: &str) -> String;

    /// Starts PgBouncer in front of it, in transaction mode with one connection for all its clients.
    async fn pooler(&self) -> (Process, String);
}

impl TestPostgres for Postgres {
    async fn secure(&mut self, certificate: &str, key: &str) {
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
        self.relaunch().await.unwrap();
    }

    async fn crash(&mut self) {
        let mut process = self.process.take().unwrap();
        process.signal("QUIT");
        process.exit_code().await;
    }

    async fn sql(&self, statements: &str) -> String {
        let (process, code) = Process::run(psql(&self.url()).args(["--command", statements])).await;
        assert_eq!(code, 0, "{}", process.stderr());
        process.stdout()
    }

    async fn pooler(&self) -> (Process, String) {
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
