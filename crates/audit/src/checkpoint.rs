//! A tree's checkpoint, as <https://c2sp.org/tlog-checkpoint> defines it.

use std::fmt;
use std::str::FromStr;

use annal_shared::proof::Digest;

use crate::{Base64, FormatError, SignedNote, SignerKey, TreeId};

/// The text of a checkpoint: the origin, the size and the root, each on its own line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Checkpoint {
    pub tree_id: TreeId,
    pub size: u64,
    pub root: Digest,
}

impl Checkpoint {
    pub fn sign(&self, signer_key: &SignerKey) -> SignedNote {
        SignedNote::sign_text(self.to_string(), signer_key)
    }
}

impl fmt::Display for Checkpoint {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(formatter, "{}\n{}\n{}", self.tree_id, self.size, Base64(self.root))
    }
}

impl FromStr for Checkpoint {
    type Err = FormatError;

    fn from_str(checkpoint_text: &str) -> Result<Self, FormatError> {
        let create_error =
            || FormatError::new("checkpoint", "expected lines with an origin, a size and a root");
        let [origin, size, root, ""] = checkpoint_text.split('\n').collect::<Vec<_>>()[..] else {
            return Err(create_error());
        };
        let size = size.parse().map_err(|_| create_error())?;
        Ok(Self { tree_id: origin.parse()?, size, root: root.parse::<Base64<_>>()?.0 })
    }
}
