//! G13: a session caches its copy's progress, and the cache never hides a commit or the end of an epoch.

mod full {
    use annal_store::read::{CopyState, check_serving};
    use annal_store::{Connection, ConnectionProfile, StoreError, TransactionMode};

    use crate::harness::*;

    /// SQL that creates the state of a serving stack with one entry partition and one erasure partition.
    const CREATE_SERVING_STACK: &str = "SELECT ensure_epoch(); UPDATE epoch SET erasures_applied = true; \
        INSERT INTO topics VALUES (1, 'log', 'entries', true, '', ''), (2, 'log.redactions', 'erasures', true, '', ''); \
        INSERT INTO progress (log_topic, log_partition) VALUES (1, 0), (2, 0); \
        INSERT INTO partitions (log_topic, log_partition) VALUES (1, 0), (2, 0)";

    async fn open_connection(database: &Database, profile: ConnectionProfile) -> Connection {
        let database = annal_store::Database::from_postgres_url(&database.url).unwrap();
        database.connect_and_check_schema(profile, "test").await.unwrap()
    }

    async fn wait_for_replay(primary_database: &Database, standby_database: &Database) {
        let lsn = primary_database.run_sql("SELECT pg_current_wal_flush_lsn()").await;
        standby_database
            .wait_for_row_count(&format!("pg_last_wal_replay_lsn() lsn WHERE lsn >= '{lsn}'"), 1)
            .await;
    }

    /// Asserts that the watermark of each reader has `expected_counts`: the sum of `next_offset + 1` over all
    /// partitions, and the same sum over the erasure partitions.
    /// Each reader reads twice, so that the second read can use the cache.
    async fn assert_watermark_counts(readers: &mut [Connection], expected_counts: (i64, i64)) {
        for reader in readers {
            for _ in 0..2 {
                let progress = CopyState::read_from_database(reader).await.unwrap().progress;
                let actual_counts = (progress.watermark.record_count, progress.watermark.erasure_count);
                assert_eq!(actual_counts, expected_counts, "{progress:?}");
                check_serving(reader, None).await.unwrap();
            }
        }
    }

    #[tokio::test]
    #[ignore = "needs PostgreSQL; run scripts/test --full"]
    async fn g13_cached_progress_follows_every_commit_restore_and_promotion() {
        let postgres_server = Service::start_postgres().await;
        let primary_database = Database::create_on_server(&postgres_server.address).await;
        annal_store::Database::from_postgres_url(&primary_database.url)
            .unwrap()
            .migrate_schema()
            .await
            .unwrap();
        let standby_server = postgres_server.start_standby().await;
        let standby_database = primary_database.clone_for_server(&standby_server.address);
        primary_database.run_sql(CREATE_SERVING_STACK).await;
        wait_for_replay(&primary_database, &standby_database).await;
        let mut readers = [
            open_connection(&primary_database, ConnectionProfile::Read).await,
            open_connection(&standby_database, ConnectionProfile::Read).await,
        ];
        assert_watermark_counts(&mut readers, (2, 1)).await;

        // The erasure commits between an older transaction that stays open and a newer one that has committed,
        // so it changes neither `xmin` nor `xmax` of the readers' snapshots.
        let mut oldest_writer = open_connection(&primary_database, ConnectionProfile::Admin).await;
        let oldest_transaction = oldest_writer
            .begin_transaction_with_statements(TransactionMode::Write, &["SELECT pg_current_xact_id()"])
            .await
            .unwrap();
        let mut erasure_writer = open_connection(&primary_database, ConnectionProfile::Admin).await;
        let erasure_statements = ["UPDATE progress SET next_offset = 3 WHERE log_topic = 2"];
        let erasure_transaction = erasure_writer
            .begin_transaction_with_statements(TransactionMode::Write, &erasure_statements)
            .await
            .unwrap();
        primary_database.run_sql("UPDATE progress SET next_offset = 10 WHERE log_topic = 1").await;
        wait_for_replay(&primary_database, &standby_database).await;
        assert_watermark_counts(&mut readers, (12, 1)).await;
        erasure_transaction.commit_with_statements(&["SET LOCAL synchronous_commit = on"]).await.unwrap();
        wait_for_replay(&primary_database, &standby_database).await;
        assert_watermark_counts(&mut readers, (15, 4)).await;
        oldest_transaction.commit_with_statements(&["SET LOCAL synchronous_commit = on"]).await.unwrap();
        wait_for_replay(&primary_database, &standby_database).await;
        assert_watermark_counts(&mut readers, (15, 4)).await;

        let [primary_reader, standby_reader] = &mut readers;
        standby_database.run_sql("SELECT pg_promote()").await;
        assert!(matches!(check_serving(standby_reader, None).await, Err(StoreError::NotServing)));

        // A restore truncates the tables, which also empties them for an earlier snapshot.
        let mut earlier_snapshot = primary_reader
            .begin_transaction_with_statements(TransactionMode::ReadOnlySnapshot, &["SELECT 1"])
            .await
            .unwrap();
        primary_database.run_sql("TRUNCATE epoch").await;
        assert!(matches!(check_serving(&mut earlier_snapshot, None).await, Err(StoreError::NotServing)));
    }
}
