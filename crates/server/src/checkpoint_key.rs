//! The files of a region's checkpoint key, which signs manifests and checkpoints (G14).

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use annal_audit::{SignerKey, VerifierKey};
use anyhow::{Context, Result, anyhow, ensure};
use aws_lc_rs::encoding::AsBigEndian;
use aws_lc_rs::signature::Ed25519KeyPair;

use crate::reload::Reloadable;
use crate::write_private_file;

/// The name of the private key's file in a key directory.
pub const CHECKPOINT_KEY_FILE: &str = "checkpoint.key";
/// The name of the file with the current public key, followed by the earlier ones.
pub const CHECKPOINT_PUBLIC_KEY_FILE: &str = "checkpoint.pub";
/// Starts the first line of a PEM key's file, whose remainder is the key's name.
const PEM_NAME_PREFIX: &str = "Name: ";

/// Writes a new key to `directory`, replacing any that is there. The earlier public keys remain in
/// [`CHECKPOINT_PUBLIC_KEY_FILE`], because they verify what was signed before. `name` defaults to the replaced key's
/// name, and otherwise to a random one.
pub fn generate_checkpoint_key(directory: &Path, name: Option<&str>) -> Result<VerifierKey> {
    let key_path = directory.join(CHECKPOINT_KEY_FILE);
    let public_key_path = directory.join(CHECKPOINT_PUBLIC_KEY_FILE);
    let mut earlier_keys = Vec::new();
    if key_path.exists() {
        earlier_keys.push(read_signer_key(&key_path)?.verifier_key().clone());
    }
    append_public_keys(&public_key_path, &mut earlier_keys)?;
    // A verifier counts signers by name, so two regions must not get the same default.
    let random_name = format!("annal-{:08x}", rand::random::<u32>());
    let earlier_name = earlier_keys.first().map(VerifierKey::name);
    let signer_key = SignerKey::generate(name.or(earlier_name).unwrap_or(&random_name))?;
    let public_keys = std::iter::once(signer_key.verifier_key()).chain(&earlier_keys);
    let public_key_lines: String = public_keys.map(|key| format!("{key}\n")).collect();
    std::fs::create_dir_all(directory).with_context(|| format!("cannot create {}", directory.display()))?;
    std::fs::write(&public_key_path, public_key_lines)
        .with_context(|| format!("cannot write {}", public_key_path.display()))?;
    write_private_file(&key_path, &format!("{}\n", signer_key.to_secret_text()))?;
    Ok(signer_key.verifier_key().clone())
}

/// Reads a key in the signed-note format, or a PEM key after a line with [`PEM_NAME_PREFIX`].
fn read_signer_key(path: &Path) -> Result<SignerKey> {
    // The errors below include `path`, which would log the key if `path` were the key itself.
    ensure!(
        !path.to_string_lossy().contains("PRIVATE"),
        "the checkpoint key must be the name of a file, not the key itself"
    );
    let hint = format!("pass the {CHECKPOINT_KEY_FILE} that `annal keygen` writes");
    let key_text = std::fs::read_to_string(path)
        .map_err(|error| anyhow!("cannot read {}: {error}; {hint}", path.display()))?;
    let parse_key = || match key_text.strip_prefix(PEM_NAME_PREFIX).and_then(|text| text.split_once('\n')) {
        Some((name, pem_text)) => {
            let key_pair = Ed25519KeyPair::from_pkcs8(pem::parse(pem_text)?.contents())?;
            let seed = key_pair.seed()?.as_be_bytes()?.as_ref().try_into()?;
            anyhow::Ok(SignerKey::from_seed(name.trim(), seed)?)
        }
        None => Ok(key_text.parse()?),
    };
    parse_key().with_context(|| format!("{} is not a checkpoint key; {hint}", path.display()))
}

/// Appends those keys of the file at `path` that `public_keys` lacks. A missing file has no keys.
fn append_public_keys(path: &Path, public_keys: &mut Vec<VerifierKey>) -> Result<()> {
    let file_text = match std::fs::read_to_string(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        read_result => read_result.with_context(|| format!("cannot read {}", path.display()))?,
    };
    for public_key in VerifierKey::parse_list(&file_text).with_context(|| path.display().to_string())? {
        if !public_keys.contains(&public_key) {
            public_keys.push(public_key);
        }
    }
    Ok(())
}

/// A region's current private key, and all of its public keys.
pub struct CheckpointKeys {
    pub signer_key: SignerKey,
    /// The public key of `signer_key`, followed by the earlier ones.
    pub public_keys: Vec<VerifierKey>,
}

impl PartialEq for CheckpointKeys {
    fn eq(&self, other_keys: &Self) -> bool {
        self.public_keys == other_keys.public_keys
    }
}

/// The [`CheckpointKeys`] of a key file, which are reloaded when it changes.
#[derive(Clone)]
pub struct CheckpointSigner(Reloadable<CheckpointKeys>);

impl CheckpointSigner {
    /// Loads the private key at `key_path`, and the earlier public keys from the file beside it whose extension is
    /// `pub`, if there is one.
    pub fn load_and_watch_files(key_path: PathBuf) -> Result<Self> {
        let load_keys = move || {
            let signer_key = read_signer_key(&key_path)?;
            let mut public_keys = vec![signer_key.verifier_key().clone()];
            append_public_keys(&key_path.with_extension("pub"), &mut public_keys)?;
            Ok(CheckpointKeys { signer_key, public_keys })
        };
        Reloadable::load_and_watch_files("checkpoint key", load_keys).map(Self)
    }

    pub fn get_current_keys(&self) -> Arc<CheckpointKeys> {
        self.0.get_current_value()
    }
}
