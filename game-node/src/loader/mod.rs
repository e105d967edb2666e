//! Reads a game's folder, once, into an immutable value.

mod manifest;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use outrigger_runtime::{Game, Place, SyntaxError};
use sha2::{Digest, Sha256};
use walkdir::{DirEntry, WalkDir};

const MANIFEST: &str = "game.toml";
/// A script has to fit in a frame.
const MAX_FILE_BYTES: u64 = 1 << 20;

#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error("cannot read {}: {cause}", path.display())]
    Read { path: PathBuf, cause: String },
    #[error("{} holds no script: a game starts with server/main.luau", .0.display())]
    NoScripts(PathBuf),
    #[error("{MANIFEST}:{line}: {why}")]
    Manifest { line: usize, why: String },
    #[error("{0}")]
    Layout(String),
    #[error(transparent)]
    Syntax(#[from] SyntaxError),
}

#[derive(Debug)]
pub struct LoadedGame {
    pub name: String,
    /// A hash of the scripts and settings.
    pub version: String,
    /// The text of `game.toml`.
    pub manifest: String,
    pub game: Arc<Game>,
    pub places: BTreeMap<String, PlaceSettings>,
}

#[derive(Clone, Debug)]
pub struct PlaceSettings {
    pub place: Place,
    pub max_players: u32,
    pub public: bool,
    pub spread: bool,
    pub drain_grace: Duration,
}

/// Loads and checks a game. It compiles the scripts, so it needs a stack of `STACK_BYTES`.
pub fn load(folder: &Path) -> Result<LoadedGame, LoadError> {
    let mut game = Game { files: read_scripts(folder)?, ..Game::default() };
    if game.files.is_empty() {
        return Err(LoadError::NoScripts(folder.to_owned()));
    }
    check_layout(&game)?;
    let manifest_path = folder.join(MANIFEST);
    let manifest = if manifest_path.exists() { read_text(&manifest_path)? } else { String::new() };
    let settings = manifest::read(&manifest, &game)?;
    game.limits = settings.limits;
    game.syntax_errors().next().map_or(Ok(()), Err)?;

    let mut hash = Sha256::new_with_prefix(&manifest);
    for (path, source) in &game.files {
        hash.update(format!("\0{path}\0{source}"));
    }
    let folder_name =
        || Some(folder.canonicalize().ok()?.file_name()?.to_string_lossy().into_owned());
    Ok(LoadedGame {
        name: settings.name.or_else(folder_name).unwrap_or_default(),
        version: format!("{:.12x}", hash.finalize()),
        manifest,
        game: Arc::new(game),
        places: settings.places,
    })
}

/// Every fault that can be found without running the game, where [`load`] stops at the first.
pub fn check(folder: &Path) -> Vec<LoadError> {
    let Err(first) = load(folder) else { return Vec::new() };
    let game = Game { files: read_scripts(folder).unwrap_or_default(), ..Game::default() };
    let other = Some(first).filter(|fault| !matches!(fault, LoadError::Syntax(_)));
    other.into_iter().chain(game.syntax_errors().map(LoadError::Syntax)).collect()
}

/// Loads and checks one script that is in no game.
pub fn load_script(path: &Path) -> Result<String, LoadError> {
    let source = read_text(path)?;
    let game =
        Game { files: [(path.display().to_string(), source.clone())].into(), ..Game::default() };
    game.syntax_errors().next().map_or(Ok(source), |error| Err(error.into()))
}

fn read_scripts(folder: &Path) -> Result<BTreeMap<String, String>, LoadError> {
    std::fs::read_dir(folder).map_err(|error| unreadable(folder, error))?;
    let mut files = BTreeMap::new();
    let entries = WalkDir::new(folder).min_depth(1).follow_links(true).into_iter();
    for entry in entries.filter_entry(|entry| !is_skipped(entry)) {
        let entry = match entry {
            // An editor's lock file is a link to nowhere, whose name starts with a dot.
            Err(error) if error.path().is_some_and(is_hidden) => continue,
            entry => entry.map_err(|error| unreadable(folder, error))?,
        };
        let steps = entry.path().strip_prefix(folder).unwrap_or(entry.path()).iter();
        let path = Vec::from_iter(steps.map(|step| step.to_string_lossy())).join("/");
        let is_script =
            (path.ends_with(".luau") || path.ends_with(".lua")) && !path.ends_with(".d.luau");
        if is_script && entry.file_type().is_file() {
            files.insert(path, read_text(entry.path())?);
        }
    }
    Ok(files)
}

fn is_skipped(entry: &DirEntry) -> bool {
    let name = entry.file_name();
    is_hidden(entry.path()) || name == "node_modules" || (entry.depth() == 1 && name == "web")
}

fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}

/// Gives the same text whatever the byte-order mark and the line endings.
fn read_text(path: &Path) -> Result<String, LoadError> {
    if path.metadata().is_ok_and(|metadata| metadata.len() > MAX_FILE_BYTES) {
        return Err(unreadable(path, "it is larger than 1 MB"));
    }
    let bytes = std::fs::read(path).map_err(|error| unreadable(path, error))?;
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) if !text.contains('\0') => {
            Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
        }
        _ => Err(unreadable(path, "it is not UTF-8 text")),
    }
}

fn check_layout(game: &Game) -> Result<(), LoadError> {
    if let Some(path) = game.files.keys().find(|path| game.files.contains_key(&format!("{path}u")))
    {
        return Err(LoadError::Layout(format!("there is both {path} and {path}u: keep one")));
    }
    if game.resources().contains("main") {
        return Err(LoadError::Layout(
            "resources/main: that name stands for the game's own scripts".into(),
        ));
    }
    Ok(())
}

fn unreadable(path: &Path, cause: impl ToString) -> LoadError {
    LoadError::Read { path: path.to_owned(), cause: cause.to_string() }
}

#[cfg(test)]
mod tests;
