//! Grants each server's PostgreSQL role the minimum privileges that it needs. The schema's guards further
//! restrict the creator's changes to `unserved` and `accounts`.

use annal_store::{Connection, ConnectionProfile, Database, Sql, TransactionMode, define_row};
use anyhow::{Context, Result, bail, ensure};

/// The server that a PostgreSQL role is for, which determines its privileges.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum DatabaseRole {
    Creator,
    Querier,
}

/// Every table and view of the schema. Both servers may read all of them.
const ALL_RELATIONS: &str = "accounts, disk_reserve, unserved, erasures, redactions, value_redactions, purges, floors, topics, progress, partitions, \
    gaps, leases, epoch, epoch_marker, current_epoch, _sqlx_migrations, segments, segment_parts, segment_offsets, \
    segment_pages, unused_segments, emptied_lineages, object_storage, trees, tree_tiles, tree_check, tree_mismatches";

/// The `GRANT` clauses that the creator's role needs in addition to `SELECT`.
const CREATOR_PRIVILEGES: &[&str] = &[
    // Compaction replaces whole segments, and never updates a page.
    "INSERT, DELETE ON segments, segment_parts, segment_offsets, segment_pages, unused_segments",
    "INSERT, DELETE ON emptied_lineages",
    "UPDATE (manifest_name, manifest_token, previous_manifest_token) ON object_storage",
    "UPDATE (change_count, object_name, is_in_object_store) ON segments",
    "UPDATE (patches, is_in_object_store, next_expiry_at) ON segment_parts",
    "INSERT ON accounts, unserved, erasures, redactions, value_redactions, purges, floors, topics",
    "UPDATE (floor_at, hidden_before, inherits_floors, sweeping, swept_at, newest_redacted) ON accounts",
    "UPDATE (is_pending, cursor_topic, cursor_partition, cursor_offset) ON redactions",
    "INSERT, TRUNCATE ON disk_reserve",
    "UPDATE (topic_id) ON topics",
    "UPDATE (reason, detail, body, blinding, aged_at) ON unserved",
    "INSERT, UPDATE (size, last_offset, max_created_at, state) ON trees",
    "INSERT, DELETE ON tree_tiles",
    "UPDATE ON tree_check",
    "INSERT, UPDATE, DELETE ON tree_mismatches",
    "DELETE ON unserved, leases, epoch_marker",
    "INSERT ON progress, partitions, leases, epoch_marker",
    "UPDATE ON progress, partitions, leases, epoch",
];

define_row! {
    /// A role's and the schema's quoted names, and whether the role has the table owner's privileges.
    struct RoleRow<'r> {
        quoted_role: &'r str,
        quoted_schema: &'r str,
        is_owner: bool,
    }
}

/// Sets the privileges of the PostgreSQL role `role` on Annal's tables to exactly those of `database_role`.
/// This function is idempotent.
///
/// Fails without changing anything if `role` has write access that a `REVOKE` by the tables' owner does not
/// remove.
pub async fn grant_privileges(database: &Database, database_role: DatabaseRole, role: &str) -> Result<()> {
    let mut connection = database.connect_and_check_schema(ConnectionProfile::Admin, "annal setup").await?;
    let sql = "SELECT quote_ident(rolname), quote_ident(current_schema()), pg_has_role(r.oid, c.relowner, 'MEMBER') \
        FROM pg_roles r, pg_class c WHERE rolname = $1 AND c.oid = 'segments'::regclass";
    let role_row = connection.fetch_optional(Sql::new(sql).bind(role)).await?;
    let role_row = role_row
        .with_context(|| format!("role `{role}` does not exist; create it with `createuser --pwprompt`"))?;
    let RoleRow { quoted_role, quoted_schema, is_owner } = role_row.decode()?;
    ensure!(
        !is_owner,
        "role `{role}` is a superuser or owns the tables, so no grant can limit it; use another role"
    );

    let privileges = if database_role == DatabaseRole::Creator { CREATOR_PRIVILEGES } else { &[] };
    let mut grants = vec![
        format!("GRANT USAGE ON SCHEMA {quoted_schema} TO {quoted_role}"),
        format!("GRANT SELECT ON {ALL_RELATIONS} TO {quoted_role}"),
    ];
    grants.extend(privileges.iter().map(|privilege| format!("GRANT {privilege} TO {quoted_role}")));
    let grants: Vec<&str> = grants.iter().map(String::as_str).collect();
    let revoke_all = format!("REVOKE ALL ON {ALL_RELATIONS} FROM {quoted_role}");
    let mut transaction =
        connection.begin_transaction_with_statements(TransactionMode::Write, &[&revoke_all]).await?;
    check_no_write_access(&mut transaction, database_role, role).await?;
    Ok(transaction.commit_with_statements(&grants).await?)
}

define_row! {
    /// A row of `write_access.sql`: a role that can modify the tables, and how.
    struct AccessPathRow<'r> {
        grantee: &'r str,
        description: &'r str,
    }
}

/// Fails, naming the broadest access path, if `role` can still modify Annal's tables after the `REVOKE`.
async fn check_no_write_access(
    connection: &mut Connection,
    database_role: DatabaseRole,
    role: &str,
) -> Result<()> {
    let sql = Sql::new(include_str!("grants/write_access.sql")).bind(role).bind(ALL_RELATIONS);
    let access_paths = connection.fetch_all(sql).await?;
    let Some(access_path) = access_paths.first() else { return Ok(()) };
    let AccessPathRow { grantee, description } = access_path.decode()?;
    let grantee = match grantee {
        "public" => "PUBLIC, which includes every role,".to_owned(),
        grantee if grantee == role => "it".to_owned(),
        grantee => format!("it is a member of `{grantee}`, which"),
    };
    bail!(
        "role `{role}` can modify Annal's tables beyond the privileges of a {database_role}: {grantee} {description}; \
         revoke that, or use another role"
    )
}
