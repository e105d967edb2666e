//! What a node says of itself.

use std::sync::Arc;
use std::time::SystemTime;

use outrigger_proto as pb;
use outrigger_transport::Url;

use crate::servers::Servers;

pub struct Reporter {
    pub servers: Arc<Servers>,
    /// What is the same in every report.
    template: pb::NodeReport,
}

impl Reporter {
    pub fn new(
        servers: Arc<Servers>,
        fleet: String,
        admin_url: Url,
        public_url: Option<Url>,
    ) -> Self {
        let template = pb::NodeReport {
            origin: servers.facilities.broker.origin(),
            fleet,
            admin_url: admin_url.to_string(),
            public_url: public_url.map(|url| url.to_string()).unwrap_or_default(),
            started: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64,
            ..Default::default()
        };
        Self { servers, template }
    }

    /// A report with no players in it.
    pub fn describe(&self) -> pb::NodeReport {
        let pb::NodeReport { origin, fleet, admin_url, public_url, started, .. } =
            self.template.clone();
        let report = self.servers.with_table(|table, now| table.report(now));
        pb::NodeReport {
            origin,
            canary: *self.servers.facilities.canary.lock(),
            fleet,
            admin_url,
            public_url,
            started,
            revision: pb::FLEET_REVISION,
            ..report
        }
    }
}
