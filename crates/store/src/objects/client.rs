//! The requests to an object store, with their timeouts, metrics and errors.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use annal_shared::Time;
use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use metrics::counter;
use object_store::path::Path;
use object_store::{DynObjectStore, ObjectStoreExt};
use tokio::sync::Mutex;
use tokio::time::timeout;

use super::ObjectError;
use super::provider::build_provider_client;

/// The timeout of a range request, including its retries.
const RANGE_TIMEOUT: Duration = Duration::from_secs(5);
/// During an outage, how long a read waits for the result of another read's request.
const PROBE_WAIT_TIMEOUT: Duration = Duration::from_millis(100);

type Result<T> = std::result::Result<T, ObjectError>;

/// A client of one object store. Paths are relative to its URL.
pub struct ObjectStore {
    url: String,
    provider_client: Box<DynObjectStore>,
    /// Whether the latest request failed.
    is_unavailable: AtomicBool,
    /// Locked by the only read that may send requests while `is_unavailable` is set.
    probe_lock: Mutex<()>,
}

/// An object in a directory's listing.
pub struct ListedObject<Name> {
    pub name: Name,
    /// By the object store's clock.
    pub modified_at: Time,
}

impl ObjectStore {
    /// Validates `url` and the provider's variables. It sends no request.
    pub fn from_url(url: &str) -> Result<Self> {
        Ok(Self {
            provider_client: build_provider_client(url)?,
            url: url.to_owned(),
            is_unavailable: AtomicBool::new(false),
            probe_lock: Mutex::new(()),
        })
    }

    /// Exports the counters as 0, because Prometheus's `increase` omits an increment before the first sample.
    pub fn register_counters() {
        counter!("annal_object_store_requests_total").increment(0);
        counter!("annal_object_store_errors_total").increment(0);
    }

    /// Returns the content of the object at `path`, or `None` if there is no such object.
    pub async fn get_object(&self, path: &str) -> Result<Option<Bytes>> {
        let get_future = async { self.provider_client.get(&path.into()).await?.bytes().await };
        self.convert_result(ignore_not_found(get_future.await))
    }

    /// Creates or replaces the object at `path` atomically.
    pub async fn put_object(&self, path: &str, content: Vec<u8>) -> Result<()> {
        self.convert_result(self.provider_client.put(&path.into(), content.into()).await).map(drop)
    }

    /// Deletes those of `paths` that exist.
    pub async fn delete_objects(&self, paths: Vec<String>) -> Result<()> {
        let paths = stream::iter(paths).map(|path| Ok(Path::from(path)));
        let mut results = self.provider_client.delete_stream(paths.boxed());
        while let Some(result) = results.next().await {
            self.convert_result(ignore_not_found(result))?;
        }
        Ok(())
    }

    /// Returns the objects below `directory` whose relative paths parse as `Name`, sorted by name.
    pub async fn list_objects<Name: std::str::FromStr + Ord>(
        &self,
        directory: &str,
    ) -> Result<Vec<ListedObject<Name>>> {
        let mut objects = Vec::new();
        let listing = self.provider_client.list(Some(&directory.into()));
        let list_future = listing.try_for_each(|metadata| {
            let relative_path = metadata.location.as_ref().get(directory.len() + 1..).unwrap_or_default();
            if let Ok(name) = relative_path.parse() {
                let modified_at = Time::from_millis(metadata.last_modified.timestamp_millis());
                objects.push(ListedObject { name, modified_at });
            }
            std::future::ready(Ok(()))
        });
        self.convert_result(list_future.await)?;
        objects.sort_unstable_by(|object: &ListedObject<Name>, other_object| {
            object.name.cmp(&other_object.name)
        });
        Ok(objects)
    }

    /// Returns the bytes of the object at `path` in `byte_range`, truncated at the object's end.
    pub(super) async fn get_range(&self, path: &str, byte_range: Range<u64>) -> Result<Bytes> {
        let location = Path::from(path);
        let get_future = async {
            match ignore_not_found(self.provider_client.get_range(&location, byte_range.clone()).await) {
                // Providers have no distinct error for a range that starts after the object's end.
                Err(error) => match self.provider_client.head(&location).await {
                    Ok(metadata) if metadata.size <= byte_range.start => Ok(Some(Bytes::new())),
                    _ => Err(error),
                },
                result => result,
            }
        };
        let range_bytes = match timeout(RANGE_TIMEOUT, get_future).await {
            Ok(result) => self.convert_result(result),
            Err(_) => self.convert_result(Err(format!("a request timed out after {RANGE_TIMEOUT:?}"))),
        };
        range_bytes?.ok_or_else(|| count_error(ObjectError::Missing { path: path.to_owned() }))
    }

    /// Runs `read_future`. During an outage only one read runs at a time, and the others fail immediately. Otherwise
    /// reads that wait for their timeout would occupy every database connection, and block the reads of recent entries.
    pub(super) async fn run_read<T>(&self, read_future: impl Future<Output = Result<T>>) -> Result<T> {
        let mut _probe_guard = None;
        if self.is_unavailable.load(Ordering::Relaxed) {
            let probe_guard = timeout(PROBE_WAIT_TIMEOUT, self.probe_lock.lock()).await.ok();
            if self.is_unavailable.load(Ordering::Relaxed) {
                let create_error = || self.create_unavailable_error("the previous request failed".into());
                _probe_guard = Some(probe_guard.ok_or_else(create_error)?);
            }
        }
        read_future.await
    }

    /// Records the outcome of one request.
    fn convert_result<T>(
        &self,
        result: std::result::Result<T, impl Into<Box<dyn std::error::Error + Send + Sync>>>,
    ) -> Result<T> {
        counter!("annal_object_store_requests_total").increment(1);
        self.is_unavailable.store(result.is_err(), Ordering::Relaxed);
        result.map_err(|cause| self.create_unavailable_error(cause.into()))
    }

    fn create_unavailable_error(&self, cause: Box<dyn std::error::Error + Send + Sync>) -> ObjectError {
        count_error(ObjectError::Unavailable { url: self.url.clone(), cause })
    }
}

/// Increments `annal_object_store_errors_total`, and returns `error`.
pub(super) fn count_error(error: ObjectError) -> ObjectError {
    counter!("annal_object_store_errors_total").increment(1);
    error
}

fn ignore_not_found<T>(result: object_store::Result<T>) -> object_store::Result<Option<T>> {
    match result {
        Err(object_store::Error::NotFound { .. }) => Ok(None),
        result => result.map(Some),
    }
}
