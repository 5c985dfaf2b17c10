//! The transactional outbox: entries that commit or roll back with the caller's own transaction.

use annal_shared::mask::Mask;
use annal_shared::{Entry, EntryId, ValidationErrors};
use sqlx::PgConnection;

use crate::now;

/// Writes entries to the table `annal_outbox`, from which `annal relay` or Debezium publishes them.
///
/// ```no_run
/// use annal_publisher::{Outbox, Reference};
///
/// # async fn example(pool: sqlx::PgPool) -> Result<(), Box<dyn std::error::Error>> {
/// let mut transaction = pool.begin().await?;
/// sqlx::query("UPDATE orders SET state = 'paid' WHERE id = 7").execute(&mut *transaction).await?;
/// let entry = annal_publisher::entry("acme", "order.paid").subject(Reference::new("order", "7"));
/// Outbox::new().write(&mut transaction, entry).await?;
/// transaction.commit().await?;
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug, Default)]
pub struct Outbox {
    mask: Mask,
}

/// A failure to write an entry to the outbox. Roll the transaction back, or its change commits without an entry.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum OutboxError {
    #[error("the entry is invalid: {0}")]
    Invalid(#[from] ValidationErrors),
    #[error("cannot write to annal_outbox, which `Outbox::SCHEMA` defines")]
    Database(#[from] sqlx::Error),
}

impl Outbox {
    /// The SQL that creates the outbox table, for use in one of the service's own migrations.
    pub const SCHEMA: &str = include_str!("outbox.sql");

    pub fn new() -> Self {
        Self::default()
    }

    /// Masks the keys of `mask` in every entry's `details`, before the entry is sent to the database.
    /// The name is part of the public API.
    #[must_use]
    pub fn masking(self, mask: Mask) -> Self {
        Self { mask: self.mask.merge_with(&mask) }
    }

    /// Validates an entry, and inserts it in the open transaction of `connection`.
    pub async fn write(
        &self,
        connection: &mut PgConnection,
        mut entry: Entry,
    ) -> Result<EntryId, OutboxError> {
        self.mask.mask_entry(&mut entry);
        let json = entry.to_json();
        Entry::from_producer_record(json.as_bytes(), now())?;
        // The `account` column is used only as the Kafka record key, and PostgreSQL's text cannot contain NUL.
        let record_key = entry.account.replace('\0', "");
        let insert_query = sqlx::query("INSERT INTO annal_outbox (account, entry) VALUES ($1, $2)");
        insert_query.bind(record_key).bind(json).execute(connection).await?;
        Ok(entry.id)
    }
}
