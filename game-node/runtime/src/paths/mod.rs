//! Which file a `require` means, by Luau's rules for requiring by string.

mod aliases;
mod review;

pub use aliases::{CONFIG_NAMES, read_aliases};
pub use review::{Remark, review_requires, uses_aliases};

use crate::game::{ENDINGS, Game, split_resource};

/// They need no configuration. In a resource, each means the resource's own file if it has one.
const BUILT_IN: [&str; 3] = ["client", "server", "shared"];
const OUTSIDE: &str = "the path leaves the game's folder";

/// The path of the file that `request` names, when the file at `from` asks for it.
pub fn resolve<'a>(game: &'a Game, from: &str, request: &str) -> Result<&'a str, String> {
    let (request, module) = (request.replace('\\', "/"), module_of(from));
    let (first, rest) = request.split_once('/').unwrap_or((&request, ""));
    let candidates = match first.strip_prefix('@').map(str::to_ascii_lowercase) {
        None if request.starts_with("./") || request.starts_with("../") => {
            vec![format!("{module}/../{request}")]
        }
        None => return Err("a path starts with ./, ../ or an alias such as @shared/".to_owned()),
        Some(name) => {
            Vec::from_iter(targets(game, module, &name)?.iter().map(|it| format!("{it}/{rest}")))
        }
    };
    let paths: Vec<_> = candidates.iter().filter_map(|path| normalize(path)).collect();
    if paths.is_empty() {
        return Err(OUTSIDE.to_owned());
    }
    for path in &paths {
        let endings = ENDINGS.iter().map(|ending| format!("{path}{ending}"));
        match Vec::from_iter(
            endings.filter_map(|it| game.files.get_key_value(it.trim_start_matches('/'))),
        )[..]
        {
            [] => {}
            [(only, _)] => return Ok(only),
            [(one, _), (other, _), ..] => {
                return Err(format!("it could be {one} or {other}: rename one"));
            }
        }
    }
    Err(match inside(game, from, &request) {
        Some(instead) => format!(
            "there is no such module beside {module}: for one inside it, write \"{instead}\""
        ),
        None if request.contains("node_modules/") => {
            "there is no such module: node_modules is read only if an alias leads into it"
                .to_owned()
        }
        None => "there is no such module".to_owned(),
    })
}

/// A file without its ending. An `init` file is its folder's module.
fn module_of(file: &str) -> &str {
    let stem = file.rsplit_once('.').map_or(file, |(stem, _)| stem);
    if stem == "init" { "" } else { stem.strip_suffix("/init").unwrap_or(stem) }
}

/// For a relative request in an `init` file: the way to ask for what it would name from within the folder,
/// if there is such a file.
fn inside(game: &Game, from: &str, request: &str) -> Option<String> {
    let is_init = from.rsplit('/').next().is_some_and(|name| name.starts_with("init.lua"));
    let instead = match request.split_once('/').filter(|_| is_init)? {
        (".", rest) => format!("@self/{rest}"),
        ("..", rest) if rest.starts_with("../") => rest.to_owned(),
        ("..", rest) => format!("./{rest}"),
        _ => return None,
    };
    game.find(&normalize(&format!("{}/{request}", module_of(from)))?).map(|_| instead)
}

/// Where an alias may lead, best first. The nearest folder above the module that defines it decides.
fn targets(game: &Game, module: &str, name: &str) -> Result<Vec<String>, String> {
    let defined = folders_above(module)
        .find_map(|folder| game.aliases.get(&(folder.to_owned(), name.to_owned())));
    match defined {
        _ if name == "self" => Ok(vec![module.to_owned()]),
        Some(target) => Ok(vec![target.clone().ok_or(OUTSIDE)?]),
        None if BUILT_IN.contains(&name) => {
            let own = split_resource(&format!("{module}/"))
                .0
                .map(|resource| format!("resources/{resource}/{name}"));
            Ok(own.into_iter().chain([name.to_owned()]).collect())
        }
        None => Err(format!(
            "there is no such module, as no .luaurc that this side has defines @{name}"
        )),
    }
}

/// Nearest first. The game's own folder is the empty path.
fn folders_above(path: &str) -> impl Iterator<Item = &str> {
    path.rmatch_indices('/').map(|(at, _)| &path[..at]).chain([""])
}

/// `None` if the path climbs above where it starts.
fn normalize(path: &str) -> Option<String> {
    let mut steps = Vec::new();
    for step in path.split('/') {
        match step {
            "" | "." => {}
            ".." => drop(steps.pop()?),
            name => steps.push(name),
        }
    }
    Some(steps.join("/"))
}
