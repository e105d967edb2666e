//! Runs the examples in the manual.
//!
//! The Luau blocks under one heading make a game, which `ann` plays for five seconds. A block's first
//! line says which file it is. Each side must print what its `-->` comments say, and nothing else.

use std::path::Path;

use super::config;
use super::store::World;

/// Each heading that has examples, with their files.
fn games_of(page: &str) -> Vec<(&str, Vec<(&str, &str)>)> {
    let sections: Vec<_> =
        page.split("\n#").filter(|section| section.contains("```luau")).collect();
    assert!(!sections.is_empty());
    Vec::from_iter(sections.into_iter().map(|section| {
        let blocks =
            section.split("```luau\n-- ").skip(1).map(|block| block.split("```").next().unwrap());
        let files = blocks.map(|block| match block.split_once('\n').unwrap() {
            ("server", source) => ("server/main.luau", source),
            ("client", source) => ("client/main.luau", source),
            file => file,
        });
        let (files, heading): (Vec<_>, _) = (files.collect(), section.lines().next().unwrap());
        assert_eq!(files.len(), section.matches("```luau").count(), "{heading}");
        (heading, files)
    }))
}

fn assert_prints(heading: &str, files: &[(&str, &str)], side: &str, mut printed: Vec<String>) {
    let lines = files.iter().filter(|(path, _)| path.contains(side)).flat_map(|(_, it)| it.lines());
    let mut expected: Vec<_> =
        lines.flat_map(|line| line.split("--> ").skip(1)).map(str::trim).collect();
    expected.sort_unstable();
    printed.sort_unstable();
    assert_eq!(printed, expected, "{heading}");
}

/// For a page whose examples need a whole fleet. Only what servers print is checked.
fn run_on_a_fleet(page: &str, manifest: &str) {
    let others = [("game.toml", manifest), ("server/main.luau", "")];
    for (heading, files) in games_of(page) {
        let folder = crate::fleet::harness::folder_with(&[&others, &files[..]].concat());
        let (game, path) =
            (outrigger_node::load(folder.path()).unwrap().into(), "tests/a.test.luau");
        let tests = [(path.into(), "fleet:join('ann') task.wait(5)".into())].into();
        let verdict = outrigger_simulator::run_test(&game, &tests, path, 1);
        assert_eq!(verdict.outcome, Ok(()), "{heading}");
        let printed = verdict.lines.iter().map(|line| line.split_once("] ").unwrap().1.to_owned());
        assert_prints(heading, &files, "server/", printed.collect());
    }
}

#[test]
fn services() {
    run_on_a_fleet(include_str!("../../docs/services.md"), "");
}

#[test]
fn matches() {
    for page in
        [include_str!("../../docs/matchmaking.md"), include_str!("../../docs/fleet-scripts.md")]
    {
        run_on_a_fleet(page, page.split("```toml\n").nth(1).unwrap().split("```").next().unwrap());
    }
}

#[test]
fn http() {
    run_on_a_fleet(include_str!("../../docs/http.md"), "http.allow = ['api.example.com']");
}

#[test]
fn rollouts() {
    let [(_, files)] = &games_of(include_str!("../../docs/rollouts.md"))[..] else { panic!() };
    let game = outrigger_node::load(crate::fleet::harness::folder_with(files).path()).unwrap();
    let test = "fleet:join('ann', { data = { build = 7 } })
        for _, options in { {}, { data = 7 }, { data = { build = {} } }, { data = { build = 6 } } } do
            assert(string.find(select(2, pcall(fleet.join, fleet, 'bob', options)), 'Please update'))
        end";
    let tests = [("a.test.luau".into(), test.into())].into();
    assert_eq!(
        outrigger_simulator::run_test(&game.into(), &tests, "a.test.luau", 1).outcome,
        Ok(())
    );
}

fn run_page(page: &str) {
    for (heading, files) in games_of(page) {
        let mut world = World::with(config(&files));
        world.server(0).join("ann");
        world.run(5.0);
        let sim = world.server(0);
        sim.assert_no_errors();
        for (side, record) in [("server/", &sim.record), ("client/", &sim.players[0].record)] {
            assert_prints(heading, &files, side, record.prints.clone());
        }
    }
}

