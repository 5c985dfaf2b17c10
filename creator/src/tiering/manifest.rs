//! Manifests: the objects in which the copies of a database list the versions that they use.
//!
//! A manifest is text. Its first line is a random token and the writer's grace period in seconds, and each further
//! line is a version's name.

use std::fmt::Write;
use std::time::Duration;

use annal_shared::Time;
use annal_store::objects::{ListedObject, ObjectError, ObjectName, ObjectStore};
use annal_store::{Connection, Result, Sql, define_row};

/// The directory of the manifests, below the storage ID.
const MANIFEST_DIRECTORY: &str = "manifests";

/// The content of a manifest.
pub(super) struct Manifest {
    token: i64,
    /// The manifest protects its versions for this long after it was written.
    pub grace_period: Duration,
    /// Sorted.
    pub names: Vec<ObjectName>,
}

impl Manifest {
    fn parse_content(content: &[u8]) -> Option<Self> {
        let mut lines = std::str::from_utf8(content).ok()?.lines();
        let (token_text, seconds_text) = lines.next()?.split_once(' ')?;
        let mut names = lines.map(|line| line.parse().ok()).collect::<Option<Vec<_>>>()?;
        names.sort_unstable();
        Some(Self {
            token: token_text.parse().ok()?,
            grace_period: Duration::from_secs(seconds_text.parse().ok()?),
            names,
        })
    }
}

define_row! {
    /// The row of `object_storage`.
    struct StorageRow<'r> {
        storage_id: &'r str,
        manifest_name: &'r str,
        token: i64,
        previous_token: i64,
    }
}

/// The location of this database's manifest.
pub(super) struct OwnManifest {
    pub storage_id: String,
    name: String,
}

/// The manifests of one storage ID.
pub(super) struct ManifestListing {
    /// When this database's manifest was written, by the object store's clock.
    pub current_time: Time,
    /// The manifests of other copies and epochs that have not expired.
    pub live_manifests: Vec<Manifest>,
    pub expired_paths: Vec<String>,
}

impl OwnManifest {
    /// Writes the manifest of `epoch`, which lists `names`.
    pub async fn write_names(
        connection: &mut Connection,
        epoch: &str,
        grace_period: Duration,
        names: &[ObjectName],
    ) -> Result<Self> {
        let object_store = connection.get_object_store()?;
        let select_storage =
            "SELECT storage_id, manifest_name, manifest_token, previous_manifest_token FROM object_storage";
        let row = connection.fetch_optional(select_storage).await?;
        let row =
            row.ok_or_else(|| annal_store::StoreError::Corrupt("the table object_storage".to_owned()))?;
        let StorageRow { storage_id, manifest_name, token, previous_token } = row.decode()?;
        let mut manifest = Self { storage_id: storage_id.to_owned(), name: manifest_name.to_owned() };

        // A copy of a stopped database's files has the same epoch as its origin. They must not share a manifest, so
        // the one that finds the other's token starts a new one.
        let is_same_epoch = manifest_name.starts_with(epoch);
        let mut stored_token = token;
        if is_same_epoch
            && let Some(content) = object_store.get_object(&manifest.format_path(manifest_name)).await?
            && let Some(stored_manifest) = Manifest::parse_content(&content)
        {
            stored_token = stored_manifest.token;
        }
        if !is_same_epoch || ![token, previous_token].contains(&stored_token) {
            manifest.name = format!("{epoch}-{:08x}", rand::random::<u32>());
        }
        let new_token: i64 = rand::random();
        let update_storage = Sql::new(
            "UPDATE object_storage SET manifest_name = $1, manifest_token = $2, previous_manifest_token = $3",
        );
        connection.execute(update_storage.bind(&*manifest.name).bind(new_token).bind(stored_token)).await?;

        let mut content = format!("{new_token} {}\n", grace_period.as_secs());
        for name in names {
            let _ = writeln!(content, "{name}");
        }
        object_store.put_object(&manifest.format_path(&manifest.name), content.into_bytes()).await?;
        Ok(manifest)
    }

    /// Reads every manifest. It fails if one is damaged, because the versions that it protects are then unknown.
    pub async fn list_manifests(&self, object_store: &ObjectStore) -> Result<ManifestListing> {
        let directory = format!("{}/{MANIFEST_DIRECTORY}", self.storage_id);
        let mut objects: Vec<ListedObject<String>> = object_store.list_objects(&directory).await?;
        let own_index = objects.iter().position(|object| object.name == self.name);
        let own_index =
            own_index.ok_or_else(|| ObjectError::Missing { path: self.format_path(&self.name) })?;
        let current_time = objects.remove(own_index).modified_at;
        let mut listing =
            ManifestListing { current_time, live_manifests: Vec::new(), expired_paths: Vec::new() };
        for ListedObject { name, modified_at } in objects {
            let path = self.format_path(&name);
            let Some(content) = object_store.get_object(&path).await? else { continue };
            let Some(manifest) = Manifest::parse_content(&content) else {
                return Err(ObjectError::Damaged { path }.into());
            };
            if current_time.duration_since(modified_at) > manifest.grace_period {
                listing.expired_paths.push(path);
            } else {
                listing.live_manifests.push(manifest);
            }
        }
        Ok(listing)
    }

    fn format_path(&self, manifest_name: &str) -> String {
        format!("{}/{MANIFEST_DIRECTORY}/{manifest_name}", self.storage_id)
    }
}
