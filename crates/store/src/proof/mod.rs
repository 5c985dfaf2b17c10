//! Reads the Merkle trees of G14: manifests, inclusion and consistency proofs, the audit export, and the check of a
//! stack's stored records against its trees.
//!
//! Leaves are not stored. They are recomputed from the records, and every result is compared with the stored states, so
//! altered data fails with [`StoreError::TreeMismatch`](crate::StoreError::TreeMismatch) and is never signed.

mod check;
mod copies;
mod export;
mod leaf_reader;
mod manifest;
mod mismatch;
mod nodes;
mod notices;
mod records;
mod tree;

pub use check::{CheckCursor, CheckStep, TreeCheck};
pub use export::{AuditExportReader, ExportError, ExportStep};
pub use manifest::{AccountTrees, SizesError};
pub use mismatch::{list_mismatches, read_checked_at};
pub use nodes::IncludedRecord;
pub use records::TreeRecord;
pub use tree::{PartitionCoverage, Tree, TreeAccount, list_partition_coverage};

/// Evaluates `$read` in a snapshot transaction on `$connection`, after the readiness check. An erasure deletes a
/// segment's object at once, so a read that finds an object missing is repeated once in a newer snapshot.
#[macro_export]
macro_rules! read_in_snapshot {
    ($connection:ident, $requirement:expr, $read:expr) => {{
        let mut is_retry = false;
        loop {
            let result = async {
                let mode = $crate::TransactionMode::ReadOnlySnapshot;
                let mut transaction = $connection.begin_transaction(mode).await?;
                let $connection = &mut *transaction;
                let read_future = async {
                    $crate::read::check_serving($connection, $requirement).await?;
                    $read
                };
                let result = Box::pin(read_future).await;
                transaction.finish_read(result).await
            };
            match result.await {
                Err($crate::StoreError::Object($crate::objects::ObjectError::Missing { .. }))
                    if !is_retry =>
                {
                    is_retry = true;
                }
                result => break result,
            }
        }
    }};
}
