//! Signed notes, as <https://c2sp.org/signed-note> defines them: a text, an empty line, and one line for each signature.

use std::fmt;
use std::str::FromStr;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::encoding::impl_serde_with_text;
use crate::key::check_key_name;
use crate::{FormatError, SignerKey, VerifierKey};

const SIGNATURE_PREFIX: &str = "\u{2014} ";
/// The limit of Go's `sumdb/note`. It bounds the time that one note takes to verify.
const MAX_SIGNATURE_COUNT: usize = 100;

/// The reason why a note is not authentic.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SignatureError {
    #[error("the signature of {name}+{key_id:08x} does not match the signed text")]
    Invalid { name: String, key_id: u32 },
    #[error("no trusted key has signed; the signatures are by {}", signers.join(", "))]
    Untrusted { signers: Vec<String> },
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Signature {
    name: String,
    key_id: u32,
    signature_bytes: Vec<u8>,
}

impl Signature {
    fn parse_line(line: &str) -> Option<Self> {
        let (name, base64_text) = line.strip_prefix(SIGNATURE_PREFIX)?.split_once(' ')?;
        check_key_name(name).ok()?;
        let decoded_bytes = STANDARD.decode(base64_text).ok()?;
        let (key_id_bytes, signature_bytes) = decoded_bytes.split_first_chunk()?;
        let key_id = u32::from_be_bytes(*key_id_bytes);
        Some(Self { name: name.to_owned(), key_id, signature_bytes: signature_bytes.to_vec() })
    }
}

/// A text with at least one signature. Parsing does not verify the signatures: call [`Self::verify_signatures`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SignedNote {
    text: String,
    signatures: Vec<Signature>,
}

impl SignedNote {
    /// Signs `text`, which must end with a newline and have no other control character.
    pub fn sign_text(text: String, signer_key: &SignerKey) -> Self {
        let signature = Signature {
            name: signer_key.verifier_key().name().to_owned(),
            key_id: signer_key.verifier_key().key_id(),
            signature_bytes: signer_key.sign_message(text.as_bytes()),
        };
        Self { text, signatures: vec![signature] }
    }

    /// The signed text, with its last newline.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Returns `NAME+KEY_ID` of each signature, without verifying it.
    pub fn list_signers(&self) -> Vec<String> {
        self.signatures
            .iter()
            .map(|signature| format!("{}+{:08x}", signature.name, signature.key_id))
            .collect()
    }

    /// Adds the signatures of `other_note`. Returns false, and adds none, if its text differs.
    #[must_use]
    pub fn merge_signatures(&mut self, other_note: &Self) -> bool {
        if self.text != other_note.text {
            return false;
        }
        for signature in &other_note.signatures {
            if !self.signatures.contains(signature) {
                self.signatures.push(signature.clone());
            }
        }
        true
    }

    /// Returns those of `trusted_keys` that have signed, which are at least one. Ignores other keys' signatures.
    pub fn verify_signatures<'k>(
        &self,
        trusted_keys: &'k [VerifierKey],
    ) -> Result<Vec<&'k VerifierKey>, SignatureError> {
        let mut signing_keys = Vec::new();
        for Signature { name, key_id, signature_bytes } in &self.signatures {
            let Some(key) = trusted_keys.iter().find(|key| key.name() == name && key.key_id() == *key_id)
            else {
                continue;
            };
            if !key.verify_signature(self.text.as_bytes(), signature_bytes) {
                return Err(SignatureError::Invalid { name: name.clone(), key_id: *key_id });
            }
            if !signing_keys.contains(&key) {
                signing_keys.push(key);
            }
        }
        if signing_keys.is_empty() {
            return Err(SignatureError::Untrusted { signers: self.list_signers() });
        }
        Ok(signing_keys)
    }
}

impl FromStr for SignedNote {
    type Err = FormatError;

    fn from_str(note_text: &str) -> Result<Self, FormatError> {
        let create_error = |violated_rule: &str| FormatError::new("signed note", violated_rule);
        if note_text.contains(|character: char| character.is_ascii_control() && character != '\n') {
            return Err(create_error("must have no control character but newlines"));
        }
        let (text, signature_lines) = note_text
            .strip_suffix('\n')
            .and_then(|note_text| note_text.rsplit_once("\n\n"))
            .ok_or_else(|| create_error("expected a text, an empty line, and signature lines"))?;
        let signatures: Option<Vec<_>> = signature_lines.split('\n').map(Signature::parse_line).collect();
        let signatures = signatures.ok_or_else(|| create_error("a signature line is malformed"))?;
        if signatures.len() > MAX_SIGNATURE_COUNT {
            let signature_count = signatures.len();
            return Err(create_error(&format!(
                "has {signature_count} signatures; the limit is {MAX_SIGNATURE_COUNT}"
            )));
        }
        Ok(Self { text: format!("{text}\n"), signatures })
    }
}

impl fmt::Display for SignedNote {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(formatter, "{}", self.text)?;
        for Signature { name, key_id, signature_bytes } in &self.signatures {
            let base64_text = STANDARD.encode([&key_id.to_be_bytes()[..], signature_bytes].concat());
            writeln!(formatter, "{SIGNATURE_PREFIX}{name} {base64_text}")?;
        }
        Ok(())
    }
}

impl_serde_with_text!(SignedNote);
