//! `outrigger test`: what fails a test, what it says then, and what a seed repeats.

use super::harness::*;

const SERVER: &str = "Net.AddEvent('boom', function()\nerror('on the server') end)
    game.players.joined:connect(function(player) print(player.id, math.random(1e9), os.time(), game:now()) end)";

#[tokio::test]
async fn a_test_fails_with_its_file_and_line_wherever_it_goes_wrong() {
    let failures = [
        ("assertion", "\nassert(1 == 2, 'odd <&>')", "tests/assertion.test.luau:2: odd <&>"),
        (
            "client",
            "fleet:join('ann'):run(function()\ntask.delay(0.5, function() error('late') end) end)",
            "tests/client.test.luau:2: late",
        ),
        (
            "server",
            "fleet:join('ann'):run(function() Net.Send('boom') end)",
            "server/main.luau:2: on the server",
        ),
        (
            "sent",
            "fleet:start():run(function()\n\nlocal _ = world.nothing end)",
            "tests/sent.test.luau:1: tests/sent.test.luau:3: ",
        ),
        ("stuck", "\ncoroutine.yield()", "tests/stuck.test.luau:2: the test never finishes"),
        (
            "deep/waiting",
            "fleet:setTimeLimit(9)\nfleet:start():run(function() world:waitForChild('x') end)",
            "tests/deep/waiting.test.luau:2: the test is still waiting here after 9 s",
        ),
        ("spinning", "\nwhile true do end", "tests/spinning.test.luau:2: "),
        (
            "option",
            "\nfleet:join('ann', { claim = {} })",
            "tests/option.test.luau:2: there is no option",
        ),
        (
            "spawned",
            "local s = fleet:start()\ntask.spawn(function() s:run(function() task.wait(9) end) error('late') end)",
            "tests/spawned.test.luau:2: late",
        ),
        (
            "allowed",
            "fleet:allowError('allowed') fleet:start():run(function()\ntask.spawn(function() error('other') end) end)",
            "tests/allowed.test.luau:2: other",
        ),
        (
            "unsent",
            "local s = fleet:start() fleet:cutBroker()\ns:run(function() messaging:publish('a', 1) end)\ns:drain()",
            "tests/unsent.test.luau:3: the drain lost messages",
        ),
        (
            "unsaved",
            "local s = fleet:start()\ns:run(function() store('a'):session('b', {}).data.n = 1 end)\nfleet:setStoreDelay(999) s:drain()",
            "tests/unsaved.test.luau:3: the drain lost data",
        ),
        (
            "closing",
            "fleet:start():run(function() game:bindToClose(function() task.wait(99) end) game:close() end)\ntask.wait(60)",
            "tests/closing.test.luau:2: bindToClose did not finish",
        ),
        ("syntax", "print('\\u{FFFF}')\nif", "tests/syntax.test.luau:2: "),
        (
            "helper",
            "local function check() error('no', 2) end print('\\u{FFFF}')\ntask.spawn(function(f) f() end, check) task.wait()",
            "tests/helper.test.luau:2: no",
        ),
        ("argument", "\nfleet:join(7)", "tests/argument.test.luau:2: "),
    ];
    let paths = failures.map(|(name, ..)| format!("tests/{name}.test.luau"));
    let mut files = vec![
        ("server/main.luau", SERVER),
        ("tests/fine.test.luau", "require('./helper')"),
        ("tests/helper.luau", "return 1"),
    ];
    files.extend(paths.iter().zip(failures).map(|(path, (_, source, _))| (&**path, source)));
    let (game, run) = (folder_with(&files), async |mut command| Process::run(&mut command).await);
    let (junit, command) = (game.path().join("junit.xml"), |flags: &str| {
        outrigger(&format!("test {} {flags}", game.path().display()))
    });

    let (process, code) = run(command(&format!("--junit {}", junit.display()))).await;
    assert!(
        code == 1 && process.stdout().ends_with("1 passed and 16 failed, with --seed 1"),
        "{}",
        process.stdout()
    );
    failures.iter().for_each(|(.., said)| {
        assert!(process.stdout().contains(&format!("     {said}")), "{said}")
    });
    let read = "import sys, xml.etree.ElementTree as xml
for case in xml.parse(sys.argv[1]).iter('testcase'): print(case.get('name'), [it.get('message') for it in case.iter('failure')])";
    let mut python = std::process::Command::new("python3");
    let results = async |python: &mut _| Process::run(python).await.0.stdout();
    let cases = results(python.args(["-c", read]).arg(&junit)).await;
    assert!(
        cases.contains("tests/fine.test.luau []")
            && cases.contains(":2: odd <&>']")
            && cases.lines().count() == 17,
        "{cases}"
    );

    assert_eq!(run(command("fine")).await.1, 0);
    let (process, code) = run(command(&format!("nothing --junit {}", junit.display()))).await;
    assert!(code == 1 && process.stderr().contains("no test's path holds \"nothing\""));
    assert_eq!(results(&mut python).await, "tests ['the tests did not run to their end']");
}

#[tokio::test]
async fn a_seed_repeats_a_run_exactly() {
    let test = "for n = 1, 6 do fleet:join(`p{n}`, { server = fleet:start() }); task.wait(math.random()) end
        for n, server in fleet:servers() do if n % 2 == 0 then server:crash() else task.spawn(server.drain, server) end end
        task.wait(120)";
    let game = folder_with(&[("server/main.luau", SERVER), ("tests/a.test.luau", test)]);
    let log = async |seed: u32| {
        let (process, code) =
            Process::run(outrigger(&format!("test --show-output --seed {seed}")).arg(game.path()))
                .await;
        assert_eq!(code, 0);
        Vec::from_iter(
            process.stdout().lines().filter(|line| line.starts_with("   |")).map(str::to_owned),
        )
    };
    let first = log(7).await;
    assert!(first.len() >= 12 && first == log(7).await && first != log(8).await, "{first:#?}");
}

#[tokio::test]
async fn test_files_never_run_in_a_game_or_reach_a_player() {
    let test = "local function cannotLoad() return not pcall(require, '@shared/a.test') and not pcall(require, '../tests/helper') end
        assert(fleet:start():run(cannotLoad) and fleet:join('ann'):run(cannotLoad))";
    let game = folder_with(&[
        ("server/main.luau", ""),
        ("shared/a.test.luau", "return 1"),
        ("resources/r/client/a.test.luau", "error('it ran')"),
        ("resources/r/server/a.test.luau", "error('it ran')"),
        ("tests/helper.luau", "return 1"),
        ("tests/a.test.luau", test),
    ]);
    let (process, code) = Process::run(outrigger("test").arg(game.path())).await;
    assert_eq!(code, 0, "{}", process.stdout());
}
