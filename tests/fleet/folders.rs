//! What a game's folder may hold: packages and their aliases, and links.

use std::os::unix::fs::symlink;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::harness::*;

/// The output and the exit code.
async fn run(command: &str, game: &Path) -> (String, i32) {
    let (process, code) = Process::run(outrigger(command).arg(game)).await;
    (process.stdout() + &process.stderr(), code)
}

const PACKAGES: [(&str, &str); 13] = [
    (
        ".luaurc",
        "// Ours\n{ \"aliases\": { \"Pkg\": \"./luau_packages\", \"ui\": \"@shared/packages/ui\", \"npm\": \"node_modules/.luau-aliases\", }, }",
    ),
    ("luau_packages/dice.luau", "return require('./.pesde/acme+dice/1.0.0/dice/src')"),
    (
        "luau_packages/.pesde/acme+dice/1.0.0/dice/src/init.luau",
        "return require('@self/roll') .. require('./luau_packages/pip')",
    ),
    ("luau_packages/.pesde/acme+dice/1.0.0/dice/src/roll.luau", "return 'ro'"),
    ("luau_packages/.pesde/acme+dice/1.0.0/dice/luau_packages/pip.luau", "return 'll'"),
    ("node_modules/.luau-aliases/clock.luau", "return require('../@studio/clock')"),
    ("node_modules/@studio/clock/init.lua", "return 'tick'"),
    ("shared/packages/ui/.config.luau", "return { luau = { aliases = { own = './src' } } }"),
    ("shared/packages/ui/init.luau", "return require('@self/src/button')"),
    ("shared/packages/ui/src/button.luau", "return require('@own/label')"),
    ("shared/packages/ui/src/label.luau", "return 'label'"),
    (
        "server/main.luau",
        "print('server', require('@pkg/dice'), require('@npm/clock'), require('@ui'))",
    ),
    ("client/main.luau", "print('client', require('@ui'), (pcall(require, '@pk' .. 'g/dice')))"),
];

async fn assert_packages_load(game: &Path) {
    // With `--for`, the exit code also says whether a script has raised.
    let mut dev = Part::start(outrigger("dev --solo --bots 1 --for 1h").arg(game)).await.process;
    dev.line("server roll tick label").await;
    dev.line("client label false").await;
    dev.signal("TERM");
    assert_eq!(dev.exit_code().await, 0, "{}", dev.stderr());
    assert_eq!(run("check", game).await, ("No faults found.".to_owned(), 0));
}

#[tokio::test]
async fn packages_load_as_their_managers_lay_them_out_and_as_kubernetes_mounts_them() {
    let game = folder_with(&PACKAGES);
    assert_packages_load(game.path()).await;

    let (packed, _) = Process::run(outrigger("pack").arg(game.path())).await;
    let packed: serde_json::Value = serde_json::from_str(&packed.stdout()).unwrap();
    let files =
        Vec::from_iter(packed["game"]["files"].as_object().unwrap().iter().map(|(path, text)| {
            let text = BASE64_STANDARD.decode(text.as_str().unwrap()).unwrap();
            (format!("..2027_01_01/{path}"), String::from_utf8(text).unwrap())
        }));
    let volume = folder_with(&Vec::from_iter(files.iter().map(|(path, text)| (&**path, &**text))));
    symlink("..2027_01_01", volume.path().join("..data")).unwrap();
    for entry in std::fs::read_dir(volume.path().join("..data")).unwrap() {
        let name = entry.unwrap().file_name();
        symlink(Path::new("..data").join(&name), volume.path().join(name)).unwrap();
    }
    assert_packages_load(volume.path()).await;
}

