//! Generates entries from a seed. Each entry is a pure function of its number, so that millions can be
//! verified without being stored.

mod account;
mod application;
mod cloudtrail;
mod json;
mod options;
mod preset;
mod route;
mod spec;

use std::fmt;
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;
use ulid::Ulid;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::padding::{Padding, PaddingPool};
pub use account::Account;
pub use options::{WorkloadOptions, parse_duration, parse_fraction};
pub use preset::Preset;
pub use route::RecordRoute;
pub use spec::{EntrySpec, Timeline, get_entry_number};
use spec::{NUMBER_BITS, TEAM_COUNT, hash_with_seed};

/// The number of concurrently open incidents. Entries are assigned to them round-robin.
const OPEN_INCIDENT_COUNT: u64 = 64;
/// The number of entries in an incident, by the incident's slot among the open incidents.
const INCIDENT_ENTRY_COUNTS: [u64; 16] = [3, 4, 4, 5, 5, 5, 6, 6, 6, 7, 8, 8, 9, 12, 16, 32];
const SERVICE_COUNT: u64 = 8;

pub fn get_unix_time_ms() -> u64 {
    SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .map_or(0, |time_since_epoch| time_since_epoch.as_millis() as u64)
}

/// Selects one of the independent permutations of the entry numbers.
#[derive(Clone, Copy)]
enum Permutation {
    Subjects,
    Publishing,
    Sample,
}

/// A deterministic generator of entries.
#[derive(Clone)]
pub struct Workload {
    pub options: WorkloadOptions,
    /// The time in the ID of entry number `options.entries`. Later IDs are a millisecond apart.
    pub end_ms: u64,
    /// The cumulative sums of 1 / rank over the accounts.
    cumulative_weights: Arc<[f64]>,
    padding: Arc<PaddingPool>,
}

impl Workload {
    /// Creates a workload whose IDs are a millisecond apart and end at the current time.
    pub fn new(
        seed: u64,
        entry_count: u64,
        account_count: u32,
        entry_bytes: usize,
        padding: Padding,
    ) -> Self {
        let options = WorkloadOptions {
            seed,
            entries: entry_count,
            accounts: account_count,
            even: false,
            entry_bytes: entry_bytes as u32,
            padding,
            related: None,
            scattered: false,
            spread: None,
            traced: None,
            preset: None,
        };
        Self::from_options(options, get_unix_time_ms())
    }

    /// Creates a workload whose ID times end at `end_ms`.
    pub fn from_options(options: WorkloadOptions, end_ms: u64) -> Self {
        let cumulative_weights = (1..=options.accounts).scan(0.0, |sum, rank| {
            *sum += 1.0 / f64::from(rank);
            Some(*sum)
        });
        let padding =
            PaddingPool::new(options.padding, &mut Xoshiro256PlusPlus::seed_from_u64(options.seed)).into();
        Self { options, end_ms, cumulative_weights: cumulative_weights.collect(), padding }
    }

    /// Creates a generator seeded by `purpose`, so that its sequence is independent of all other uses.
    pub fn create_rng(&self, purpose: &str) -> Xoshiro256PlusPlus {
        Xoshiro256PlusPlus::seed_from_u64(xxh3_64_with_seed(purpose.as_bytes(), self.options.seed))
    }

    pub fn list_accounts(&self) -> impl Iterator<Item = Account> + use<> {
        (1..=self.cumulative_weights.len() as u32).map(Account)
    }

