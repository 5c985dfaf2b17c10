//! Publishes one entry for each line of standard input, and prints its ID and position.
//!
//! A line is `created_at`, `source` and `source_id`, separated by tabs.

use std::env;

use annal_publisher::{Entry, EntryId, KafkaSettings, Publisher, Reference};
use anyhow::{Context, Result, bail};

/// Builds the entry for one input line. Its ID is derived from the line's three fields.
fn parse_entry(line: &str) -> Result<Entry> {
    let [created_at, source, source_id] = line.split('\t').collect::<Vec<_>>()[..] else {
        bail!(
            "expected 3 tab-separated fields (created_at, source, source_id), found {}",
            line.split('\t').count()
        );
    };
    // For an event that has no row of its own, `annal_publisher::entry` generates an ID.
    let id = EntryId::derived(
        created_at.parse().with_context(|| format!("invalid created_at `{created_at}`"))?,
        source,
        source_id,
    );
    let mut entry = Entry::new(id, "acme", "order.placed").subject(Reference::new("order", source_id));
    entry.source = Some(source.to_owned()).filter(|source| !source.is_empty());
    entry.source_id = Some(source_id.to_owned());
    Ok(entry)
}

#[tokio::main]
async fn main() -> Result<()> {
    let brokers = env::var("ANNAL_KAFKA_BROKERS").context("cannot read ANNAL_KAFKA_BROKERS")?;
    let topic = env::var("ANNAL_TOPIC").unwrap_or_else(|_| "annal.entries.v1".to_owned());
    let publisher = Publisher::new(&KafkaSettings::new(&brokers)?.with_topic(&topic)?)?;

    let entries = std::io::stdin().lines().map(|line| parse_entry(&line?)).collect::<Result<Vec<_>>>()?;
    let deliveries =
        entries.into_iter().map(|entry| publisher.publish(entry)).collect::<Result<Vec<_>, _>>()?;
    for delivery in deliveries {
        let receipt = delivery.await?;
        println!("{} {}", receipt.id, receipt.position);
    }
    Ok(())
}
