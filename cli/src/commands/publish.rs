//! `annal publish`: publishes files of entries.

mod file_args;
mod hints;
mod inputs;
mod pipeline;
mod report;

use std::io::Read;
use std::path::{Path, PathBuf};

use annal_ingest::files::{self, InputFormat};
use anyhow::Result;

pub use self::file_args::FileArgs;

/// Publishes entries from JSON or NDJSON
///
/// An invalid entry is reported by file and line and omitted; the others are published. The NDJSON of `annal export`
/// can be published unchanged.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  echo '{\"account\":\"acme\",\"type\":\"sign_in\"}' | annal publish -")]
pub struct Publish {
    /// Files of entries, gzipped or not; - is standard input
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    #[command(flatten)]
    file_args: FileArgs,
}

impl Publish {
    pub async fn run(self) -> Result<()> {
        let format = InputFormat::Entries {
            mask: self.file_args.mask.to_mask(),
            time_parser: self.file_args.build_time_parser(),
        };
        self.file_args.publish_files(self.files, format).await
    }
}

/// Opens `path` as decompressed UTF-8 text, for a command that reads one entry or one map.
pub fn open_decoded_input(path: &Path) -> Result<impl Read + use<>> {
    Ok(files::decode_input(files::open_input(path)?, None)?)
}
