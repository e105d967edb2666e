//! What `--help` says after the flags, and shell completions.

use clap::Command;

const OVERVIEW: &str = "\
Getting started:
  outrigger new mygame
  outrigger dev mygame --bots 2

A game is a folder of Luau scripts. Nodes run it as servers, gateways send players to those, and
Redis carries messages between them. `dev` and `serve` do all three in one process.

Each command's --help has examples. Every flag can also be set as OUTRIGGER_<FLAG>.";

const EXAMPLES: [(&str, &str); 16] = [
    ("new", "\
  outrigger new mygame

The game has a server script, a bot, a web page, a test, and the types that an editor needs to
complete the script API."),
    ("check", "\
  outrigger check mygame

Each fault is printed with its file and line, and the exit code is then 1. To find errors that only
running shows: outrigger test mygame"),
    ("test", "\
  outrigger test mygame
  outrigger test mygame trade --seed 7 --show-output
  outrigger test mygame --junit results.xml

Each tests/**/*.test.luau gets a fleet of its own, on a virtual clock. It passes by finishing. An
uncaught error on any side fails it, and the exit code is then 1."),
    ("dev", "\
  outrigger dev mygame                      Two servers; open the addresses that it prints
  outrigger dev mygame --bots 4             With players that run client/main.luau
  outrigger dev mygame --bots 2 --for 10s   For a while, and fail if a script raises an error

Saving a script restarts the game under its players. Anybody can join under any name, so keep this
off the internet."),
    ("serve", "\
  outrigger serve mygame --listen 0.0.0.0:7770 --allow-guests
  OUTRIGGER_AUTH_SECRET=... outrigger serve mygame --listen 0.0.0.0:7770

Set OUTRIGGER_SECRET to use the console and `outrigger fleet`. SIGTERM gives players the game's
drain_grace to finish; a second signal skips that."),
    ("gateway", "\
  export OUTRIGGER_SECRET=$(openssl rand -hex 16)   Give each node the same one
  outrigger gateway --redis redis://10.0.0.2 --listen 0.0.0.0:7770 --admin 10.0.0.3:7771 --allow-guests

Run as many as you like. The console is the admin port's front page."),
    ("node", "\
  outrigger node mygame --redis redis://10.0.0.2 --gateway 10.0.0.3:7771 --admin 10.0.0.4:7781

It needs the gateways' OUTRIGGER_SECRET, and they must be able to reach its --admin. To update a
game, start new nodes and send the old ones SIGTERM: their players move over. To try it
on some players first, start the new ones with --canary."),
    ("client", "\
  outrigger client --gateway 127.0.0.1:7770 --name ann
  outrigger client --gateway https://play.example.com --token \"$(outrigger token ann)\""),
    ("fleet", "\
  outrigger fleet list
  outrigger fleet players ann
  outrigger fleet profile SERVER_ID --for 10s
  outrigger fleet publish news '{\"text\": \"back in five\"}'
  outrigger fleet read guild red
  outrigger fleet call guild red join '\"ann\"'
  outrigger fleet promote VERSION
  outrigger fleet --admin 10.0.0.3:7771 drain NODE_ID

It needs the fleet's secret, or a staff key, in OUTRIGGER_SECRET."),
    ("load", "\
  outrigger load --spawn mygame --bots 300 --for 30s --faults kill-node,restart-redis --report load.html
  outrigger load --gateway 10.0.0.3:7770 --admin 10.0.0.3:7771 --bots 2000 --for 5m --max-p99 150ms
  outrigger load --merge east.json west.json --report load.html

The exit code is 1 if a check or a threshold fails."),
    ("token", "\
  OUTRIGGER_AUTH_SECRET=... outrigger token player-17 --name Ann --ttl 10m

In production your own login service signs these."),
    ("key", "\
  outrigger key ann --role support
  outrigger key shop --role backend --ttl 1year

Roles:
  view      See the fleet
  support   Also read saved data and trees, and kick
  backend   Call services, make requests, publish, send mail, and read a key or a board
  operate   All of those, and drain

It needs the fleet's OUTRIGGER_SECRET, and the key then works in that secret's place. To end one
early: outrigger fleet revoke NAME"),
    ("store", "\
  export OUTRIGGER_STORE=sqlite:mygame/.outrigger/store.db
  outrigger store list players
  outrigger store get players ann
  outrigger store set players ann '{\"coins\": 50}'

A player who is playing has their key locked: `outrigger fleet kick` them first."),
    ("pack", "\
  helm upgrade --install mygame deploy/chart --values <(outrigger pack mygame)
  helm upgrade mygame deploy/chart --values <(outrigger pack mygame) --values <(outrigger pack next --canary 10%)"),
    ("probe", "  outrigger probe 127.0.0.1:7781"),
    ("completions", "\
  outrigger completions bash > ~/.local/share/bash-completion/completions/outrigger
  outrigger completions zsh > \"${fpath[1]}/_outrigger\"
  outrigger completions fish > ~/.config/fish/completions/outrigger.fish"),
];

pub fn with_examples(command: Command) -> Command {
    command.after_help(OVERVIEW).mut_subcommands(|command| {
        let found = EXAMPLES.iter().find(|(name, _)| *name == command.get_name());
        found.into_iter().fold(command, |it, (_, text)| {
            it.after_help(format!("Examples:\n  {}", text.trim_start()))
        })
    })
}

pub fn completions(shell: clap_complete::Shell, mut command: Command) -> String {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "outrigger", &mut script);
    String::from_utf8_lossy(&script).into_owned()
}
