//! A running gateway or node.

use std::process::Command;

use crate::process::Process;
use crate::waiting::{HarnessError, wait_until};

pub struct Part {
    pub process: Process,
    /// Its ports for players and for the fleet, as URLs.
    pub url: String,
    pub admin: String,
    /// The log line that says where it is listening.
    announcement: String,
}

impl Part {
    /// Returns once it listens: on free ports, unless the command's flags name others.
    pub async fn launch(command: &mut Command) -> Result<Self, HarnessError> {
        let mut process =
            Process::spawn(command.env("OUTRIGGER_LISTEN", "0").env("OUTRIGGER_ADMIN", "0"))?;
        let announcement = process.wait_for_start(|it| it.find_line(" is listening")).await?;
        let (url, admin) = (field(&announcement, "listen"), field(&announcement, "admin"));
        Ok(Self { process, url, admin, announcement })
    }

    /// A node's id.
    pub fn node_id(&self) -> String {
        field(&self.announcement, "node")
    }

    /// The status and the body of a page on the admin port.
    pub async fn fetch(&self, path: &str) -> Result<(u16, String), HarnessError> {
        let response = http()?.get(format!("{}{path}", self.admin)).send().await?;
        Ok((response.status().as_u16(), response.text().await?))
    }

    pub async fn is_ready(&self) -> bool {
        self.fetch("/readyz").await.is_ok_and(|(status, _)| status == 200)
    }

    pub async fn wait_until_ready(&self) -> Result<(), HarnessError> {
        wait_until(&format!("{} to be ready", self.process.name), async || self.is_ready().await)
            .await
    }

    /// The sum of the series whose name and labels start with `series`, if there is any.
    pub async fn sum_of(&self, series: &str) -> Result<Option<f64>, HarnessError> {
        self.sums_of([series]).await.map(|[sum]| sum)
    }

    /// As [`Part::sum_of`], for several that are read at the same moment.
    pub async fn sums_of<const N: usize>(
        &self,
        all: [&str; N],
    ) -> Result<[Option<f64>; N], HarnessError> {
        let (_, page) = self.fetch("/metrics").await?;
        Ok(all.map(|series| {
            let lines = page.lines().filter(|line| line.starts_with(series));
            lines.filter_map(|line| line.rsplit(' ').next()?.parse().ok()).reduce(|a: f64, b| a + b)
        }))
    }
}

/// A client for loopback, which uses no proxy.
pub fn http() -> reqwest::Result<reqwest::Client> {
    reqwest::Client::builder().no_proxy().tls_built_in_root_certs(false).build()
}

/// A field of a log line in either format.
fn field(line: &str, name: &str) -> String {
    if let Ok(line) = serde_json::from_str::<serde_json::Value>(line) {
        return line[name].as_str().unwrap_or_default().to_owned();
    }
    let value = line.split(' ').find_map(|word| word.strip_prefix(name)?.strip_prefix('='));
    value.unwrap_or_default().trim_matches('"').to_owned()
}
