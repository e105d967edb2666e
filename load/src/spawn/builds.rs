//! Copies of the game with a bug put into its main script. The game's own folder is never written to.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

/// A server that hears its own id on this topic spends every tick in an endless loop.
pub const RUNAWAY_TOPIC: &str = "outrigger runaway";

pub struct Source {
    /// By path.
    pub files: BTreeMap<String, String>,
    /// The path of the place `main`'s server script, if it has one.
    pub main_script: Option<String>,
}

impl Source {
    pub(super) fn with_runaway(&self, parent: &Path) -> io::Result<PathBuf> {
        let spin = "game.stepped:connect(function() while true do end end)";
        let handler = format!("function(id) if id == game.serverId then {spin} end end");
        self.write(
            parent.join("runaway"),
            &format!("messaging:subscribe('{RUNAWAY_TOPIC}', {handler})"),
        )
    }

    pub(super) fn broken(&self, parent: &Path) -> io::Result<PathBuf> {
        self.write(parent.join("broken"), "error('this build is broken on purpose')")
    }

    /// `statement` shares the script's first line, so that errors keep their line numbers.
    fn write(&self, folder: PathBuf, statement: &str) -> io::Result<PathBuf> {
        let mut files = self.files.clone();
        let main = self.main_script.as_deref().unwrap_or("server/main.luau");
        files.entry(main.to_owned()).or_default().insert_str(0, &format!("{statement}; "));
        for (path, text) in files {
            let path = folder.join(path);
            path.parent().map(std::fs::create_dir_all).transpose()?;
            std::fs::write(path, text)?;
        }
        Ok(folder)
    }
}
