//! The file and connection arguments that `annal publish` and `annal import` share.

use annal_ingest::files::Encoding;
use annal_ingest::times::{DateOrder, DefaultTimeZone, RepeatedHour, TimeParser};
use annal_kafka::KafkaArgs;
use annal_server::MaskArgs;

use crate::settings::HttpArgs;

/// How `publish` and `import` read files, and where they write.
#[derive(clap::Args)]
pub struct FileArgs {
    /// Show the first entries and every error, and publish nothing
    #[arg(long)]
    pub(super) check: bool,
    #[command(flatten)]
    pub mask: MaskArgs,
    /// The time zone of times that specify none, such as UTC, Europe/Paris or +02:00
    #[arg(long, env = "ANNAL_TIME_ZONE", value_name = "ZONE", allow_hyphen_values = true)]
    time_zone: Option<DefaultTimeZone>,
    /// How to read 03/04/2026: day-first or month-first
    #[arg(long, env = "ANNAL_DATE_ORDER", value_name = "ORDER")]
    date_order: Option<DateOrder>,
    /// Which instant to use for a local time that a clock change repeats or skips: earlier or later
    #[arg(long, env = "ANNAL_REPEATED_HOUR", value_name = "CHOICE")]
    repeated_hour: Option<RepeatedHour>,
    /// The encoding of files that are not UTF-8 and have no byte order mark, such as windows-1252
    #[arg(long, env = "ANNAL_ENCODING", value_name = "NAME", value_parser = parse_encoding)]
    pub(super) encoding: Option<&'static Encoding>,
    /// Whether to accept a table in which a map with `sparse = true` finds no actor. Only `annal import` has a flag
    /// for this field.
    #[arg(skip)]
    pub allows_no_actor: bool,
    #[command(flatten)]
    pub(super) http: HttpArgs,
    #[command(flatten)]
    pub(super) kafka: KafkaArgs,
}

impl FileArgs {
    /// Builds the parser for `--time-zone`, `--date-order` and `--repeated-hour`.
    pub fn build_time_parser(&self) -> TimeParser {
        TimeParser {
            zone: self.time_zone.clone(),
            date_order: self.date_order,
            repeated_hour: self.repeated_hour,
        }
    }
}

fn parse_encoding(label: &str) -> Result<&'static Encoding, &'static str> {
    Encoding::for_label_no_replacement(label.as_bytes())
        .ok_or("must be an encoding, such as windows-1252 or utf-16le")
}