    /// Generates entry `entry_number`. IDs increase with the number.
    pub fn generate_spec(&self, entry_number: u64) -> EntrySpec {
        let WorkloadOptions { seed, accounts, even, scattered, traced, .. } = self.options;
        let subject_index =
            if scattered { self.permute_number(Permutation::Subjects, entry_number) } else { entry_number };
        // Consecutive indexes rotate through `OPEN_INCIDENT_COUNT` slots, each with one open incident.
        let index_in_slot = subject_index / OPEN_INCIDENT_COUNT;
        let slot = subject_index % OPEN_INCIDENT_COUNT;
        let incident_entry_count = INCIDENT_ENTRY_COUNTS[slot as usize % INCIDENT_ENTRY_COUNTS.len()];
        let incident_number = index_in_slot / incident_entry_count * OPEN_INCIDENT_COUNT + slot;
        let incident_hash = hash_with_seed(incident_number, !seed);
        let entry_number_hash = hash_with_seed(entry_number, seed);
        // Unless `even` is set, the high 32 bits of `incident_hash` select an account from a Zipf distribution.
        let account_index = if even {
            (entry_number % u64::from(accounts)) as usize
        } else {
            let weight = (incident_hash >> 32) as f64 / 2f64.powi(32)
                * self.cumulative_weights[self.cumulative_weights.len() - 1];
            self.cumulative_weights.partition_point(|&sum| sum <= weight)
        };
        let related_seed = if scattered { hash_with_seed(entry_number_hash, seed) } else { incident_hash };
        let service_number = related_seed % SERVICE_COUNT;
        EntrySpec {
            id: Ulid::from_parts(
                self.get_id_time_ms(entry_number),
                u128::from(entry_number_hash) << NUMBER_BITS | u128::from(entry_number),
            ),
            account: Account(account_index as u32 + 1),
            incident_number,
            incident_entry_count,
            service_number,
            team_number: if scattered { related_seed / SERVICE_COUNT } else { service_number } % TEAM_COUNT,
            // Bits 8 to 23 of `incident_hash` are a uniform number below 65,536.
            is_traced: f64::from((incident_hash >> 8) as u16) < traced.unwrap_or(0.0) * 65536.0,
            index_in_incident: index_in_slot % incident_entry_count,
            related_seed,
            entry_number_hash,
        }
    }

    /// Generates the entry at `publish_index` in publishing order.
    pub fn generate_spec_at(&self, publish_index: u64) -> EntrySpec {
        self.generate_spec(if self.options.spread.is_some() {
            self.permute_number(Permutation::Publishing, publish_index)
        } else {
            publish_index
        })
    }

    /// Generates the first `entry_count` entries in publishing order.
    pub fn generate_in_log_order(&self, entry_count: u64) -> impl Iterator<Item = EntrySpec> + Send + use<> {
        let workload = self.clone();
        (0..entry_count).map(move |publish_index| workload.generate_spec_at(publish_index))
    }

    /// Generates the Kafka records of all `options.entries` entries, in publishing order.
    pub fn generate_backlog(&self) -> impl Iterator<Item = (RecordRoute, Vec<u8>)> + Send + use<> {
        let workload = self.clone();
        self.generate_in_log_order(self.options.entries)
            .map(move |entry_spec| workload.generate_record(&entry_spec))
    }

    /// Returns the entry's JSON, padded to `options.entry_bytes` where possible.
    pub fn generate_json(&self, entry_spec: &EntrySpec) -> Vec<u8> {
        json::serialize_entry(entry_spec, &self.options, &self.padding)
    }

    /// Returns the `type/id` part of the URL path of `timeline`.
    pub fn format_timeline(&self, timeline: Timeline) -> String {
        let (reference_type, reference_id) = match (self.options.preset, timeline) {
            (Some(preset), Timeline::Incident(incident_number)) => preset.get_subject(incident_number),
            (Some(preset), Timeline::Service(service_number)) => preset.get_related(service_number),
            _ => return timeline.to_string(),
        };
        format!("{reference_type}/{reference_id}")
    }

    pub fn generate_record(&self, entry_spec: &EntrySpec) -> (RecordRoute, Vec<u8>) {
        (RecordRoute::Account(entry_spec.account), self.generate_json(entry_spec))
    }

    /// Generates a random sample of `sample_size` entries, without replacement.
    pub fn generate_sample(&self, sample_size: u64) -> impl Iterator<Item = EntrySpec> + Send + use<> {
        let workload = self.clone();
        (0..sample_size)
            .map(move |index| workload.generate_spec(workload.permute_number(Permutation::Sample, index)))
    }

    fn get_id_time_ms(&self, entry_number: u64) -> u64 {
        let entry_count = self.options.entries;
        let spread_ms = self.options.spread.map_or(0, |spread_duration| spread_duration.as_millis() as u64);
        // The step is at least 1 ms, because IDs in the same millisecond would sort by their random bits.
        let step_ms = (spread_ms / entry_count.max(1)).max(1);
        self.end_ms + entry_number.saturating_sub(entry_count)
            - entry_count.saturating_sub(entry_number) * step_ms
    }

    /// Permutes the numbers below `options.entries` without a lookup table. Larger numbers are unchanged.
    fn permute_number(&self, permutation: Permutation, mut entry_number: u64) -> u64 {
        let entry_count = self.options.entries;
        if entry_number >= entry_count {
            return entry_number;
        }
        // A Feistel network over `2 * half_bits` bits, repeated until the result is below `entry_count`.
        let half_bits = entry_count.ilog2() / 2 + 1;
        let half_mask = (1 << half_bits) - 1;
        let permutation_key = hash_with_seed(permutation as u64, self.options.seed);
        loop {
            for feistel_round in 0..4 {
                let high_half = entry_number >> half_bits;
                let low_half = entry_number & half_mask;
                entry_number = low_half << half_bits
                    | (high_half
                        ^ hash_with_seed(low_half << 2 | feistel_round, permutation_key) & half_mask);
            }
            if entry_number < entry_count {
                return entry_number;
            }
        }
    }
}

