//! The flags that the audit commands share, and the files that they name.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use annal_audit::VerifierKey;
use annal_audit::verify::Previous;
use annal_client::Client;
use annal_shared::{PositionSpec, Time, TimeBound};
use anyhow::{Context, Result, ensure};

use crate::http;
use crate::settings::{HttpArgs, parse_account};

/// Bounds the memory if `--key` names a large file by mistake, such as the export.
const MAX_KEY_FILE_BYTES: u64 = 1024 * 1024;

/// The account, and the regions that serve its proofs.
#[derive(clap::Args)]
pub struct SourceArgs {
    /// The account
    #[arg(long, value_parser = parse_account)]
    pub account: String,
    /// Wait until the stack has applied these positions
    #[arg(long, value_name = "POSITION", value_delimiter = ',')]
    at_least: Vec<PositionSpec>,
    #[command(flatten)]
    http_args: HttpArgs,
}

impl SourceArgs {
    pub fn create_client(&self) -> Result<Client> {
        Ok(http::create_read_client(&self.http_args)?.at_least(self.at_least.iter().cloned()))
    }
}

/// A range of `created_at`.
#[derive(clap::Args)]
pub struct RangeArgs {
    /// Cover the entries at or after this age (7d), date or time; UTC unless it has an offset
    #[arg(long, value_name = "TIME")]
    since: Option<TimeBound>,
    /// Cover the entries before this age (7d), date or time; UTC unless it has an offset
    #[arg(long, value_name = "TIME")]
    until: Option<TimeBound>,
}

impl RangeArgs {
    /// Returns `--since` and `--until` as times. Fails if the range is empty.
    pub fn resolve_bounds(&self) -> Result<(Option<Time>, Option<Time>)> {
        let now = SystemTime::now().into();
        let since = self.since.map(|bound| bound.resolve_time(now));
        let until = self.until.map(|bound| bound.resolve_time(now));
        if let (Some(since), Some(until)) = (since, until) {
            ensure!(since < until, "--since ({since}) must be before --until ({until})");
        }
        Ok((since, until))
    }
}

/// Reads the public keys in the files at `key_paths`.
pub fn read_keys(key_paths: &[PathBuf]) -> Result<Vec<VerifierKey>> {
    let read_file = |key_path: &Path| -> Result<_> {
        let mut file_text = String::new();
        File::open(key_path)?.take(MAX_KEY_FILE_BYTES).read_to_string(&mut file_text)?;
        let file_keys = VerifierKey::parse_list(&file_text)?;
        ensure!(!file_keys.is_empty(), "it has no key");
        Ok(file_keys)
    };
    let mut trusted_keys = Vec::new();
    for key_path in key_paths {
        trusted_keys
            .extend(read_file(key_path).with_context(|| format!("cannot use --key {}", key_path.display()))?);
    }
    Ok(trusted_keys)
}

/// Reads the earlier export or manifest at `previous_path`.
pub fn read_previous(previous_path: &Path, trusted_keys: &[VerifierKey]) -> Result<Previous> {
    let read_file = || Previous::from_reader(File::open(previous_path)?, trusted_keys);
    read_file().with_context(|| format!("cannot use --previous {}", previous_path.display()))
}
