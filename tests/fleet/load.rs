//! `outrigger load`, against a fleet of its own and against a running one.

use serde_json::Value;

use super::harness::*;

/// The test's figures, its exit code, and its report.
async fn load(flags: &str, script: &str) -> (Value, i32, String) {
    let folder = folder_with(&[("bot.luau", script)]);
    let [json, report] = ["figures.json", "report.html"].map(|name| folder.path().join(name));
    let mut command = outrigger(&format!("load {flags}"));
    command
        .env("PATH", std::env::var_os("PATH").unwrap())
        .arg("--json")
        .arg(&json)
        .arg("--report")
        .arg(&report);
    command.args(
        (!script.is_empty())
            .then(|| format!("--script={}", folder.path().join("bot.luau").display())),
    );
    let mut process = Process::start(&mut command);
    // On a busy machine the earlier faults, and then the runaway server's last ticks, each take long.
    if flags.contains("runaway-script") {
        process.line("waiting for the fleet to close server").await;
    }
    let code = process.exit_code().await;
    let figures = serde_json::from_slice(&std::fs::read(json).unwrap())
        .unwrap_or_else(|_| panic!("{}", process.stderr()));
    (figures, code, std::fs::read_to_string(report).unwrap())
}

fn with_verdict<'a>(figures: &'a Value, verdict: &str) -> Vec<&'a str> {
    let checks =
        figures["checks"].as_array().unwrap().iter().filter(|check| check["verdict"] == verdict);
    checks.map(|check| check["name"].as_str().unwrap()).collect()
}

#[tokio::test]
async fn a_spawned_fleet_passes_every_check_under_every_fault() {
    let faults = "kill-node,drain-node,kill-gateway,restart-redis,cut-redis";
    let (figures, code, report) = load(
        &format!("--spawn examples/arena --nodes 3 --bots 12 --for 25s --faults {faults}"),
        "",
    )
    .await;
    assert_eq!((code, with_verdict(&figures, "passed").len()), (0, 6), "{}", figures["checks"]);
    assert_eq!(
        (&figures["joinMs"]["count"], &figures["failures"]),
        (&12.into(), &serde_json::json!({}))
    );
    assert!(
        figures["roundTripMs"]["count"].as_u64() > Some(100)
            && figures["tickMs"].as_object().unwrap().len() == 5
    );
    assert!(faults.split(',').all(|fault| report.contains(&format!(">{fault}</text>"))));

    let cost = |fault: &str| {
        figures["faults"].as_array().unwrap().iter().find(|it| it["fault"] == fault).unwrap()
    };
    let number = |value: &Value| value.as_f64().unwrap();
    assert!(cost("kill-node")["victim"].as_str().unwrap().starts_with("node "));
    assert!(
        number(&cost("kill-gateway")["resumed"]) > 0.0
            && cost("kill-gateway")["outMs"]["count"] != 0
    );
    assert!(
        number(&cost("cut-redis")["topicDelayMs"]) > 1500.0 && report.contains("<th>topics late")
    );
    assert!(faults.split(',').all(|fault| number(&cost(fault)["second"]) < 25.0));
    assert_eq!([&figures["game"], &figures["seed"]], [&Value::from("arena"), &1.into()]);
}

#[tokio::test]
async fn a_drop_shows_in_the_chart_the_check_and_the_fault_that_caused_it() {
    let (figures, code, _) =
        load("--spawn examples/arena --nodes 1 --bots 4 --for 8s --ramp 0s --faults kill-node", "")
            .await;
    let playing = Vec::from_iter(
        figures["timeline"].as_array().unwrap().iter().map(|it| it["playing"].as_u64().unwrap()),
    );
    assert!(playing.iter().skip_while(|it| **it < 4).any(|it| *it == 0), "{playing:?}");
    assert_eq!(
        (code, &figures["faults"][0]["dropped"], &figures["checks"][0]["detail"]),
        (0, &4.into(), &"4 got in, and there were 4 drops on the way".into())
    );
}

