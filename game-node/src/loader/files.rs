//! Finds and reads the files in a game's folder.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use outrigger_runtime::{CONFIG_NAMES, is_in_package};
use walkdir::{DirEntry, WalkDir};

use super::error::{LoadError, MANIFEST, unreadable};

/// A script has to fit in a frame.
const MAX_FILE_BYTES: u64 = 1 << 20;
/// The hidden folders that package managers lay packages out in.
const HIDDEN_PACKAGE_FOLDERS: [&str; 2] = [".luau-aliases", ".pesde"];

/// Each file's text by its path in the game.
pub type Texts = BTreeMap<String, String>;

/// Reads the scripts and configuration files that are wanted, and adds to `faults` what cannot be read.
pub fn read_all(
    folder: &Path,
    has_node_modules: bool,
    is_wanted: impl Fn(&str) -> bool,
    faults: &mut Vec<LoadError>,
) -> Texts {
    let mut texts = Texts::new();
    for found in find(folder, has_node_modules)
        .filter(|it| it.as_ref().map_or(true, |(name, _)| is_wanted(name)))
    {
        match found.map(|(name, path)| (read_text(&path), name)) {
            Ok((Ok(text), name)) => drop(texts.insert(name, text)),
            Ok((Err(_), name)) if is_in_package(&name) || is_config(&name) => {}
            Ok((Err(fault), _)) | Err(fault) => faults.push(fault),
        }
    }
    texts
}

fn find(
    folder: &Path,
    has_node_modules: bool,
) -> impl Iterator<Item = Result<(String, PathBuf), LoadError>> {
    let is_skipped = move |entry: &DirEntry| {
        let name = entry.file_name();
        let is_ignored = is_hidden(name.as_ref()) && !is_config(&name.to_string_lossy());
        is_ignored
            || (name == "node_modules" && !has_node_modules)
            || (entry.depth() == 1 && name == "web")
    };
    let entries = WalkDir::new(folder).min_depth(1).follow_links(true).sort_by_file_name();
    entries.into_iter().filter_entry(move |entry| !is_skipped(entry)).filter_map(move |entry| {
        match entry {
            Ok(entry) => {
                let name = name_in(folder, entry.path());
                (entry.file_type().is_file() && (is_script(entry.path()) || is_config(&name)))
                    .then(|| Ok((name, entry.into_path())))
            }
            // A link to nowhere matters only if it could stand for a script or a folder of the game's own. An
            // editor's lock file is one that does not.
            Err(error)
                if error.path().is_some_and(|it| {
                    is_hidden(it) || is_other_file(it) || is_in_package(&name_in(folder, it))
                }) =>
            {
                None
            }
            Err(error) => Some(Err(unreadable(folder, error))),
        }
    })
}

pub fn name_in(folder: &Path, path: &Path) -> String {
    Vec::from_iter(
        path.strip_prefix(folder).unwrap_or(path).iter().map(|step| step.to_string_lossy()),
    )
    .join("/")
}

/// Whether a change at this path within a game's folder could change the game.
pub fn may_matter(folder: &Path, path: &Path) -> bool {
    let name = name_in(folder, path);
    let is_step_hidden = |step: &str| is_hidden(step.as_ref()) && !is_config(step);
    !(name.split('/').any(is_step_hidden) || (path.exists() && is_other_file(path)))
}

/// No such file runs in a game or reaches a player, wherever it is.
pub fn is_for_tests(name: &str) -> bool {
    let lower = name.to_lowercase();
    name.starts_with("tests/") || lower.ends_with(".test.luau") || lower.ends_with(".test.lua")
}

/// Whether the loader would take a file with exactly this name for the game.
pub fn is_part_of_game(name: &str) -> bool {
    let is_plain = name.split('/').all(|step| !["", ".", ".."].contains(&step));
    is_plain
        && !is_for_tests(name)
        && (name == MANIFEST || is_config(name) || is_script(name.as_ref()))
}

pub fn is_config(name: &str) -> bool {
    name.rsplit('/').next().is_some_and(|file| CONFIG_NAMES.contains(&file))
}

pub fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| {
        name.as_encoded_bytes().starts_with(b".")
            && !HIDDEN_PACKAGE_FOLDERS.iter().any(|it| name == *it)
    })
}

fn is_other_file(path: &Path) -> bool {
    path.extension().is_some() && !is_script(path) && !path.ends_with(MANIFEST) && !path.is_dir()
}

fn is_script(path: &Path) -> bool {
    let name = path.to_string_lossy().to_lowercase();
    (name.ends_with(".luau") || name.ends_with(".lua")) && !name.ends_with(".d.luau")
}

/// Gives the same text whatever the byte-order mark and the line endings.
pub fn read_text(path: &Path) -> Result<String, LoadError> {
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
