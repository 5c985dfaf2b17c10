//! The secret by which a gateway authenticates the access records of queriers. It is not a token, so no holder of a
//! token or of a signing key can forge a record.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use aws_lc_rs::constant_time::verify_slices_are_equal;
use axum::http::HeaderValue;
use clap::Args;

use crate::reload::Reloadable;

const MIN_SECRET_BYTES: usize = 32;

/// The flag that queriers and gateways share.
#[derive(Args)]
#[command(next_help_heading = "Access log")]
pub struct AccessLogSecretArgs {
    /// The file with the secret that queriers and gateways share, from `openssl rand -hex 32`
    #[arg(long, env = "ANNAL_ACCESS_LOG_SECRET_FILE", value_name = "FILE", hide_env_values = true)]
    access_log_secret_file: Option<String>,
}

impl AccessLogSecretArgs {
    /// Loads the secret, and reloads it in the background. Returns `None` if the flag is not set.
    pub fn load_secret(&self) -> Result<Option<AccessLogSecret>> {
        let Some(file_name) = annal_shared::settings::get_non_empty(&self.access_log_secret_file) else {
            return Ok(None);
        };
        let secret_path = Path::new(file_name).to_owned();
        let headers =
            Reloadable::load_and_watch_files("access log secret", move || load_headers(&secret_path));
        Ok(Some(AccessLogSecret(headers.context("ANNAL_ACCESS_LOG_SECRET_FILE")?)))
    }
}

/// One `Authorization` header for each line of the secret's file. A second line allows a rotation.
#[derive(Clone)]
pub struct AccessLogSecret(Reloadable<Vec<HeaderValue>>);

impl AccessLogSecret {
    /// Returns the `Authorization` header for the file's first line.
    pub fn get_header(&self) -> HeaderValue {
        self.0.get_current_value()[0].clone()
    }

    /// Returns whether `received_header` has any line of the file.
    pub fn accepts_header(&self, received_header: &HeaderValue) -> bool {
        let headers = self.0.get_current_value();
        headers
            .iter()
            .any(|header| verify_slices_are_equal(header.as_bytes(), received_header.as_bytes()).is_ok())
    }
}

/// Returns at least one header. Errors omit `secret_path`, which may be the secret itself by mistake.
fn load_headers(secret_path: &Path) -> Result<Vec<HeaderValue>> {
    let file_text = std::fs::read_to_string(secret_path).context("cannot read the file")?;
    let mut headers = Vec::new();
    for secret in file_text.lines().map(str::trim).filter(|line| !line.is_empty()) {
        ensure!(
            secret.len() >= MIN_SECRET_BYTES && secret.bytes().all(|byte| byte.is_ascii_graphic()),
            "each line must be at least {MIN_SECRET_BYTES} ASCII characters without spaces; use `openssl rand -hex 32`"
        );
        let mut header = HeaderValue::try_from(format!("Bearer {secret}"))?;
        header.set_sensitive(true);
        headers.push(header);
    }
    ensure!(!headers.is_empty(), "the file is empty; write the output of `openssl rand -hex 32` to it");
    Ok(headers)
}
