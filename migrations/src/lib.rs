//! The schema migrations for PostgreSQL and SQLite. ARCHITECTURE.md describes the tables.

use sqlx::SqlSafeStr;
use sqlx::migrate::{Migration, MigrationType, Migrator};

/// The schema version that this build reads and writes.
pub const SCHEMA_VERSION: i64 = 2;

/// Returns PostgreSQL's migrations. Each version is one migration, concatenated from its files. Every
/// database stores each migration's checksum, so a released file must not change.
pub fn create_postgres_migrator() -> Migrator {
    let version_1 = concat!(
        include_str!("../postgres/1_content.sql"),
        include_str!("../postgres/1_reading.sql"),
        include_str!("../postgres/1_progress.sql"),
        include_str!("../postgres/1_guards.sql"),
    );
    let version_2 = concat!(
        include_str!("../postgres/2_old_servers.sql"),
        include_str!("../postgres/2_copy_progress.sql"),
        include_str!("../postgres/2_segments.sql"),
        include_str!("../postgres/2_erasure.sql"),
        include_str!("../postgres/2_holds.sql"),
        include_str!("../postgres/2_proofs.sql"),
        include_str!("../postgres/2_values.sql"),
        include_str!("../postgres/2_tree_check.sql"),
    );
    build_migrator([version_1, version_2])
}

/// Returns SQLite's migrations.
pub fn create_sqlite_migrator() -> Migrator {
    let version_2 = concat!(
        include_str!("../sqlite/2_old_servers.sql"),
        include_str!("../sqlite/2_segments.sql"),
        include_str!("../sqlite/2_erasure.sql"),
        include_str!("../sqlite/2_holds.sql"),
        include_str!("../sqlite/2_proofs.sql"),
        include_str!("../sqlite/2_values.sql"),
        include_str!("../sqlite/2_tree_check.sql"),
    );
    build_migrator([include_str!("../sqlite/1_schema.sql"), version_2])
}

/// Creates one migration from each of `scripts`, numbered from version 1.
fn build_migrator(scripts: [&'static str; SCHEMA_VERSION as usize]) -> Migrator {
    let migrations = scripts.into_iter().zip(1..).map(|(script, version)| {
        // The last argument is `no_tx`: each migration runs in a transaction.
        Migration::new(version, "schema".into(), MigrationType::Simple, script.into_sql_str(), false)
    });
    Migrator::with_migrations(migrations.collect())
}
