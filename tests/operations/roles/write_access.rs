//! `annal setup` rejects a role that has write access beyond the privileges that setup grants.

use url::Url;

use crate::harness::*;

/// Each case is the SQL that grants write access, the SQL that reverts it, and the expected error. `ROLE_`
/// is the role under test, and is a member of `GROUP_`.
const WRITE_ACCESS_CASES: [(&str, &str, &str); 16] = [
    ("GRANT pg_write_all_data TO ROLE_", "REVOKE pg_write_all_data FROM ROLE_", "pg_write_all_data"),
    (
        "GRANT pg_write_server_files TO GROUP_",
        "REVOKE pg_write_server_files FROM GROUP_",
        "pg_write_server_files",
    ),
    (
        "GRANT pg_execute_server_program TO ROLE_",
        "REVOKE pg_execute_server_program FROM ROLE_",
        "server_program",
    ),
    ("ALTER ROLE GROUP_ SUPERUSER", "ALTER ROLE GROUP_ NOSUPERUSER", "is a superuser"),
    (
        "GRANT DELETE ON segment_pages TO GROUP_",
        "REVOKE ALL ON segment_pages FROM GROUP_",
        "GROUP_`, which has DELETE on segment_pages",
    ),
    (
        "GRANT UPDATE (bytes) ON segment_pages TO GROUP_",
        "REVOKE ALL ON segment_pages FROM GROUP_",
        "UPDATE on segment_pages",
    ),
    (
        "GRANT TRUNCATE ON segments TO PUBLIC",
        "REVOKE ALL ON segments FROM PUBLIC",
        "PUBLIC, which includes every role, has",
    ),
    (
        "GRANT UPDATE ON accounts_key_seq TO ROLE_",
        "REVOKE ALL ON accounts_key_seq FROM ROLE_",
        "UPDATE on sequence",
    ),
    ("GRANT TRIGGER ON segments TO PUBLIC", "REVOKE ALL ON segments FROM PUBLIC", "TRIGGER on segments"),
    ("ALTER TABLE floors OWNER TO ROLE_", "ALTER TABLE floors OWNER TO CURRENT_USER", "owns relation floors"),
    (
        "ALTER DATABASE DATABASE_ OWNER TO ROLE_",
        "ALTER DATABASE DATABASE_ OWNER TO CURRENT_USER",
        "owns database",
    ),
    (
        "ALTER FUNCTION now_millis OWNER TO GROUP_",
        "ALTER FUNCTION now_millis OWNER TO CURRENT_USER",
        "owns function",
    ),
    (
        "GRANT CREATE ON SCHEMA public TO PUBLIC",
        "REVOKE CREATE ON SCHEMA public FROM PUBLIC",
        "CREATE on schema public",
    ),
    (
        "GRANT INSERT ON gaps TO GROUP_ WITH GRANT OPTION; SET ROLE GROUP_; GRANT INSERT ON gaps TO ROLE_",
        "REVOKE ALL ON gaps FROM GROUP_ CASCADE",
        "INSERT on gaps",
    ),
    (
        "CREATE VIEW copy AS TABLE segment_pages; GRANT DELETE ON copy TO ROLE_",
        "DROP VIEW copy",
        "DELETE on copy",
    ),
    (
        "CREATE FUNCTION delete_pages() RETURNS void SECURITY DEFINER LANGUAGE sql AS 'DELETE FROM segment_pages'",
        "DROP FUNCTION delete_pages",
        "SECURITY DEFINER function delete_pages()",
    ),
];

#[tokio::test]
#[ignore = "needs PostgreSQL; run scripts/test"]
async fn setup_rejects_a_role_with_any_other_write_access() {
    let database = Database::new().await;
    let database_name = Url::parse(&database.url).unwrap().path()[1..].to_owned();
    // The harness drops roles with these two names.
    let role_name = format!("{database_name}_querier");
    let group_name = format!("{database_name}_creator");
    let expand_placeholders = |template: &str| {
        template
            .replace("ROLE_", &role_name)
            .replace("GROUP_", &group_name)
            .replace("DATABASE_", &database_name)
    };
    let run_setup = async |role_flag: &str| {
        build_annal_command(&["setup", "--database-url", &database.url, role_flag, &role_name]).run().await
    };
    // Even with NOINHERIT, the role can acquire the group's privileges through SET ROLE.
    database
        .run_sql(&expand_placeholders("CREATE ROLE GROUP_; CREATE ROLE ROLE_ NOINHERIT IN ROLE GROUP_"))
        .await;

    for (grant_sql, revoke_sql, expected_error) in WRITE_ACCESS_CASES {
        database.run_sql(&expand_placeholders(grant_sql)).await;
        run_setup("--querier-role").await.assert_output(1, &[&expand_placeholders(expected_error)]);
        database.run_sql(&expand_placeholders(revoke_sql)).await;
    }
    database.run_sql(&expand_placeholders("GRANT pg_write_all_data TO ROLE_")).await;
    run_setup("--creator-role").await.assert_output(1, &["pg_write_all_data"]);
    database.run_sql(&expand_placeholders("REVOKE pg_write_all_data FROM ROLE_")).await;
    let can_read_sql = expand_placeholders("SELECT has_table_privilege('ROLE_', 'segment_pages', 'SELECT')");
    assert_eq!(database.run_sql(&can_read_sql).await, "f", "a rejected role was granted privileges");

    // Setup revokes direct grants, and accepts read access from other sources.
    database
        .run_sql(&expand_placeholders(
            "GRANT UPDATE (bytes), DELETE ON segment_pages TO ROLE_; GRANT pg_read_all_data TO ROLE_",
        ))
        .await;
    run_setup("--querier-role").await.assert_success();
    assert_eq!(database.run_sql(&can_read_sql).await, "t");
    assert_eq!(
        database
            .run_sql(&expand_placeholders(
                "SELECT has_any_column_privilege('ROLE_', 'segment_pages', 'UPDATE')"
            ))
            .await,
        "f"
    );

    // Before PostgreSQL 16, a role with CREATEROLE can grant itself any role that is not a superuser.
    if database.run_sql("SELECT current_setting('server_version_num')::integer < 160000").await == "t" {
        database.run_sql(&expand_placeholders("ALTER ROLE ROLE_ CREATEROLE")).await;
        run_setup("--querier-role").await.assert_output(1, &["CREATEROLE"]);
    }
}
