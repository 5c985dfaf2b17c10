//! Checks tokens against the trusted keys and the list of denied tokens, and reloads both.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{Algorithm, DecodingKey, Validation, get_current_timestamp};
use parking_lot::Mutex;

use crate::reload::Reloadable;
use crate::token::{AUDIENCE, Claims};
use crate::{Grant, KeyFile, Scope};

const MAX_CACHED_TOKENS: usize = 4096;
const MAX_TOKEN_BYTES: usize = 8192;
const EXPIRED_MESSAGE: &str = "the token has expired";

/// Verifies tokens. The keys and the deny list are reloaded independently, so that an invalid file for one
/// does not block updates to the other.
#[derive(Clone)]
pub struct TokenVerifier {
    trusted_keys: Reloadable<TrustedKeys>,
    /// The `jti` claims of the denied tokens.
    denied_token_ids: Reloadable<HashSet<String>>,
}

/// One loaded version of the key files. A change creates a new value, so a cached token cannot outlive its
/// key.
struct TrustedKeys {
    /// Each key, with the scopes that it may grant.
    keys: Vec<(DecodingKey, Vec<Scope>)>,
    /// Tokens with a valid signature. Verifying a signature costs half as much as the query for a page.
    cache: Mutex<HashMap<String, VerifiedToken>>,
}

/// The claims of a token whose signature is valid.
#[derive(Clone)]
pub(crate) struct VerifiedToken {
    pub grant: Arc<Grant>,
    pub jti: Arc<str>,
    /// Seconds since the Unix epoch.
    expires_at: u64,
}

impl TokenVerifier {
    /// Loads `key_files` and `deny_list_path`, and reloads them every two seconds.
    pub fn load_and_watch_files(key_files: Vec<KeyFile>, deny_list_path: Option<PathBuf>) -> Result<Self> {
        Ok(Self {
            trusted_keys: Reloadable::load_and_watch_files("public keys", move || {
                TrustedKeys::from_files(&key_files)
            })?,
            denied_token_ids: Reloadable::load_and_watch_files("denied tokens", move || {
                deny_list_path.as_deref().map_or_else(|| Ok(HashSet::new()), load_denied_token_ids)
            })?,
        })
    }

    /// Returns the token's claims, or the reason for a 401. Denial and expiry are checked on every call.
    pub(crate) fn verify_token(&self, token: &str) -> Result<VerifiedToken, &'static str> {
        let trusted_keys = self.trusted_keys.get_current_value();
        let cached_token = trusted_keys.cache.lock().get(token).cloned();
        let verified_token = match cached_token {
            Some(verified_token) => verified_token,
            None => {
                let verified_token = trusted_keys.decode_token(token)?;
                let mut cache = trusted_keys.cache.lock();
                if cache.len() >= MAX_CACHED_TOKENS {
                    cache.clear();
                }
                cache.insert(token.to_owned(), verified_token.clone());
                verified_token
            }
        };
        if self.denied_token_ids.get_current_value().contains(&*verified_token.jti) {
            return Err("the token has been denied");
        }
        if get_current_timestamp() >= verified_token.expires_at {
            Err(EXPIRED_MESSAGE)
        } else {
            Ok(verified_token)
        }
    }
}

/// Reads one token ID from each line of `path`, and ignores a byte order mark.
fn load_denied_token_ids(path: &Path) -> Result<HashSet<String>> {
    let deny_list = std::fs::read_to_string(path)
        .with_context(|| format!("ANNAL_DENIED_TOKENS: cannot read {}", path.display()))?;
    Ok(deny_list.trim_start_matches('\u{feff}').lines().map(|jti| jti.trim().to_owned()).collect())
}

impl TrustedKeys {
    fn from_files(files: &[KeyFile]) -> Result<Self> {
        ensure!(
            !files.is_empty(),
            "ANNAL_PUBLIC_KEY is not set; run `annal keygen --out DIR` and pass DIR/public.key"
        );
        let keys = files
            .iter()
            .map(|file| Ok((file.load_decoding_key()?, file.allowed_scopes.clone())))
            .collect::<Result<_>>();
        Ok(Self { keys: keys.context("ANNAL_PUBLIC_KEY")?, cache: Mutex::default() })
    }

    /// Validates the signature and the claims of `token`, and removes the scopes that its key may not grant.
    fn decode_token(&self, token: &str) -> Result<VerifiedToken, &'static str> {
        if token.len() > MAX_TOKEN_BYTES {
            return Err("the token is longer than 8,192 bytes");
        }
        let mut validation = Validation::new(Algorithm::EdDSA);
        validation.set_audience(&[AUDIENCE]);
        validation.set_required_spec_claims(&["aud", "exp"]);
        validation.validate_nbf = true;
        for (key, allowed_scopes) in &self.keys {
            let claims = match jsonwebtoken::decode::<Claims>(token, key, &validation)
                .map_err(|error| error.into_kind())
            {
                Ok(token_data) => token_data.claims,
                Err(ErrorKind::InvalidSignature) => continue,
                Err(ErrorKind::ExpiredSignature) => return Err(EXPIRED_MESSAGE),
                Err(ErrorKind::ImmatureSignature) => return Err("the token is not valid yet"),
                Err(ErrorKind::InvalidAudience) => return Err("the token's `aud` must be `annal`"),
                Err(_) => {
                    return Err(
                        "the token must be an Ed25519 JWT with `aud`, `exp`, `jti`, `sub`, `account` and `scope`",
                    );
                }
            };
            let jti = claims.jti.as_str().into();
            let expires_at = claims.exp.as_f64().unwrap_or_default() as u64;
            let mut grant = claims.into_grant();
            grant.scopes.retain(|scope| allowed_scopes.contains(scope));
            return Ok(VerifiedToken { grant: Arc::new(grant), jti, expires_at });
        }
        Err("the token is not signed by a key that this server trusts")
    }
}

/// Compares only the key bytes, so that reloading unchanged files retains the token cache.
impl PartialEq for TrustedKeys {
    fn eq(&self, other: &Self) -> bool {
        let get_key_bytes = |key_set: &Self| -> Vec<_> {
            key_set.keys.iter().map(|(key, _)| key.try_get_as_bytes().ok().map(<[u8]>::to_vec)).collect()
        };
        get_key_bytes(self) == get_key_bytes(other)
    }
}
