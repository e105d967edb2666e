//! What a node says of itself.

use std::sync::Arc;
use std::time::SystemTime;

use outrigger_proto as pb;
use outrigger_transport::Url;
use parking_lot::Mutex;

use crate::PlaceSettings;
use crate::servers::Servers;

pub struct Reporter {
    pub servers: Arc<Servers>,
    /// What is the same in every report, and the last sequence number.
    template: Mutex<pb::NodeReport>,
}

impl Reporter {
    pub fn new(
        servers: Arc<Servers>,
        fleet: String,
        admin_url: Url,
        public_url: Option<Url>,
    ) -> Self {
        let template = pb::NodeReport {
            node_id: servers.node_id.clone(),
            origin: servers.services.broker.origin(),
            fleet,
            admin_url: admin_url.to_string(),
            public_url: public_url.map(|url| url.to_string()).unwrap_or_default(),
            started: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64,
            ..Default::default()
        };
        Self { servers, template: Mutex::new(template) }
    }

    /// A report with no players in it.
    pub fn describe(&self) -> pb::NodeReport {
        let game = self.servers.game();
        let place = |(name, settings): (&String, &PlaceSettings)| pb::PlaceInfo {
            name: name.clone(),
            public: settings.public,
            spread: settings.spread,
        };
        let mut template = self.template.lock();
        template.sequence += 1;
        pb::NodeReport {
            game_version: game.version.clone(),
            places: game.places.iter().map(place).collect(),
            servers: self.servers.all().iter().map(|server| server.describe()).collect(),
            spare_servers: self.servers.spare() as u32,
            draining: self.servers.draining.is_cancelled(),
            ..template.clone()
        }
    }
}
