//! The names of segments' objects.

use std::fmt;
use std::str::FromStr;

use crate::segment::SegmentKey;

/// The directory of the segments' objects, below the storage ID.
pub const SEGMENT_DIRECTORY: &str = "segments";

/// Identifies one version of a lineage. A lineage is a segment that has moved to the object store, and its rewrites.
/// The order of the fields sorts a lineage's versions from the oldest to the newest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct ObjectName {
    /// A hash of the key of the lineage's first segment, and of the name of its uploader's manifest.
    pub lineage: SegmentKey,
    /// The number of erasure records whose effect the version contains.
    pub erasure_count: i64,
    /// The number of versions from which this one derives.
    pub generation: u32,
    /// The key of the erasure topic that the uploading stack followed.
    pub erasure_topic_key: i32,
    /// The key of the segment in the object, or 0 if the version is empty.
    pub segment_key: SegmentKey,
    /// Random for each upload, so that the delayed deletion of an orphan cannot delete a later upload.
    pub upload_id: u32,
}

impl ObjectName {
    /// Whether the version has no entries, because all were below floors.
    pub fn is_empty(&self) -> bool {
        self.segment_key == 0
    }

    /// Returns the object's path in the object store.
    pub fn format_path(&self, storage_id: &str) -> String {
        format!("{storage_id}/{SEGMENT_DIRECTORY}/{self}")
    }
}

impl fmt::Display for ObjectName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { lineage, erasure_count, generation, erasure_topic_key, segment_key, upload_id } = self;
        write!(
            formatter,
            "{lineage}/{erasure_count}-{generation}-{erasure_topic_key:x}-{segment_key}-{upload_id:x}"
        )
    }
}

impl FromStr for ObjectName {
    type Err = std::num::ParseIntError;

    fn from_str(name_text: &str) -> Result<Self, Self::Err> {
        let (lineage_text, version_text) = name_text.split_once('/').unwrap_or_default();
        let mut version_fields = version_text.splitn(5, '-');
        let mut read_field = || version_fields.next().unwrap_or_default();
        Ok(Self {
            lineage: lineage_text.parse()?,
            erasure_count: read_field().parse()?,
            generation: read_field().parse()?,
            erasure_topic_key: u32::from_str_radix(read_field(), 16)?.cast_signed(),
            segment_key: read_field().parse()?,
            upload_id: u32::from_str_radix(read_field(), 16)?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn from_str_inverts_display_and_rejects_other_names() {
        let name = ObjectName { lineage: 7, erasure_topic_key: -2, segment_key: 9, ..ObjectName::default() };
        assert_eq!(name.to_string().parse(), Ok(name));
        for name_text in ["", "7", "7/0-0-1-9", "7/0-0-1-9-0-0", "7/0-0-1-9-0.backup"] {
            assert!(name_text.parse::<ObjectName>().is_err(), "`{name_text}` was accepted");
        }
    }
}
