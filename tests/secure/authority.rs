//! A private certificate authority, created with the OpenSSL commands that an operator would use.

use std::path::PathBuf;

use reqwest::{Certificate, Client};
use tempfile::TempDir;

use crate::harness::{Program, WAIT_TIMEOUT};

/// A certificate authority whose files are in a temporary directory.
pub struct CertificateAuthority(TempDir);

/// The paths of a certificate and its private key.
pub struct IssuedCertificate {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

impl CertificateAuthority {
    pub async fn new() -> Self {
        let authority = Self(TempDir::new().unwrap());
        authority.create_certificate("ca", "-addext keyUsage=keyCertSign").await;
        authority
    }

    pub fn get_certificate_path(&self) -> PathBuf {
        self.0.path().join("ca.pem")
    }

    /// Issues a server certificate for `subject_alt_name`, such as `IP:127.0.0.1`. `name` is the
    /// common name and the file stem.
    pub async fn issue_certificate(&self, name: &str, subject_alt_name: &str) -> IssuedCertificate {
        let signing_options = "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE";
        self.create_certificate(name, &format!("{signing_options} -addext subjectAltName={subject_alt_name}"))
            .await
    }

    async fn create_certificate(&self, name: &str, options: &str) -> IssuedCertificate {
        let arguments = format!(
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN={name} \
             -out {name}.pem -keyout {name}.key {options}"
        );
        Program::new("openssl").args(arguments.split(' ')).current_dir(&self.0).run().await.assert_success();
        let [certificate, key] =
            ["pem", "key"].map(|extension| self.0.path().join(format!("{name}.{extension}")));
        IssuedCertificate { certificate, key }
    }

    /// Builds a client that trusts only this authority, and performs a TLS handshake for each request.
    pub fn build_https_client(&self) -> Client {
        let root_certificate =
            Certificate::from_pem(&std::fs::read(self.get_certificate_path()).unwrap()).unwrap();
        let builder =
            Client::builder().no_proxy().tls_certs_only([root_certificate]).pool_max_idle_per_host(0);
        builder.timeout(WAIT_TIMEOUT).build().unwrap()
    }
}

impl IssuedCertificate {
    /// Configures `program` to serve HTTPS with this certificate.
    pub fn configure_tls(&self, program: Program) -> Program {
        program.env("ANNAL_TLS_CERT", &self.certificate).env("ANNAL_TLS_KEY", &self.key)
    }
}
