//! A column of one integer for each entry, stored as compressed differences between neighbours.

use super::encoding::{read_varint, write_varint};
use super::layout::{Layout, Section, SectionId};

pub(super) fn encode_column(values: impl Iterator<Item = i64>) -> Vec<u8> {
    let mut deltas = Vec::new();
    let mut previous_value = 0_i64;
    for value in values {
        write_varint(&mut deltas, value.wrapping_sub(previous_value));
        previous_value = value;
    }
    zstd::bulk::compress(&deltas, 1).expect("compressing into a new buffer cannot fail")
}

fn decode_column(section_bytes: &[u8]) -> Option<Box<[i64]>> {
    let deltas = zstd::decode_all(section_bytes).ok()?;
    let mut input = &deltas[..];
    let mut values = Vec::with_capacity(deltas.len());
    let mut value = 0_i64;
    while !input.is_empty() {
        value = value.wrapping_add(read_varint(&mut input)?);
        values.push(value);
    }
    Some(values.into())
}

/// The time in each entry's ID, in milliseconds. It ascends within each part.
pub(crate) struct TimeColumn(pub Box<[i64]>);

impl Section for TimeColumn {
    const ID: SectionId = SectionId::TimeColumn;

    fn decode(section_bytes: &[u8], _: &Layout) -> Option<Self> {
        decode_column(section_bytes).map(Self)
    }

    fn estimate_memory_bytes(&self) -> usize {
        size_of_val(&*self.0)
    }
}

/// Each entry's offset in its partition.
pub(crate) struct OffsetColumn(pub Box<[i64]>);

impl Section for OffsetColumn {
    const ID: SectionId = SectionId::OffsetColumn;

    fn decode(section_bytes: &[u8], _: &Layout) -> Option<Self> {
        decode_column(section_bytes).map(Self)
    }

    fn estimate_memory_bytes(&self) -> usize {
        size_of_val(&*self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn decode_column_restores_descending_and_extreme_values() {
        let values = [5, 3, i64::MAX, i64::MIN, 0];
        assert_eq!(*decode_column(&encode_column(values.into_iter())).unwrap(), values);
    }
}
