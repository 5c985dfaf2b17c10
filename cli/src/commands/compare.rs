//! `annal compare`: checks a stack against another stack.

use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use annal_ops::NextOffsets;
use annal_server::parse_duration;
use annal_shared::settings::get_non_empty;
use annal_store::Database;
use anyhow::{Context, Result, ensure};

use super::difference_printer::DifferencePrinter;

/// Checks two live stacks against each other
///
/// It covers every record that either stack had applied when the command started. Exits with 0 if they are the same,
/// 1 if they differ, and 2 if it found no difference but could not check every record.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  annal compare postgres://annal@east/annal postgres://annal@west/annal")]
pub struct Compare {
    #[arg(value_name = "DATABASE_URL")]
    first_url: String,
    #[arg(value_name = "DATABASE_URL")]
    second_url: String,
    /// A file with the password or token for the first URL, read for each new connection
    #[arg(long, env = "ANNAL_DATABASE_PASSWORD_FILE", value_name = "FILE")]
    first_password_file: Option<String>,
    /// A file with the password or token for the second URL, read for each new connection
    #[arg(long, env = "ANNAL_DATABASE_PASSWORD_FILE", value_name = "FILE")]
    second_password_file: Option<String>,
    /// The first stack's object store
    #[arg(long, env = "ANNAL_OBJECT_STORE_URL", value_name = "URL", hide_env_values = true)]
    first_object_store_url: Option<String>,
    /// The second stack's object store
    #[arg(long, env = "ANNAL_OBJECT_STORE_URL", value_name = "URL", hide_env_values = true)]
    second_object_store_url: Option<String>,
    /// How long to wait for the stack that is behind
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = parse_duration)]
    wait: Duration,
    /// Do not wait, and check only the records that both stacks have applied
    #[arg(long, conflicts_with = "wait")]
    common_only: bool,
}

impl Compare {
    pub async fn run(self) -> Result<ExitCode> {
        let parse_database = |url: &str,
                              password_file: &Option<String>,
                              object_store_url: &Option<String>| {
            Database::from_postgres_url_and_password_file(url, get_non_empty(password_file).map(Path::new))?
                .with_object_store(get_non_empty(object_store_url))
        };
        let first_database =
            parse_database(&self.first_url, &self.first_password_file, &self.first_object_store_url);
        let second_database =
            parse_database(&self.second_url, &self.second_password_file, &self.second_object_store_url);
        let first_database = first_database.context("the first URL")?;
        let second_database = second_database.context("the second URL")?;
        let target_offsets = if self.common_only {
            NextOffsets::new()
        } else {
            annal_ops::wait_for_common_progress(&first_database, &second_database, self.wait).await?
        };
        let mut printer = DifferencePrinter::start()?;
        let check_counts =
            annal_ops::compare_stacks(&first_database, &second_database, &target_offsets, &mut printer)
                .await?;
        let missing_offset_count = check_counts.missing_offset_count;
        let is_scope_complete = !self.common_only && missing_offset_count == 0;
        let unchecked_reason = if is_scope_complete {
            "they were applied after the check started"
        } else {
            "only one stack has reached them"
        };
        let exit_code = printer.print_summary(check_counts, unchecked_reason)?;
        ensure!(
            missing_offset_count == 0 || check_counts.difference_count > 0,
            "the check is incomplete: after {:?}, one stack still lacked {missing_offset_count} offsets that the \
             other had applied; see `annal status`, raise --wait, or pass --common-only to check only what both have",
            self.wait
        );
        Ok(exit_code)
    }
}
