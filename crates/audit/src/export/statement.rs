//! The statement: the note with which the exporting region signs the facts about an export that no tree contains.

use std::fmt;

use annal_shared::Time;
use annal_shared::proof::Digest;
use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

use crate::Base64;
use crate::encoding::encode_account;

/// Which entries an export contains.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ExportScope {
    pub account: String,
    /// The inclusive lower bound of `created_at`.
    #[serde(with = "optional_bound")]
    pub since: Option<Time>,
    /// The exclusive upper bound of `created_at`.
    #[serde(with = "optional_bound")]
    pub until: Option<Time>,
    /// Whether the entries of the access log are disclosed.
    pub has_access_log: bool,
    /// The exporting region's clock at the start of the export.
    pub exported_at: Time,
}

impl ExportScope {
    pub fn is_in_range(&self, created_at: Time) -> bool {
        self.since.is_none_or(|since| created_at >= since)
            && self.until.is_none_or(|until| created_at < until)
    }
}

/// Encodes a bound in milliseconds, because RFC 3339 text cannot represent every bound exactly.
mod optional_bound {
    use super::*;

    pub fn serialize<S: serde::Serializer>(bound: &Option<Time>, serializer: S) -> Result<S::Ok, S::Error> {
        bound.map(Time::millis).serialize(serializer)
    }

    pub fn deserialize<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<Time>, D::Error> {
        Ok(Option::deserialize(deserializer)?.map(Time::from_millis))
    }
}

/// The text of a statement. The verifier builds it from the file, and compares it with the signed text.
#[derive(Clone, Debug)]
pub struct Statement<'a> {
    pub scope: &'a ExportScope,
    pub manifest_text: &'a str,
    /// The SHA-256 digest of the lines of the uncovered and the partly proved entries, with their newlines.
    pub unproved_digest: Digest,
}

impl fmt::Display for Statement<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ExportScope { account, since, until, has_access_log, exported_at } = self.scope;
        let format_bound =
            |bound: &Option<Time>| bound.map_or_else(|| "-".to_owned(), |time| time.millis().to_string());
        writeln!(formatter, "annal-export/v1\naccount {}", encode_account(account))?;
        writeln!(formatter, "range {} {}", format_bound(since), format_bound(until))?;
        writeln!(formatter, "has_access_log {has_access_log}\nexported_at {}", exported_at.millis())?;
        writeln!(formatter, "manifest {}", Base64::<32>(Sha256::digest(self.manifest_text).into()))?;
        writeln!(formatter, "unproved {}", Base64(self.unproved_digest))
    }
}
