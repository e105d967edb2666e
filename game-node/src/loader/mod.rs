//! Reads a game's folder, once, into an immutable value.

mod error;
mod exposure;
mod files;
mod manifest;
mod queues;
mod reader;
mod secrets;

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use outrigger_node_core::LoadedGame;
use outrigger_runtime::{
    Game, Place, Remark, SERVICES, add_matchmaker, is_for_clients, is_in_package, read_aliases,
    review_requires, syntax_errors, uses_aliases,
};
use sha2::{Digest, Sha256};

pub use error::LoadError;
use error::{MANIFEST, unreadable};
pub use exposure::Exposure;
pub use files::may_matter;
use files::{Texts, is_config, is_for_tests, is_part_of_game, read_all, read_text};
pub use secrets::with_secrets;

/// Loads and checks a game. It compiles the scripts, so it needs a stack of `STACK_BYTES`.
pub fn load(folder: &Path) -> Result<LoadedGame, LoadError> {
    let mut faults = Vec::new();
    let sources = Sources::read(folder, &mut faults);
    assemble(folder, sources, read_manifest(folder), faults).map_err(|mut faults| faults.remove(0))
}

/// All that can be said of a game without running it or its tests. Of syntax errors, it has the first in
/// each file.
pub fn check(folder: &Path) -> Vec<Remark> {
    let mut faults = Vec::new();
    let sources = Sources::read(folder, &mut faults);
    let mut remarks = review_requires(&sources.game);
    if !uses_aliases(&sources.game) {
        let unused =
            sources.in_configs.iter().cloned().map(|text| Remark { text, is_fault: false });
        remarks.extend(unused);
    }
    let mut faults =
        assemble(folder, sources, read_manifest(folder), faults).err().unwrap_or_default();
    let tests = Game { files: read_tests(folder, &mut faults), ..Game::default() };
    faults.extend(syntax_errors(&tests).map(LoadError::Syntax));
    faults.extend(Exposure::of(folder).faults_in_web());
    let texts = BTreeSet::from_iter(faults.iter().map(LoadError::to_string));
    texts.into_iter().map(|text| Remark { text, is_fault: true }).chain(remarks).collect()
}

/// The game's tests and whatever else is in their folder, by path.
pub fn load_tests(folder: &Path) -> Result<Texts, LoadError> {
    let mut faults = Vec::new();
    let tests = read_tests(folder, &mut faults);
    faults.into_iter().next().map_or(Ok(tests), Err)
}

/// The game as it would be with these files saved in its folder.
pub fn edit(game: &LoadedGame, changes: Texts) -> Result<LoadedGame, LoadError> {
    if let Some(path) = changes.keys().find(|path| !is_part_of_game(path)) {
        return Err(LoadError::Layout(format!(
            "{path} is not the path of a file that a game loads"
        )));
    }
    let mut sources = Texts::from_iter(game.sources().into_iter().chain(changes));
    let manifest = sources.remove(MANIFEST).unwrap_or_default();
    assemble(Path::new(&game.name), Sources::new(sources), Ok(manifest), Vec::new())
        .map_err(|mut faults| faults.remove(0))
}

/// A game's scripts with their aliases, before they are checked.
struct Sources {
    game: Game,
    configs: Texts,
    /// What is wrong with the configuration files.
    in_configs: Vec<String>,
}

impl Sources {
    fn new(texts: Texts) -> Self {
        let (configs, files) = texts.into_iter().partition(|(path, _)| is_config(path));
        let (aliases, in_configs) = read_aliases(&configs);
        Self { game: Game { files, aliases, ..Game::default() }, configs, in_configs }
    }

    /// `node_modules` is large and seldom has Luau, so it is read only if an alias leads into one.
    fn read(folder: &Path, faults: &mut Vec<LoadError>) -> Self {
        let read = |has_node_modules, faults: &mut Vec<_>| {
            faults.clear();
            Self::new(read_all(folder, has_node_modules, |name| !is_for_tests(name), faults))
        };
        let mut sources = read(false, faults);
        let mut targets = sources.game.aliases.values().flatten();
        if targets.any(|it| it.split('/').any(|step| step == "node_modules")) {
            sources = read(true, faults);
        }
        let (exposure, names) = (Exposure::of(folder), sources.game.files.keys());
        faults.extend(names.filter(|it| is_for_clients(it)).filter_map(|it| exposure.fault(it)));
        faults.extend(
            ["server", SERVICES].into_iter().filter_map(|it| exposure.fault_of_private_folder(it)),
        );
        sources
    }
}

fn read_manifest(folder: &Path) -> Result<String, LoadError> {
    std::fs::read_dir(folder).map_err(|error| unreadable(folder, error))?;
    let path = folder.join(MANIFEST);
    if path.exists() { read_text(&path) } else { Ok(String::new()) }
}

fn read_tests(folder: &Path, faults: &mut Vec<LoadError>) -> Texts {
    let is_wanted = |name: &str| {
        is_for_tests(name)
            && !is_config(name)
            && (name.starts_with("tests/") || !is_in_package(name))
    };
    read_all(folder, false, is_wanted, faults)
}

/// Checks a game's scripts and its manifest. `faults` are those that reading the scripts has found.
fn assemble(
    folder: &Path,
    Sources { mut game, configs, in_configs }: Sources,
    manifest: Result<String, LoadError>,
    mut faults: Vec<LoadError>,
) -> Result<LoadedGame, Vec<LoadError>> {
    // A game that uses no alias has those files only for an editor.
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
    if settings.places.values().all(|it| runs_nothing(&it.place)) && game.services().is_empty() {
        return Err(vec![LoadError::NoScripts(folder.to_owned())]);
    }
    (game.limits, game.allowed_hosts) = (settings.limits, settings.allowed_hosts);

    let mut hash = Sha256::new_with_prefix(&manifest);
    for (path, source) in game.files.iter().chain(&configs) {
        hash.update(format!("\0{path}\0{source}"));
    }
    game.version = format!("{:.12x}", hash.finalize());
    let seats = settings.places.iter().map(|(name, it)| (&**name, it.max_players));
    add_matchmaker(&mut game, &settings.queues, seats.collect());
    let folder_name =
        || Some(folder.canonicalize().ok()?.file_name()?.to_string_lossy().into_owned());
    Ok(LoadedGame {
        name: settings.name.or_else(folder_name).unwrap_or_default(),
        manifest,
        configs,
        game: Arc::new(game),
        places: settings.places,
        schedules: settings.schedules,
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
