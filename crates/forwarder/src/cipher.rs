//! Encrypts destinations' secrets with AES-256-GCM, under keys that are never stored with the state.

use std::path::Path;

use annal_server::write_private_file;
use annal_shared::destination_settings::DestinationSecrets;
use anyhow::{Context, Result, ensure};
use aws_lc_rs::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::state::records::Definition;

/// The name of the key file that `annal keygen` and `annal dev` write.
pub const DESTINATION_KEY_FILE: &str = "destination.key";
const KEY_BYTES: usize = 32;

/// Writes a new key to `path`, unless that file exists.
pub fn ensure_destination_key(path: &Path) -> Result<()> {
    if path.exists() {
        return Ok(());
    }
    write_private_file(path, &format!("{}\n", STANDARD.encode(rand::random::<[u8; KEY_BYTES]>())))
}

/// The deployment's keys. The first encrypts, and all are tried for decryption.
pub(crate) struct SecretCipher {
    keys: Vec<LessSafeKey>,
}

impl SecretCipher {
    pub fn from_key_files(paths: &[impl AsRef<Path>]) -> Result<Self> {
        ensure!(!paths.is_empty(), "no key file is listed");
        let keys = paths.iter().map(|path| read_key(path.as_ref())).collect::<Result<_>>()?;
        Ok(Self { keys })
    }

    /// Returns the Base64 of a random nonce, the ciphertext of `secrets`, and the tag.
    pub fn encrypt_secrets(&self, definition: &Definition, secrets: &DestinationSecrets) -> Result<String> {
        let nonce_bytes: [u8; NONCE_LEN] = rand::random();
        let nonce = Nonce::assume_unique_for_key(nonce_bytes);
        let mut sealed_bytes = serde_json::to_vec(secrets)?;
        self.keys[0].seal_in_place_append_tag(nonce, build_associated_data(definition), &mut sealed_bytes)?;
        Ok(STANDARD.encode([&nonce_bytes[..], &sealed_bytes].concat()))
    }

    /// Returns `None` if `ciphertext` was encrypted with another key, or for another account, ID or URL.
    pub fn decrypt_secrets(&self, definition: &Definition, ciphertext: &str) -> Option<DestinationSecrets> {
        let decoded_bytes = STANDARD.decode(ciphertext).ok()?;
        let (nonce_bytes, sealed_bytes) = decoded_bytes.split_first_chunk::<NONCE_LEN>()?;
        self.keys.iter().find_map(|key| {
            let nonce = Nonce::assume_unique_for_key(*nonce_bytes);
            let mut buffer = sealed_bytes.to_vec();
            let plaintext = key.open_in_place(nonce, build_associated_data(definition), &mut buffer).ok()?;
            serde_json::from_slice(plaintext).ok()
        })
    }
}

/// Binds a ciphertext to its destination. Whoever can write the state but lacks the key can therefore neither redirect
/// a destination nor create one.
fn build_associated_data(definition: &Definition) -> Aad<String> {
    Aad::from(serde_json::json!([definition.account, definition.id, definition.settings.url]).to_string())
}

fn read_key(path: &Path) -> Result<LessSafeKey> {
    let key_text = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    let key_bytes = STANDARD.decode(key_text.trim_ascii()).unwrap_or_default();
    let key = UnboundKey::new(&AES_256_GCM, &key_bytes)
        .ok()
        .with_context(|| format!("{} must contain {KEY_BYTES} bytes in Base64", path.display()))?;
    Ok(LessSafeKey::new(key))
}
