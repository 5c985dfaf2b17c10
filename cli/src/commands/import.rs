//! `annal import`: converts another system's events to entries, and publishes them.

use std::io::Read;
use std::path::{Path, PathBuf};

use annal_ingest::files::{InputFormat, expand_directories};
use annal_ingest::mapping::{EscapeStyle, Mapping};
use annal_ingest::maps::{BUILT_IN_MAPS, find_built_in_map};
use anyhow::{Context, Result, ensure};
use clap::builder::PossibleValuesParser;

use super::publish::{FileArgs, open_decoded_input};
use crate::output;
use crate::settings::parse_account;

const MAX_MAP_BYTES: u64 = 1024 * 1024;

/// Backfills history from another system
///
/// Files are CSV, JSON or NDJSON, gzipped or not. Importing an event again adds nothing, so an import that was
/// interrupted is resumed by running it again.
#[derive(clap::Args)]
#[command(
    group = clap::ArgGroup::new("kind").required(true).args(["format", "map", "print_map"]),
    after_help = "Examples:
  annal import --account acme --format pagerduty log-entries-*.json
  annal import --account acme --map cloudtrail AWSLogs/
  annal import --print-map table > audit.toml
  annal import --account acme --map audit.toml --time-zone UTC --check audit.csv"
)]
pub struct Import {
    /// Files of events, or directories of them; - is standard input
    #[arg(value_name = "FILE", required_unless_present = "print_map")]
    files: Vec<PathBuf>,
    /// The account that owns the imported entries
    #[arg(long, value_name = "NAME", value_parser = parse_account, required_unless_present = "print_map")]
    account: Option<String>,
    /// Files that need no map: PagerDuty's log entries and audit records
    #[arg(long, value_parser = ["pagerduty"])]
    format: Option<String>,
    /// A map's file, or one of: cloudtrail, github, kubernetes, okta, table
    #[arg(long, value_name = "FILE|NAME")]
    map: Option<PathBuf>,
    /// The entries' `source`, instead of the map's; pass a different one for each numbered table
    #[arg(long, value_name = "NAME", conflicts_with = "format")]
    source: Option<String>,
    /// What a backslash means in a table: backslash (MySQL, PostgreSQL's text format), spark, php, or none
    #[arg(long, value_name = "STYLE", conflicts_with = "format")]
    escape: Option<EscapeStyle>,
    /// Import a table even if a vendor's map finds no actor in any row
    #[arg(long, conflicts_with = "format")]
    allow_no_actor: bool,
    /// Print a built-in map, as a template for a custom map
    #[arg(long, value_name = "NAME", value_parser = PossibleValuesParser::new(BUILT_IN_MAPS.map(|(name, _)| name)))]
    print_map: Option<String>,
    #[command(flatten)]
    file_args: FileArgs,
}

impl Import {
    pub async fn run(mut self) -> Result<()> {
        if let Some(map_toml) = self.print_map.as_deref().and_then(find_built_in_map) {
            return output::write_bytes(map_toml.as_bytes());
        }
        let account = self.account.context("pass --account")?;
        let mask = self.file_args.mask.to_mask();
        let format = match &self.map {
            None => InputFormat::PagerDuty { account, mask, time_parser: self.file_args.build_time_parser() },
            Some(path) => {
                let mapping = load_mapping(path).with_context(|| format!("--map {}", path.display()))?;
                let mapping = mapping
                    .with_mask(&mask)
                    .with_escape_style(self.escape)
                    .with_time_settings(self.file_args.build_time_parser())
                    .into();
                InputFormat::Mapped { account, source: self.source, mapping }
            }
        };
        self.file_args.allows_no_actor = self.allow_no_actor;
        self.file_args.publish_files(expand_directories(self.files)?, format).await
    }
}

/// Loads the built-in map that `path` names, or else the file at `path`, and checks that it sets the required
/// fields.
fn load_mapping(path: &Path) -> Result<Mapping> {
    let mut map_toml = path.to_str().and_then(find_built_in_map).unwrap_or_default().to_owned();
    if map_toml.is_empty() {
        let built_in_names = BUILT_IN_MAPS.map(|(name, _)| name).join(", ");
        let file = open_decoded_input(path)
            .with_context(|| format!("must be a file, or one of: {built_in_names}"))?;
        let byte_count = file.take(MAX_MAP_BYTES).read_to_string(&mut map_toml)?;
        ensure!(
            (byte_count as u64) < MAX_MAP_BYTES,
            "is over 1 MiB; pass the map to --map, and the event files as separate arguments"
        );
    }
    let mapping = Mapping::parse(&map_toml)?;
    ensure!(mapping.has_template("type"), "needs `type` under [entry], such as type = '.action'");
    ensure!(
        mapping.has_template("created_at") || mapping.has_template("id"),
        "needs `created_at` under [entry], so that importing again adds nothing"
    );
    Ok(mapping)
}
