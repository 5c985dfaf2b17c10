//! The changes to a part's entries that its segment does not contain yet. Every read applies them, so an erasure takes
//! effect when it commits, without reading or rewriting a segment.

use annal_shared::{EntryId, RedactionLevel};

use crate::rows::{EncodedValueTarget, EntryRow, decode_redaction, encode_redaction};

/// An encoded patch starts with an ID, and a byte that has the redaction level and the flags.
const ENCODED_PATCH_BYTES: usize = 17;
const REMOVED_FLAG: u8 = 0x80;
/// Marks a patch that continues with its value targets. Each is a line, and an empty line ends them.
const VALUE_TARGETS_FLAG: u8 = 0x40;

/// The pending change to one entry.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Patch {
    pub redaction: Option<RedactionLevel>,
    /// Whether another segment has the entry for this ID, because an earlier record has displaced this one (G4).
    pub is_removed: bool,
    /// Sorted and distinct.
    pub value_targets: Vec<EncodedValueTarget>,
}

impl Patch {
    /// The patch of an ID that has none.
    const UNCHANGED: &Self = &Self { redaction: None, is_removed: false, value_targets: Vec::new() };
    pub const REMOVAL: Self = Self { redaction: None, is_removed: true, value_targets: Vec::new() };

    /// Applies the redaction and the value targets to `row`.
    pub fn redact_row(&self, row: &mut EntryRow) {
        row.raise_redaction(self.redaction);
        self.value_targets.iter().for_each(|target| row.apply_encoded_target(target));
    }
}

/// The patches of one part, sorted by ID. The part need not have an entry for each.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Patches(Vec<(EntryId, Patch)>);

impl Patches {
    pub(super) fn decode(mut input: &[u8]) -> Self {
        let mut patches = Vec::new();
        while let Some(([id_bytes @ .., flags], remaining_input)) =
            input.split_first_chunk::<ENCODED_PATCH_BYTES>()
        {
            input = remaining_input;
            let redaction_code = i32::from(flags & !(REMOVED_FLAG | VALUE_TARGETS_FLAG));
            let redaction = (redaction_code != 0).then(|| decode_redaction(redaction_code));
            let mut value_targets = Vec::new();
            if flags & VALUE_TARGETS_FLAG != 0 {
                for line in input.split(|byte| *byte == b'\n') {
                    input = input.get(line.len() + 1..).unwrap_or_default();
                    if line.is_empty() {
                        break;
                    }
                    value_targets.push(EncodedValueTarget(line.into()));
                }
            }
            let patch = Patch { redaction, is_removed: flags & REMOVED_FLAG != 0, value_targets };
            patches.push((EntryId::from_bytes(*id_bytes), patch));
        }
        Self(patches)
    }

    /// Returns the value of the column `segment_parts.patches`.
    pub fn encode(&self) -> Vec<u8> {
        let mut encoded_patches = Vec::with_capacity(self.0.len() * ENCODED_PATCH_BYTES);
        for (id, patch) in &self.0 {
            let removed_flag = if patch.is_removed { REMOVED_FLAG } else { 0 };
            encoded_patches.extend(id.to_bytes());
            let flags = patch.redaction.map_or(0, encode_redaction) as u8 | removed_flag;
            if patch.value_targets.is_empty() {
                encoded_patches.push(flags);
                continue;
            }
            encoded_patches.push(flags | VALUE_TARGETS_FLAG);
            for target in &patch.value_targets {
                encoded_patches.extend_from_slice(&target.0);
                encoded_patches.push(b'\n');
            }
            encoded_patches.push(b'\n');
        }
        encoded_patches
    }

    /// Adds `new_patches`. Two patches of one ID combine into the higher `redaction` and the value targets of both, and
    /// are removed if either is.
    pub fn extend(&mut self, new_patches: impl IntoIterator<Item = (EntryId, Patch)>) {
        self.0.extend(new_patches);
        self.0.sort_by_key(|(id, _)| *id);
        self.0.dedup_by(|(id, patch), (retained_id, retained_patch)| {
            if id == retained_id {
                retained_patch.redaction = retained_patch.redaction.max(patch.redaction);
                retained_patch.is_removed |= patch.is_removed;
                retained_patch.value_targets.append(&mut patch.value_targets);
                retained_patch.value_targets.sort_unstable();
                retained_patch.value_targets.dedup();
            }
            id == retained_id
        });
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether some entry can have terms that the segment does not have, such as a pseudonym.
    pub fn has_value_targets(&self) -> bool {
        self.0.iter().any(|(_, patch)| !patch.value_targets.is_empty())
    }

    pub fn iter(&self) -> impl Iterator<Item = (EntryId, &Patch)> {
        self.0.iter().map(|(id, patch)| (*id, patch))
    }

    /// Returns the patch of `id`, which changes nothing if `id` has none.
    pub fn get(&self, id: EntryId) -> &Patch {
        let search_result = self.0.binary_search_by_key(&id, |(patched_id, _)| *patched_id);
        search_result.map_or(Patch::UNCHANGED, |index| &self.0[index].1)
    }

    /// Returns `row` as it is served, or `None` if it is removed.
    pub fn apply_to_row(&self, mut row: EntryRow) -> Option<EntryRow> {
        let patch = self.get(row.id);
        patch.redact_row(&mut row);
        (!patch.is_removed).then_some(row)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn extend_combines_the_patches_of_one_id_and_decode_restores_them() {
        let [first_id, second_id] = [1, 2].map(EntryId::from_u128);
        let create_patch = |redaction, is_removed, targets: &[&str]| {
            let value_targets =
                targets.iter().map(|target| EncodedValueTarget(target.as_bytes().into())).collect();
            Patch { redaction, is_removed, value_targets }
        };
        let mut patches = Patches::default();
        patches.extend([(first_id, create_patch(Some(RedactionLevel::All), false, &["b"]))]);
        patches.extend([
            (second_id, create_patch(None, true, &[])),
            (first_id, create_patch(Some(RedactionLevel::Content), true, &["a", "b"])),
        ]);
        let decoded_patches = Patches::decode(&patches.encode()).0;
        let expected_patches = [
            (first_id, create_patch(Some(RedactionLevel::All), true, &["a", "b"])),
            (second_id, create_patch(None, true, &[])),
        ];
        assert_eq!(decoded_patches, expected_patches);
    }
}
