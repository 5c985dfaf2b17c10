//! `annal destination`: manages the destinations to which an account's entries are streamed.

mod args;
mod display;
mod secret_args;

use std::io::IsTerminal;

use annal_server::escape_text;
use annal_shared::ALL_ACCOUNTS;
use annal_shared::destinations::{ReplayRequest, RotateRequest};
use anyhow::{Result, bail};

use self::args::{CreateArgs, DestinationArgs, ForwarderArgs};
use self::display::{print_destination, print_destination_with_secret, print_destinations};
use self::secret_args::SecretArgs;
use super::token::parse_account_or_wildcard;
use crate::output::{self, ConfirmationArgs};

const CREATE_EXAMPLES: &str = "\
Examples:
  annal destination create --account acme --kind webhook --url https://acme.example/audit --from-start
  annal destination create --account acme --kind splunk --url https://splunk.acme.example:8088 --secret-file token.txt
  annal destination create --account acme --kind s3 --url s3://acme-audit/annal --region eu-west-1 \\
      --format parquet --access-key-id AKIAEXAMPLE --secret-file -";

// The subcommands of `annal destination`. clap prints the doc comments below as help text.
#[derive(clap::Subcommand)]
pub enum DestinationCommand {
    /// Creates a destination, and prints it with a webhook's secret, which is not shown again
    #[command(after_help = CREATE_EXAMPLES)]
    Create(CreateArgs),
    /// Lists destinations with their state and lag: a table on a terminal, NDJSON in a pipe
    #[command(after_help = "Example:\n  annal destination list --account acme")]
    List {
        /// Only the destinations of this account; required with a token for one account
        #[arg(long, default_value = ALL_ACCOUNTS, value_parser = parse_account_or_wildcard)]
        account: String,
        #[command(flatten)]
        forwarder_args: ForwarderArgs,
    },
    /// Shows a destination's settings, lag and last error
    #[command(after_help = "Example:\n  annal destination show 01K6B3Z8Q4T0V7N2M5X9C1D3EF --account acme")]
    Show(DestinationArgs),
    /// Sends a test message, and exits with 1 unless the receiver accepts it
    #[command(after_help = "Example:\n  annal destination test 01K6B3Z8Q4T0V7N2M5X9C1D3EF --account acme")]
    Test(DestinationArgs),
    /// Stops delivery, and retains the cursor
    #[command(after_help = "Example:\n  annal destination pause 01K6B3Z8Q4T0V7N2M5X9C1D3EF --account acme")]
    Pause(DestinationArgs),
    /// Continues delivery from the cursor, after a pause or a suspension
    #[command(after_help = "Example:\n  annal destination resume 01K6B3Z8Q4T0V7N2M5X9C1D3EF --account acme")]
    Resume(DestinationArgs),
    /// Sends entries again
    #[command(
        after_help = "Example:\n  annal destination replay 01K6B3Z8Q4T0V7N2M5X9C1D3EF --account acme --since 7d"
    )]
    Replay {
        /// Entries created at or after this age (7d), date or time
        #[arg(long, value_name = "TIME", required_unless_present = "from_start")]
        since: Option<String>,
        /// Every entry
        #[arg(long, conflicts_with = "since")]
        from_start: bool,
        #[command(flatten)]
        destination_args: DestinationArgs,
    },
    /// Replaces a destination's secret; a webhook's is generated unless one is supplied
    #[command(after_help = "Example:\n  annal destination rotate 01K6B3Z8Q4T0V7N2M5X9C1D3EF --account acme")]
    Rotate {
        #[command(flatten)]
        secret_args: SecretArgs,
        #[command(flatten)]
        destination_args: DestinationArgs,
    },
    /// Deletes a destination, with its secrets and its cursor
    #[command(after_help = "Example:\n  annal destination delete 01K6B3Z8Q4T0V7N2M5X9C1D3EF --account acme")]
    Delete {
        #[command(flatten)]
        confirmation_args: ConfirmationArgs,
        #[command(flatten)]
        destination_args: DestinationArgs,
    },
}

impl DestinationCommand {
    pub async fn run(self) -> Result<()> {
        match self {
            Self::Create(args) => {
                let client = args.forwarder_args.create_client()?;
                print_destination_with_secret(
                    &client.create_destination(&args.account, &args.build_request()?).await?,
                )
            }
            Self::List { account, forwarder_args } => {
                print_destinations(&forwarder_args.create_client()?.list_destinations(&account).await?)
            }
            Self::Show(args) => {
                let (client, account) = args.resolve_account().await?;
                print_destination(&client.get_destination(&account, args.id).await?)
            }
            Self::Test(args) => test_destination(&args).await,
            Self::Pause(args) => {
                let (client, account) = args.resolve_account().await?;
                print_destination(&client.pause_destination(&account, args.id).await?)
            }
            Self::Resume(args) => {
                let (client, account) = args.resolve_account().await?;
                print_destination(&client.resume_destination(&account, args.id).await?)
            }
            Self::Replay { since, destination_args: args, .. } => {
                let (client, account) = args.resolve_account().await?;
                print_destination(
                    &client.replay_destination(&account, args.id, &ReplayRequest { since }).await?,
                )
            }
            Self::Rotate { secret_args, destination_args: args } => {
                let request = RotateRequest { secrets: secret_args.read_secrets()?, ..Default::default() };
                let (client, account) = args.resolve_account().await?;
                print_destination_with_secret(&client.rotate_secrets(&account, args.id, &request).await?)
            }
            Self::Delete { confirmation_args, destination_args } => {
                delete_destination(&destination_args, &confirmation_args).await
            }
        }
    }
}

async fn test_destination(args: &DestinationArgs) -> Result<()> {
    let (client, account) = args.resolve_account().await?;
    let test_result = client.test_destination(&account, args.id).await?;
    if !output::is_terminal() {
        output::write_json(&test_result)?;
    } else if test_result.delivered {
        output::write_line("The receiver accepted the test message.")?;
    }
    if !test_result.delivered {
        bail!("the test message was not delivered: {}", escape_text(&test_result.error.unwrap_or_default()));
    }
    Ok(())
}

async fn delete_destination(args: &DestinationArgs, confirmation_args: &ConfirmationArgs) -> Result<()> {
    let (client, account) = args.resolve_account().await?;
    // A script is not prompted, because a deletion erases no entry.
    if std::io::stdin().is_terminal() {
        let destination = client.get_destination(&account, args.id).await?;
        let url_text = escape_text(&destination.settings.url);
        confirmation_args
            .require_confirmation(&format!("This stops streaming to {url_text}, and deletes its cursor."))?;
    }
    client.delete_destination(&account, args.id).await?;
    eprintln!("Deleted destination {}.", args.id);
    Ok(())
}
