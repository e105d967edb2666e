//! Reads a game's folder, once, into an immutable value.

mod manifest;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use outrigger_runtime::{Game, Place, SyntaxError, syntax_errors};
use sha2::{Digest, Sha256};
use walkdir::{DirEntry, WalkDir};

const MANIFEST: &str = "game.toml";
/// A script has to fit in a frame.
const MAX_FILE_BYTES: u64 = 1 << 20;

#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error("cannot read {}: {cause}", path.display())]
    Read { path: PathBuf, cause: String },
    #[error("{} holds no script that would run: a game starts with server/main.luau", .0.display())]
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
    read_game(folder).map_err(|mut faults| faults.remove(0))
}

/// The faults that can be found without running the game: the first in each file.
pub fn check(folder: &Path) -> Vec<LoadError> {
    read_game(folder).err().unwrap_or_default()
}

fn read_game(folder: &Path) -> Result<LoadedGame, Vec<LoadError>> {
    std::fs::read_dir(folder).map_err(|error| vec![unreadable(folder, error)])?;
    let (mut game, mut faults) = (Game::default(), Vec::new());
    for script in find_scripts(folder) {
        let read = script.and_then(|(name, path)| Ok(game.files.insert(name, read_text(&path)?)));
        faults.extend(read.err());
    }
    faults.extend(check_layout(&game).err());
    let read = read_manifest(folder, &game).map_err(|fault| faults.push(fault));
    faults.extend(syntax_errors(&game).map(LoadError::Syntax));
    let (Ok((manifest, settings)), true) = (read, faults.is_empty()) else { return Err(faults) };
    let runs_nothing = |Place { server_script, client_script, resources, .. }: &Place| {
        server_script.is_none() && client_script.is_none() && resources.is_empty()
    };
    if settings.places.values().all(|it| runs_nothing(&it.place)) {
        return Err(vec![LoadError::NoScripts(folder.to_owned())]);
    }
    game.limits = settings.limits;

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

/// Loads and checks one script that is in no game.
pub fn load_script(path: &Path) -> Result<String, LoadError> {
    let source = read_text(path)?;
    let game =
        Game { files: [(path.display().to_string(), source.clone())].into(), ..Game::default() };
    syntax_errors(&game).next().map_or(Ok(source), |error| Err(error.into()))
}

fn read_manifest(folder: &Path, game: &Game) -> Result<(String, manifest::Settings), LoadError> {
    let path = folder.join(MANIFEST);
    let text = if path.exists() { read_text(&path)? } else { String::new() };
    manifest::read(&text, game).map(|settings| (text, settings))
}

/// Each script's name in the game, and its file.
fn find_scripts(folder: &Path) -> impl Iterator<Item = Result<(String, PathBuf), LoadError>> {
    let entries = WalkDir::new(folder).min_depth(1).follow_links(true).sort_by_file_name();
    entries.into_iter().filter_entry(|entry| !is_skipped(entry)).filter_map(
        move |entry| match entry {
            Ok(entry) if entry.file_type().is_file() && is_script(entry.path()) => {
                let steps = entry.path().strip_prefix(folder).unwrap_or(entry.path()).iter();
                let name = Vec::from_iter(steps.map(|step| step.to_string_lossy())).join("/");
                Some(Ok((name, entry.into_path())))
            }
            Ok(_) => None,
            // A link to nowhere matters only if it could stand for a script or a folder. An editor's lock
            // file is one that does not.
            Err(error)
                if error.path().is_some_and(|path| is_hidden(path) || is_other_file(path)) =>
            {
                None
            }
            Err(error) => Some(Err(unreadable(folder, error))),
        },
    )
}

/// Whether a change to this file could not change a game.
pub fn is_other_file(path: &Path) -> bool {
    path.extension().is_some() && !is_script(path) && !path.ends_with(MANIFEST) && !path.is_dir()
}

fn is_script(path: &Path) -> bool {
    let name = path.to_string_lossy().to_lowercase();
    (name.ends_with(".luau") || name.ends_with(".lua")) && !name.ends_with(".d.luau")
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
    // Some file systems would find these, and the game would then fail only where it is deployed.
    let is_miscased = |path: &&String| {
        let (stem, ending) = path.rsplit_once('.').unwrap_or_default();
        let is_main = |main: &&str| stem != *main && stem.eq_ignore_ascii_case(main);
        ending != ending.to_lowercase() || ["server/main", "client/main"].iter().any(is_main)
    };
    if let Some(path) = game.files.keys().find(is_miscased) {
        return Err(LoadError::Layout(format!("{path} would not be run: name it in lower case")));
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
