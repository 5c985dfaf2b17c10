//! An in-memory stack whose operator has the signing key, and can export any record in any way.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use annal_audit::export::{ExportScope, ExportWriter, LeafContent};
use annal_audit::{Manifest, SignerKey, TreeHead, TreeId, UncoveredRange};
use annal_shared::proof::{Blinding, TreeState};
use annal_shared::{Entry, EntryId, Erasure, Position, PositionedEntry, RedactionLevel, Time};
use serde_json::{Value, json};

use super::Verification;
use crate::harness::{build_sample_entry, build_sample_id, get_entry_time};

pub const ENTRY_TOPIC: &str = "annal.entries";
const ERASURE_TOPIC: &str = "annal.entries.redactions";
/// A sample entry whose time precedes every append time.
const LAST_ENTRY_NUMBER: u32 = 100_000;

pub static EAST_KEY: LazyLock<SignerKey> = LazyLock::new(|| SignerKey::from_seed("east", [1; 32]).unwrap());

/// How the operator exports a record.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Served,
    Copy,
    Purged,
    Expired,
}

#[derive(Clone)]
pub struct ModelRecord {
    pub entry: PositionedEntry,
    pub blinding: Blinding,
    pub role: Role,
    /// The tree after this record was appended.
    state: TreeState,
}

impl ModelRecord {
    pub fn apply_redaction(&mut self, redaction: RedactionLevel) {
        self.blinding = self.blinding.apply_redaction(&self.entry.entry, redaction);
        Arc::make_mut(&mut self.entry.entry).apply_redaction(redaction);
        self.entry.redaction = Some(redaction);
    }
}

#[derive(Clone)]
pub struct ModelStack {
    pub scope: ExportScope,
    pub uncovered_entries: Vec<PositionedEntry>,
    pub uncovered_ranges: Vec<UncoveredRange>,
    /// The size of the expired prefix of partition 0.
    pub prefix_size: usize,
    trees: BTreeMap<TreeId, Vec<ModelRecord>>,
    /// One counter for all partitions, which also advances the brokers' clock.
    pub next_offset: i64,
}

pub fn parse_entry(entry_json: &Value) -> Entry {
    Entry::from_stored(entry_json.to_string().as_bytes()).unwrap()
}

impl ModelStack {
    /// Creates a stack with the sample entries `entry_numbers`, in the partition of each number's parity.
    pub fn new(entry_numbers: impl IntoIterator<Item = u32>) -> Self {
        let account = "acme".to_owned();
        let mut stack = Self {
            scope: ExportScope {
                account,
                since: None,
                until: None,
                has_access_log: true,
                exported_at: Time::EPOCH,
            },
            uncovered_entries: Vec::new(),
            uncovered_ranges: Vec::new(),
            prefix_size: 0,
            trees: BTreeMap::new(),
            next_offset: 0,
        };
        stack.append_samples(entry_numbers);
        stack
    }

    pub fn append_samples(&mut self, entry_numbers: impl IntoIterator<Item = u32>) {
        for entry_number in entry_numbers {
            self.append_entry((entry_number % 2) as i32, &build_sample_entry(entry_number));
        }
    }

    pub fn append_entry(&mut self, partition: i32, entry_json: &Value) -> &mut ModelRecord {
        let blinding = Blinding::Salt((self.next_offset as u128 + 1).to_be_bytes());
        self.append_record(ENTRY_TOPIC, partition, parse_entry(entry_json), blinding)
    }

    /// Appends an erasure's notice without applying the erasure, and returns its record.
    pub fn append_notice(&mut self, account: &str, mut request: Value) -> &mut ModelRecord {
        request["reason"] = json!("test");
        let id = EntryId::new_notice(get_entry_time(LAST_ENTRY_NUMBER), self.next_offset as u128);
        let erasure =
            Erasure::new(id, account, "operator", serde_json::from_value(request).unwrap(), None).unwrap();
        self.append_record(ERASURE_TOPIC, 0, erasure.to_notice(), Blinding::NOTICE)
    }

    /// Assigns the next position of `partition` to `entry`.
    pub fn attach_position(&mut self, topic: &str, partition: i32, entry: Entry) -> PositionedEntry {
        let position = Position { topic: topic.into(), partition, offset: self.next_offset };
        let received_at = Time::from_millis(get_entry_time(LAST_ENTRY_NUMBER).millis() + self.next_offset);
        self.next_offset += 1;
        PositionedEntry { entry: entry.into(), position, received_at, redaction: None, blinding: None }
    }

