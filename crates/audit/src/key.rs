//! Ed25519 keys, in the text formats of C2SP signed-note and Go's `sumdb/note`.

use std::fmt;
use std::str::FromStr;

use aws_lc_rs::signature::{ED25519, Ed25519KeyPair, KeyPair, UnparsedPublicKey};
use sha2::{Digest, Sha256};

use crate::encoding::impl_serde_with_text;
use crate::{Base64, FormatError};

/// The signature type of Ed25519 in a signed note.
const ED25519_TYPE: u8 = 0x01;
const PRIVATE_KEY_PREFIX: &str = "PRIVATE+KEY+";
const MAX_KEY_NAME_BYTES: usize = 255;

pub(crate) fn check_key_name(name: &str) -> Result<(), FormatError> {
    let is_forbidden =
        |character: char| character == '+' || character.is_whitespace() || character.is_control();
    if !(1..=MAX_KEY_NAME_BYTES).contains(&name.len()) || name.contains(is_forbidden) {
        let violated_rule = format!("must be 1 to {MAX_KEY_NAME_BYTES} bytes, without spaces or `+`");
        return Err(FormatError::new("key name", violated_rule));
    }
    Ok(())
}

/// A region's public key. Its text form is `NAME+KEY_ID+BASE64`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct VerifierKey {
    name: String,
    key_id: u32,
    public_key: [u8; 32],
}

impl VerifierKey {
    fn new(name: &str, public_key: [u8; 32]) -> Result<Self, FormatError> {
        check_key_name(name)?;
        let digest = Sha256::digest([name.as_bytes(), &[b'\n', ED25519_TYPE], &public_key].concat());
        let key_id = u32::from_be_bytes([digest[0], digest[1], digest[2], digest[3]]);
        Ok(Self { name: name.to_owned(), key_id, public_key })
    }

    /// Parses one key from each line of `file_text`, except for empty lines and those that start with `#`.
    pub fn parse_list(file_text: &str) -> Result<Vec<Self>, FormatError> {
        let lines = file_text.trim_start_matches('\u{feff}').lines().map(str::trim);
        lines.filter(|line| !line.is_empty() && !line.starts_with('#')).map(str::parse).collect()
    }

    /// The signer's name. A region retains its name when it rotates its key.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn key_id(&self) -> u32 {
        self.key_id
    }

    pub(crate) fn verify_signature(&self, message: &[u8], signature: &[u8]) -> bool {
        UnparsedPublicKey::new(&ED25519, &self.public_key).verify(message, signature).is_ok()
    }

    /// Formats `NAME+KEY_ID+BASE64` with `key_bytes`, which is the public key or the private seed.
    fn format_key(&self, key_bytes: &[u8; 32]) -> String {
        let mut typed_key = [ED25519_TYPE; 33];
        typed_key[1..].copy_from_slice(key_bytes);
        format!("{}+{:08x}+{}", self.name, self.key_id, Base64(typed_key))
    }

    fn check_key_id(&self, stated_key_id: u32) -> Result<(), FormatError> {
        if self.key_id != stated_key_id {
            let violated_rule = format!(
                "its ID is {stated_key_id:08x}, but its name and bytes have the ID {:08x}",
                self.key_id
            );
            return Err(FormatError::new("checkpoint key", violated_rule));
        }
        Ok(())
    }
}

/// Splits `NAME+KEY_ID+BASE64` into the name, the key ID and the key's bytes.
fn split_key(key_text: &str) -> Option<(&str, u32, [u8; 32])> {
    let (name, key_suffix) = key_text.split_once('+')?;
    let (key_id_text, base64_text) = key_suffix.split_once('+')?;
    let Base64::<33>([ED25519_TYPE, key_bytes @ ..]) = base64_text.parse().ok()? else { return None };
    Some((name, u32::from_str_radix(key_id_text, 16).ok()?, key_bytes))
}

impl FromStr for VerifierKey {
    type Err = FormatError;

    fn from_str(key_text: &str) -> Result<Self, FormatError> {
        let violated_rule = if key_text.starts_with(PRIVATE_KEY_PREFIX) {
            "it is a private key; use checkpoint.pub"
        } else {
            "expected NAME+KEY_ID+BASE64, as in checkpoint.pub"
        };
        let (name, key_id, public_key) =
            split_key(key_text.trim()).ok_or_else(|| FormatError::new("public key", violated_rule))?;
        let verifier_key = Self::new(name, public_key)?;
        verifier_key.check_key_id(key_id)?;
        Ok(verifier_key)
    }
}

impl fmt::Display for VerifierKey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.format_key(&self.public_key))
    }
}

impl_serde_with_text!(VerifierKey);

/// A region's private key. Its text form is `PRIVATE+KEY+NAME+KEY_ID+BASE64`.
pub struct SignerKey {
    seed: [u8; 32],
    key_pair: Ed25519KeyPair,
    verifier_key: VerifierKey,
}

impl SignerKey {
    /// Generates a random key. Fails if `name` is invalid.
    pub fn generate(name: &str) -> Result<Self, FormatError> {
        let mut seed = [0; 32];
        aws_lc_rs::rand::fill(&mut seed).expect("AWS-LC aborts if it has no source of randomness");
        Self::from_seed(name, seed)
    }

    /// Derives the key from an RFC 8032 private key. Fails if `name` is invalid.
    pub fn from_seed(name: &str, seed: [u8; 32]) -> Result<Self, FormatError> {
        let key_pair = Ed25519KeyPair::from_seed_unchecked(&seed).expect("any 32 bytes are an Ed25519 seed");
        let public_key = key_pair.public_key().as_ref().try_into().expect("an Ed25519 key has 32 bytes");
        Ok(Self { seed, key_pair, verifier_key: VerifierKey::new(name, public_key)? })
    }

    pub fn verifier_key(&self) -> &VerifierKey {
        &self.verifier_key
    }

    /// Returns the content of a key file, without a newline. The type has no `Display`, so that no log can contain it.
    pub fn to_secret_text(&self) -> String {
        format!("{PRIVATE_KEY_PREFIX}{}", self.verifier_key.format_key(&self.seed))
    }

    pub(crate) fn sign_message(&self, message: &[u8]) -> Vec<u8> {
        self.key_pair.sign(message).as_ref().to_vec()
    }
}

impl FromStr for SignerKey {
    type Err = FormatError;

    fn from_str(key_text: &str) -> Result<Self, FormatError> {
        let violated_rule = "expected PRIVATE+KEY+NAME+KEY_ID+BASE64, as in checkpoint.key";
        let key_fields = key_text.trim().strip_prefix(PRIVATE_KEY_PREFIX).and_then(split_key);
        let (name, key_id, seed) =
            key_fields.ok_or_else(|| FormatError::new("private key", violated_rule))?;
        let signer_key = Self::from_seed(name, seed)?;
        signer_key.verifier_key.check_key_id(key_id)?;
        Ok(signer_key)
    }
}

impl fmt::Debug for SignerKey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("SignerKey").field("verifier_key", &self.verifier_key).finish_non_exhaustive()
    }
}
