//! Generates the reads to mirror from a sample of the stacks' entries.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use annal_client::{Client, EntryId, Error, GroupBy, Order, Query, Served, Time};
use anyhow::{Result, ensure};
use rand::seq::SliceRandom;

const PAGE_ENTRIES: usize = 25;
/// The number of evenly spaced times in each account's history at which entries are sampled.
const SAMPLE_POINT_COUNT: i64 = 8;
const HOUR: Duration = Duration::from_secs(60 * 60);

/// A response, as the name and content of each item. Cursors are excluded, because a page may be short.
pub type ResponseItems = Vec<(String, String)>;

/// The API route of a read, with its query.
enum ReadRoute {
    List(Query),
    Stats(Query),
    Entry,
}

/// One read to send to both stacks. Its `Display` output contains no entry content.
pub struct MirroredRead {
    description: &'static str,
    account: String,
    /// The ID of the sampled entry that the read was generated from.
    id: EntryId,
    route: ReadRoute,
}

impl fmt::Display for MirroredRead {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {} of {:?}", self.description, self.id, self.account)
    }
}

impl MirroredRead {
    pub async fn send_request(&self, client: &Client) -> Result<ResponseItems, Error> {
        let build_item = |entry: &Served| (format!("entry {}", entry.id), entry.json().to_owned());
        Ok(match &self.route {
            ReadRoute::List(query) => {
                client.first(query, PAGE_ENTRIES).await?.entries.iter().map(build_item).collect()
            }
            ReadRoute::Entry => client.entry(&self.account, self.id).await?.iter().map(build_item).collect(),
            ReadRoute::Stats(query) => {
                let buckets = client.stats(query, HOUR, Some(GroupBy::Type)).await?.value.buckets;
                buckets
                    .iter()
                    .map(|bucket| (format!("the hour {}", bucket.start), format!("{bucket:?}")))
                    .collect()
            }
        })
    }
}

/// Describes the first item in which two unequal responses differ.
pub fn describe_difference(first_items: &ResponseItems, second_items: &ResponseItems) -> String {
    let difference_index =
        first_items.iter().zip(second_items).take_while(|(left, right)| left == right).count();
    let get_item_name = |items: &ResponseItems| {
        items.get(difference_index).map_or("nothing".to_owned(), |(name, _)| name.clone())
    };
    let first_name = get_item_name(first_items);
    let second_name = get_item_name(second_items);
    if first_name == second_name {
        format!("the stacks differ in {first_name}")
    } else {
        format!("the first stack has {first_name} where the second has {second_name}")
    }
}

/// Returns the reads in random order. Both stacks are sampled, so that entries missing from either are read.
pub async fn generate_reads(clients: [&Client; 2], accounts: &[String]) -> Result<Vec<MirroredRead>> {
    let mut reads = Vec::new();
    for account in accounts {
        let account_query = Query::new(account);
        let mut sampled_entries = BTreeMap::new();
        for client in clients {
            let get_first_time_ms = async |order| {
                let page = client.first(&account_query.clone().order(order), 1).await?;
                anyhow::Ok(page.entries.first().map(|entry| entry.created_at().millis()))
            };
            let oldest_ms = get_first_time_ms(Order::OldestFirst).await?;
            let newest_ms = get_first_time_ms(Order::NewestFirst).await?;
            let Some((oldest_ms, newest_ms)) = oldest_ms.zip(newest_ms) else {
                continue;
            };
            for point_number in 1..=SAMPLE_POINT_COUNT {
                let until = Time::from_millis(
                    oldest_ms + (newest_ms - oldest_ms) * point_number / SAMPLE_POINT_COUNT + 1,
                );
                let page = client.first(&account_query.clone().until(until), PAGE_ENTRIES).await?.value;
                sampled_entries.extend(page.entries.into_iter().map(|entry| (entry.id, entry)));
            }
        }
        ensure!(!sampled_entries.is_empty(), "neither stack has an entry of {account:?}; check --account");
        reads.extend(sampled_entries.values().flat_map(|entry| generate_reads_for_entry(account, entry)));
    }
    reads.shuffle(&mut rand::rng());
    Ok(reads)
}

/// Returns reads that match `entry`. Their time ranges end at its time, so that new entries do not change
/// the responses.
fn generate_reads_for_entry(account: &str, entry: &Served) -> Vec<MirroredRead> {
    let time_ms = entry.created_at().millis();
    let build_query = || Query::new(account).until(Time::from_millis(time_ms + 1));
    let mut routes = vec![
        ("the entry", ReadRoute::Entry),
        ("the list up to", ReadRoute::List(build_query())),
        ("the list by the type of", ReadRoute::List(build_query().kind(&entry.kind))),
        (
            "the hour's stats up to",
            ReadRoute::Stats(build_query().since(Time::from_millis(time_ms - HOUR.as_millis() as i64))),
        ),
    ];
    for reference in entry.subject.iter().chain(entry.related.iter().flatten().take(1)) {
        routes
            .push(("a timeline of", ReadRoute::List(build_query().timeline(&reference.kind, &reference.id))));
    }
    if let Some(actor) = &entry.actor {
        routes
            .push(("the list by the actor of", ReadRoute::List(build_query().actor(&actor.kind, &actor.id))));
    }
    // Only short alphabetic words are used, because punctuation could be query syntax.
    let is_searchable = |word: &&str| word.len() <= 32 && word.bytes().all(|byte| byte.is_ascii_alphabetic());
    let words = entry.summary.iter().flat_map(|summary| summary.split_whitespace());
    if let Some(word) = words.filter(is_searchable).max_by_key(|word| word.len()) {
        routes.push(("a search for a word of", ReadRoute::List(build_query().search(word))));
    }
    routes
        .into_iter()
        .map(|(description, route)| MirroredRead {
            description,
            account: account.to_owned(),
            id: entry.id,
            route,
        })
        .collect()
}
