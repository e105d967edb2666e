use super::*;

fn load_files(files: &[(&str, &[u8])]) -> Result<LoadedGame, String> {
    let folder = tempfile::Builder::new().prefix(".a gamé ").tempdir().unwrap();
    for (path, bytes) in files {
        let path = folder.path().join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, bytes).unwrap();
    }
    load(folder.path()).map_err(|error| error.to_string())
}

#[test]
fn a_game_needs_only_one_script() {
    let loaded = load_files(&[("server/main.lua", b"")]).unwrap();
    let (main, limits) = (&loaded.places["main"], loaded.game.limits);
    assert_eq!(
        (main.place.server_script.as_deref(), &main.place.client_script),
        (Some("server/main.lua"), &None)
    );
    assert_eq!(
        (main.max_players, main.public, main.spread, main.drain_grace.as_secs()),
        (100, true, false, 30)
    );
    assert_eq!(
        (limits.tick_rate, limits.script_timeout.as_secs(), limits.memory),
        (20, 1, 512 << 20)
    );
}

#[test]
fn the_manifest_sets_limits_and_places() {
    let manifest = br#"
        name = "quest"
        tick_rate = 128
        script_timeout = "250ms"
        memory_limit = "64MiB"
        max_players = 3
        routing = "spread"
        resources = []
        [places.match]
        client = ".\\shared\\ui"
        [places.shop]
        public = true
    "#;
    let files =
        ["server/main.luau", "server/match.luau", "shared/ui.luau", "resources/r/server/a.luau"];
    let loaded =
        load_files(&[&files.map(|path| (path, &b""[..]))[..], &[("game.toml", manifest)]].concat())
            .unwrap();
    let limits = loaded.game.limits;
    assert_eq!(
        (limits.tick_rate, limits.script_timeout.as_millis(), limits.memory),
        (128, 250, 64 << 20)
    );
    let [main, duel, shop] = ["main", "match", "shop"].map(|name| &loaded.places[name]);
    assert_eq!(
        (&*loaded.name, main.max_players, main.spread, main.place.resources.len()),
        ("quest", 3, true, 0)
    );
    assert_eq!((duel.public, duel.max_players, duel.drain_grace.as_secs()), (false, 100, 300));
    assert_eq!(duel.place.server_script.as_deref(), Some("server/match.luau"));
    assert_eq!(
        (duel.place.client_script.as_deref(), duel.place.resources.len()),
        (Some("shared/ui.luau"), 1)
    );
    assert_eq!(
        (shop.public, shop.place.server_script.as_deref()),
        (true, Some("server/main.luau"))
    );
}

#[test]
fn a_fault_in_the_manifest_gives_its_line_and_cause() {
    for (manifest, cause) in [
        ("max_player = 5", "unknown field `max_player`"),
        ("queues.q = { place = 'a', teams = 2, team_size = 1 }", "there is no place \"a\""),
        (
            "queues.q = { place = 'main', teams = 2, team_size = 51 }",
            "the max_players of \"main\" is 100",
        ),
        ("queues.q = { place = 'main', teams = 0, team_size = 1 }", "must be 1 to 128"),
        (
            "queues.q = { place = 'main', teams = 2, team_size = 1, skill_range = nan }",
            "skill_range must be",
        ),
        (
            "queues.q = { place = 'main', teams = 2, team_size = 1, widen_per_second = 1 }",
            "needs a skill_range",
        ),
        (
            "queues.q = { place = 'main', teams = 2, team_size = 1, min_players = 3 }",
            "must be 1 to 2",
        ),
        ("queues.q = { place = 'main', teams = 2, team_size = 1, accept = 'a' }", "no such script"),
        ("http.allow = ['https://a.example']", "is not a host"),
        ("http.allow = ['*.a.example']", "is not a host"),
        ("http.allow = [{ host = 'a.example', privat = true }]", "private = true"),
        ("tick_rate = 129", "tick_rate must be 1 to 128"),
        ("tick_rate = \"fast\"", "invalid type"),
        ("max_players = 0", "at least 1"),
        ("stream_radius = 0", "stream_radius must be"),
        ("position_precision = nan", "position_precision must be"),
        ("memory_limit = 512", "memory_limit must be 4MB"),
        ("drain_grace = \"soon\"", "expected a duration"),
        ("routing = \"random\"", "expected `pack` or `spread`"),
        ("resources = [\"nope\"]", "there is no resource \"nope\""),
        ("places.a.tick_rate = 5", "unknown field `tick_rate`"),
        ("places.a.server = \"nope.luau\"", "no such script"),
        ("client = \"server/main.luau\"", "must be in a client or shared folder"),
        ("tick_rate = 2O", ": tick_rate = 2O"),
        ("places.main.max_players = 2\nmax_players = 3", "max_players is also set"),
        ("public = false", "main is always public"),
        ("name = ", "string values must be quoted"),
    ] {
        let manifest = format!("# A comment\r\n\r\n{manifest}\r\n");
        let error = load_files(&[("server/main.luau", b""), ("game.toml", manifest.as_bytes())])
            .unwrap_err();
        assert!(error.starts_with("game.toml:3: ") && error.contains(cause), "{error}");
    }
}

#[test]
fn files_as_editors_save_them_load_like_clean_ones() {
    let version = |encode: fn(&str) -> Vec<u8>| {
        let (script, manifest) =
            (encode("-- é\nprint([[a\nb]])\n"), encode("# é\ntick_rate = 5\n"));
        let litter = [".git/x.lua", "server/._main.luau", "web/x.lua", "types.d.luau"];
        let files = [("server/main.luau", &script[..]), ("game.toml", &manifest)];
        load_files(&[&files[..], &litter.map(|path| (path, &b"\xff ="[..]))].concat())
            .unwrap()
            .version()
            .to_owned()
    };
    let clean = version(|text| text.into());
    assert_eq!(version(|text| format!("\u{feff}{}", text.replace('\n', "\r\n")).into()), clean);
    assert_eq!(version(|text| text.replace('\n', "\r").into()), clean);
    assert_eq!(
        version(|text| format!("\u{feff}{text}")
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect()),
        clean
    );
    assert_ne!(version(|text| text.replace('é', "e").into()), clean);
}

#[test]
fn a_folder_that_cannot_be_a_game_says_why() {
    let large = vec![b' '; (1 << 20) + 1];
    for (files, cause) in [
        (&[("game.toml", &b""[..])][..], "holds no script"),
        (&[("main.luau", b"")], "holds no script that would run"),
        (&[("server/main.LUAU", b"")], "server/main.LUAU would not be run"),
        (&[("client/main.luau", b""), ("Server/Main.luau", b"")], "name it in lower case"),
        (&[("shared/x.luau", b"\n\nlocal = 1")], "syntax error in shared/x.luau:3: "),
        (&[("server/main.luau", b"-- \xe9")], "main.luau: it is not UTF-8"),
        (&[("server/main.luau", &large)], "larger than 1 MB"),
        (&[("server/main.luau", b""), ("server/main.lua", b"")], "both server/main.lua and"),
        (&[("resources/main/server/a.luau", b"")], "resources/main"),
    ] {
        let error = load_files(files).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}
