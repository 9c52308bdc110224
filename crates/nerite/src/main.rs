//! The `nerite` binary: flags, wiring and the shell.

mod allocator;
mod demo;
mod deploy;
mod failure;
mod load;
mod log;
mod node;
mod serve;
mod settings;
mod shell;
mod standby;
mod tls;
mod worker;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use clap_complete::Shell;

use crate::failure::Failure;
use crate::log::LogFormat;

/// For threads that parse SQL, which recurses as deep as a statement nests. Only the pages that
/// are touched cost memory.
const PARSER_STACK_BYTES: usize = 32 << 20;

/// An analytical SQL database with Python functions, for MySQL clients
#[derive(Parser)]
#[command(version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the server
    ///
    /// A flag beats its variable, which beats the config file. NERITE_ROOT_PASSWORD sets the
    /// password of `root`. With NERITE_CLUSTER_SECRET, workers may join, and a second server on the
    /// same data is a standby.
    Serve(settings::ServeArguments),
    /// Run a share of a cluster's queries and index builds
    ///
    /// It needs the coordinator's NERITE_CLUSTER_SECRET and --data.
    Worker(settings::WorkerArguments),
    /// Run SQL, typed or from scripts, on a server or straight on a data folder
    Sql(shell::SqlArguments),
    /// Load CSV, JSON, Parquet, ORC or Arrow files into a table
    Load(load::LoadArguments),
    /// Manage Python functions
    #[command(subcommand)]
    Function(FunctionCommand),
    /// Show a short tour on sample data, in a temporary folder
    Demo,
    /// Print the script that completes these commands in a shell
    Completions { shell: Shell },
    /// Build one index, for the server that started this process
    #[command(name = nerite_scheduler::WORKER_COMMAND, hide = true)]
    IndexWorker,
}

#[derive(Subcommand)]
enum FunctionCommand {
    /// Create or replace the functions in a Python file, with SQL types from its annotations
    Deploy(deploy::DeployArguments),
}

fn main() -> ExitCode {
    let command = Arguments::parse().command;
    // SAFETY: no other thread has started yet.
    let secrets = unsafe { settings::Secrets::take() };
    match command {
        // Their settings choose its format.
        Command::Serve(_) | Command::Worker(_) => {}
        Command::IndexWorker => log::start(LogFormat::Text, log::INDEX_WORKER_FILTER),
        _ => log::start(LogFormat::Text, log::TOOL_FILTER),
    }
    let outcome = match command {
        Command::Serve(arguments) => {
            secrets.and_then(|secrets| arguments.resolve(secrets)).and_then(serve::run)
        }
        Command::Worker(arguments) => {
            secrets.and_then(|secrets| arguments.resolve(secrets)).and_then(worker::run)
        }
        Command::Sql(arguments) => on_large_stack(|| shell::run(arguments)),
        Command::Function(FunctionCommand::Deploy(arguments)) => {
            on_large_stack(|| deploy::run(arguments))
        }
        Command::Load(arguments) => on_large_stack(|| load::run(arguments)),
        Command::Demo => on_large_stack(demo::run),
        Command::Completions { shell } => print_completions(shell),
        Command::IndexWorker => {
            allocator::avoid_huge_pages();
            return nerite_scheduler::worker_main();
        }
    };
    outcome.map_or_else(|failure| failure.report(), |()| ExitCode::SUCCESS)
}

fn print_completions(shell: Shell) -> Result<(), Failure> {
    // The library panics if it cannot write.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "nerite", &mut script);
    Ok(io::stdout().write_all(&script)?)
}

fn on_large_stack(
    run: impl FnOnce() -> Result<(), Failure> + Send + 'static,
) -> Result<(), Failure> {
    let thread = std::thread::Builder::new().stack_size(PARSER_STACK_BYTES).spawn(run)?;
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
