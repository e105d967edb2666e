//! Which file a `require` means.

use crate::game::{Game, split_resource};

/// The path of the file that `request` names, when the file at `from` asks for it.
///
/// In a resource, `@shared/x` is the resource's own file if it has one, and otherwise the game's.
pub fn resolve<'a>(game: &'a Game, from: &str, request: &str) -> Result<&'a str, String> {
    let candidates = match request.split_once('/') {
        Some(("." | "..", _)) => {
            let folder = from.rsplit_once('/').map_or("", |(folder, _)| folder);
            vec![format!("{folder}/{request}")]
        }
        Some(("@shared" | "@server" | "@client", _)) => {
            let path = &request[1..];
            let own = split_resource(from).0.map(|resource| format!("resources/{resource}/{path}"));
            own.into_iter().chain([path.to_owned()]).collect()
        }
        _ => return Err("a path starts with ./, ../, @shared/, @server/ or @client/".to_owned()),
    };
    let paths: Vec<_> = candidates.iter().filter_map(|path| normalize(path)).collect();
    if paths.is_empty() {
        return Err("the path leaves the game's folder".to_owned());
    }
    paths
        .iter()
        .find_map(|path| game.find(path))
        .ok_or_else(|| "there is no such module".to_owned())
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
