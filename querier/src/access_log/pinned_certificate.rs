//! A TLS client that accepts one certificate. A gateway's certificate has its public names, which usually omit the
//! internal name by which a querier reaches it.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, anyhow};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, Error, SignatureScheme};

/// Returns a configuration that accepts only the first certificate in the PEM file at `certificate_path`.
pub(super) fn build_pinned_tls_config(certificate_path: PathBuf) -> Result<ClientConfig> {
    let provider = default_provider();
    let verifier =
        PinnedVerifier { certificate_path, algorithms: provider.signature_verification_algorithms };
    verifier.load_certificate()?;
    let builder =
        ClientConfig::builder_with_provider(provider.into()).with_safe_default_protocol_versions()?;
    Ok(builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier)).with_no_client_auth())
}

/// Reads `certificate_path` at each handshake, so that a renewal needs no restart.
#[derive(Debug)]
struct PinnedVerifier {
    certificate_path: PathBuf,
    algorithms: WebPkiSupportedAlgorithms,
}

impl PinnedVerifier {
    fn load_certificate(&self) -> Result<CertificateDer<'static>> {
        // The PEM parser's error is discarded, because it quotes lines of the file, which may contain a key.
        CertificateDer::from_pem_file(&self.certificate_path)
            .map_err(|_| anyhow!("cannot read a PEM certificate from {}", self.certificate_path.display()))
    }
}

impl ServerCertVerifier for PinnedVerifier {
    fn verify_server_cert(
        &self,
        end_entity: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let pinned_certificate =
            self.load_certificate().map_err(|error| Error::General(error.to_string()))?;
        if pinned_certificate.as_ref() == end_entity.as_ref() {
            Ok(ServerCertVerified::assertion())
        } else {
            let certificate_path = self.certificate_path.display();
            Err(Error::General(format!("the gateway's certificate differs from {certificate_path}")))
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
