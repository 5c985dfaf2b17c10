//! A reconciliation compares the catalogue with the object store. It writes the manifest, finds the missing objects
//! and their successors, and deletes garbage.

use std::time::{Duration, Instant};

use annal_store::objects::{ListedObject, ObjectName, SEGMENT_DIRECTORY};
use annal_store::segment::SegmentKey;
use annal_store::{Connection, Result, StoreError};

use super::catalogue::ObjectCatalogue;
use super::garbage::GarbageRules;
use super::manifest::OwnManifest;
use super::selection::MoveUrgency;

/// The interval between reconciliations while one is requested, and while none is.
const REQUESTED_INTERVAL: Duration = Duration::from_secs(5);
const IDLE_INTERVAL: Duration = Duration::from_mins(10);
/// A reconciliation lists every object, so the interval is also at least this multiple of its duration.
const INTERVAL_PER_DURATION: u32 = 10;
/// The manifest is written at least this many times in each grace period.
const WRITES_PER_GRACE_PERIOD: u32 = 4;
/// How long a creator retains a superseded object for the standbys that have not replayed its replacement.
const SUCCESSOR_AGE: Duration = Duration::from_secs(30);
/// The maximum number of missing objects that one reconciliation logs.
const MAX_LOGGED_COUNT: usize = 20;

/// Schedules and runs reconciliations.
pub(super) struct Reconciler {
    grace_period: Duration,
    successor_age: Duration,
    /// The epoch whose manifest was written. No upload may precede that.
    manifest_epoch: Option<String>,
    /// The start of the latest reconciliation, or `None` if the next one is due immediately.
    started_at: Option<Instant>,
    duration: Duration,
    /// Whether the catalogue has changed since the latest reconciliation, or that one was incomplete.
    pub is_requested: bool,
    /// Whether the latest reconciliation left garbage that a reader may still use.
    pub has_deferred_deletions: bool,
    /// An object that the latest reconciliation found missing, without a successor.
    pub missing_object_path: Option<String>,
}

impl Reconciler {
    pub fn new(grace_period: Duration, urgency: MoveUrgency) -> Self {
        Self {
            grace_period,
            successor_age: if urgency == MoveUrgency::Routine {
                SUCCESSOR_AGE.min(grace_period)
            } else {
                Duration::ZERO
            },
            manifest_epoch: None,
            started_at: None,
            duration: Duration::ZERO,
            is_requested: false,
            has_deferred_deletions: false,
            missing_object_path: None,
        }
    }

    pub fn force_next_run(&mut self) {
        self.started_at = None;
    }

    pub fn is_due(&self, epoch: &str) -> bool {
        let interval = if self.is_requested { REQUESTED_INTERVAL } else { IDLE_INTERVAL };
        let interval = interval
            .max(self.duration * INTERVAL_PER_DURATION)
            .min(self.grace_period / WRITES_PER_GRACE_PERIOD);
        self.manifest_epoch.as_deref() != Some(epoch)
            || self.started_at.is_none_or(|started_at| started_at.elapsed() >= interval)
    }

