//! The random IDs that replace erased reference IDs, so that the entries of one actor still belong together.

use std::fmt;
use std::str::FromStr;

use sha2::{Digest, Sha256};

use crate::InvalidValue;

const PSEUDONYM_PREFIX: &str = "redacted-";
const PSEUDONYM_DIGITS: usize = 16;

/// The secret from which one scan derives its pseudonyms. It is never stored, so no pseudonym confirms a guessed ID.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct PseudonymSeed(pub u128);

/// `PSEUDONYM_PREFIX`, followed by `PSEUDONYM_DIGITS` lowercase hexadecimal digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Pseudonym(u64);

impl Pseudonym {
    /// Derives the pseudonym of the case-folded `folded_id`. It differs between accounts, so that their readers cannot
    /// correlate entries.
    pub fn from_seed(seed: PseudonymSeed, account: &str, folded_id: &str) -> Self {
        let digest = Sha256::new()
            .chain_update(seed.0.to_be_bytes())
            .chain_update((account.len() as u64).to_be_bytes())
            .chain_update(account)
            .chain_update(folded_id)
            .finalize();
        Self(u64::from_be_bytes(*digest.first_chunk().expect("a SHA-256 digest has 32 bytes")))
    }

    /// Replaces `reference_id`. Of two pseudonyms the lower one remains, so the order of replacements does not matter.
    pub fn replace_id(self, reference_id: &mut String) {
        *reference_id = reference_id.parse().map_or(self, |current: Self| current.min(self)).to_string();
    }
}

impl fmt::Display for Pseudonym {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{PSEUDONYM_PREFIX}{:0PSEUDONYM_DIGITS$x}", self.0)
    }
}

impl FromStr for Pseudonym {
    type Err = InvalidValue;

    fn from_str(pseudonym_text: &str) -> Result<Self, InvalidValue> {
        (pseudonym_text.strip_prefix(PSEUDONYM_PREFIX))
            .and_then(|digits| u64::from_str_radix(digits, 16).ok())
            .map(Self)
            .filter(|pseudonym| pseudonym.to_string() == pseudonym_text)
            .ok_or(InvalidValue("must end with `redacted-` and 16 lowercase hexadecimal digits"))
    }
}
