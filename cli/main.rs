//! The `outrigger` command. It reads flags and wires the libraries together.

mod boards;
mod bots;
mod client;
mod deploy;
mod flags;
mod fleet;
mod folder;
mod help;
mod key;
mod load;
mod output;
mod pages;
mod parts;
mod process;
mod rollouts;
mod serve;
mod services;
mod spool;
mod store;
mod test;
mod watch;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use output::{LogFormat, Manner};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Runs a multiplayer game, written in Luau, as a fleet of servers.
#[derive(Parser)]
#[command(name = "outrigger", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// How logs and what scripts print are written
    #[arg(long, global = true, value_enum, default_value_t)]
    log_format: LogFormat,
}

#[derive(Subcommand)]
enum Command {
    /// Make a small game to start from
    New(folder::NewCommand),
    /// Find a game's syntax and configuration errors, without running it
    Check(folder::CheckCommand),
    /// Run a game's tests on a simulated fleet
    Test(test::TestCommand),
    /// Run a game for working on it, with guests and bots, and reload it on save
    Dev(serve::Dev),
    /// Run a gateway and nodes in one process
    Serve(serve::Serve),
    /// Run a gateway, which admits players and routes them to nodes
    Gateway(parts::GatewayCommand),
    /// Run a node, which hosts a game's servers
    Node(parts::NodeCommand),
    /// Play as one headless player; lines typed become chat
    Client(client::ClientCommand),
    /// Look at a running fleet, and act on it
    Fleet(fleet::FleetCommand),
    /// Read and change a game's saved data
    Store(store::StoreCommand),
    /// Load a fleet with bots, injure it, and check that it stays correct
    Load(load::LoadCommand),
    /// Sign a player's login token
    Token(client::TokenCommand),
    /// Make a key to the admin port, for one of your staff or for a backend
    Key(key::KeyCommand),
    /// Print a game as values for the Helm chart
    Pack(deploy::PackCommand),
    /// Exit 0 if a gateway or a node is ready, for a container's health check
    Probe(deploy::ProbeCommand),
    /// Print the script that makes a shell complete these commands
    Completions { shell: clap_complete::Shell },
}

fn main() -> ExitCode {
    let matches = with_environment(help::with_examples(Cli::command())).get_matches();
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let manner = match cli.command {
        Command::Dev(_) | Command::Serve(_) | Command::Gateway(_) | Command::Node(_) => {
            Manner::Service
        }
        Command::Load(_) | Command::Store(_) => Manner::QuietTool,
        _ => Manner::Tool,
    };
    output::start(cli.log_format, manner);
    // Loading a game compiles it, and bots run scripts, on this thread.
    let thread = std::thread::Builder::new().stack_size(outrigger_runtime::STACK_BYTES);
    let outcome = thread.spawn(move || run(cli.command)).map(std::thread::JoinHandle::join);
    let code =
        if matches!(outcome, Ok(Ok(Ok(())))) { ExitCode::SUCCESS } else { ExitCode::FAILURE };
    match outcome {
        Ok(Ok(Err(error))) => output::fatal(&error),
        Ok(_) => {}
        Err(error) => output::fatal(&error.into()),
    }
    output::finish();
    code
}

fn run(command: Command) -> anyhow::Result<()> {
    // Each player takes a file descriptor, and a relayed one two.
    rlimit::increase_nofile_limit(u64::MAX)?;
    let tokio = tokio::runtime::Runtime::new()?;
    let outcome = tokio.block_on(async {
        match command {
            Command::New(command) => command.run(),
            Command::Check(command) => command.run(),
            Command::Test(command) => command.run(),
            Command::Completions { shell } => {
                output::line(&help::completions(shell, Cli::command()));
                Ok(())
            }
            Command::Dev(command) => command.run().await,
            Command::Serve(command) => command.run().await,
            Command::Gateway(command) => command.run().await,
            Command::Node(command) => command.run().await,
            Command::Client(command) => command.run().await,
            Command::Fleet(command) => command.run().await,
            Command::Store(command) => command.run().await,
            Command::Load(command) => command.run().await,
            Command::Token(command) => command.run(),
            Command::Key(command) => command.run(),
            Command::Pack(command) => command.run(),
            Command::Probe(command) => command.run().await,
        }
    });
    tokio.shutdown_background();
    outcome
}

/// Lets each flag be set from the environment. `--help` shows no value, since some are secrets.
fn with_environment(command: clap::Command) -> clap::Command {
    let command = command.mut_args(|arg| {
        let Some(flag) = arg.get_long().map(|flag| flag.to_uppercase().replace('-', "_")) else {
            return arg;
        };
        let arg = arg.env(format!("OUTRIGGER_{flag}")).hide_env_values(true);
        match arg.get_action() {
            clap::ArgAction::SetTrue => arg.value_parser(clap::builder::BoolishValueParser::new()),
            _ => arg,
        }
    });
    command.mut_subcommands(with_environment)
}
