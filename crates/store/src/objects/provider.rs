//! Builds the client of the provider that a URL selects. Credentials come from the provider's usual variables.

use std::time::Duration;

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::azure::{AzureConfigKey, MicrosoftAzureBuilder};
use object_store::gcp::{GoogleCloudStorageBuilder, GoogleConfigKey};
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{ClientConfigKey, DynObjectStore, RetryConfig};
use url::Url;

use super::ObjectError;

/// The library's default of 10 retries would delay the error of a read by minutes.
const MAX_RETRY_COUNT: usize = 2;
const RETRY_TIMEOUT: Duration = Duration::from_secs(10);
/// The timeout of one request, which must suffice for the upload of a full segment. Reads have a shorter one.
const REQUEST_TIMEOUT: &str = "60s";

/// Returns a client whose paths are relative to `url_text`. It sends no request.
pub(super) fn build_provider_client(url_text: &str) -> Result<Box<DynObjectStore>, ObjectError> {
    let url = Url::parse(url_text).map_err(|error| ObjectError::Url(error.into()))?;
    // Error messages include the URL, so it must not contain a secret.
    if !url.username().is_empty()
        || url.password().is_some()
        || url.query().is_some()
        || url.fragment().is_some()
    {
        return Err(ObjectError::Url("it has credentials, a query or a fragment".into()));
    }
    let prefix = Path::from_url_path(url.path()).map_err(|error| ObjectError::Url(error.into()))?;
    let retry_config =
        RetryConfig { max_retries: MAX_RETRY_COUNT, retry_timeout: RETRY_TIMEOUT, ..RetryConfig::default() };
    // The providers' builders have the same methods, but no common trait.
    macro_rules! build_client {
        ($builder:ident, $config_key:ident) => {{
            let builder = $builder::from_env().with_url(url_text).with_retry(retry_config);
            let client =
                builder.with_config($config_key::Client(ClientConfigKey::Timeout), REQUEST_TIMEOUT).build();
            Box::new(
                client.map_err(|cause| ObjectError::Settings {
                    url: url_text.to_owned(),
                    cause: cause.into(),
                })?,
            )
        }};
    }
    let client: Box<DynObjectStore> = match (url.scheme(), url.host_str()) {
        ("s3" | "gs" | "az", None) => return Err(ObjectError::Url("it has no bucket".into())),
        ("s3" | "gs" | "az", _) if url.port().is_some() => {
            return Err(ObjectError::Url(
                "it has a port, which belongs in the provider's endpoint variable".into(),
            ));
        }
        ("s3", _) => build_client!(AmazonS3Builder, AmazonS3ConfigKey),
        ("gs", _) => build_client!(GoogleCloudStorageBuilder, GoogleConfigKey),
        ("az", _) => build_client!(MicrosoftAzureBuilder, AzureConfigKey),
        // The database deletes a segment's pages after the upload, so the file must be durable by then.
        ("file", None) => Box::new(LocalFileSystem::new().with_fsync(true).with_automatic_cleanup(true)),
        ("file", Some(_)) => return Err(ObjectError::Url("its directory is not an absolute path".into())),
        (scheme, _) => return Err(ObjectError::Url(format!("its scheme is `{scheme}`").into())),
    };
    Ok(Box::new(PrefixStore::new(client, prefix)))
}