#[test]
fn scripting() {
    run_page(include_str!("../../docs/scripting.md"));
}

#[test]
fn short_pages() {
    for page in ["ticks", "errors", "from-roblox", "from-colyseus", "from-nakama"] {
        run_page(&std::fs::read_to_string(format!("docs/{page}.md")).unwrap());
    }
}

#[test]
fn worlds() {
    run_page(include_str!("../../docs/worlds.md"));
}

#[test]
fn remotes() {
    run_page(include_str!("../../docs/remotes.md"));
}

#[test]
fn events() {
    run_page(include_str!("../../docs/events.md"));
}

#[test]
fn store() {
    run_page(include_str!("../../docs/store.md"));
}

#[test]
fn game_tests() {
    let (page, market) = (include_str!("../../docs/game-tests.md"), Path::new("examples/market"));
    let block = page.split("```luau\n-- ").nth(1).unwrap().split("```").next().unwrap();
    let (path, source) = block.split_once('\n').unwrap();
    let (game, tests) =
        (outrigger_node::load(market).unwrap().into(), [(path.into(), source.into())].into());
    assert_eq!(outrigger_simulator::run_test(&game, &tests, path, 1).outcome, Ok(()));
}

#[test]
fn the_readmes_script_counts_visits_and_tells_every_server() {
    let blocks = Vec::from_iter(include_str!("../../README.md").split("```luau\n").skip(1));
    let [block] = blocks[..] else { panic!("the README has an example that no test runs") };
    let folder = crate::fleet::harness::folder_with(&[
        ("server/main.luau", block.split("```").next().unwrap()),
        ("client/main.luau", "Event.Add('OnChat', function(_, text) print(text) end)"),
    ]);
    let test = r#"
        fleet:write("visits", "bob", 2)
        fleet:join("ann", { server = fleet:start() })
        fleet:join("bob", { server = fleet:start() })
        task.wait(1)
        assert(table.find(fleet:logs(), "[ann] bob is here for visit 3"))"#;
    let (game, path) =
        (outrigger_node::load(folder.path()).unwrap().into(), "tests/news.test.luau");
    let tests = [(path.into(), test.into())].into();
    assert_eq!(outrigger_simulator::run_test(&game, &tests, path, 1).outcome, Ok(()));
}

#[test]
fn every_link_leads_to_a_file_and_a_heading_and_the_readme_names_every_page() {
    let read = |path: &Path| std::fs::read_to_string(path).unwrap();
    let anchor = |heading: &str| {
        let kept = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        kept.replace(|it: char| !it.is_alphanumeric() && it != '-', "")
    };
    let docs = std::fs::read_dir("docs").unwrap().map(|it| it.unwrap().path());
    let pages = Vec::from_iter(docs.filter(|it| it.extension().is_some_and(|it| it == "md")));
    let readme = read(Path::new("README.md"));
    let mut broken = Vec::from_iter(
        pages.iter().map(|it| it.display().to_string()).filter(|it| !readme.contains(it)),
    );
    for page in pages.into_iter().chain(["README.md".into(), "CHANGELOG.md".into()]) {
        let text = read(&page);
        let prose = String::from_iter(text.split("```").step_by(2));
        let links = prose.split("](").skip(1).map(|it| it.split(')').next().unwrap());
        for link in links.filter(|it| !it.starts_with("https://")) {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_heading =
                || read(&target).lines().any(|it| it.starts_with('#') && anchor(it) == heading);
            if !target.exists() || !(heading.is_empty() || has_heading()) {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert_eq!(broken, [""; 0]);
}

#[test]
fn the_files_and_lines_that_the_architecture_names_are_there() {
    let page = include_str!("../../docs/architecture.md");
    let quoted = page.lines().flat_map(|line| line.split('`').skip(1).step_by(2));
    let paths = Vec::from_iter(quoted.filter(|it| it.contains('/')));
    assert_eq!(Vec::from_iter(paths.iter().filter(|it| !Path::new(it).exists())), [&""; 0]);
    let code = String::from_iter(paths.iter().flat_map(std::fs::read_to_string));
    for block in page.split("```rust\n").skip(1) {
        assert!(code.contains(block.lines().next().unwrap().trim()), "{block}");
    }
}
