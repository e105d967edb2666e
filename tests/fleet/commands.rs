//! The command line: its errors, its output and its exit codes.

use super::harness::*;

/// Runs a command that must fail with one line that holds `cause`.
async fn assert_fails(command: &mut std::process::Command, cause: &str) {
    let (process, code) = Process::run(command).await;
    let log = process.stderr();
    let complaints: Vec<_> = log.lines().filter(|line| !line.contains(" INFO ")).collect();
    assert!(code == 1 && complaints.len() == 1 && complaints[0].contains(cause), "{code}: {log}");
}

#[tokio::test]
async fn a_game_that_cannot_load_gives_one_message_that_names_the_cause() {
    assert_fails(&mut outrigger("dev no/such/game"), "cannot read no/such/game: No such file")
        .await;
    for (files, cause) in [
        (&[("notes.txt", "")][..], "holds no script"),
        (&[("server/main.luau", "\nlocal x = = 1")], "syntax error in server/main.luau:2: "),
        (
            &[("server/main.luau", ""), ("game.toml", "\ntick_rat = 5")],
            "game.toml:2: unknown field `tick_rat`",
        ),
    ] {
        let game = folder_with(files);
        assert_fails(outrigger("dev").arg(game.path()), cause).await;
        assert_fails(
            outrigger("node --redis redis://127.0.0.1:1 --gateway 127.0.0.1:1").arg(game.path()),
            cause,
        )
        .await;
    }
}

#[tokio::test]
async fn a_port_in_use_gives_one_message_that_names_it() {
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap();
    let cause = format!("cannot listen on {address}: Address already in use");
    assert_fails(
        &mut outrigger(&format!("dev examples/arena --listen 0 --admin {address}")),
        &cause,
    )
    .await;
}

#[tokio::test]
async fn a_missing_weak_or_wrong_secret_gives_one_message_that_says_so() {
    let redis = Redis::start().await;
    let gateway = Fleet::gateway(&redis, "").await;
    let node = |admin: &str, flags: &str| {
        outrigger(&format!(
            "node {PROBE} --redis {} --gateway {admin} --listen 0 --admin 0 {flags}",
            redis.url()
        ))
    };
    let (name, wrong) = ("OUTRIGGER_SECRET", "another secret altogether");
    assert_fails(node(&gateway.admin, "").env_remove(name), "OUTRIGGER_SECRET is not set").await;
    assert_fails(
        outrigger("gateway --redis redis://127.0.0.1:1").env(name, "short"),
        "at least 16 characters",
    )
    .await;
    assert_fails(
        node(&gateway.admin, "").env(name, wrong),
        "refused this node: the fleet's secret or the key is missing or wrong",
    )
    .await;
    assert_fails(
        outrigger(&format!("fleet --admin {} list", gateway.admin)).env(name, wrong),
        "is missing or wrong",
    )
    .await;
    assert_fails(&mut node(&gateway.admin, "--fleet other"), r#"the node is of the fleet "other""#)
        .await;
    assert_fails(&mut node(&gateway.url, ""), "not a gateway's admin port").await;
    assert_fails(
        &mut outrigger(&format!("client --gateway {} --name ann", gateway.admin)),
        "not a gateway's port for players",
    )
    .await;
    assert_fails(
        &mut outrigger(&format!("client --gateway {} --name ann", gateway.url)),
        "does not allow guests",
    )
    .await;
}

#[tokio::test]
async fn an_unreachable_redis_is_logged_once_without_its_password_and_waited_for() {
    let port = free_port();
    let gateway = Part::start(&mut outrigger(&format!(
        "gateway --allow-guests --redis redis://:hunter2@127.0.0.1:{port}"
    )))
    .await;
    gateway
        .process
        .line(&format!("Redis at 127.0.0.1:{port} is unavailable: Connection refused"))
        .await;
    for _ in 0..3 {
        assert_eq!(gateway.find("anybody").await, "unavailable");
    }
    let _redis = Redis::configured(port, "requirepass hunter2").await;
    gateway.process.line("is available again").await;
    let log = gateway.process.stderr();
    assert!(log.matches("unavailable").count() == 1 && !log.contains("hunter2"), "{log}");
    assert_fails(
        &mut outrigger("gateway --redis redis://:hunter2@host:port"),
        "the Redis URL is not valid",
    )
    .await;
}

#[tokio::test]
async fn help_shows_each_flags_variable_and_no_value() {
    let mut command = outrigger("gateway --help");
    let (help, _) = Process::run(
        command.env("OUTRIGGER_AUTH_SECRET", "hunter2").env("OUTRIGGER_REDIS", "hunter2"),
    )
    .await;
    let help = help.stdout();
    assert!(
        help.contains("OUTRIGGER_ALLOW_GUESTS")
            && help.contains("OUTRIGGER_LOG_FORMAT")
            && !help.contains("hunter2")
    );
}

#[tokio::test]
async fn dev_for_a_time_exits_1_if_a_script_on_either_side_raised() {
    let cases = [
        ("server/main.luau", "print(1)", 0),
        ("server/main.luau", "error('boom')", 1),
        ("client/main.luau", "error('boom')", 1),
    ];
    let runs = cases.map(async |(path, source, expected)| {
        let game = folder_with(&[(path, source)]);
        let mut command = outrigger("dev --bots 1 --for 9s --listen 0 --admin 0");
        let (process, code) =
            Process::run(command.env_remove("OUTRIGGER_SECRET").arg(game.path())).await;
        assert_eq!(
            (code, process.stderr().contains(&format!("{path}:1: boom"))),
            (expected, expected == 1)
        );
    });
    futures_util::future::join_all(runs).await;
}

#[tokio::test]
async fn under_solo_any_value_can_be_published() {
    let game = folder_with(&[(
        "server/main.luau",
        "print(pcall(messaging.publish, messaging, 't', print))",
    )]);
    for (flags, expected) in [
        ("--solo", "] true"),
        ("", "] false server/main.luau:1: message: a function is not allowed"),
    ] {
        Part::start(outrigger(&format!("serve {flags}")).arg(game.path()))
            .await
            .process
            .line(expected)
            .await;
    }
}

#[tokio::test]
async fn what_scripts_print_stays_text_in_a_terminal_and_in_json() {
    let game = folder_with(&[("server/main.luau", r"print('a\27[2J\r\n[other] b')")]);
    let text = Part::start(outrigger("serve").arg(game.path())).await;
    text.process.line("[other] b").await;
    let output = text.process.stdout();
    let lines: Vec<_> = output.lines().map(|line| line.split_once("-1] ").unwrap().1).collect();
    assert_eq!(lines, [r"a\u{1b}[2J\r", "[other] b"]);

    let json = Process::start(
        outrigger("serve --listen 0 --admin 0")
            .env("OUTRIGGER_LOG_FORMAT", "json")
            .arg(game.path()),
    );
    let parse = |line: String| serde_json::from_str::<serde_json::Value>(&line).unwrap();
    assert_eq!(parse(json.line("other").await)["message"], "a\u{1b}[2J\r\n[other] b");
    assert_eq!(parse(json.line("listening").await)["level"], "INFO");
}
