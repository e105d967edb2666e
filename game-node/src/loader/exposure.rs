//! Keeps from players what is not theirs to read, by whatever link they would come to it.

use std::cell::OnceCell;
use std::collections::HashSet;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::error::LoadError;
use super::files::{is_for_tests, is_hidden, name_in};

const BACKUP_ENDINGS: [&str; 10] =
    ["~", "#", ".bak", ".backup", ".old", ".orig", ".save", ".swo", ".swp", ".tmp"];

pub struct Exposure {
    /// The game's folder, with no link in its path.
    root: PathBuf,
    /// Where each file in a `server` or `tests` folder really is.
    private: OnceCell<HashSet<PathBuf>>,
}

impl Exposure {
    pub fn of(folder: &Path) -> Self {
        Self { root: folder.canonicalize().unwrap_or(folder.to_owned()), private: OnceCell::new() }
    }

    /// Says what the file at this path in the game is, if players may not have it.
    pub fn objection(&self, name: &Path) -> Option<&'static str> {
        let written = self.root.join(name);
        let real = written.canonicalize().unwrap_or(written.clone());
        let shared_steps = real.iter().zip(&self.root).take_while(|(a, b)| a == b).count();
        // Kubernetes mounts each file as a link into a folder whose name starts with two dots.
        let mut steps = real
            .iter()
            .skip(shared_steps)
            .filter(|it| !it.as_encoded_bytes().starts_with(b".."))
            .chain(name);
        let names = [&real, &written].map(|path| name_in(&self.root, path).to_lowercase());
        if steps.any(|step| is_hidden(step.as_ref())) {
            Some("a hidden file")
        } else if names
            .iter()
            .any(|name| BACKUP_ENDINGS.iter().any(|ending| name.ends_with(ending)))
        {
            Some("an editor's backup")
        } else if names.iter().any(|name| is_for_tests(name)) {
            Some("a test")
        } else {
            (real != written && self.private.get_or_init(|| self.find_private()).contains(&real))
                .then_some("a file of the server's")
        }
    }

    /// The fault, if there is a link in this path and it leads where players may not go.
    pub fn fault(&self, name: &str) -> Option<LoadError> {
        let written = self.root.join(name);
        let real = written.canonicalize().ok().filter(|real| *real != written)?;
        let what = format!("{}, {}", self.objection(name.as_ref())?, name_in(&self.root, &real));
        Some(LoadError::Exposure { link: name.to_owned(), what })
    }

    /// The faults among the pages.
    pub fn faults_in_web(&self) -> Vec<LoadError> {
        let entries =
            WalkDir::new(self.root.join("web")).follow_links(true).sort_by_file_name().into_iter();
        let files = entries
            .filter_entry(|it| !is_hidden(it.path()))
            .flatten()
            .filter(|it| it.file_type().is_file());
        files.filter_map(|file| self.fault(&name_in(&self.root, file.path()))).collect()
    }

    fn find_private(&self) -> HashSet<PathBuf> {
        let resources =
            std::fs::read_dir(self.root.join("resources")).into_iter().flatten().flatten();
        let folders = resources
            .map(|it| it.path().join("server"))
            .chain(["server", "tests"].map(|it| self.root.join(it)));
        let files = folders.flat_map(|folder| WalkDir::new(folder).follow_links(true)).flatten();
        // A server may link to what it shares with players.
        let is_shared = |real: &PathBuf| {
            let name = name_in(&self.root, real);
            outrigger_runtime::is_for_clients(&name) || name.starts_with("web/")
        };
        files.flat_map(|file| file.path().canonicalize()).filter(|real| !is_shared(real)).collect()
    }
}