#[tokio::test]
async fn a_test_that_cannot_start_or_is_stopped_says_so_in_place_of_the_last_report() {
    for (flags, why) in [
        ("examples/arena --for 6s --faults kill-node,slow-store", "at least 13 s"),
        ("nowhere --for 6s", "cannot read nowhere"),
    ] {
        let (figures, code, report) = load(&format!("--bots 1 --spawn {flags}"), "").await;
        assert!(
            code == 1
                && figures["passed"] == false
                && report.contains("ended early")
                && report.contains(why),
            "{report}"
        );
    }
    let (fleet, folder) = (Fleet::start(&[""]).await, folder_with(&[("r.html", "passed")]));
    let flags = format!(
        "load --gateway {} --auth-secret {AUTH_SECRET} --bots 40 --for 600s --report",
        fleet.gateways[0].url
    );
    let mut test = Process::start(outrigger(&flags).arg(folder.path().join("r.html")));
    fleet.nodes[0].process.line("joined bot-1").await;
    let report = || std::fs::read_to_string(folder.path().join("r.html")).unwrap();
    assert!(report().contains("still running, or was killed"));
    test.signal("TERM");
    assert_eq!(test.exit_code().await, 1);
    assert!(
        report().contains("Load test ended early") && report().contains(" of 40 bots had joined")
    );
    assert!(report().contains("--auth-secret SECRET") && !report().contains(AUTH_SECRET));

    // The smoke test stops its bots like this, and knows the objections by their words.
    for words in ["the test runs to its end", "the test ended early"] {
        assert!((test.stdout() + &test.stderr()).contains(words), "{words}");
        assert!(include_str!("../../deploy/smoke").contains(words), "{words}");
    }
}

#[tokio::test]
async fn two_generators_make_one_test() {
    let (fleet, folder) = (Fleet::start(&[""]).await, folder_with(&[]));
    let gateway = &fleet.gateways[0];
    let part = async |name: &str, bots| {
        let flags = format!(
            "--gateway {} --admin {} --auth-secret {AUTH_SECRET} --bots {bots} --for 6s --prefix {name}",
            gateway.url, gateway.admin
        );
        let (figures, ..) = load(&flags, "").await;
        std::fs::write(folder.path().join(name), figures.to_string()).unwrap();
        figures["roundTripMs"]["count"].as_u64().unwrap()
    };
    let (east, west) = tokio::join!(part("east", 2), part("west", 3));
    let (whole, code, report) =
        load(&format!("--merge {0}/east {0}/west", folder.path().display()), "").await;
    assert_eq!(
        (code, &whole["bots"], &whole["roundTripMs"]["count"], &whole["game"]),
        (0, &5.into(), &(east + west).into(), &"probe".into())
    );
    assert!(report.contains("--prefix east") && report.contains("--prefix west"));
}

#[tokio::test]
async fn on_a_running_fleet_a_threshold_fails_the_test_and_game_text_stays_text() {
    let fleet = Fleet::start(&[""]).await;
    let flags = format!(
        "--gateway {} --auth-secret {AUTH_SECRET} --bots 3 --for 4s --max-p99 1us",
        fleet.gateways[0].url
    );
    let (figures, code, report) = load(&flags, "Chat.Send('scripted'); error('<img src=x>')").await;
    assert_eq!(
        (code, with_verdict(&figures, "failed")),
        (1, vec!["the p99 round trip is within 1µs"])
    );
    assert_eq!(
        (with_verdict(&figures, "skipped").len(), &figures["clientScriptErrors"]),
        (4, &3.into())
    );
    assert!(report.contains("&lt;img src=x&gt;") && !report.contains("<img"));
    fleet.nodes[0].process.line("chat bot-3 scripted").await;
}

#[tokio::test]
async fn nodes_that_cannot_hear_each_other_fail_the_probes() {
    let (mut fleet, other_redis) = (Fleet::start(&[""]).await, Redis::start().await);
    fleet.add_node(&format!("--redis {}", other_redis.url())).await;
    let gateway = &fleet.gateways[0];
    let flags = format!(
        "--gateway {} --admin {} --auth-secret {AUTH_SECRET} --bots 2 --for 4s",
        gateway.url, gateway.admin
    );
    let (figures, code, _) = load(&flags, "").await;
    assert_eq!(
        (code, with_verdict(&figures, "failed")),
        (1, vec!["probes across nodes arrive once and in order"])
    );
}

#[tokio::test]
async fn bots_that_are_all_refused_fail_the_test_with_the_reason() {
    let fleet = Fleet::start(&[""]).await;
    let (figures, code, _) =
        load(&format!("--gateway {} --bots 2 --for 3s --max-drops 1", fleet.gateways[0].url), "")
            .await;
    assert_eq!(
        (code, with_verdict(&figures, "failed")),
        (1, vec!["bots get in, and are in at the end", "there are at most 1 drops"])
    );
    assert_eq!(figures["failures"]["cannot join: this game does not allow guests"], 2);
}