#[tokio::test]
async fn check_points_at_each_relative_path_in_an_init_file_that_looks_inside_its_folder() {
    let game = folder_with(&[
        ("server/main.luau", "require('@shared/lib')"),
        ("shared/util.luau", ""),
        ("shared/lib/util.luau", ""),
        ("shared/lib/only.luau", ""),
        (
            "shared/lib/init.luau",
            "-- require('./only')\nrequire('./util')\nrequire './only'\nrequire('../util')\nrequire(`./{1}`)\nrequire('@self/only')\n_ = 'x'..require('./util')\n_ = `{require('./util')}`\n_ = require([[./util]])\npcall(require, './util')\nlocal path = './util'\nlocal other = './none'",
        ),
    ]);
    let (output, code) = run("check", game.path()).await;
    let lines = Vec::from_iter(output.lines().filter(|line| line.contains("init.luau:")));
    assert_eq!((code, lines.len()), (1, 9), "{output}");
    for (line, (at, advice)) in lines.iter().zip([
        (2, "\"@self/util\""),
        (3, "\"@self/only\""),
        (4, "\"./util\""),
        (5, "@self/"),
    ]) {
        assert!(
            line.contains(&format!("shared/lib/init.luau:{at}: ")) && line.ends_with(advice),
            "{line}"
        );
    }
}

const PRIVATE: [(&str, &str); 7] = [
    ("..env", "swordfish"),
    (".env", "swordfish"),
    (".git/config.lua", "-- swordfish"),
    ("server/keys.luau", "-- swordfish"),
    ("resources/shop/server/keys.luau", "-- swordfish"),
    ("notes.luau~", "-- swordfish"),
    ("tests/a.test.luau", "-- swordfish"),
];

fn game_with_secrets() -> tempfile::TempDir {
    let public = [
        ("server/main.luau", ""),
        ("shared/rules.luau", "-- open"),
        ("web/index.html", "open"),
        ("web/app.js.bak", "swordfish"),
        ("web/old.bak/a.js", "swordfish"),
        ("game.toml", ""),
    ];
    folder_with(&[&PRIVATE[..], &public].concat())
}

#[tokio::test]
async fn no_link_in_web_serves_what_is_private() {
    let game = game_with_secrets();
    let link =
        |target: &str, name: &str| symlink(target, game.path().join("web").join(name)).unwrap();
    let mut paths = Vec::from(
        ["app.js.bak", "old.bak/a.js", "folder/keys.luau", "index/", "root/game.toml", "hard.txt"]
            .map(String::from),
    );
    std::fs::hard_link(game.path().join(".env"), game.path().join("web/hard.txt")).unwrap();
    link("..", "root");
    for (number, (target, _)) in PRIVATE.iter().enumerate() {
        link(&format!("../{target}"), &format!("{number}.txt"));
        paths.extend(["", "/", "%2f", "//"].map(|ending| format!("{number}.txt{ending}")));
    }
    std::fs::create_dir(game.path().join("web/index")).unwrap();
    link("../../.env", "index/index.html");
    link("../server", "folder");
    link("../shared/rules.luau", "rules.txt");

    let server = Part::start(outrigger("serve --listen 0 --admin 0").arg(game.path())).await;
    let get = async |path: &str| {
        http().get(format!("{}/{path}", server.url)).send().await.unwrap().status()
    };
    for path in &paths {
        assert_eq!(get(path).await, 404, "{path}");
    }
    assert_eq!([get("rules.txt").await, get("").await], [200; 2]);
    let (output, code) = run("check", game.path()).await;
    assert_eq!(
        (code, output.matches("is a link that would give players").count()),
        (1, 12),
        "{output}"
    );
}

#[tokio::test]
async fn a_game_with_a_link_that_would_ship_what_is_private_does_not_load() {
    let links = PRIVATE
        .map(|(target, _)| (target, "shared/link.luau"))
        .into_iter()
        .chain([("server", "shared/folder")]);
    for (target, name) in links {
        let game = game_with_secrets();
        symlink(format!("../{target}"), game.path().join(name)).unwrap();
        for command in ["check", "pack"] {
            let (output, code) = run(command, game.path()).await;
            assert!(
                code == 1
                    && output.contains(name)
                    && output.contains("is a link that would give players"),
                "{target}: {output}"
            );
        }
    }
}

#[tokio::test]
async fn the_readmes_first_command_runs() {
    let command =
        include_str!("../../README.md").lines().find_map(|line| line.strip_prefix("cargo run -- "));
    let command = command.unwrap().split('#').next().unwrap();
    let (process, code) =
        Process::run(&mut outrigger(&format!("{command} --listen 0 --admin 0 --for 1s"))).await;
    assert!(code == 0 && process.stderr().contains("play in a browser at"), "{}", process.stderr());
}
