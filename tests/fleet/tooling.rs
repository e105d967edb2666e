//! Working on a game: `new`, `check`, reloading, its pages, and the help.

use std::path::Path;

use super::harness::*;

async fn dev(game: &Path, flags: &str) -> Part {
    Part::start(outrigger(&format!("dev {flags}")).arg(game)).await
}

#[tokio::test]
async fn a_new_game_works_in_a_folder_with_spaces_and_accents_and_is_never_overwritten() {
    let parent = tempfile::tempdir().unwrap();
    let game = parent.path().join("mon jeu d'été");
    std::fs::create_dir(&game).unwrap();
    std::fs::write(game.join(".gitignore"), "mine").unwrap();
    std::os::unix::fs::symlink("nowhere", game.join("logo.png")).unwrap();
    assert_eq!(Process::run(outrigger("new").arg(&game)).await.1, 0);
    assert_eq!(std::fs::read_to_string(game.join(".gitignore")).unwrap(), "mine");
    assert_eq!(Process::run(outrigger("check").arg(&game)).await.1, 0);
    assert_eq!(Process::run(outrigger("test").arg(&game)).await.1, 0);
    let running = dev(&game, "--bots 2").await;
    running.process.line("[bot-1] bot-2 rang the bell on another server").await;
    assert!(!running.process.stderr().contains("ERROR"));

    std::fs::write(game.join("server/main.luau"), "-- mine").unwrap();
    let (again, code) = Process::run(outrigger("new").arg(&game)).await;
    assert!(code == 1 && again.stderr().contains("exists already"));
    assert_eq!(std::fs::read_to_string(game.join("server/main.luau")).unwrap(), "-- mine");
}

#[tokio::test]
async fn check_gives_every_fault_with_its_file_and_line_and_runs_nothing() {
    let game = folder_with(&[
        ("game.toml", "\nmax_player = 3"),
        ("server/main.luau", "print('ran')"),
        ("server/a.luau", "\n\nlocal = 1"),
        ("client/main.luau", "if"),
    ]);
    std::fs::write(game.path().join("server/b.luau"), b"\xe9").unwrap();
    let (process, code) = Process::run(outrigger("check").arg(game.path())).await;
    assert_eq!((code, process.stdout()), (1, String::new()));
    for place in [
        "game.toml:2:",
        "server/a.luau:3:",
        "client/main.luau:1:",
        "b.luau: it is not UTF-8",
        "faults found: 4",
    ] {
        assert!(process.stderr().contains(place), "{}", process.stderr());
    }
}

#[tokio::test]
async fn a_save_is_noticed_beside_a_busy_file_and_a_syntax_error_changes_nothing() {
    let server = |version: u32| {
        format!(
            "world:add('RemoteFunction', {{ name = 'ask' }}).onServerInvoke = function() return {version} end"
        )
    };
    let client = |version: u32| {
        format!("while true do print('client {version} hears', world.ask:invokeServer()) end")
    };
    let game = folder_with(&[("server/main.luau", &server(1)), ("client/main.luau", &client(1))]);
    let save = |path: &str, text: &str| std::fs::write(game.path().join(path), text).unwrap();
    let running = dev(game.path(), "--nodes 1 --bots 1").await;
    let heard = |text: &str| running.process.stdout().matches(text).count();
    running.process.line("client 1 hears 1").await;
    let log = game.path().join("busy.log");
    tokio::spawn(async move {
        while std::fs::write(&log, "never still").is_ok() {
            tokio::time::sleep(std::time::Duration::from_millis(10)).await;
        }
    });

    save("server/main.luau", "\nlocal = 1");
    running.process.line("server/main.luau:2:").await;
    let before = heard("client 1 hears 1");
    until("the old code to go on", async || heard("client 1 hears 1") > before + 2).await;

    save("client/main.luau", &client(2));
    save("game.toml", "max_players = 7");
    save("server/main.luau", &server(2));
    running.process.line("client 2 hears 2").await;
    until("the new seats", async || running.servers().await[0].max_players == 7).await;
    assert!(running.servers().await[0].server_id.ends_with("-1"));
    assert_eq!(
        running.metric("outrigger_goodbyes_total").await
            + running.metric("outrigger_resumes_total").await,
        0.0
    );
}

