//! `annal redact`: erases the content of the entries that IDs or filters select, or some values in all entries.

mod remainder;
mod value_preview;
mod values;

use annal_ops::{EntrySelection, PlannedErasure, SurvivalCounter};
use annal_server::escape_text;
use annal_shared::limits::MAX_FILTER_VALUES;
use annal_shared::{ALL_ACCOUNTS, EntryId, RedactionLevel, Role};
use anyhow::{Context, Result, ensure};

use self::remainder::describe_remainder;
use self::values::ValueArgs;
use super::entry_format::format_entry_table;
use super::erasure::{ErasureArgs, MAX_PREVIEW_ROWS, confirm_and_publish_erasures, format_sample};
use super::filter_args::FilterArgs;
use crate::output::format_count;
use crate::publish_target::PublishTarget;
use crate::settings::{ConnectionArgs, parse_account};
use crate::source::{self, print_hints, warn_if_stale};

/// Erases a person's values, or the content of entries, in every stack
///
/// --value removes only that text, from every entry and reject, and then checks that none remains.
///
/// Filters erase whole fields of the entries that they select. They are resolved to a fixed list of IDs, once the stack has applied every record in the log. An entry that is
/// not yet in any stack is erased when it arrives.
#[derive(clap::Args)]
#[command(
    group(clap::ArgGroup::new("values").multiple(true).conflicts_with("all")),
    after_help = "Examples:\n  annal redact --all-accounts --value ada@example.com --value 'Ada Lovelace' --reason 'Erasure request 117'\n  annal redact --account acme --actor user:U42 --reason 'Erasure request 118'\n  annal redact --account acme --id 01K6B3Z8Q4T0V7N2M5X9C1D3EF --all --reason 'Erasure request 119'"
)]
pub struct Redact {
    /// The account that owns the entries
    #[arg(long, value_parser = parse_account, required_unless_present = "all_accounts")]
    account: Option<String>,
    /// Remove the values from every account; only with --value
    #[arg(long, conflicts_with = "account", requires = "values")]
    all_accounts: bool,
    /// The reason. The account's readers see it, and it is stored permanently: include no personal data
    #[arg(long, value_name = "TEXT")]
    reason: String,
    /// Also erase the references, outcome and IDs, leaving only account, ID and type
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    erasure_args: ErasureArgs,
    #[command(flatten)]
    value_args: ValueArgs,
    #[command(flatten)]
    filters: FilterArgs,
    #[command(flatten)]
    connection: ConnectionArgs,
}

impl Redact {
    pub async fn run(self) -> Result<()> {
        let account = self.get_account();
        let Self { filters, connection, .. } = &self;
        let has_filter = filters.has_non_id_filter() || !filters.id.is_empty();
        if self.value_args.has_values() {
            ensure!(
                !has_filter,
                "--value cannot be used with a filter: it removes the value from every entry"
            );
            return self.redact_values().await;
        }
        ensure!(
            has_filter,
            "pass --id or a filter, or --value; to erase an entire account, use `annal prune`"
        );
        let redaction_level = if self.all { RedactionLevel::All } else { RedactionLevel::Content };
        let mut survival_counter = SurvivalCounter::new(filters.list_personal_values(), redaction_level);
        let publish_target =
            PublishTarget::open(&connection.http_args, &connection.kafka_args, Role::Erasures).await?;
        let (ids, sample_table) = if filters.has_non_id_filter() {
            self.resolve_filters(&mut survival_counter).await?
        } else {
            let preview_ids = &filters.id[..filters.id.len().min(MAX_FILTER_VALUES)];
            let selection = EntrySelection::new(account).with_ids(preview_ids);
            (filters.id.clone(), format_sample(connection, selection).await)
        };
        if ids.is_empty() {
            eprintln!("No entries match; nothing was erased.");
            return Ok(());
        }
        let erased_fields = if self.all { "all but the ID and type" } else { "the content" };
        let surviving_values = survival_counter.into_surviving_values();
        let remainder = describe_remainder(account, &self.reason, redaction_level, &surviving_values);
        let preview = format!(
            "{sample_table}This erases {erased_fields} of {} in account {}, in every stack.\n{remainder}",
            format_count(ids.len(), "entry", "entries"),
            escape_text(account)
        );
        let erasures = PlannedErasure::plan_redactions(account, &ids, redaction_level, &self.reason);
        confirm_and_publish_erasures(&publish_target, &erasures, &self.erasure_args, connection, &preview)
            .await
    }

    /// Returns the account, which is `*` with `--all-accounts`.
    fn get_account(&self) -> &str {
        self.account.as_deref().unwrap_or(ALL_ACCOUNTS)
    }

    /// Returns the IDs of all matching entries except notices, and a table of the newest ones.
    async fn resolve_filters(
        &self,
        survival_counter: &mut SurvivalCounter,
    ) -> Result<(Vec<EntryId>, String)> {
        // Cancelling a floor would make its entries readable again.
        let selection = self.filters.build_selection(self.get_account())?.with_hidden_entries();
        let source = source::open_for_entries(&self.connection.http_args, &self.connection.database).await?;
        let matches = annal_ops::resolve_redaction(
            source,
            selection,
            MAX_PREVIEW_ROWS,
            survival_counter,
            report_slow_wait,
            warn_if_stale,
            print_hints,
        )
        .await
        .context("nothing was done")?;
        Ok((matches.ids, format_entry_table(&matches.sample_entries) + "\n\n"))
    }
}

fn report_slow_wait() {
    eprintln!("Waiting for the stack to catch up with the log.");
}
