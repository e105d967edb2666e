//! Keeps from players what is not theirs to read, by whatever link they would come to it.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use outrigger_runtime::{SERVICES, is_for_clients, is_in_package};
use regex::Regex;
use walkdir::WalkDir;

use super::error::LoadError;
use super::files::{is_for_tests, is_hidden, name_in};

const SERVERS: &str = "a file of the server's";

/// A file or a folder that an editor leaves behind.
static BACKUP: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)([~#]|___jb_\w+|\.(bak|backup|old|orig|save|sw[g-p]|tmp)(\.\d+)?)(/|$)")
        .expect("the pattern is valid")
});
/// Kubernetes mounts each file as a link into such a folder.
static VOLUME: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(^|/)\.\.\d{4}_[\d_.]+(/|$)").expect("the pattern is valid"));
static TESTS: LazyLock<Regex> =
    LazyLock::new(|| Regex::new("^resources/[^/]+/tests/").expect("the pattern is valid"));

pub struct Exposure {
    /// The game's folder, with no link in its path.
    root: PathBuf,
    /// What each private file is, by its device and inode, which a link of either kind shares.
    private: OnceCell<HashMap<(u64, u64), &'static str>>,
}

impl Exposure {
    pub fn of(folder: &Path) -> Self {
        Self { root: folder.canonicalize().unwrap_or(folder.to_owned()), private: OnceCell::new() }
    }

    /// Whether there is a file at this path in the game, which players may have.
    pub fn allows(&self, name: &str) -> bool {
        self.root.join(name).is_file() && by_name(name).is_none() && self.by_link(name).is_none()
    }

    /// The fault, if there is a link in this path and it leads where players may not go.
    pub fn fault(&self, name: &str) -> Option<LoadError> {
        self.by_link(name).map(|what| LoadError::Exposure { link: name.to_owned(), what })
    }

    /// The fault, if a whole folder of the server's is a link to where players can read it.
    pub fn fault_of_private_folder(&self, folder: &str) -> Option<LoadError> {
        let real = self.real_name(&self.root.join(folder).canonicalize().ok()?);
        is_public(&format!("{real}/")).then(|| LoadError::Exposure {
            link: folder.to_owned(),
            what: format!("{SERVERS}, in {real}"),
        })
    }

    /// The faults among the pages.
    pub fn faults_in_web(&self) -> Vec<LoadError> {
        let entries = WalkDir::new(self.root.join("web")).follow_links(true).sort_by_file_name();
        let (mut entries, mut faults) = (entries.into_iter(), Vec::new());
        while let Some(entry) = entries.next() {
            let entry = match entry {
                Ok(entry) => entry,
                Err(error) => {
                    // A link to a folder above it is not followed.
                    faults.extend(error.path().and_then(|it| self.fault(&name_in(&self.root, it))));
                    continue;
                }
            };
            let (name, is_folder) = (name_in(&self.root, entry.path()), entry.file_type().is_dir());
            let is_served = by_name(&name).is_none();
            let fault = self.fault(&name).filter(|_| is_served);
            if is_folder && (fault.is_some() || !is_served) {
                entries.skip_current_dir();
            }
            faults.extend(fault);
        }
        faults
    }

    fn by_link(&self, name: &str) -> Option<String> {
        let written = self.root.join(name);
        let (real, metadata) = (written.canonicalize().ok()?, written.metadata().ok()?);
        // Tools that save space link files that are alike, such as empty ones and those of packages.
        let has_twin = metadata.is_file()
            && metadata.nlink() > 1
            && metadata.len() > 0
            && !is_in_package(name);
        if real == written && !has_twin {
            return None;
        }
        let mut folders =
            written.ancestors().take_while(|it| *it != self.root).flat_map(Path::canonicalize);
        if folders.any(|folder| self.root.starts_with(folder)) {
            return Some("the game's whole folder".to_owned());
        }
        let real = self.real_name(&real);
        let private =
            || self.private.get_or_init(|| self.find_private()).get(&identity(&metadata)).copied();
        by_name(&real).or_else(private).map(|what| format!("{what}, {real}"))
    }

    /// From where the path parts from the game's, and without the folder of a mounted volume.
    fn real_name(&self, real: &Path) -> String {
        let shared = real.ancestors().find(|it| self.root.starts_with(it)).unwrap_or(real);
        VOLUME.replace(&name_in(shared, real), "$1").into_owned()
    }

    fn find_private(&self) -> HashMap<(u64, u64), &'static str> {
        let resources =
            std::fs::read_dir(self.root.join("resources")).into_iter().flatten().flatten();
        let folders = resources
            .map(|it| it.path().join("server"))
            .chain(["server", SERVICES, "tests"].map(|it| self.root.join(it)));
        let servers = folders.flat_map(|it| WalkDir::new(it).follow_links(true)).flatten();
        // A server may link to what it shares with players.
        let is_own = |file: &walkdir::DirEntry| {
            file.path().canonicalize().is_ok_and(|real| !is_public(&self.real_name(&real)))
        };
        let servers =
            servers.filter(|it| it.file_type().is_file() && is_own(it)).map(|it| (it, SERVERS));
        let nearby = WalkDir::new(&self.root)
            .max_depth(2)
            .into_iter()
            .flatten()
            .filter(|it| it.file_type().is_file());
        let nearby = nearby
            .filter_map(|file| by_name(&self.real_name(file.path())).map(|what| (file, what)));
        servers
            .chain(nearby)
            .filter_map(|(file, what)| Some((identity(&file.metadata().ok()?), what)))
            .collect()
    }
}

/// What the file at this path is, if its name alone says that players may not have it.
fn by_name(name: &str) -> Option<&'static str> {
    if name.split('/').any(|step| is_hidden(step.as_ref())) {
        Some("a hidden file")
    } else if BACKUP.is_match(name) {
        Some("an editor's backup")
    } else {
        (is_for_tests(name) || TESTS.is_match(name)).then_some("a test")
    }
}

fn is_public(name: &str) -> bool {
    is_for_clients(name) || name.starts_with("web/")
}

fn identity(metadata: &Metadata) -> (u64, u64) {
    (metadata.dev(), metadata.ino())
}
