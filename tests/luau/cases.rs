//! Runs the cases in the files of the folder `cases`.
//!
//! A line `--- name` starts a case. Within it, `--: server`, `--: client` or `--: some/path.luau`
//! starts a file. A case passes if the server's script and each client's reach their last line, with
//! no uncaught error. Every file gets the functions of `prelude.luau`. Lines that start with `--@`
//! change the set-up or add to what is expected:
//!
//! | Line | Meaning |
//! |---|---|
//! | `players ann bob` | Who joins in the second tick. By default `ann` does |
//! | `join 20 cat`, `leave 20 bob` | What happens in a later tick |
//! | `timeout`, `memory`, `dev`, `fleet` | A 200 ms time limit, a 16 MB limit, shared errors, a fleet |
//! | `error TEXT` | An uncaught error that holds the text. Only such errors may occur |
//! | `goodbye ann TEXT` | The server ends the player's visit, with this in the reason |
//! | `secret ann TEXT` | The text is nowhere in what the player is sent |

use std::sync::Arc;
use std::time::Duration;

use libtest_mimic::Trial;

use crate::rig::{Record, Sim, config};
use crate::trial;

const PRELUDE: &str =
    "local same, fails, record, eventually, player = unpack(require('@shared/prelude'));";
const DONE: &str = "<done>";
const MAX_TICKS: usize = 1500;
const DIRECTIVES: [&str; 10] =
    ["players", "join", "leave", "timeout", "memory", "dev", "fleet", "error", "goodbye", "secret"];

struct Case<'a> {
    name: &'a str,
    files: Vec<(String, String)>,
    directives: Vec<(&'a str, &'a str)>,
}

pub fn trials(file: &str, text: &str) -> Vec<Trial> {
    let cases = Vec::from_iter(format!("\n{text}").split("\n--- ").skip(1).map(str::to_owned));
    assert!(!cases.is_empty(), "{file} has no case");
    cases
        .into_iter()
        .map(|case| {
            trial(format!("{file}: {}", Case::parse(&case).name), move || Case::parse(&case).run())
        })
        .collect()
}

impl<'a> Case<'a> {
    fn parse(text: &'a str) -> Self {
        let name = text.lines().next().unwrap();
        let directives = text
            .lines()
            .filter_map(|line| line.trim_start().strip_prefix("--@"))
            .map(str::trim_start);
        let files = text.split("\n--: ").skip(1).map(|file| {
            let (path, source) = file.split_once('\n').unwrap_or((file, ""));
            match path {
                "server" | "client" => {
                    (format!("{path}/main.luau"), format!("{PRELUDE}{source}\nprint('{DONE}')"))
                }
                _ => (path.to_owned(), format!("{PRELUDE}{source}")),
            }
        });
        let prelude = ("shared/prelude.luau".to_owned(), include_str!("prelude.luau").to_owned());
        Self {
            name,
            files: files.chain([prelude]).collect(),
            directives: directives.map(|line| line.split_once(' ').unwrap_or((line, ""))).collect(),
        }
    }

