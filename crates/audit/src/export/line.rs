//! The proof lines of an export. Each is an object with one member, and none has the `id` of an entry's line.

use annal_shared::EntryId;
use annal_shared::proof::Leaf;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::statement::ExportScope;
use crate::{Base64, BlindingText, SignedNote, TreeId};

/// A line that is not an entry.
///
/// The enum is exhaustive, because it defines the format, and a verifier must check every variant.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum ProofLine {
    Export(HeaderLine),
    Tree(TreeLine),
    Leaf(LeafLine),
    /// The next line is an entry that no tree covers.
    Uncovered {},
    End(EndLine),
}

impl ProofLine {
    /// Appends the line and its newline to `output_buffer`.
    pub fn write_json(&self, output_buffer: &mut Vec<u8>) {
        serde_json::to_writer(&mut *output_buffer, self).expect("writing to a Vec cannot fail");
        output_buffer.push(b'\n');
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct HeaderLine {
    pub version: u32,
    pub scope: ExportScope,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TreeLine {
    pub origin: TreeId,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expired_prefix: Option<ExpiredPrefix>,
}

/// The first `size` leaves of a tree, all of which are below a floor.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ExpiredPrefix {
    pub size: u64,
    pub last_leaf: Base64<{ Leaf::ENCODED_BYTES }>,
    /// The roots of the maximal complete subtrees before `last_leaf`, from left to right.
    pub hashes: Vec<Base64<32>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LeafLine {
    pub index: u64,
    pub bytes: Base64<{ Leaf::ENCODED_BYTES }>,
    pub record: Disclosure,
}

/// What an export discloses about a leaf's record. `id` has the 16 bytes of the entry's ID.
///
/// The enum is exhaustive, because it defines the format, and a verifier must check every variant.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Disclosure {
    /// The next line is the entry. `id` lets the verifier name the entry if that line is missing.
    Entry { id: Base64<16>, blinding: BlindingText },
    /// A later copy of an entry (G4).
    Copy {
        id: Base64<16>,
        #[serde(rename = "type")]
        kind: String,
        blinding: BlindingText,
    },
    /// A later copy whose bytes were purged.
    Purged { id: Base64<16> },
    /// An entry of the access log.
    Withheld { id: Base64<16>, blinding: BlindingText },
    /// A notice that is not one of the export's entries: it is a later copy, out of range, or of the account `*`.
    Notice(Box<RawValue>),
    /// A record below a floor.
    Expired,
    /// A record outside the scope's range of time.
    OutOfRange,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct EndLine {
    /// The text of a [`crate::Manifest`], which every region can sign.
    pub manifest: SignedNote,
    /// The text of a [`super::Statement`], which the exporting region signs.
    pub statement: SignedNote,
}

impl Disclosure {
    /// Returns the ID that the line states. It is not proved until the record is compared with its leaf.
    pub fn get_id(&self) -> Option<EntryId> {
        match self {
            Self::Entry { id, .. }
            | Self::Copy { id, .. }
            | Self::Purged { id }
            | Self::Withheld { id, .. } => Some(EntryId::from_bytes(id.0)),
            Self::Notice(_) | Self::Expired | Self::OutOfRange => None,
        }
    }
}