impl fmt::Display for Workload {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let options = &self.options;
        let WorkloadOptions { entries, accounts, seed, .. } = options;
        // The size is sampled, because references can make an entry larger than `entry_bytes`.
        let sample_size = options.entries.min(100);
        let sampled_specs = (0..sample_size).map(|index| self.generate_spec(index * entries / sample_size));
        let mean_entry_bytes =
            sampled_specs.map(|entry_spec| self.generate_json(&entry_spec).len() as u64).sum::<u64>()
                / sample_size;
        let related_count = options.get_related_count();
        let distribution_label = if options.even { " even" } else { "" };
        write!(
            formatter,
            "{entries} entries of {mean_entry_bytes} bytes, {related_count} related, {accounts}{distribution_label} accounts"
        )?;
        if let Some(preset) = options.preset {
            write!(formatter, ", preset {preset}")?;
        }
        if options.scattered {
            write!(formatter, ", scattered")?;
        }
        if let Some(spread) = options.spread {
            write!(formatter, ", shuffled over {:.0} days", spread.as_secs_f64() / 86_400.0)?;
        }
        write!(formatter, ", seed {seed}")
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    fn create_test_workload(entry_bytes: usize) -> Workload {
        let (seed, entry_count, account_count) = (7, 100_000, 2000);
        Workload::new(seed, entry_count, account_count, entry_bytes, Padding::Compressible)
    }

    #[test]
    fn preset_entries_are_json_of_the_documented_size_and_are_on_their_timelines() {
        for (preset, expected_bytes) in [(Preset::Application, 475..505), (Preset::Cloudtrail, 1850..1950)] {
            let mut workload = Workload::new(1, 1000, 300, 560, Padding::Compressible);
            workload.options.preset = Some(preset);
            let mut total_bytes = 0;
            for entry_spec in workload.generate_in_log_order(1000) {
                let json = workload.generate_json(&entry_spec);
                total_bytes += json.len();
                let entry: serde_json::Value = serde_json::from_slice(&json).unwrap();
                let subject = ["type", "id"].map(|field| entry["subject"][field].as_str().unwrap()).join("/");
                assert_eq!(subject, workload.format_timeline(Timeline::Incident(entry_spec.incident_number)));
                assert!(entry["details"].to_string().contains(&entry_spec.get_request_word()), "{entry}");
            }
            let mean_bytes = total_bytes / 1000;
            assert!(
                expected_bytes.contains(&mean_bytes),
                "{preset}: {mean_bytes} bytes, expected {expected_bytes:?}"
            );
        }
    }

    #[test]
    fn entries_have_requested_size_and_encode_their_number() {
        for entry_bytes in [560, 200 * 1024] {
            let options = WorkloadOptions { traced: Some(0.5), ..create_test_workload(entry_bytes).options };
            let workload = Workload::from_options(options, get_unix_time_ms());
            for entry_number in [0, 63, 99_999] {
                let json = workload.generate_json(&workload.generate_spec(entry_number));
                let entry: serde_json::Value = serde_json::from_slice(&json).unwrap();
                assert_eq!(json.len(), entry_bytes);
                assert_eq!(get_entry_number(entry["id"].as_str().unwrap().parse().unwrap()), entry_number);
            }
        }
    }

    #[test]
    fn account_sizes_follow_zipf_and_each_incident_has_one_account() {
        let workload = create_test_workload(560);
        let mut account_sizes = HashMap::new();
        let mut account_by_incident = HashMap::new();
        for entry_spec in (0..100_000).map(|entry_number| workload.generate_spec(entry_number)) {
            *account_sizes.entry(entry_spec.account).or_insert(0) += 1;
            assert_eq!(
                *account_by_incident.entry(entry_spec.incident_number).or_insert(entry_spec.account),
                entry_spec.account
            );
        }
        for (account, expected_range) in [(Account(1), 11_000..13_500), (Account(10), 900..1600)] {
            let entry_count = account_sizes[&account];
            assert!(
                expected_range.contains(&entry_count),
                "{account} has {entry_count} entries, expected {expected_range:?}"
            );
        }
        assert!(account_sizes.keys().all(|account| (1..=2000).contains(&account.0)));
    }
}
