//! Load, latency and fault tests, which run Annal's executables as black boxes.
//!
//! This crate must not depend on how entries are applied or stored, because a checker that shared the
//! creator's logic would also share its bugs.

mod api;
mod chaos;
mod clickhouse;
mod cluster;
mod database;
mod findings;
mod forward;
mod log;
mod machine;
mod measure;
mod mirror;
mod padding;
mod poison;
mod programs;
mod race;
mod rehearse;
mod report;
mod schedule;
mod served;
mod server;
mod wait;
mod workload;

use std::process::ExitCode;

use annal_server::{LogFormat, run_program};
use clap::Parser;

/// Measures Annal, and checks that what is published is what is served.
#[derive(Debug, clap::Parser)]
#[command(name = "annal-loadtest", version, after_help = EXAMPLES)]
struct Args {
    #[command(subcommand)]
    command: Command,
}

const EXAMPLES: &str = "\
Examples:
  eval \"$(scripts/services up)\" && annal-loadtest run
  annal-loadtest race --out race.json --chart race.svg
  annal-loadtest chaos --entries 1000000 --faults 100
  annal-loadtest mirror http://old:8080 http://shadow:8080 --account acme

Exits with 1 if an entry was lost, served twice, resurrected or served differently.";

#[derive(Debug, clap::Subcommand)]
enum Command {
    #[command(flatten)]
    Measure(measure::Command),
    Clickhouse(clickhouse::Args),
    Forward(forward::Args),
    Race(race::Args),
    Chaos(chaos::Args),
    Mirror(mirror::Args),
    Rehearse(rehearse::Args),
}

fn main() -> ExitCode {
    run_program(LogFormat::Command, None, run_loadtest(Args::parse())).unwrap_or(ExitCode::FAILURE)
}

/// Runs the command. Returns an error if the test could not be completed, and exit code 1 if a check failed.
async fn run_loadtest(args: Args) -> anyhow::Result<ExitCode> {
    let get_exit_code = |findings: findings::Findings| {
        if findings.is_clean() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
    };
    let result = match args.command {
        Command::Measure(command) => command.run_command().await.map(get_exit_code),
        Command::Clickhouse(args) => clickhouse::run_clickhouse_command(&args).await.map(get_exit_code),
        Command::Forward(args) => forward::run_forward_command(&args).await.map(get_exit_code),
        Command::Race(args) => race::run_race_command(&args).await.map(|()| ExitCode::SUCCESS),
        Command::Chaos(args) => chaos::run_chaos_test(&args).await.map(get_exit_code),
        Command::Mirror(args) => mirror::run_mirror_command(&args).await,
        Command::Rehearse(args) => rehearse::run_rehearse_command(&args).await.map(|()| ExitCode::SUCCESS),
    };
    server::wait_for_supervisors().await;
    result
}