    /// Runs a reconciliation. `adoptions` receives each segment whose object is missing, with the version that replaces
    /// it, even if the garbage collection then fails.
    pub async fn reconcile_objects(
        &mut self,
        connection: &mut Connection,
        epoch: &str,
        adoptions: &mut Vec<(SegmentKey, ObjectName)>,
    ) -> Result<()> {
        let started_at = Instant::now();
        self.started_at = Some(started_at);
        self.is_requested = true;
        let object_store = connection.get_object_store()?;
        let catalogue = ObjectCatalogue::load_names(connection).await?;
        require_same_epoch(connection, epoch).await?;
        let has_older_snapshot = has_command_snapshot(connection).await?;
        let own_manifest =
            OwnManifest::write_names(connection, epoch, self.grace_period, &catalogue.names).await?;
        self.manifest_epoch = Some(epoch.to_owned());
        let storage_id = &own_manifest.storage_id;
        let objects = object_store.list_objects(&format!("{storage_id}/{SEGMENT_DIRECTORY}")).await?;
        *adoptions = self.find_adoptions(&catalogue, &objects, storage_id);

        // A copy writes its manifest before its first upload. The manifests are therefore read after the objects are
        // listed, and then include that of every listed object's writer.
        let manifests = own_manifest.list_manifests(&object_store).await?;
        let grace_periods = manifests.live_manifests.iter().map(|manifest| manifest.grace_period);
        let rules = GarbageRules {
            catalogue: &catalogue,
            protected_names: manifests.live_manifests.iter().map(|manifest| &manifest.names[..]).collect(),
            current_time: manifests.current_time,
            // Another copy's latest uploads are not in its manifest yet.
            orphan_age: grace_periods.fold(self.grace_period, Duration::max),
            successor_age: self.successor_age,
        };
        let garbage = rules.find_garbage(&objects);
        self.duration = started_at.elapsed();
        let is_blocked = has_older_snapshot && !garbage.names.is_empty();
        if is_blocked {
            tracing::info!("deleting objects waits until a running check or snapshot has finished");
        } else {
            // A statement on this connection also proves that it held the lock throughout the listing.
            require_same_epoch(connection, epoch).await?;
            let mut garbage_paths = manifests.expired_paths;
            garbage_paths.extend(garbage.names.iter().map(|name| name.format_path(storage_id)));
            object_store.delete_objects(garbage_paths).await?;
        }
        self.has_deferred_deletions = is_blocked || garbage.has_deferred_objects;
        self.is_requested = self.has_deferred_deletions;
        Ok(())
    }

    /// Returns the successor of each missing object that has one, and reports the other missing objects.
    fn find_adoptions(
        &mut self,
        catalogue: &ObjectCatalogue,
        sorted_objects: &[ListedObject<ObjectName>],
        storage_id: &str,
    ) -> Vec<(SegmentKey, ObjectName)> {
        let mut adoptions = Vec::new();
        let mut missing_names = Vec::new();
        for name in &catalogue.names {
            let start_index = sorted_objects.partition_point(|object| object.name.lineage < name.lineage);
            let end_index = sorted_objects.partition_point(|object| object.name.lineage <= name.lineage);
            let mut versions = sorted_objects[start_index..end_index].iter().map(|object| object.name);
            if versions.clone().any(|version| version == *name)
                || catalogue.pending_upload_lineages.binary_search(&name.lineage).is_ok()
            {
                continue;
            }
            // A version with fewer erasures would restore erased content.
            match versions.rfind(|version| {
                version.erasure_count >= name.erasure_count && catalogue.is_from_own_log(version)
            }) {
                Some(successor) => adoptions.push((name.segment_key, successor)),
                None => missing_names.push(name),
            }
        }
        metrics::gauge!("annal_objects_missing").set(missing_names.len() as f64);
        for name in missing_names.iter().take(MAX_LOGGED_COUNT) {
            tracing::error!(
                path = name.format_path(storage_id),
                "an object is missing from the object store"
            );
        }
        self.missing_object_path = missing_names.first().map(|name| name.format_path(storage_id));
        adoptions
    }
}

/// Fails if a restore has ended `epoch`, in which case the catalogue may have been incomplete.
async fn require_same_epoch(connection: &mut Connection, epoch: &str) -> Result<()> {
    let is_current = crate::progress::load_epoch(connection).await?.as_deref() == Some(epoch);
    if is_current { Ok(()) } else { Err(StoreError::NotServing) }
}

/// Whether a check or a snapshot is running. Its transaction may name objects that were superseded hours ago.
async fn has_command_snapshot(connection: &mut Connection) -> Result<bool> {
    if !connection.has_advisory_locks() {
        return Ok(false);
    }
    let select_sessions = "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() \
        AND application_name IN ('annal check', 'annal snapshot') AND backend_xmin IS NOT NULL";
    Ok(connection.fetch_optional(select_sessions).await?.is_some())
}