#[tokio::test]
async fn players_are_served_the_web_folder_and_nothing_hidden_or_outside_it() {
    let game = folder_with(&[
        ("server/main.luau", "-- private"),
        ("web/é.txt", "public"),
        ("web/.env", "private"),
    ]);
    let running = dev(game.path(), "").await;
    let get = async |path: &str| {
        let response = http().get(format!("{}{path}", running.url)).send().await.unwrap();
        (response.status().as_u16(), response.text().await.unwrap())
    };
    assert_eq!(get("/%C3%A9.txt").await, (200, "public".to_owned()));
    assert!(get("/outrigger.js").await.1.contains("Client"));
    for path in
        ["/.env", "/%2eenv", "/..%2fserver/main.luau", "/server/main.luau", "/console/main.js"]
    {
        assert_eq!(get(path).await.0, 404, "{path}");
    }
}

#[tokio::test]
async fn the_consoles_calls_need_the_secret_or_the_key_and_the_key_opens_nothing_else() {
    let running = dev(Path::new(PROBE), "").await;
    let link = running.process.line("the console is at").await;
    let key = link.rsplit('#').next().unwrap();
    assert!(!running.process.stderr().contains(SECRET));
    let call = async |path: &str, secret: &str| {
        let request =
            http().post(format!("{}{path}", running.admin)).bearer_auth(secret).body("{}");
        request.header("content-type", "application/json").send().await.unwrap().status().as_u16()
    };
    for action in ["fleet", "browse", "drain", "kick", "publish", "profile"] {
        assert_eq!(call(&format!("/console/api/{action}"), "some other long secret").await, 401);
    }
    assert_eq!(
        [call("/console/api/fleet", key).await, call("/console/api/fleet", SECRET).await],
        [200; 2]
    );
    assert_eq!(call("/outrigger.v1.Admin/ListServers", key).await, 401);
}

#[tokio::test]
async fn every_command_has_examples_and_completes_in_bash() {
    let overview = Process::run(&mut outrigger("--help")).await.0.stdout();
    let listed =
        overview.split("Commands:\n").nth(1).unwrap().lines().take_while(|line| !line.is_empty());
    let commands: Vec<_> =
        listed.filter_map(|line| line.strip_prefix("  ")?.split(' ').next()).collect();
    assert!(commands.len() > 10);
    for command in commands.into_iter().filter(|it| !["", "help"].contains(it)) {
        let help = Process::run(&mut outrigger(&format!("{command} --help"))).await.0.stdout();
        assert!(
            help.split("Examples:")
                .nth(1)
                .is_some_and(|it| it.contains(&format!("outrigger {command}"))),
            "{command}"
        );
    }
    let script = Process::run(&mut outrigger("completions bash")).await.0.stdout();
    let ask = "COMP_WORDS=(outrigger dev --bo); COMP_CWORD=2; _outrigger outrigger --bo dev; echo ${COMPREPLY[*]}";
    let folder = folder_with(&[("ask", &format!("{script}\n{ask}"))]);
    let (bash, _) =
        Process::run(std::process::Command::new("bash").arg(folder.path().join("ask"))).await;
    assert_eq!(bash.stdout(), "--bots");
}

#[tokio::test]
async fn dev_stays_out_of_a_real_fleet_on_the_same_redis() {
    let fleet = Fleet::start(&[""]).await;
    let game = folder_with(&[("client/main.luau", "print('in')")]);
    let running = dev(game.path(), &format!("--bots 1 --redis {}", fleet.redis.url())).await;
    running.process.line("[bot-1] in").await;
    assert_eq!(fleet.gateways[0].servers().await.len(), 1);
}
