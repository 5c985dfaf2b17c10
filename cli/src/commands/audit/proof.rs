//! `annal audit proof`: fetches and checks one entry's inclusion proof.

use std::path::PathBuf;

use annal_audit::verify::{ProvedFields, VerifiedEntry};
use annal_server::escape_text;
use annal_shared::EntryId;
use anyhow::{Context, Result};

use super::args::{SourceArgs, read_keys};
use crate::output;

/// Checks that a region has signed one entry as it is served
///
/// Exits with 0 if it has, 1 if the entry was altered, and 2 if that cannot be determined.
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  annal audit proof 01KJVKQ5ZR8Y6T4W3N2M1P0Q9S --account acme --key checkpoint.pub",
    override_usage = "annal audit proof <ID> --account <ACCOUNT> --key <FILE>... [OPTIONS]"
)]
pub struct Proof {
    /// The entry's ID
    id: EntryId,
    /// The public keys that you trust (checkpoint.pub)
    #[arg(long = "key", value_name = "FILE", num_args = 1.., required = true)]
    key_paths: Vec<PathBuf>,
    #[command(flatten)]
    source_args: SourceArgs,
}

impl Proof {
    pub async fn run(self) -> Result<()> {
        let Self { id, key_paths, source_args } = self;
        let account = &source_args.account;
        let verified_entry =
            (source_args.create_client()?.verify_entry(account, id, &read_keys(&key_paths)?).await?)
                .with_context(|| format!("the account {account:?} has no entry {id}"))?;
        if !output::is_terminal() {
            return output::write_json(&verified_entry);
        }
        let VerifiedEntry { position, proved_fields, signers, index, tree_size, .. } = verified_entry;
        let signers = escape_text(&signers.join(", "));
        output::write_line(format_args!(
            "{id} at {position} is leaf {index} of {tree_size}, signed by {signers}."
        ))?;
        let proved_text = match proved_fields {
            ProvedFields::All => return output::write_line("Every field is proved."),
            ProvedFields::References => "the fields that a redaction retains",
            ProvedFields::Header => "its account, ID and type",
            _ => "its position and times",
        };
        output::write_line(format_args!(
            "It is redacted: only {proved_text} are proved. `annal audit verify` checks that a notice is on record."
        ))
    }
}
