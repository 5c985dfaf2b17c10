//! Reads a destination's secrets from files or the environment, because other users can read a command line.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use annal_shared::destination_settings::DestinationSecrets;
use annal_shared::settings::get_non_empty;
use anyhow::{Context, Result, ensure};

const SECRET_VARIABLE: &str = "ANNAL_DESTINATION_SECRET";

#[derive(clap::Args)]
pub struct SecretArgs {
    /// A file with Splunk's token, Datadog's API key, OTLP's bearer token, S3's secret access key or a webhook's
    /// secret; - is standard input [default: the value of ANNAL_DESTINATION_SECRET]
    #[arg(long, value_name = "FILE")]
    secret_file: Option<PathBuf>,
    /// For s3: the access key ID
    #[arg(long, value_name = "ID")]
    access_key_id: Option<String>,
    /// A file with additional request headers, one `Name: value` on each line; - is standard input
    #[arg(long, value_name = "FILE")]
    headers_file: Option<PathBuf>,
}

impl SecretArgs {
    pub fn read_secrets(&self) -> Result<DestinationSecrets> {
        let secret = match &self.secret_file {
            Some(path) => Some(read_input(path, "--secret-file")?),
            None => get_non_empty(&std::env::var(SECRET_VARIABLE).ok()).map(str::to_owned),
        };
        let headers = match &self.headers_file {
            Some(path) => parse_headers(&read_input(path, "--headers-file")?)?,
            None => BTreeMap::new(),
        };
        Ok(DestinationSecrets {
            secret,
            previous_secret: None,
            access_key_id: self.access_key_id.clone(),
            headers,
        })
    }
}

/// Returns the trimmed content of `path`. The error names `flag` and not `path`, which may be a misplaced secret.
fn read_input(path: &Path, flag: &str) -> Result<String> {
    let read_result = if path == Path::new("-") {
        std::io::read_to_string(std::io::stdin())
    } else {
        std::fs::read_to_string(path)
    };
    let content = read_result.with_context(|| format!("cannot read the file of {flag}"))?;
    ensure!(!content.trim().is_empty(), "the file of {flag} is empty");
    Ok(content.trim().to_owned())
}

fn parse_headers(headers_text: &str) -> Result<BTreeMap<String, String>> {
    let mut headers = BTreeMap::new();
    for (line_number, line) in (1..).zip(headers_text.lines()).filter(|(_, line)| !line.trim().is_empty()) {
        let (name, value) = line
            .split_once(':')
            .with_context(|| format!("line {line_number} of --headers-file is not `Name: value`"))?;
        let previous_value = headers.insert(name.trim().to_ascii_lowercase(), value.trim().to_owned());
        ensure!(previous_value.is_none(), "line {line_number} of --headers-file repeats a header's name");
    }
    Ok(headers)
}
