//! The description of a run, which `run --keep` saves and `queries` loads.

use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use crate::workload::{Workload, WorkloadOptions};

pub const MANIFEST_FILE: &str = "workload.json";

/// Identifies a run's topic and database, and has the parameters to regenerate its entries. The `rename`
/// attributes are the stored keys of `MANIFEST_FILE`.
#[derive(Clone, Serialize, Deserialize)]
pub struct RunManifest {
    /// The name of both the topic and the database.
    pub name: String,
    #[serde(rename = "shape")]
    pub workload_options: WorkloadOptions,
    /// The time at which the workload's IDs end.
    pub end_ms: u64,
    /// The number of backlog entries plus the entries that later steps published.
    #[serde(rename = "published")]
    pub published_count: u64,
    #[serde(rename = "redactions")]
    pub redaction_count: u64,
}

impl RunManifest {
    pub fn new(name: &str, workload: &Workload, redaction_count: u64) -> Self {
        Self {
            name: name.to_owned(),
            workload_options: workload.options.clone(),
            end_ms: workload.end_ms,
            published_count: workload.options.entries,
            redaction_count,
        }
    }

    pub fn create_workload(&self) -> Workload {
        Workload::from_options(self.workload_options.clone(), self.end_ms)
    }

    /// Returns a timeout that only a stalled stack exceeds: 120 s, plus 1 s for each 200 kB of entries. Each
    /// related reference counts as 100 bytes.
    pub fn get_catch_up_timeout(&self) -> Duration {
        let entry_bytes =
            u64::from(self.workload_options.entry_bytes) + 100 * self.workload_options.get_related_count();
        Duration::from_secs(120 + (self.published_count + self.redaction_count) * entry_bytes / 200_000)
    }

    pub fn ensure_supports_queries(&self) -> Result<()> {
        ensure!(
            self.workload_options.preset.is_none(),
            "the queries need the default entries; omit --preset"
        );
        ensure!(
            !self.workload_options.is_minimal()
                && self.workload_options.get_related_count() > 0
                && self.redaction_count == 0,
            "the queries need names, details and related references; \
             --entry-bytes is {} (minimum 512), --related is {} (minimum 1), --redactions is {} (must be 0)",
            self.workload_options.entry_bytes,
            self.workload_options.get_related_count(),
            self.redaction_count
        );
        Ok(())
    }

    pub fn save_to_directory(&self, directory: &Path) -> Result<()> {
        Ok(fs::write(directory.join(MANIFEST_FILE), serde_json::to_vec(self)?)?)
    }

    pub fn load_from_directory(directory: &Path) -> Result<Self> {
        Ok(serde_json::from_slice(&fs::read(directory.join(MANIFEST_FILE))?)?)
    }
}
