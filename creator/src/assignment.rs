//! The message from the monitor to a partition worker.

use std::sync::Arc;

use annal_shared::Role;

/// The partitions that the monitor has assigned to one worker.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct WorkerAssignment {
    /// The database's epoch. A new epoch changes the assignment, and so restarts the worker.
    pub epoch: String,
    pub topic: Arc<str>,
    pub role: Role,
    pub partitions: Vec<i32>,
}
