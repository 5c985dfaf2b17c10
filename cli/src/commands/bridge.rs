//! `annal bridge`: converts Debezium change topics to entries.

mod source;

use std::path::PathBuf;

use annal_ingest::bridge::{self, BridgeError, BridgeSettings, ChangeMap, ConvertedChange};
use annal_ingest::mapping::MapError;
use annal_kafka::KafkaError;
use annal_publisher::Publisher;
use annal_server::{escape_lines, escape_text, install_shutdown_handler};
use annal_shared::settings::get_non_empty;
use annal_shared::{Position, Role, check_topic};
use anyhow::{Context, Result, anyhow, ensure};

use self::source::SourceArgs;
use super::capture::CaptureArgs;
use crate::output::{self, format_count};
use crate::settings::parse_account;

const MAX_PREVIEW_ENTRIES: usize = 10;

/// Publishes an entry for each change in a Debezium topic
///
/// Only the columns that the map names are copied. A change that cannot be converted to an entry is stored as a reject.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  annal bridge --from shop.public.customers --map customers.toml --check
  annal bridge --from shop.public.customers --map customers.toml --from shop.public.orders --map orders.toml")]
pub struct Bridge {
    /// A change topic; repeat it with a --map for each
    #[arg(long, env = "ANNAL_BRIDGE_FROM", value_name = "TOPIC", value_delimiter = ',', required = true)]
    from: Vec<String>,
    /// The map of the --from topic at the same index
    #[arg(long, env = "ANNAL_BRIDGE_MAP", value_name = "FILE", value_delimiter = ',', required = true)]
    map: Vec<PathBuf>,
    /// The account of the entries for which the map sets none
    #[arg(long, env = "ANNAL_BRIDGE_ACCOUNT", value_name = "NAME", value_parser = parse_account)]
    account: Option<String>,
    /// The consumer group that stores the offsets; a new group reads from the start [default: annal-bridge.<entry
    /// topic>]
    #[arg(long, env = "ANNAL_BRIDGE_GROUP", value_name = "NAME")]
    group: Option<String>,
    /// Map each topic's first 1,000 records, show some entries and every error, and publish nothing
    #[arg(long, conflicts_with_all = ["once", "accept_gap"])]
    check: bool,
    /// Stop at each topic's current end offset
    #[arg(long)]
    once: bool,
    /// Continue without the changes that were lost before this topic:partition:offset
    #[arg(long, value_name = "POSITION", value_delimiter = ',')]
    accept_gap: Vec<Position>,
    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    capture: CaptureArgs,
}

impl Bridge {
    pub async fn run(self) -> Result<()> {
        let routes = self.load_routes()?;
        let kafka_settings = self.capture.kafka_args.require_settings()?;
        let entry_topic = kafka_settings.get_topic_name(Role::Entries);
        // The bridge would consume its own rejects, in an infinite loop.
        ensure!(
            !self.from.contains(&entry_topic),
            "--from is the entry topic; pass the topic that Debezium writes, not `{entry_topic}`"
        );
        let consumer_group =
            get_non_empty(&self.group).map_or_else(|| format!("annal-bridge.{entry_topic}"), str::to_owned);
        let settings = BridgeSettings {
            kafka_settings,
            consumer_group,
            accepted_gaps: self.accept_gap,
            run_once: self.once,
        };
        self.source.run_preflight(&routes).await?;
        if self.check {
            return tokio::task::spawn_blocking(move || preview_routes(&settings, &routes)).await?;
        }

        let shutdown = install_shutdown_handler()?;
        let connect_publisher =
            async || Publisher::connect(&settings.kafka_settings, bridge::DELIVERY_TIMEOUT).await;
        let CaptureArgs { admin_args, stack, .. } = &self.capture;
        let record_counts = match admin_args
            .start_listener_and_connect(stack, &shutdown, KafkaError::is_transient, connect_publisher)
            .await?
        {
            Some(publisher) => bridge::run_bridge(settings, publisher, routes, &shutdown)
                .await
                .map_err(append_bridge_hint)?,
            None => bridge::BridgeCounts::default(),
        };
        if self.once {
            output::write_json(&record_counts)?;
            ensure!(!shutdown.is_cancelled(), "stopped before the end of the topics");
            let reject_count_text = format_count(record_counts.rejected, "reject", "rejects");
            ensure!(
                record_counts.rejected == 0,
                "stored {reject_count_text} for changes that produced no entry; see `annal rejected list`"
            );
        }
        Ok(())
    }

