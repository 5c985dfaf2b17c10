//! Reads and writes the variable-length integers and byte strings that the sections consist of.

use integer_encoding::VarInt;

/// The maximum length of an encoded 64-bit integer.
const MAX_VARINT_BYTES: usize = 10;

/// Appends `value` as a LEB128 integer. A signed value is zigzag-encoded first.
#[inline]
pub(super) fn write_varint(buffer: &mut Vec<u8>, value: impl VarInt) {
    let mut encoded_value = [0; MAX_VARINT_BYTES];
    let length = value.encode_var(&mut encoded_value);
    encoded_value[..length].iter().for_each(|byte| buffer.push(*byte));
}

/// Removes an integer from the start of `input`.
#[inline]
pub(super) fn read_varint<T: VarInt>(input: &mut &[u8]) -> Option<T> {
    let (value, length) = T::decode_var(input)?;
    *input = &input[length..];
    Some(value)
}

/// Appends the length of `bytes`, and then `bytes`.
pub(super) fn write_byte_string(buffer: &mut Vec<u8>, bytes: &[u8]) {
    write_varint(buffer, bytes.len());
    buffer.extend_from_slice(bytes);
}

/// Removes the output of [`write_byte_string`] from the start of `input`.
#[inline]
pub(super) fn read_byte_string<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = read_varint::<usize>(input)?;
    input.split_off(..length)
}

/// Removes `N` bytes from the start of `input`.
#[inline]
pub(super) fn read_array<const N: usize>(input: &mut &[u8]) -> Option<[u8; N]> {
    input.split_off(..N)?.try_into().ok()
}

/// Returns up to 16 `bytes` as a little-endian integer. Overlapping loads avoid a loop, whose length would be
/// mispredicted for most words.
#[inline(always)]
pub(super) fn load_short_bytes(bytes: &[u8]) -> u128 {
    let length = bytes.len();
    if let Some((first_bytes, last_bytes)) = bytes.first_chunk().zip(bytes.last_chunk()) {
        u128::from(u64::from_le_bytes(*first_bytes))
            | u128::from(u64::from_le_bytes(*last_bytes)) << (8 * (length - 8))
    } else if let Some((first_bytes, last_bytes)) = bytes.first_chunk().zip(bytes.last_chunk()) {
        let last_value = u64::from(u32::from_le_bytes(*last_bytes));
        (u64::from(u32::from_le_bytes(*first_bytes)) | last_value << (8 * (length - 4))).into()
    } else if length > 0 {
        let load_byte = |index: usize| u32::from(bytes[index]) << (8 * index);
        (load_byte(0) | load_byte(length / 2) | load_byte(length - 1)).into()
    } else {
        0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn load_short_bytes_pads_every_length_with_zeros() {
        let bytes = Vec::from_iter(1..=16);
        for length in 0..=16 {
            let mut expected_bytes = [0; 16];
            expected_bytes[..length].copy_from_slice(&bytes[..length]);
            assert_eq!(load_short_bytes(&bytes[..length]).to_le_bytes(), expected_bytes);
        }
    }
}
