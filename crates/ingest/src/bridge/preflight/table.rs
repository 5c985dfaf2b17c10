//! Checks the replica identity, columns and publications of source tables in PostgreSQL's catalog.

use annal_store::{PostgresEndpoint, StoreError};
use sqlx::{Connection, PgConnection};

use crate::bridge::change::ColumnSelection;
use crate::bridge::map::ChangeMap;

/// Describes the table whose schema and name end the topic name `$1`, in which Debezium replaces other characters
/// with `_`. PostgreSQL logs a row by the identity of its leaf partition, which does not inherit its parent's.
///
/// `relkind` is `r` for an ordinary table and `p` for a partitioned table, `relreplident` is `f` for
/// `REPLICA IDENTITY FULL`, and `attnum > 0` excludes system columns.
const SELECT_TABLE_SQL: &str = "
    WITH source AS (
        SELECT pg_class.oid, nspname, relname FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace,
            regexp_replace('.' || nspname || '.' || relname, '[^a-zA-Z0-9._-]', '_', 'g') AS suffix
        WHERE relkind IN ('r', 'p') AND right($1, length(suffix)) = suffix
        ORDER BY length(suffix) DESC LIMIT 1
    ), leaves AS (
        SELECT nspname, relname, relreplident FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
        WHERE relkind = 'r' AND pg_class.oid IN (
            SELECT oid FROM source UNION SELECT relid::oid FROM source, pg_partition_tree(source.oid))
    ), published AS (
        SELECT * FROM pg_publication_tables JOIN pg_publication USING (pubname)
    )
    SELECT format('%I.%I', nspname, relname),
        ARRAY(SELECT format('%I.%I', nspname, relname) FROM leaves WHERE relreplident <> 'f' ORDER BY 1),
        ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = source.oid AND attnum > 0 AND NOT attisdropped),
        (SELECT bool_or(pubinsert AND pubupdate AND pubdelete) FROM published
            WHERE (schemaname, tablename) = (source.nspname, source.relname)),
        EXISTS (SELECT FROM published JOIN leaves ON (schemaname, tablename) = (leaves.nspname, leaves.relname))
    FROM source";

/// The result of `SELECT_TABLE_SQL`. Table names are quoted for use in SQL.
struct SourceTable {
    name: String,
    leaves_without_full_identity: Vec<String>,
    columns: Vec<String>,
    /// `None` if no publication includes the table. Debezium may create one when it starts.
    publishes_all_operations: Option<bool>,
    has_published_leaf: bool,
}

/// Checks the table of each `(topic name, map)` in `routes`. Returns a message, with a hint, for each problem.
///
/// It reads only the catalog, which needs no privilege on the tables.
pub async fn check_tables(
    endpoint: &PostgresEndpoint,
    routes: &[(String, ChangeMap)],
) -> Result<Vec<String>, StoreError> {
    let mut connection = endpoint.clone().without_statement_cache().connect("annal bridge").await?;
    let mut problems = Vec::new();
    for (topic_name, change_map) in routes {
        match fetch_table(&mut connection, topic_name).await? {
            Some(table) => problems.extend(table.list_problems(change_map)),
            None => problems.push(format!(
                "the database has no table for topic `{topic_name}`, whose name must end in `.SCHEMA.TABLE`"
            )),
        }
    }
    Ok(problems)
}

async fn fetch_table(
    connection: &mut PgConnection,
    topic_name: &str,
) -> Result<Option<SourceTable>, StoreError> {
    // Behind a pooler in transaction mode, an unnamed statement is safe only inside a transaction.
    let mut transaction = connection.begin().await?;
    let row = sqlx::query_as(SELECT_TABLE_SQL).bind(topic_name).fetch_optional(&mut *transaction).await?;
    transaction.commit().await?;
    Ok(row.map(
        |(name, leaves_without_full_identity, columns, publishes_all_operations, has_published_leaf)| {
            SourceTable {
                name,
                leaves_without_full_identity,
                columns,
                publishes_all_operations,
                has_published_leaf,
            }
        },
    ))
}

impl SourceTable {
    fn list_problems(&self, change_map: &ChangeMap) -> Vec<String> {
        let name = &self.name;
        let mut problems = Vec::new();
        if self.publishes_all_operations.is_none() && self.has_published_leaf {
            problems.push(format!(
                "the partitions of {name} are published under their own names, so their changes go to other topics; \
                 set `publish_via_partition_root = true` on the publication"
            ));
        }
        // A table whose rows are events needs only its inserts.
        if change_map.changes.is_none() {
            return problems;
        }
        for leaf in &self.leaves_without_full_identity {
            problems.push(format!(
                "{leaf} does not log old rows; run `ALTER TABLE {leaf} REPLICA IDENTITY FULL`"
            ));
        }
        for column in change_map
            .list_columns()
            .filter(|mapped_column| !self.columns.iter().any(|column| column == mapped_column))
        {
            problems.push(format!("{name} has no column `{column}`; correct `changes.columns`"));
        }
        if self.publishes_all_operations == Some(false) {
            problems.push(format!(
                "no publication of {name} includes inserts, updates and deletes; set \
                 `publish = 'insert, update, delete, truncate'` on the publication"
            ));
        }
        problems
    }
}
