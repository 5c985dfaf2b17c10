//! `annal-loadtest mirror`: sends the same reads to two stacks on one log, and compares the responses. It
//! writes nothing.

mod reads;

use std::cell::{Cell, RefCell};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use annal_client::{Client, Error};
use anyhow::{Context, Result};
use clap::value_parser;

use crate::findings::{Finding, Findings};
use crate::report::print_report_line;
use crate::schedule::{Latencies, LoadPlan, RequestSchedule};
use reads::{MirroredRead, ResponseItems};

const MAX_CONCURRENT_READS: u32 = 16;
/// The maximum number of comparisons of a read whose response changes between attempts.
const MAX_COMPARISON_ATTEMPTS: usize = 5;
const UNDECIDED_EXIT_CODE: u8 = 2;

const EXAMPLES: &str = "\
Example:
  annal-loadtest mirror http://old:8080 http://shadow:8080 --account acme --seconds 60

Exits with 1 if the stacks differ, and with 2 if some reads were undecided.";

/// Sends the same reads to two stacks on one log, and reports their differences and latencies
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The URL of the first stack's querier
    #[arg(value_name = "URL")]
    first_url: String,
    /// The URL of the second stack's querier
    #[arg(value_name = "URL")]
    second_url: String,
    /// An account to read; repeat it for more
    #[arg(long, required = true)]
    account: Vec<String>,
    /// A token with the scopes read and admin, which both stacks trust
    #[arg(long, env = "ANNAL_TOKEN", hide_env_values = true)]
    token: String,
    /// Reads per second, to each stack
    #[arg(long, default_value_t = 50, value_parser = value_parser!(u32).range(1..=100_000))]
    rate: u32,
    /// Duration of the run
    #[arg(long, default_value_t = 10, value_parser = value_parser!(u64).range(1..=3600))]
    seconds: u64,
    /// Timeout for a stack to respond, or to catch up with the other stack
    #[arg(long, default_value_t = 30, value_parser = value_parser!(u64).range(1..=3600))]
    wait_seconds: u64,
}

/// The result of comparing two stacks' responses to one read. The strings describe the cause.
enum ComparisonResult {
    Same,
    Different(String),
    Undecided(String),
}

/// A client for one stack, and the latencies of its timed reads.
struct MirroredStack {
    client: Client,
    latencies: RefCell<Vec<Duration>>,
}

impl MirroredStack {
    async fn time_read(&self, read: &MirroredRead) -> Result<ResponseItems, Error> {
        let started_at = Instant::now();
        let response = read.send_request(&self.client).await?;
        self.latencies.borrow_mut().push(started_at.elapsed());
        Ok(response)
    }

    /// Sends `read` with an `at_least` that covers everything that `other_stack` has applied so far.
    async fn send_read_with_at_least(
        &self,
        other_stack: &Self,
        read: &MirroredRead,
    ) -> Result<ResponseItems, Error> {
        let partitions = other_stack.client.status().await?.value.partitions;
        let positions = partitions
            .into_iter()
            .filter(|partition| partition.current)
            .filter_map(|partition| partition.position);
        read.send_request(&self.client.at_least(positions)).await
    }
}

/// Compares the stacks' responses to `read`, without reporting lag as a difference.
///
/// Two stacks are never at the same log position, and neither supports reads of an earlier state. So the
/// second stack is read between two reads of the first, each at a position no lower than the previous one. If
/// the first stack's response is unchanged, no record in that range affects it, and the second's must match.
async fn compare_responses(
    [first_stack, second_stack]: &[MirroredStack; 2],
    read: &MirroredRead,
) -> Result<ComparisonResult, Error> {
    let (first_response, second_response) =
        tokio::try_join!(first_stack.time_read(read), second_stack.time_read(read))?;
    if first_response == second_response {
        return Ok(ComparisonResult::Same);
    }
    let mut earlier_first_response = first_response;
    for _ in 0..MAX_COMPARISON_ATTEMPTS {
        let current_second_response = second_stack.send_read_with_at_least(first_stack, read).await?;
        if current_second_response == earlier_first_response {
            return Ok(ComparisonResult::Same);
        }
        let later_first_response = first_stack.send_read_with_at_least(second_stack, read).await?;
        if later_first_response == current_second_response {
            return Ok(ComparisonResult::Same);
        } else if later_first_response == earlier_first_response {
            return Ok(ComparisonResult::Different(reads::describe_difference(
                &later_first_response,
                &current_second_response,
            )));
        }
        earlier_first_response = later_first_response;
    }
    Ok(ComparisonResult::Undecided(format!(
        "the response changed in each of {MAX_COMPARISON_ATTEMPTS} attempts"
    )))
}

pub async fn run_mirror_command(args: &Args) -> Result<ExitCode> {
    let connect_stack = async |url: &String| {
        let client = Client::new([url], &args.token)?.with_deadline(Duration::from_secs(args.wait_seconds));
        client.status().await.context("cannot read a stack's status; --token needs the scope `admin`")?;
        anyhow::Ok(MirroredStack { client, latencies: RefCell::default() })
    };
    let stacks = [connect_stack(&args.first_url).await?, connect_stack(&args.second_url).await?];
    let reads = reads::generate_reads(stacks.each_ref().map(|stack| &stack.client), &args.account).await?;

    let findings = RefCell::new(Findings::default());
    let undecided_count = Cell::new(0u64);
    let sent_count = Cell::new(0u64);
    let duration = Duration::from_secs(args.seconds);
    let started_at = Instant::now();
    let mirror_read = async |request_number: u64| {
        // Overdue reads are skipped. Otherwise a lagging stack would extend the run indefinitely.
        if started_at.elapsed() > duration {
            return Ok(());
        }
        sent_count.set(sent_count.get() + 1);
        let read = &reads[request_number as usize % reads.len()];
        let comparison = match compare_responses(&stacks, read).await {
            Err(Error::Unavailable(reason)) => ComparisonResult::Undecided(reason.to_string()),
            Err(Error::Refused(refusal)) => ComparisonResult::Undecided(refusal.to_string()),
            comparison => comparison?,
        };
        match comparison {
            ComparisonResult::Same => {}
            ComparisonResult::Different(description) => {
                findings.borrow_mut().add_finding(Finding::Difference, format!("{read}: {description}"))
            }
            ComparisonResult::Undecided(reason) => {
                undecided_count.set(undecided_count.get() + 1);
                if undecided_count.get() == 1 {
                    print_report_line(
                        "mirror",
                        format!("the first undecided read is {read}: {}", reason.escape_debug()),
                    );
                }
            }
        }
        Ok(())
    };
    LoadPlan::new(RequestSchedule::PerSecond(args.rate), MAX_CONCURRENT_READS, duration)
        .run_requests(mirror_read)
        .await?;

    for (label, url, stack) in
        [("first", &args.first_url, &stacks[0]), ("second", &args.second_url, &stacks[1])]
    {
        print_report_line(
            label,
            format!("{url}: {}", Latencies::new(&stack.latencies.borrow(), started_at.elapsed())?),
        );
    }
    let findings = findings.into_inner();
    let sent_count = sent_count.get();
    let undecided_count = undecided_count.get();
    let difference_count = findings.get_count(Finding::Difference);
    print_report_line(
        "mirror",
        format!("{sent_count} reads: {difference_count} differences, {undecided_count} undecided"),
    );
    for example in &findings.examples {
        print_report_line("", example);
    }
    Ok(match (difference_count, undecided_count) {
        (0, 0) => ExitCode::SUCCESS,
        (0, _) => UNDECIDED_EXIT_CODE.into(),
        _ => ExitCode::FAILURE,
    })
}