    /// Pairs each `--from` topic with its parsed `--map`.
    fn load_routes(&self) -> Result<Vec<(String, ChangeMap)>> {
        ensure!(
            self.from.len() == self.map.len(),
            "pass one --map for each --from, in the same order; got {} --from and {} --map",
            self.from.len(),
            self.map.len()
        );
        let routes = self.from.iter().zip(&self.map).enumerate().map(|(index, (topic, path))| {
            check_topic(topic).with_context(|| format!("--from {topic}"))?;
            ensure!(!self.from[..index].contains(topic), "--from has {topic} twice; a topic has one map");
            let load_map = || -> Result<ChangeMap> {
                let map_toml = std::fs::read_to_string(path)?;
                match ChangeMap::parse(&map_toml, self.account.as_deref(), &self.capture.mask.to_mask()) {
                    Ok(mapping) => Ok(mapping.with_assumptions(self.source.to_assumptions())),
                    Err(MapError::Key { key, rule })
                        if key == "entry.account" && rule.starts_with("is required") =>
                    {
                        Err(anyhow!("`{key}` {rule}; set it, or pass --account"))
                    }
                    Err(error) => Err(error.into()),
                }
            };
            Ok((topic.clone(), load_map().with_context(|| format!("--map {}", path.display()))?))
        });
        routes.collect()
    }
}

/// Implements `--check`: prints the first entries and every mapping error of each topic, and publishes nothing.
fn preview_routes(settings: &BridgeSettings, routes: &[(String, ChangeMap)]) -> Result<()> {
    let mut error_count = 0;
    for (topic, mapping) in routes {
        let changes = bridge::preview_topic(settings, topic, mapping).map_err(append_bridge_hint)?;
        let mut entry_count = 0;
        for (position, conversion_result) in &changes {
            match conversion_result {
                ConvertedChange::Entry { record, .. } => {
                    entry_count += 1;
                    if entry_count <= MAX_PREVIEW_ENTRIES {
                        let value = record.value();
                        output::write_line(if output::is_terminal() {
                            escape_lines(value)
                        } else {
                            value.to_owned()
                        })?;
                    }
                }
                ConvertedChange::Skipped => {}
                ConvertedChange::NullsReplaced => {
                    return Err(append_bridge_hint(BridgeError::NullsReplaced(position.clone())));
                }
                ConvertedChange::Unmapped(unmapped) => {
                    error_count += 1;
                    eprintln!("{position}: {}", escape_text(&unmapped.errors.to_string()));
                }
            }
        }
        let record_count_text = format_count(changes.len(), "record", "records");
        eprintln!(
            "{topic}: {record_count_text} would produce {}.",
            format_count(entry_count, "entry", "entries")
        );
    }
    ensure!(error_count == 0, "{} could not be mapped", format_count(error_count, "change", "changes"));
    Ok(())
}

/// Appends the option that resolves `error`, if there is one.
fn append_bridge_hint(error: BridgeError) -> anyhow::Error {
    match &error {
        BridgeError::TopicNotFound(_) => anyhow!("{error}; otherwise, correct --from"),
        BridgeError::Gap { first_available, .. } => {
            let positions: Vec<_> = first_available.iter().map(Position::to_string).collect();
            anyhow!("{error}; to continue without them, start once with --accept-gap {}", positions.join(","))
        }
        BridgeError::NullsReplaced(_) => anyhow!(
            "{error}, and capture the table to a new topic; if no nullable column that the map reads has a default, \
             pass --assume-nulls-preserved instead"
        ),
        _ => error.into(),
    }
}
