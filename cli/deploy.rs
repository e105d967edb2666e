//! `pack` and `probe`: what a deployment needs of the binary.

use std::path::PathBuf;

use anyhow::{Result, anyhow, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use clap::Args;
use outrigger_transport::{Url, failure_of};
use serde_json::{Map, json};
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};

use crate::{flags, output};

/// Helm keeps a release, with two copies of these files, in a Secret of at most 1 MiB.
const MAX_PACKED_BYTES: usize = 400 << 10;
/// A client-side apply takes 256 KiB of one object. The chart gives a file this large, in base64, a
/// ConfigMap to itself, and the Deployment lists every path.
const MAX_APPLIED_BYTES: usize = 180 << 10;
/// What the Deployment has for each file, besides its path.
const LISTING_BYTES: usize = 64;

#[derive(Args)]
pub struct PackCommand {
    /// The game's folder
    game: PathBuf,
    /// Print it as the chart's canary, for this share of new players, such as 10%
    #[arg(long, value_name = "PERCENT", value_parser = flags::percentage)]
    canary: Option<f64>,
}

impl PackCommand {
    pub fn run(self) -> Result<()> {
        let loaded = outrigger_node::load(&self.game)?;
        let files = loaded.sources();
        let bytes: usize = files.iter().map(|(path, text)| path.len() + text.len()).sum();
        ensure!(
            bytes <= MAX_PACKED_BYTES,
            "the game has {} KiB of scripts, and a Helm release holds {}: put it in an image, and set game.image",
            bytes.div_ceil(1024),
            MAX_PACKED_BYTES >> 10
        );
        ensure!(
            files.keys().map(|path| path.len() + LISTING_BYTES).sum::<usize>() <= MAX_APPLIED_BYTES,
            "the game has {} scripts, too many for a Deployment to list: put it in an image, and set game.image",
            files.len()
        );
        for (path, _) in files.iter().filter(|(_, text)| text.len() > MAX_APPLIED_BYTES) {
            let (path, most) = (output::plain(path), MAX_APPLIED_BYTES >> 10);
            eprintln!(
                "warning: {path} is over {most} KiB. Helm and Argo CD take it, but kubectl apply needs --server-side"
            );
        }
        let files: Map<_, _> = files
            .into_iter()
            .map(|(path, text)| (path, BASE64_STANDARD.encode(text).into()))
            .collect();
        let grace = loaded.places.values().map(|place| place.drain_grace).max().unwrap_or_default();
        let drain_seconds = grace.as_secs_f64().ceil() as u64;
        let game = json!({ "files": files, "drainSeconds": drain_seconds });
        let values = match self.canary {
            Some(percent) => json!({ "canary": { "game": game, "percent": percent } }),
            None => json!({ "game": game }),
        };
        output::line(&format!("{values:#}"));
        Ok(())
    }
}

#[derive(Args)]
pub struct ProbeCommand {
    /// Any port of a gateway or a node
    url: Url,
}

impl ProbeCommand {
    pub async fn run(self) -> Result<()> {
        let answer =
            HealthClient::new(self.url.channel()?).check(HealthCheckRequest::default()).await;
        let answer = answer.map_err(|status| {
            anyhow!(
                "cannot reach {}: {}",
                self.url,
                failure_of(&status).unwrap_or_else(|| status.message().to_owned())
            )
        })?;
        ensure!(answer.get_ref().status() == ServingStatus::Serving, "{} is not ready", self.url);
        Ok(())
    }
}
