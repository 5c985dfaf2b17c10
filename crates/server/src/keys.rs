//! Ed25519 keys, in the PEM files that OpenSSL and every JWT library read.

use std::fs::OpenOptions;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use annal_shared::EntryId;
use anyhow::{Context, Result, anyhow, ensure};
use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::signature::{Ed25519KeyPair, KeyPair};
use jsonwebtoken::{Algorithm, DecodingKey, EncodingKey, Header};

use crate::token::{AUDIENCE, Claims};
use crate::{Grant, Scope};

/// The name of the private key's file in a key directory.
pub const SIGNING_KEY_FILE: &str = "signing.key";
/// The name of the public key's file in a key directory.
pub const PUBLIC_KEY_FILE: &str = "public.key";
/// The Unix permissions that allow only the owner to read and write a file.
const OWNER_ONLY_MODE: u32 = 0o600;

/// The private key that signs tokens. Servers never need it.
pub struct SigningKey(Ed25519KeyPair);

impl SigningKey {
    /// Generates a key pair and writes it to `directory`. Fails if a signing key exists there.
    pub fn generate_in_directory(directory: &Path) -> Result<Self> {
        let signing_key_path = directory.join(SIGNING_KEY_FILE);
        ensure!(
            !signing_key_path.exists(),
            "{} exists, and tokens may depend on it; choose another directory",
            signing_key_path.display()
        );
        let signing_key = Self(Ed25519KeyPair::generate()?);
        std::fs::create_dir_all(directory)
            .with_context(|| format!("cannot create {}", directory.display()))?;
        let public_key_pem = encode_pem("PUBLIC KEY", signing_key.0.public_key().as_der()?.as_ref());
        std::fs::write(directory.join(PUBLIC_KEY_FILE), public_key_pem)
            .with_context(|| format!("cannot write {PUBLIC_KEY_FILE} in {}", directory.display()))?;
        write_private_file(
            &signing_key_path,
            &encode_pem("PRIVATE KEY", signing_key.0.to_pkcs8v1()?.as_ref()),
        )?;
        Ok(signing_key)
    }

    pub fn from_pem_file(path: &Path) -> Result<Self> {
        let hint = "pass the signing.key that `annal keygen` writes";
        let pem = read_pem(path, "PRIVATE KEY", hint)?;
        let key_pair = Ed25519KeyPair::from_pkcs8(pem.contents());
        key_pair.map(Self).with_context(|| format!("{} is not an Ed25519 key; {hint}", path.display()))
    }

    /// Returns a signed JWT for `grant` that expires after `lifetime`.
    pub fn issue_token(&self, grant: &Grant, lifetime: Duration) -> Result<String> {
        let claims = Claims {
            aud: AUDIENCE,
            exp: jsonwebtoken::get_current_timestamp().saturating_add(lifetime.as_secs()).into(),
            jti: EntryId::from_parts(std::time::SystemTime::now().into(), rand::random()).to_string(),
            sub: grant.holder.clone(),
            account: grant.account.clone(),
            scope: grant.scopes.iter().map(|scope| scope.as_str()).collect::<Vec<_>>().join(" "),
            timeline: grant.timeline.clone(),
        };
        let encoding_key = EncodingKey::from_ed_der(self.0.to_pkcs8v1()?.as_ref());
        Ok(jsonwebtoken::encode(&Header::new(Algorithm::EdDSA), &claims, &encoding_key)?)
    }
}

/// A trusted public key: `FILE`, or `FILE:read+publish` for a key that is restricted to those scopes.
#[derive(Clone, Debug)]
pub struct KeyFile {
    pub path: PathBuf,
    /// Any other scope in a token that this key signed is ignored.
    pub allowed_scopes: Vec<Scope>,
}

impl From<PathBuf> for KeyFile {
    fn from(path: PathBuf) -> Self {
        Self { path, allowed_scopes: Scope::ALL.to_vec() }
    }
}

impl From<&str> for KeyFile {
    /// A suffix that is not a list of scopes stays in the path, so a misspelt scope fails to load and never
    /// yields an unrestricted key.
    fn from(key_spec: &str) -> Self {
        let key_spec = key_spec.trim();
        if let Some((path, scope_list)) = key_spec.rsplit_once(':')
            && let Ok(allowed_scopes) =
                scope_list.split('+').map(str::parse).collect::<Result<Vec<Scope>, _>>()
        {
            return Self { path: path.into(), allowed_scopes };
        }
        PathBuf::from(key_spec).into()
    }
}

impl KeyFile {
    /// Reads the file at `path` as the key that verifies token signatures.
    pub(crate) fn load_decoding_key(&self) -> Result<DecodingKey> {
        let hint = if self.path.to_string_lossy().contains(':') {
            "pass the public.key that `annal keygen` writes, as FILE or FILE:SCOPE+SCOPE, where each scope is \
             read, publish, admin or erase"
        } else {
            "pass the public.key that `annal keygen` writes"
        };
        let pem = pem::encode(&read_pem(&self.path, "PUBLIC KEY", hint)?);
        DecodingKey::from_ed_pem(pem.as_bytes())
            .with_context(|| format!("{} is not an Ed25519 key; {hint}", self.path.display()))
    }
}

/// Reads a PEM block whose label is `tag`. `hint` is appended to error messages.
fn read_pem(path: &Path, tag: &str, hint: &str) -> Result<pem::Pem> {
    // The errors below include `path`, which would log the key if `path` were the PEM text itself.
    ensure!(
        !path.to_string_lossy().contains("-----BEGIN"),
        "the value must be the name of a file, not the key itself"
    );
    let file_bytes =
        std::fs::read(path).map_err(|error| anyhow!("cannot read {}: {error}; {hint}", path.display()))?;
    let pem = pem::parse(file_bytes).ok().filter(|pem| pem.tag() == tag);
    pem.with_context(|| format!("{} contains no PEM {}; {hint}", path.display(), tag.to_lowercase()))
}

fn encode_pem(tag: &str, der: &[u8]) -> String {
    pem::encode_config(
        &pem::Pem::new(tag, der),
        pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF),
    )
}

/// Atomically writes a file that only its owner can read.
pub fn write_private_file(path: &Path, contents: &str) -> Result<()> {
    let temporary_path = path.with_added_extension("partial");
    let write_and_rename = || {
        let mut file = OpenOptions::new()
            .write(true)
            .create(true)
            .truncate(true)
            .mode(OWNER_ONLY_MODE)
            .open(&temporary_path)?;
        file.write_all(contents.as_bytes())?;
        file.sync_all()?;
        std::fs::rename(&temporary_path, path)
    };
    write_and_rename().with_context(|| format!("cannot write {}", path.display()))
}
