//! The cursor of a scan. Its text form is `SEED.entries.ID`, or `SEED.rejects.` and an optional cursor of rejects.

use std::fmt;
use std::str::FromStr;

use annal_shared::values::PseudonymSeed;
use annal_shared::{EntryId, InvalidValue};

use crate::read::RejectCursor;

/// Where a scan continues. Entries precede rejects, so an entry that is displaced meanwhile is not missed.
pub(super) enum ScanPhase {
    /// At the entries from this ID onwards.
    Entries(EntryId),
    /// At the rejects after this cursor.
    Rejects(Option<RejectCursor>),
}

pub(super) struct ScanCursor {
    /// The same on every page, so that one reference ID gets one pseudonym.
    pub pseudonym_seed: PseudonymSeed,
    pub phase: ScanPhase,
}

impl fmt::Display for ScanCursor {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:032x}.", self.pseudonym_seed.0)?;
        match &self.phase {
            ScanPhase::Entries(start_id) => write!(formatter, "entries.{:032x}", start_id.as_u128()),
            ScanPhase::Rejects(Some(after_cursor)) => write!(formatter, "rejects.{after_cursor}"),
            ScanPhase::Rejects(None) => formatter.write_str("rejects."),
        }
    }
}

impl FromStr for ScanCursor {
    type Err = InvalidValue;

    fn from_str(cursor_text: &str) -> Result<Self, InvalidValue> {
        let parse_cursor = || {
            let (seed_text, phase_text) = cursor_text.split_once('.')?;
            let phase = match phase_text.split_once('.')? {
                ("entries", id_text) => {
                    ScanPhase::Entries(EntryId::from_u128(u128::from_str_radix(id_text, 16).ok()?))
                }
                ("rejects", "") => ScanPhase::Rejects(None),
                ("rejects", reject_cursor_text) => ScanPhase::Rejects(Some(reject_cursor_text.parse().ok()?)),
                _ => return None,
            };
            Some(Self { pseudonym_seed: PseudonymSeed(u128::from_str_radix(seed_text, 16).ok()?), phase })
        };
        parse_cursor().ok_or(InvalidValue("must be the `next_cursor` of an earlier page of occurrences"))
    }
}
