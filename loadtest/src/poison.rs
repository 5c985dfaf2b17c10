//! Generates invalid records, which every stack must reject.

use ulid::Ulid;

use crate::workload::{Account, get_unix_time_ms};

/// The number of distinct kinds of invalid record that `generate_value` returns.
pub const KIND_COUNT: u64 = 10;

/// Returns the value of poison record `record_number`, cycling through the kinds.
/// `None` is Kafka's null value.
pub fn generate_value(record_number: u64, account: Account) -> Option<Vec<u8>> {
    let id = Ulid::from_parts(get_unix_time_ms(), record_number.into()).to_string();
    let build_entry = |id: &str, entry_type: &str, other_fields: &[u8]| {
        [
            format!(r#"{{"id":"{id}","account":"{account}","type":"{entry_type}","#).as_bytes(),
            other_fields,
            b"}",
        ]
        .concat()
    };
    let build_summary = |summary_bytes: &[u8]| [br#""summary":""#, summary_bytes, b"\""].concat();
    Some(match record_number % KIND_COUNT {
        0 => b"{\"id\": this is not JSON".to_vec(),
        1 => return None,
        2 => Vec::new(),
        3 => build_entry(&id, "note", &build_summary(b"\xff\xfe")),
        4 => build_entry(&id, "note", &build_summary(br"\ud800")),
        5 => build_entry(&id, "note", br#""summary":"once","summary":"twice""#),
        // Kind 6 exceeds the nesting limit, and kind 7 exceeds the size limit of 256 KiB.
        6 => build_entry(&id, "note", format!(r#""details":{{"deep":{}"#, "[".repeat(50_000)).as_bytes()),
        7 => build_entry(&id, "note", &build_summary(&vec![b'x'; 300 * 1024])),
        // A ULID's first character is at most `7`.
        8 => build_entry(&format!("8{}", &id[1..]), "note", &build_summary(b"the ID overflows")),
        _ => build_entry(&id, "annal.forged", &build_summary(b"the type is reserved")),
    })
}
