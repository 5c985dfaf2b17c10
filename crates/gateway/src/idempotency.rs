//! The `Idempotency-Key` header.
//!
//! The gateway stores no keys. It derives IDs from the key instead, so a retry through any gateway publishes the
//! same IDs, and the stacks treat its records as duplicates.

use annal_server::Problem;
use annal_shared::{EntryId, Time};
use axum::http::HeaderMap;

const HEADER_NAME: &str = "Idempotency-Key";
const MAX_KEY_BYTES: usize = 255;
/// The bits of an ID that come from the key. The highest of the ID's 80 random bits is 0, so adding an
/// index cannot overflow into the timestamp.
const KEY_HASH_MASK: u128 = (1 << 79) - 1;

/// The hash of a request's key, from which the IDs of its entries are derived.
pub(crate) struct IdempotencyKey {
    hash: u128,
}

impl IdempotencyKey {
    /// Returns `None` if the header is absent, and a 400 if it is empty, too long or repeated.
    pub fn from_headers(headers: &HeaderMap) -> Result<Option<Self>, Problem> {
        let mut values = headers.get_all(HEADER_NAME).iter();
        let Some(value) = values.next() else { return Ok(None) };
        // The IETF draft quotes the key, and most clients do not.
        let key = value.to_str().unwrap_or_default().trim_matches('"');
        if key.is_empty() || key.len() > MAX_KEY_BYTES || values.next().is_some() {
            let error_message = format_args!("must be sent once, with 1 to {MAX_KEY_BYTES} ASCII characters");
            return Err(Problem::invalid_parameter(HEADER_NAME, error_message));
        }
        // The `key:` prefix forces `EntryId::derived` to hash a numeric key too. Consecutive keys would otherwise
        // produce overlapping IDs.
        let id = EntryId::derived(Time::EPOCH, HEADER_NAME, &format!("key:{key}"));
        Ok(Some(Self { hash: id.as_u128() & KEY_HASH_MASK }))
    }

    /// Returns the ID of the entry at `index`. Entries of one request that share a `created_at` sort in request
    /// order. Changing this function would duplicate the entries of a retry that spans an upgrade.
    pub fn derive_id(&self, created_at: Time, index: usize) -> EntryId {
        EntryId::from_parts(created_at, self.hash + index as u128)
    }
}

/// Fails if an erasure request has the header. An erasure's notice has the gateway's time in its ID, so no retry
/// can reproduce that ID.
pub(crate) fn refuse_idempotency_key(headers: &HeaderMap) -> Result<(), Problem> {
    if headers.contains_key(HEADER_NAME) {
        return Err(Problem::invalid_parameter(
            HEADER_NAME,
            "is not supported for erasures, and nothing was erased; omit it: repeating an erasure is safe, \
             and records a second notice",
        ));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_key(values: &[&str]) -> Result<Option<IdempotencyKey>, Problem> {
        let mut headers = HeaderMap::new();
        for value in values {
            headers.append("idempotency-key", value.parse().unwrap());
        }
        IdempotencyKey::from_headers(&headers)
    }

    fn derive_id(key: &str, index: usize) -> EntryId {
        let Ok(Some(key)) = parse_key(&[key]) else { panic!("key {key} was not accepted") };
        key.derive_id(Time::from_millis(1_700_000_000_000), index)
    }

    #[test]
    fn from_headers_returns_none_without_the_header() {
        assert!(matches!(parse_key(&[]), Ok(None)));
    }

    #[test]
    fn from_headers_rejects_empty_oversized_and_repeated_keys() {
        assert!(parse_key(&[""]).is_err());
        assert!(parse_key(&[&"k".repeat(255)]).is_ok());
        assert!(parse_key(&[&"k".repeat(256)]).is_err());
        assert!(parse_key(&["a", "b"]).is_err());
    }

    #[test]
    fn derive_id_ignores_quotes_around_the_key() {
        assert_eq!(derive_id("\"order-7\"", 0), derive_id("order-7", 0));
    }

    #[test]
    fn derive_id_preserves_request_order() {
        assert!(derive_id("order-7", 0) < derive_id("order-7", 1));
    }

    #[test]
    fn derive_id_does_not_overlap_for_consecutive_numeric_keys() {
        assert_ne!(derive_id("1", 1), derive_id("2", 0));
    }
}
