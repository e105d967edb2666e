//! What to tell somebody who has used a name that they know from Roblox.

use crate::game::Game;

/// Members whose names differ by more than the first letter, each with ours.
const RENAMED: [(&str, &str); 22] = [
    ("CFrame", "cframe"),
    ("DisplayName", "name"),
    ("FindFirstChild", "find"),
    ("GetAsync", "get"),
    ("GetChildren", "children"),
    ("GetDescendants", "descendants"),
    ("GetPartBoundsInRadius", "partsNear"),
    ("GetPlayerByUserId", "byId"),
    ("GetPlayerFromCharacter", "playerOf"),
    ("GetPlayers", "list"),
    ("JobId", "serverId"),
    ("LoadCharacter", "spawn"),
    ("OnClientEvent", "onClient"),
    ("OnServerEvent", "onServerPlayer"),
    ("PlayerAdded", "joined"),
    ("PlayerRemoving", "leaving"),
    ("PublishAsync", "publish"),
    ("RemoveAsync", "remove"),
    ("SetAsync", "set"),
    ("SubscribeAsync", "subscribe"),
    ("UpdateAsync", "update"),
    ("UserId", "id"),
];

const NO_PHYSICS: &str =
    "there is no physics: scripts move parts, and partsNear finds what is close";

/// Members that have no one counterpart.
const MEMBERS: [(&str, &str); 10] = [
    ("Anchored", NO_PHYSICS),
    ("CanCollide", NO_PHYSICS),
    ("CharacterAdded", "use game.players.spawned"),
    ("GetPropertyChangedSignal", "use changed, which gives the property's name"),
    ("GetService", "use game.players, game.fleet, game.stepped, store(name), messaging or http"),
    ("Heartbeat", "use game.stepped"),
    ("HumanoidRootPart", "a Character is a part, and has a position itself"),
    ("TakeDamage", "lower its health"),
    ("Touched", NO_PHYSICS),
    ("Workspace", "use world"),
];

const GLOBALS: [(&str, &str); 11] = [
    ("CFrame", "cframe(position, rotation)"),
    ("Color3", "color(r, g, b)"),
    ("Instance", "parent:add(class, properties)"),
    ("UDim2", "udim2(xScale, xOffset, yScale, yOffset)"),
    ("Vector2", "vec2(x, y)"),
    ("Vector3", "vec3(x, y, z)"),
    ("delay", "task.delay"),
    ("spawn", "task.spawn"),
    ("tick", "game:now()"),
    ("wait", "task.wait"),
    ("workspace", "world"),
];

/// What to add to an error about a missing member, which may be nothing. `has` says whether the object has
/// a member. It is asked only about names that start in lower case, for which this asks nothing in turn.
pub fn for_member(name: &str, has: impl Fn(&str) -> bool) -> String {
    let Some(rest) = name.strip_prefix(|it: char| it.is_ascii_uppercase()) else {
        return String::new();
    };
    let lowered = name[..1].to_ascii_lowercase() + rest;
    let ours = look_up(&RENAMED, name).into_iter().chain([&*lowered]).find(|it| has(it));
    match (ours, look_up(&MEMBERS, name)) {
        (Some(ours), _) => format!("; did you mean \"{ours}\"?"),
        (None, advice) => advice.map(|it| format!("; {it}")).unwrap_or_default(),
    }
}

/// What to add to the first line of an uncaught error, if that comes of a global that is not there.
pub fn for_global(error: &str, game: &Game) -> Option<String> {
    let (place, what) = error.split_once(": attempt to ")?;
    let (file, number) = place.rsplit_once(':')?;
    let source = game.files.get(file)?;
    let line = source.lines().nth(number.parse::<usize>().ok()?.checked_sub(1)?)?;
    let uses = match what.strip_prefix("index nil with '").and_then(|it| it.strip_suffix('\'')) {
        Some(member) => vec![format!(".{member}"), format!(":{member}")],
        None if what == "call a nil value" => vec!["(".to_owned()],
        None => return None,
    };
    let is_used = |name: &str| {
        line.match_indices(name).any(|(at, _)| {
            !line[..at].ends_with(|it: char| it.is_alphanumeric() || "_.:".contains(it))
                && uses.iter().any(|it| line[at + name.len()..].starts_with(it))
        })
    };
    let is_own = |name: &str| {
        let forms = [
            format!("local {name}"),
            format!("function {name}"),
            format!("{name},"),
            format!("{name})"),
        ];
        name.starts_with(char::is_lowercase) && forms.iter().any(|it| source.contains(it))
    };
    let (name, ours) = GLOBALS.iter().find(|(name, _)| is_used(name) && !is_own(name))?;
    Some(format!("; there is no global {name}: use {ours}"))
}

fn look_up(table: &[(&str, &'static str)], name: &str) -> Option<&'static str> {
    table.iter().find(|(it, _)| *it == name).map(|(_, it)| *it)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_function_of_the_files_own_is_not_taken_for_a_missing_global() {
        let hint = |source: &str| {
            let game = Game { files: [("a.luau".into(), source.into())].into(), ..Game::default() };
            for_global("a.luau:1: attempt to call a nil value", &game).is_some()
        };
        let sources = ["spawn(f())", "local function spawn() end spawn(f())", "task.spawn(f())"];
        assert_eq!(sources.map(hint), [true, false, false]);
    }
}
