//! A game as a node has loaded it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use outrigger_runtime::{Game, Place, is_matchmaker};

use crate::schedule::Schedule;

#[derive(Debug)]
pub struct LoadedGame {
    pub name: String,
    /// The text of `game.toml`.
    pub manifest: String,
    /// The text of each `.luaurc` and `.config.luau`, by its path.
    pub configs: BTreeMap<String, String>,
    pub game: Arc<Game>,
    pub places: BTreeMap<String, PlaceSettings>,
    pub schedules: BTreeMap<String, Schedule>,
}

impl LoadedGame {
    pub fn version(&self) -> &str {
        &self.game.version
    }

    /// Every file that the game was loaded from, by its path.
    pub fn sources(&self) -> BTreeMap<String, String> {
        let manifest = ("game.toml".to_owned(), self.manifest.clone());
        let own = self.game.files.clone().into_iter().filter(|(path, _)| !is_matchmaker(path));
        own.chain(self.configs.clone()).chain([manifest]).collect()
    }
}

#[derive(Clone, Debug)]
pub struct PlaceSettings {
    pub place: Place,
    pub max_players: u32,
    pub public: bool,
    pub spread: bool,
    pub drain_grace: Duration,
}
