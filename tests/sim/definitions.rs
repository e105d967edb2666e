//! Keeps `outrigger.d.luau` in step with the runtime, in both directions.
//!
//! A userdata cannot list its members. But each is named by a literal in the runtime's source, so every
//! such word is tried on a sample of every type.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use outrigger_runtime::TYPE_DEFINITIONS;
use outrigger_tree::Class;

use super::config;
use super::store::World;

const PROBE: &str = r#"
local player = game.players.joined:wait()
local samples = {
	Vector2 = vec2(1, 2), Vector3 = vec3(1, 2, 3), Vector4 = vec4(1, 2, 3, 4), Color = color(1, 1, 1),
	UDim2 = udim2(1, 2, 3, 4), Quat = quat.identity(), CFrame = cframe.identity(),
	Signal = game.stepped, Connection = game.stepped:connect(type), Instance = world:add("Folder"),
	Player = player, Players = game.players, Fleet = game.fleet, Game = game, Messaging = messaging,
	Leaderboard = leaderboard("b"), Queue = game.fleet:queue("q"), Ticket = game.fleet:queue("q"):join(player),
	Store = store("s"), Session = store("s"):session("k"), Subscription = messaging:subscribe("t", type), ResourceHandle = Resources.GetAll()[1],
}
for class in string.gmatch(CLASSES, "%w+") do
	samples[class] = world:add(class)
end
for name, sample in samples do
	for word in string.gmatch(WORDS, "%w+") do
		local ok, why = pcall(function() return sample[word] end)
		local isChild = typeof(sample) == "Instance" and sample:find(word)
		if (ok or string.find(why, "can only be used on")) and not isChild then print(`{name}.{word}`) end
	end
end
for name, value in _G do
	if name ~= "_G" and name ~= "print" then print(name) end
	if type(value) == "table" and name ~= "_G" and name ~= "script" then
		for member in pairs(value) do print(`{name}.{member}`) end
	end
end
print("vec3")
"#;

fn first_word(text: &str) -> &str {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap()
}

/// Each global, and each `Type.member` or `library.member`.
fn declared() -> BTreeSet<String> {
    let (mut globals, mut members) = (BTreeSet::new(), BTreeMap::<&str, Vec<&str>>::new());
    let mut open = None;
    for line in TYPE_DEFINITIONS.lines().take_while(|line| !line.starts_with("-- # Tests")) {
        if let Some(rest) = line
            .strip_prefix("declare extern type ")
            .or(line.strip_prefix("export type ").filter(|it| it.starts_with("Signal")))
        {
            let base =
                rest.split_once(" extends ").map(|(_, base)| members[first_word(base)].clone());
            open = Some(first_word(rest));
            members.insert(first_word(rest), base.unwrap_or_default());
        } else if let Some(rest) = line.strip_prefix("declare ") {
            open = Some(first_word(rest.trim_start_matches("function ")));
            globals.extend(open.map(str::to_owned));
        } else if let (Some(member), Some(owner)) = (line.strip_prefix('\t'), open) {
            let member = first_word(member.trim_start_matches("function "));
            members
                .entry(owner)
                .or_default()
                .extend(Some(member).filter(|it| !it.is_empty() && !it.starts_with("__")));
        } else if !line.is_empty() {
            open = None;
        }
    }
    let members =
        members.iter().flat_map(|(owner, all)| all.iter().map(move |it| format!("{owner}.{it}")));
    globals.into_iter().chain(members).collect()
}

fn literals(path: &Path, found: &mut BTreeSet<String>) {
    match std::fs::read_dir(path) {
        Ok(entries) => entries.for_each(|entry| literals(&entry.unwrap().path(), found)),
        Err(_) => {
            let source = std::fs::read_to_string(path).unwrap();
            found.extend(
                source
                    .split('"')
                    .filter(|it| it.chars().all(char::is_alphanumeric))
                    .map(str::to_owned),
            );
        }
    }
}

#[test]
fn the_definitions_declare_all_that_scripts_have_and_nothing_else() {
    let (declared, mut words) = (declared(), BTreeSet::new());
    for folder in ["game-node/runtime/src", "game-node/tree/src"] {
        literals(&Path::new(env!("CARGO_MANIFEST_DIR")).join(folder), &mut words);
    }
    words.extend(declared.iter().filter_map(|it| Some(it.split_once('.')?.1.to_owned())));
    let words = Vec::from_iter(words).join(" ");
    let classes =
        Vec::from_iter(Class::all().filter(|it| it.is_creatable()).map(Class::name)).join(" ");
    let probe = format!("local WORDS, CLASSES = '{words}', '{classes}'\n{PROBE}");
    let files = [("server/main.luau", &*probe), ("resources/r/server/a.luau", "")];
    let manifest = ("game.toml", "queues.q = { place = 'main', teams = 2, team_size = 1 }");
    let folder = crate::fleet::harness::folder_with(&[files[0], files[1], manifest]);
    let mut config = config(&files);
    let limits = config.game.limits;
    config.game = outrigger_node::load(folder.path()).unwrap().game;
    Arc::make_mut(&mut config.game).limits = limits;
    let mut world = World::with(config);
    world.server(0).join("ann");
    world.run(0.2);
    let sim = world.server(0);
    sim.assert_no_errors();
    let found = BTreeSet::from_iter(sim.record.prints.clone());
    assert_eq!(Vec::from_iter(found.difference(&declared)), [""; 0], "these are not declared");
    assert_eq!(Vec::from_iter(declared.difference(&found)), [""; 0], "these do not exist");
}
