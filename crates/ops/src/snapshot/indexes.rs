//! Drops indexes for the duration of a restore. Building an index by sorting costs far less than updating it
//! for each row.

use annal_store::{Connection, Result, Sql, define_row};

/// Selects, for each index, the statement that drops it and the script that re-creates it. An index with
/// properties that the script would not restore is skipped.
const SELECT_INDEX_SCRIPTS: &str = "\
    SELECT CASE WHEN indisprimary THEN format('ALTER TABLE %s DROP CONSTRAINT %I', indrelid::regclass, relname) \
            ELSE format('DROP INDEX %s', indexrelid::regclass) END, \
        format('SET LOCAL default_tablespace = %L; %s;', coalesce(spcname, ''), pg_get_indexdef(indexrelid)) || \
        CASE WHEN indisprimary THEN format('ALTER TABLE %s ADD PRIMARY KEY USING INDEX %I', indrelid::regclass, relname) \
            ELSE '' END \
    FROM pg_index JOIN pg_class ON pg_class.oid = indexrelid LEFT JOIN pg_tablespace ON pg_tablespace.oid = reltablespace \
    WHERE indrelid = ANY (string_to_array($1, ', ')::regclass[]) \
        AND indimmediate AND NOT indisreplident AND NOT indisclustered AND obj_description(indexrelid, 'pg_class') IS NULL \
        AND NOT EXISTS (SELECT FROM pg_constraint WHERE conindid = indexrelid AND contype <> 'p') \
    ORDER BY indrelid, indexrelid";

define_row! {
    /// The columns of [`SELECT_INDEX_SCRIPTS`].
    struct IndexScriptsRow<'r> {
        drop_script: &'r str,
        create_script: String,
    }
}

/// Drops the indexes of the comma-separated `tables`, including any that an operator added, and returns a script to
/// re-create each.
pub(super) async fn drop_indexes(connection: &mut Connection, tables: &str) -> Result<Vec<String>> {
    let mut create_scripts = Vec::new();
    for row in connection.fetch_all(Sql::new(SELECT_INDEX_SCRIPTS).bind(tables)).await? {
        let IndexScriptsRow { drop_script, create_script } = row.decode()?;
        connection.execute_raw(drop_script).await?;
        create_scripts.push(create_script);
    }
    Ok(create_scripts)
}
