//! One run's prefix in a bucket of a local S3 server.

use std::net::SocketAddr;

use anyhow::{Context, Result};
use futures_util::{StreamExt, TryStreamExt};
use object_store::ObjectStore;
use object_store::aws::{AmazonS3, AmazonS3Builder};
use object_store::path::Path;

/// The objects of one run, in the bucket `ANNAL_TEST_BUCKET` of the server at `AWS_ENDPOINT`.
pub struct RunBucket {
    /// The value for `ANNAL_OBJECT_STORE_URL`.
    pub url: String,
    pub server_address: SocketAddr,
    store: AmazonS3,
    prefix: Path,
}

impl RunBucket {
    pub fn from_environment(run_name: &str) -> Result<Self> {
        let read_variable = |name| {
            std::env::var(name).with_context(|| {
                format!(
                    "--object-store-delay needs {name}, which `scripts/services` exports for its S3 server"
                )
            })
        };
        let endpoint = read_variable("AWS_ENDPOINT")?;
        // The delay proxy forwards plain TCP, and only a loopback server adds no latency of its own.
        let server_address = endpoint
            .strip_prefix("http://")
            .and_then(|address| address.trim_end_matches('/').parse::<SocketAddr>().ok())
            .filter(|address| address.ip().is_loopback())
            .with_context(|| format!("AWS_ENDPOINT is {endpoint}, expected http://127.0.0.1:PORT"))?;
        // Without a key, the S3 client would request credentials from the instance metadata service.
        read_variable("AWS_ACCESS_KEY_ID")?;
        let bucket_name = read_variable("ANNAL_TEST_BUCKET")?;
        let store = AmazonS3Builder::from_env().with_bucket_name(&bucket_name).build()?;
        Ok(Self {
            url: format!("s3://{bucket_name}/{run_name}"),
            server_address,
            store,
            prefix: run_name.into(),
        })
    }

    pub async fn get_size_bytes(&self) -> Result<u64> {
        let objects = self.store.list(Some(&self.prefix));
        let size_bytes = objects.try_fold(0, async |size_bytes, object| Ok(size_bytes + object.size)).await;
        size_bytes.with_context(|| format!("cannot list the objects under {}", self.url))
    }

    pub async fn delete_objects(&self) -> Result<()> {
        let locations = self.store.list(Some(&self.prefix)).map_ok(|object| object.location).boxed();
        let result = self.store.delete_stream(locations).try_for_each(async |_| Ok(())).await;
        result.with_context(|| format!("cannot delete the objects under {}", self.url))
    }
}
