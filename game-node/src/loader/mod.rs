//! Reads a game's folder, once, into an immutable value.

mod manifest;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use outrigger_node_core::LoadedGame;
use outrigger_runtime::{Game, Place, SyntaxError, syntax_errors};
use sha2::{Digest, Sha256};
use walkdir::{DirEntry, WalkDir};

const MANIFEST: &str = "game.toml";
const TESTS: &str = "tests/";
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

/// Loads and checks a game. It compiles the scripts, so it needs a stack of `STACK_BYTES`.
pub fn load(folder: &Path) -> Result<LoadedGame, LoadError> {
    read_game(folder).map_err(|mut faults| faults.remove(0))
}

/// The faults that can be found without running the game or its tests: the first in each file.
pub fn check(folder: &Path) -> Vec<LoadError> {
    let mut faults = read_game(folder).err().unwrap_or_default();
    let known = Vec::from_iter(faults.iter().map(LoadError::to_string));
    faults.extend(read_tests(folder).1.into_iter().filter(|it| !known.contains(&it.to_string())));
    faults
}

/// The game's tests and whatever else is in their folder, by path.
pub fn load_tests(folder: &Path) -> Result<BTreeMap<String, String>, LoadError> {
    let (tests, faults) = read_tests(folder);
    faults.into_iter().next().map_or(Ok(tests.files), Err)
}

/// The game as it would be with these files saved in its folder.
pub fn edit(
    game: &LoadedGame,
    mut changes: BTreeMap<String, String>,
) -> Result<LoadedGame, LoadError> {
    let manifest = changes.remove(MANIFEST).unwrap_or(game.manifest.clone());
    let files = game.game.files.clone().into_iter().chain(changes).collect();
    let edited = assemble(
        Path::new(&game.name),
        Game { files, ..Game::default() },
        Ok(manifest),
        Vec::new(),
    );
    edited.map_err(|mut faults| faults.remove(0))
}

fn read_game(folder: &Path) -> Result<LoadedGame, Vec<LoadError>> {
    std::fs::read_dir(folder).map_err(|error| vec![unreadable(folder, error)])?;
    let ((game, faults), path) =
        (read_scripts(folder, |name| !is_test(name)), folder.join(MANIFEST));
    assemble(folder, game, if path.exists() { read_text(&path) } else { Ok(String::new()) }, faults)
}

fn read_tests(folder: &Path) -> (Game, Vec<LoadError>) {
    let (tests, mut faults) = read_scripts(folder, is_test);
    faults.extend(syntax_errors(&tests).map(LoadError::Syntax));
    (tests, faults)
}

fn read_scripts(folder: &Path, is_wanted: fn(&str) -> bool) -> (Game, Vec<LoadError>) {
    let (mut game, mut faults) = (Game::default(), Vec::new());
    for script in
        find_scripts(folder).filter(|it| it.as_ref().map_or(true, |(name, _)| is_wanted(name)))
    {
        let read = script.and_then(|(name, path)| Ok(game.files.insert(name, read_text(&path)?)));
        faults.extend(read.err());
    }
    (game, faults)
}

/// No such file runs in a game or reaches a player, wherever it is.
fn is_test(name: &str) -> bool {
    name.starts_with(TESTS) || name.ends_with(".test.luau") || name.ends_with(".test.lua")
}

/// Checks a game's scripts and its manifest. `faults` are those that reading the scripts has found.
fn assemble(
    folder: &Path,
    mut game: Game,
    manifest: Result<String, LoadError>,
    mut faults: Vec<LoadError>,
) -> Result<LoadedGame, Vec<LoadError>> {
    faults.extend(check_layout(&game).err());
    let read =
        manifest.and_then(|text| manifest::read(&text, &game).map(|settings| (text, settings)));
    let read = read.map_err(|fault| faults.push(fault));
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
