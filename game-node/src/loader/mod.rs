//! Reads a game's folder, once, into an immutable value.

mod error;
mod exposure;
mod files;
mod manifest;

use std::path::Path;
use std::sync::Arc;

use outrigger_node_core::LoadedGame;
use outrigger_runtime::{
    Game, Place, Remark, is_for_clients, is_in_package, read_aliases, review_requires,
    syntax_errors, uses_aliases,
};
use sha2::{Digest, Sha256};

pub use error::LoadError;
use error::{MANIFEST, unreadable};
pub use exposure::Exposure;
pub use files::may_matter;
use files::{Texts, is_config, is_for_tests, read_all, read_text};

/// Loads and checks a game. It compiles the scripts, so it needs a stack of `STACK_BYTES`.
pub fn load(folder: &Path) -> Result<LoadedGame, LoadError> {
    read_game(folder).map_err(|mut faults| faults.remove(0))
}

/// All that can be said of a game without running it or its tests. Of syntax errors, it has the first in
/// each file.
pub fn check(folder: &Path) -> Vec<Remark> {
    let mut faults = read_game(folder).err().unwrap_or_default();
    read_tests(folder, &mut faults);
    faults.extend(Exposure::of(folder).faults_in_web());
    let (configs, files) =
        read_sources(folder, &mut Vec::new()).into_iter().partition(|(path, _)| is_config(path));
    let (aliases, in_configs) = read_aliases(&configs);
    let mut texts = Vec::from_iter(faults.iter().map(LoadError::to_string).chain(in_configs));
    let mut seen = std::collections::HashSet::new();
    texts.retain(|text| seen.insert(text.clone()));
    let faults = texts.into_iter().map(|text| Remark { text, is_fault: true });
    faults.chain(review_requires(&Game { files, aliases, ..Game::default() })).collect()
}

/// The game's tests and whatever else is in their folder, by path.
pub fn load_tests(folder: &Path) -> Result<Texts, LoadError> {
    let mut faults = Vec::new();
    let tests = read_tests(folder, &mut faults);
    faults.into_iter().next().map_or(Ok(tests), Err)
}

/// The game as it would be with these files saved in its folder.
pub fn edit(game: &LoadedGame, changes: Texts) -> Result<LoadedGame, LoadError> {
    let mut sources = Texts::from_iter(game.sources().into_iter().chain(changes));
    let manifest = sources.remove(MANIFEST).unwrap_or_default();
    assemble(Path::new(&game.name), sources, Ok(manifest), Vec::new())
        .map_err(|mut faults| faults.remove(0))
}

fn read_game(folder: &Path) -> Result<LoadedGame, Vec<LoadError>> {
    std::fs::read_dir(folder).map_err(|error| vec![unreadable(folder, error)])?;
    let (mut faults, path, exposure) = (Vec::new(), folder.join(MANIFEST), Exposure::of(folder));
    let sources = read_sources(folder, &mut faults);
    let sent = sources.keys().filter(|name| is_for_clients(name) && !is_config(name));
    faults.extend(sent.filter_map(|name| exposure.fault(name)));
    assemble(
        folder,
        sources,
        if path.exists() { read_text(&path) } else { Ok(String::new()) },
        faults,
    )
}

/// `node_modules` is large and seldom has Luau, so it is read only if an alias leads into one.
fn read_sources(folder: &Path, faults: &mut Vec<LoadError>) -> Texts {
    let (aliases, _) = read_aliases(&read_all(folder, false, is_config, &mut Vec::new()));
    let has_node_modules =
        aliases.values().flatten().any(|it| it.split('/').any(|step| step == "node_modules"));
    read_all(folder, has_node_modules, |name| !is_for_tests(name), faults)
}

fn read_tests(folder: &Path, faults: &mut Vec<LoadError>) -> Texts {
    let is_wanted = |name: &str| {
        is_for_tests(name)
            && !is_config(name)
            && (name.starts_with("tests/") || !is_in_package(name))
    };
    let tests = Game { files: read_all(folder, false, is_wanted, faults), ..Game::default() };
    faults.extend(syntax_errors(&tests).map(LoadError::Syntax));
    tests.files
}

/// Checks a game's scripts and its manifest. `faults` are those that reading the scripts has found.
fn assemble(
    folder: &Path,
    sources: Texts,
    manifest: Result<String, LoadError>,
    mut faults: Vec<LoadError>,
) -> Result<LoadedGame, Vec<LoadError>> {
    let (configs, files) = sources.into_iter().partition(|(path, _)| is_config(path));
    let (aliases, in_configs) = read_aliases(&configs);
    let mut game = Game { files, aliases, ..Game::default() };
    // Otherwise those files are only an editor's.
    if !in_configs.is_empty() && uses_aliases(&game) {
        faults.extend(in_configs.into_iter().map(LoadError::Layout));
    }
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
    for (path, source) in game.files.iter().chain(&configs) {
        hash.update(format!("\0{path}\0{source}"));
    }
    let folder_name =
        || Some(folder.canonicalize().ok()?.file_name()?.to_string_lossy().into_owned());
    Ok(LoadedGame {
        name: settings.name.or_else(folder_name).unwrap_or_default(),
        version: format!("{:.12x}", hash.finalize()),
        manifest,
        configs,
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

fn check_layout(game: &Game) -> Result<(), LoadError> {
    let own = || game.files.keys().filter(|path| !is_in_package(path));
    if let Some(path) = own().find(|path| game.files.contains_key(&format!("{path}u"))) {
        return Err(LoadError::Layout(format!("there is both {path} and {path}u: keep one")));
    }
    // Some file systems would find these, and the game would then fail only where it is deployed.
    let is_miscased = |path: &&String| {
        let (stem, ending) = path.rsplit_once('.').unwrap_or_default();
        let is_main = |main: &&str| stem != *main && stem.eq_ignore_ascii_case(main);
        ending != ending.to_lowercase() || ["server/main", "client/main"].iter().any(is_main)
    };
    if let Some(path) = own().find(is_miscased) {
        return Err(LoadError::Layout(format!("{path} would not be run: name it in lower case")));
    }
    if game.resources().contains("main") {
        return Err(LoadError::Layout(
            "resources/main: that name stands for the game's own scripts".into(),
        ));
    }
    Ok(())
}

#[cfg(test)]
mod tests;