    fn append_record(
        &mut self,
        topic: &str,
        partition: i32,
        entry: Entry,
        blinding: Blinding,
    ) -> &mut ModelRecord {
        let header_digest = blinding.compute_header_digest(&entry);
        let entry = self.attach_position(topic, partition, entry);
        let records =
            self.trees.entry(TreeId::from_position(&entry.entry.account, &entry.position)).or_default();
        let mut tree = records.last().map(|record| record.state.clone());
        let created_at = entry.entry.id.time();
        let state = TreeState::append_record(
            &mut tree,
            entry.position.offset,
            entry.received_at,
            created_at,
            header_digest,
        )
        .clone();
        records.push_mut(ModelRecord { entry, blinding, role: Role::Served, state })
    }

    /// Returns the first record of the sample entry `entry_number`.
    pub fn get_record(&mut self, entry_number: u32) -> &mut ModelRecord {
        let id: EntryId = build_sample_id(entry_number).parse().unwrap();
        let records = self.trees.values_mut().flatten().filter(|record| record.entry.entry.id == id);
        records.min_by_key(|record| record.entry.received_at).unwrap()
    }

    pub fn build_manifest(&self) -> Manifest {
        let heads = self
            .trees
            .iter()
            .map(|(tree_id, records)| TreeHead::from_state(tree_id.clone(), &records.last().unwrap().state));
        Manifest::new(&self.scope.account, heads.collect(), self.uncovered_ranges.clone())
    }

    pub fn write_export(&self, signer_key: &SignerKey) -> String {
        let mut writer = ExportWriter::new(self.scope.clone());
        self.uncovered_entries.iter().for_each(|entry| writer.write_uncovered_entry(entry));
        for (tree_id, records) in &self.trees {
            let has_prefix = tree_id.partition == 0 && !tree_id.is_erasure_tree();
            let (expired_records, records) = records.split_at(if has_prefix { self.prefix_size } else { 0 });
            writer.start_tree(tree_id, expired_records.last().map(|record| &record.state));
            for ModelRecord { entry, blinding, role, state } in records {
                let content = match role {
                    Role::Served => LeafContent::Entry(entry, *blinding),
                    Role::Copy => LeafContent::Copy(&entry.entry, *blinding),
                    Role::Purged => LeafContent::Purged(entry.entry.id),
                    Role::Expired => LeafContent::Expired,
                };
                writer.write_leaf(&state.last_leaf, content);
            }
        }
        String::from_utf8(writer.finish(&self.build_manifest(), signer_key)).unwrap()
    }

    pub fn verify_export(&self) -> Verification {
        Verification::run(&self.write_export(&EAST_KEY), EAST_KEY.verifier_key())
    }

    /// Adds the sample entry `entry_number` at the next offset of partition 0, which becomes an uncovered range.
    pub fn append_uncovered_sample(&mut self, entry_number: u32) {
        let entry = self.attach_position(ENTRY_TOPIC, 0, parse_entry(&build_sample_entry(entry_number)));
        let from_offset = entry.position.offset;
        let topic = ENTRY_TOPIC.to_owned();
        self.uncovered_ranges.push(UncoveredRange {
            topic,
            partition: 0,
            from_offset,
            to_offset: Some(from_offset + 1),
        });
        self.uncovered_entries.push(entry);
    }

    /// Creates a stack that has every kind of record, each with its notice.
    pub fn with_every_record_kind() -> Self {
        let mut stack = Self::new([]);
        stack.append_uncovered_sample(50);
        stack.append_samples(0..20);
        stack.append_entry(1, &build_sample_entry(10)).role = Role::Copy;
        let purged_copy = stack.append_entry(0, &build_sample_entry(11));
        purged_copy.role = Role::Purged;
        let purge_request = json!({"reject": purged_copy.entry.position});
        stack.append_notice("acme", purge_request);
        stack.append_entry(0, &json!({"id": build_sample_id(30), "account": "acme", "type": "annal.access"}));
        stack.scope.has_access_log = false;
        stack.append_notice("*", json!({"before": get_entry_time(4), "grace": "0s"}));
        stack.prefix_size = 2;
        stack.get_record(1).role = Role::Expired;
        stack.get_record(3).role = Role::Expired;
        for (entry_number, redaction) in [(7, RedactionLevel::Content), (8, RedactionLevel::All)] {
            let is_all = redaction == RedactionLevel::All;
            stack.append_notice("acme", json!({"ids": [build_sample_id(entry_number)], "all": is_all}));
            stack.get_record(entry_number).apply_redaction(redaction);
        }
        stack
    }
}