#[tokio::test]
async fn a_fleet_that_dies_under_the_test_fails_it() {
    let fleet = Fleet::start(&[""]).await;
    let (gateway, node) = (&fleet.gateways[0], &fleet.nodes[0].process);
    let flags = format!(
        "--gateway {} --admin {} --auth-secret {AUTH_SECRET} --bots 1 --for 8s --prefix other",
        gateway.url, gateway.admin
    );
    let kill = async {
        node.line("chat other-1 now").await;
        gateway.process.signal("KILL");
    };
    let ((figures, code, _), ()) =
        tokio::join!(load(&flags, "task.wait(1); Chat.Send('now')"), kill);
    assert_eq!(
        (code, &figures["checks"][2]["detail"]),
        (1, &"the admin port stopped answering".into())
    );
}

#[tokio::test]
async fn a_servers_errors_are_shown_and_only_those_of_the_test_are_counted() {
    let script =
        "task.spawn(error, 'before')\ngame.players.joined:connect(function() error('boom') end)";
    let game = folder_with(&[("server/main.luau", script)]);
    let (figures, ..) =
        load(&format!("--spawn {} --bots 2 --for 3s", game.path().display()), "").await;
    assert_eq!(figures["serverScriptErrors"], 2);
    assert!(
        figures["firstServerScriptError"].as_str().unwrap().starts_with("server/main.luau:2: boom")
    );
}

#[tokio::test]
async fn the_market_and_the_duels_pass_with_parts_that_are_slow_or_buggy() {
    let play = async |game, checks| {
        let faults = "pause-node,slow-store,runaway-script,broken-build";
        let flags = format!("--spawn examples/{game} --bots 8 --for 37s --faults {faults}");
        let (figures, code, _) = load(&flags, "").await;
        assert_eq!(
            (code, with_verdict(&figures, "passed").len()),
            (0, checks),
            "{}",
            figures["checks"]
        );
        assert!(figures["serverScriptErrors"].as_u64() > Some(1), "nothing ran away");
    };
    tokio::join!(play("market", 7), play("duels", 9));
}

#[tokio::test]
async fn every_mirror_of_a_streamed_world_passes_its_audit() {
    let (figures, code, _) =
        load("--spawn examples/wilds --nodes 2 --bots 6 --for 15s --faults kill-gateway", "").await;
    assert_eq!(code, 0, "{}", figures["checks"]);
    assert!(
        with_verdict(&figures, "passed").iter().any(|it| it.contains("mirror")),
        "{}",
        figures["checks"]
    );
}

#[tokio::test]
async fn a_killed_test_leaves_none_of_its_fleet_running() {
    let mut command = outrigger("load --spawn examples/arena --bots 1 --for 60s");
    let mut test = Process::start(command.env("PATH", std::env::var_os("PATH").unwrap()));
    test.line("1 playing").await;
    let list = |flags: &[&str]| {
        let output = std::process::Command::new("ps").args(flags).output().unwrap();
        String::from_utf8(output.stdout).unwrap()
    };
    let (all, parent) = (list(&["-A", "-o", "ppid=,pid="]), format!("{} ", test.child.id()));
    let children =
        Vec::from_iter(all.lines().filter_map(|it| Some(it.trim().strip_prefix(&parent)?.trim())));
    assert!(children.len() >= 5, "{children:?}");
    test.kill();
    let states = || list(&["-o", "stat=", "-p", &children.join(",")]);
    until("its fleet to end", async || states().lines().all(|it| it.starts_with('Z'))).await;
}

#[tokio::test]
async fn a_spawned_fleets_store_can_be_kept_but_no_existing_one_is_used() {
    let script = "game.players.joined:connect(function(it) it:session('s', 0).data += 7 end)";
    let game = folder_with(&[("server/main.luau", script)]);
    let file = game.path().join("kept.db").display().to_string();
    let flags = format!("--spawn {} --bots 1 --for 3s --keep-store {file}", game.path().display());
    assert_eq!(load(&flags, "").await.1, 0);
    let read =
        Process::run(&mut outrigger(&format!("store --store sqlite:{file} get s bot-1"))).await;
    assert_eq!(read.0.stdout(), "7");
    let (again, code) = Process::run(&mut outrigger(&format!("load {flags}"))).await;
    assert!(code == 1 && again.stderr().contains("exists already"));
}