    fn all(&self, word: &str) -> impl Iterator<Item = &'a str> {
        self.directives.iter().filter(move |(first, _)| *first == word).map(|(_, rest)| *rest)
    }

    fn pairs(&self, word: &str) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.all(word).map(|rest| rest.split_once(' ').unwrap())
    }

    fn has(&self, word: &str) -> bool {
        self.all(word).next().is_some()
    }

    fn start(&self) -> Sim {
        let mut config = config(&Vec::from_iter(self.files.iter().map(|(a, b)| (&**a, &**b))));
        (config.shares_errors, config.in_fleet) = (self.has("dev"), self.has("fleet"));
        let limits = &mut Arc::make_mut(&mut config.game).limits;
        if self.has("timeout") {
            limits.script_timeout = Duration::from_millis(200);
        }
        if self.has("memory") {
            limits.memory = 16 << 20;
        }
        let mut sim = Sim::new(config);
        sim.step();
        for name in self.all("players").next().unwrap_or("ann").split_whitespace() {
            sim.join(name);
        }
        sim
    }

    fn run(&self) -> Result<(), String> {
        if let Some((word, _)) = self.directives.iter().find(|(word, _)| !DIRECTIVES.contains(word))
        {
            return Err(format!("there is no directive {word:?}"));
        }
        if self.files.len() == 1 {
            return Err("the case has no file".to_owned());
        }
        let mut sim = self.start();
        let planned = self.pairs("join").chain(self.pairs("leave"));
        let last_planned = planned.map(|(tick, _)| tick.parse().unwrap()).max().unwrap_or(0);
        for tick in 2..MAX_TICKS {
            let now = |(at, name): (&str, &'a str)| (at == tick.to_string()).then_some(name);
            self.pairs("join").filter_map(now).for_each(|name| _ = sim.join(name));
            for name in self.pairs("leave").filter_map(now) {
                sim.leave(sim.players.iter().position(|player| player.name == name).unwrap());
            }
            sim.step();
            if tick >= last_planned && self.unfinished(&sim).is_empty() {
                break;
            }
        }
        sim.run(3);
        self.check(&sim)
    }

    fn unfinished(&self, sim: &Sim) -> Vec<String> {
        let has_script =
            |side: &str| self.files.iter().any(|(path, _)| path == &format!("{side}/main.luau"));
        let is_done = |record: &Record| record.prints.iter().any(|line| line == DONE);
        let players = sim
            .players
            .iter()
            .filter(|it| has_script("client") && !it.gone && !is_done(&it.record));
        let server =
            (has_script("server") && !is_done(&sim.record)).then(|| "the server".to_owned());
        players.map(|player| player.name.clone()).chain(server).collect()
    }

    fn check(&self, sim: &Sim) -> Result<(), String> {
        let records = sim.players.iter().map(|player| &player.record).chain([&sim.record]);
        let errors: Vec<_> = records.flat_map(|record| &record.errors).collect();
        let named = |name: &str| sim.players.iter().find(|player| player.name == name).unwrap();
        let mut faults = Vec::new();
        let unexpected =
            errors.iter().filter(|error| !self.all("error").any(|it| error.contains(it)));
        faults.extend(unexpected.take(5).map(|error| format!("uncaught: {error}")));
        let missing = self.all("error").filter(|text| !errors.iter().any(|it| it.contains(text)));
        faults.extend(missing.map(|text| format!("no error holds {text:?}: {:?}", errors.first())));
        faults.extend(self.unfinished(sim).iter().map(|side| format!("{side} did not finish")));
        for player in &sim.players {
            let expected = self.pairs("goodbye").find(|(name, _)| *name == player.name);
            let is_first = std::ptr::eq(player, named(&player.name));
            match (&player.goodbye, expected.filter(|_| is_first)) {
                (None, None) => {}
                (Some(goodbye), Some((_, text))) if goodbye.detail.contains(text) => {}
                (goodbye, _) => faults.push(format!("{}'s goodbye was {goodbye:?}", player.name)),
            }
        }
        let leaked = self.pairs("secret").filter(|(name, text)| named(name).was_sent(text));
        faults.extend(leaked.map(|(name, text)| format!("{name} was sent {text:?}")));
        if faults.is_empty() { Ok(()) } else { Err(faults.join("\n")) }
    }
}

pub fn a_case_fails_when_it_should() -> Result<(), String> {
    for (text, fault) in [
        ("--: server\nsame({ 1 }, { 2 })", "uncaught"),
        ("--: server\nfails('x', function() end)", "uncaught"),
        ("--: client\nworld:waitForChild('never')", "ann did not finish"),
        ("--@ error boom\n--: server\n", "no error holds"),
        ("--@ secret ann shown\n--: server\nworld:add('Folder', { name = 'shown' })", "was sent"),
        ("--: server\nplayer('ann'):kick()", "goodbye"),
        ("--@ eror boom\n--: server\n", "no directive"),
        ("--@timout\n--: server\n", "no directive"),
        ("--:server\nerror('never run')", "no file"),
    ] {
        let why = Case::parse(&format!("name\n{text}")).run().unwrap_err();
        assert!(why.contains(fault), "{text}: {why}");
    }
    Ok(())
}
