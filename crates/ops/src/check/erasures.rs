//! Reads a stack's stored erasures.

use annal_shared::{Erasure, Position};
use annal_store::Connection;
use annal_store::rows::ErasureRow;
use anyhow::{Context, Result};

/// A server-side cursor over `erasures`, in position order. It requires an open transaction.
pub(crate) struct StoredErasureReader(());

impl StoredErasureReader {
    /// Declares the cursor on `connection`.
    pub async fn open(connection: &mut Connection) -> Result<Self> {
        let select_erasures =
            "SELECT log_topic, log_partition, log_offset, received_at, body FROM erasures ORDER BY 1, 2, 3";
        connection
            .execute_raw(&format!("DECLARE stored_erasures NO SCROLL CURSOR FOR {select_erasures}"))
            .await?;
        Ok(Self(()))
    }

    /// Returns the next erasures, or closes the cursor and returns `None` after the last page.
    pub async fn read_page(
        &mut self,
        connection: &mut Connection,
    ) -> Result<Option<Vec<(Position, Erasure)>>> {
        let mut erasures = Vec::new();
        for row in connection.fetch_all("FETCH 256 FROM stored_erasures").await? {
            let ErasureRow { position, received_at, body } = row.decode()?;
            let position = connection.decode_position(position).await?;
            let erasure = Erasure::from_record(body, received_at);
            // The validation error is discarded because it may quote the record.
            let erasure = erasure
                .ok()
                .with_context(|| format!("the erasure at {position} is corrupt; restore a backup"))?;
            erasures.push((position, erasure));
        }
        if erasures.is_empty() {
            connection.execute_raw("CLOSE stored_erasures").await?;
            return Ok(None);
        }
        Ok(Some(erasures))
    }
}
