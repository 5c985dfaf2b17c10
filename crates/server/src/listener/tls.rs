//! Loads and reloads the TLS certificate that a server presents.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use rustls::ServerConfig;
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::TlsAcceptor;

use crate::reload::Reloadable;

/// A request extension that marks a request as received over TLS.
#[derive(Clone, Copy, Debug)]
pub struct IsTls;

/// A server's certificate chain and private key, reloaded when their files change.
#[derive(Clone)]
pub struct Certificate(Reloadable<TlsIdentity>);

/// One loaded version of the chain and the key.
struct TlsIdentity {
    certificate_chain: Vec<CertificateDer<'static>>,
    acceptor: TlsAcceptor,
}

/// Comparing the chains is enough, because a chain matches only one private key.
impl PartialEq for TlsIdentity {
    fn eq(&self, other: &Self) -> bool {
        self.certificate_chain == other.certificate_chain
    }
}

impl Certificate {
    /// Loads `chain_file` and `key_file`, and reloads them every two seconds.
    pub fn load_and_watch_files(chain_file: PathBuf, key_file: PathBuf) -> Result<Self> {
        Reloadable::load_and_watch_files("TLS certificate and key", move || {
            TlsIdentity::from_pem_files(&chain_file, &key_file)
        })
        .map(Self)
    }

    pub(super) fn get_acceptor(&self) -> TlsAcceptor {
        self.0.get_current_value().acceptor.clone()
    }
}

impl TlsIdentity {
    fn from_pem_files(chain_file: &Path, key_file: &Path) -> Result<Self> {
        // The PEM parser's errors are discarded, because they quote lines of the file, which may contain the
        // key.
        let chain = CertificateDer::pem_slice_iter(&read_pem_file("ANNAL_TLS_CERT", chain_file)?)
            .collect::<Result<Vec<_>, _>>()
            .ok()
            .filter(|chain| !chain.is_empty())
            .with_context(|| {
                format!("ANNAL_TLS_CERT: {} contains no PEM certificate", chain_file.display())
            })?;
        let private_key =
            PrivateKeyDer::from_pem_slice(&read_pem_file("ANNAL_TLS_KEY", key_file)?).map_err(|_| {
                anyhow!(
                    "ANNAL_TLS_KEY: {} contains no PEM private key without a passphrase",
                    key_file.display()
                )
            })?;
        let builder = ServerConfig::builder_with_provider(default_provider().into())
            .with_safe_default_protocol_versions()?;
        let mut config = builder.with_no_client_auth().with_single_cert(chain.clone(), private_key).context(
            "ANNAL_TLS_KEY must be the RSA, ECDSA or Ed25519 key of the first certificate in ANNAL_TLS_CERT",
        )?;
        config.alpn_protocols = vec![b"http/1.1".to_vec(), b"http/1.0".to_vec()];
        Ok(Self { certificate_chain: chain, acceptor: Arc::new(config).into() })
    }
}

/// Reads `path`, which is the value of the environment variable `variable_name`.
fn read_pem_file(variable_name: &str, path: &Path) -> Result<Vec<u8>> {
    // Other errors include `path`, which would log the key if the variable contained the PEM text itself.
    ensure!(
        !path.to_string_lossy().contains("-----BEGIN"),
        "{variable_name} must be the name of a file, not its contents"
    );
    std::fs::read(path).with_context(|| format!("{variable_name}: cannot read {}", path.display()))
}
