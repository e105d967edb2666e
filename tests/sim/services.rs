//! Histories of calls to services, on a simulated fleet whose faults a seed picks.

use std::path::Path;

use crate::history::{KEYS, check};

const TEST: &str = r#"
local function tell(topic, message)
	for _, server in fleet:servers() do
		task.spawn(pcall, server.run, server, function(...) messaging:publishLocal(...) end, topic, message)
	end
end
local function add()
	local server = fleet:start()
	server:run(function(mode) messaging:publishLocal("save"); messaging:publishLocal("work", mode) end, MODE)
end
for _ = 1, 3 do add() end
fleet:allowError("unreachable")
for _ = 1, 7 do
	task.wait(1 + math.random() * 4)
	local servers = fleet:servers()
	local victim, fault = servers[math.random(#servers)], math.random(6)
	if fault == 1 then
		victim:crash()
		add()
	elseif fault == 2 then
		victim:pause(math.random(2, 13))
	elseif fault == 3 then
		task.spawn(victim.drain, victim)
		add()
	elseif fault == 4 then
		fleet:emptyBroker()
	elseif fault == 5 then
		fleet:cutBroker()
		task.wait(math.random() * 5)
		fleet:restoreBroker()
	else
		fleet:setStoreDelay(math.random() * 1.5)
		task.delay(math.random() * 8, fleet.setStoreDelay, fleet, 0)
	end
end
tell("work", nil)
task.wait(45)
for key = 1, 6 do
	local list = if MODE == "careless" then fleet:read("log", `k{key}`) else fleet:readService("log", `k{key}`)
	print(`k{key} has`, table.concat(list, " "))
end"#;

fn run(mode: &str, seed: u64) -> Result<(usize, usize), String> {
    let (game, path) = (
        outrigger_node::load(Path::new("tests/games/services")).unwrap().into(),
        "tests/a.test.luau",
    );
    let tests = [(path.into(), TEST.replace("MODE", &format!("{mode:?}")))].into();
    let verdict = outrigger_simulator::run_test(&game, &tests, path, seed);
    assert_eq!(verdict.outcome, Ok(()), "seed {seed}");
    let log = verdict.lines.join("\n");
    let list = |key| {
        let line = log.split_once(&format!("{key} has ")).unwrap().1.lines().next().unwrap();
        (key, line.split(' ').map(str::to_owned).collect())
    };
    check(&log, &KEYS.map(list).into())
}

#[test]
fn each_key_has_one_order_under_any_faults() {
    for seed in 0..std::env::var("SEEDS").map_or(8, |it| it.parse().unwrap()) {
        let (answered, in_doubt) =
            run("services", seed).unwrap_or_else(|why| panic!("seed {seed}: {why}"));
        assert!(
            answered > 50 && in_doubt < answered / 10,
            "seed {seed}: {answered} and {in_doubt}"
        );
    }
}

#[test]
fn the_same_lists_with_no_owner_fail_the_check() {
    assert!(run("careless", 1).unwrap_err().contains("not borne out"));
}
