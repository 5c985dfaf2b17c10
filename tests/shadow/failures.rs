//! A failed snapshot or restore changes no file and no database.

use std::path::Path;

use rustix::process::Signal;
use tempfile::TempDir;

use super::{build_restore_command, build_snapshot_command, dump_database, publish_large_entries};
use crate::harness::*;

const ZSTD_MAGIC: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];

fn count_files(directory: &TempDir) -> usize {
    directory.path().read_dir().unwrap().count()
}

/// Returns a zstd frame that contains `frame_content` uncompressed.
fn encode_frame(frame_content: &str) -> Vec<u8> {
    // The frame header is a single-segment descriptor (0x20) and the content size. The 3-byte block header
    // has the size from bit 3, the raw block type (0), and the last-block flag in bit 0.
    [
        &ZSTD_MAGIC[..],
        &[0x20, frame_content.len() as u8, (frame_content.len() as u8) << 3 | 1, 0, 0],
        frame_content.as_bytes(),
    ]
    .concat()
}

/// Splits `snapshot_bytes` into zstd frames at each occurrence of `ZSTD_MAGIC`.
fn split_frames(snapshot_bytes: &[u8]) -> Vec<&[u8]> {
    let frame_offsets =
        (0..snapshot_bytes.len()).filter(|offset| snapshot_bytes[*offset..].starts_with(&ZSTD_MAGIC));
    let boundaries: Vec<_> = frame_offsets.chain([snapshot_bytes.len()]).collect();
    boundaries.windows(2).map(|range| &snapshot_bytes[range[0]..range[1]]).collect()
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn truncated_or_corrupt_snapshot_is_rejected_and_restores_nothing() {
    let log = TestLog::new(1).await;
    let directory = TempDir::new().unwrap();
    let (source_stack, target_database) = tokio::join!(Stack::new(&log), Database::new());
    publish_large_entries(&log).await;
    source_stack.start_creator_and_catch_up(&log).await.stop().await;
    let snapshot_path = directory.path().join("snapshot");
    let create_snapshot = async || {
        build_snapshot_command(&source_stack.database, &snapshot_path).run().await.assert_success();
        std::fs::read(&snapshot_path).unwrap()
    };
    let other_snapshot = create_snapshot().await;
    let snapshot_bytes = create_snapshot().await;
    let [header, first_block, second_block, last_block] = split_frames(&snapshot_bytes)[..] else {
        panic!(
            "the snapshot has {} frames, expected a header and three blocks",
            split_frames(&snapshot_bytes).len()
        )
    };
    let flip_byte = |offset: usize| {
        [&snapshot_bytes[..offset], &[!snapshot_bytes[offset]], &snapshot_bytes[offset + 1..]].concat()
    };

    // Sequence values are excluded: they are not transactional, and contain no entry data.
    let dump_target = async || dump_database(&target_database, &["--exclude-table-data=*_seq"]).await;
    let initial_dump = dump_target().await;
    for (invalid_snapshot, expected_error) in [
        (Vec::new(), "is not a snapshot"),
        (build_sample_entry(1).to_string().into_bytes(), "is not a snapshot"),
        (encode_frame("Annal snapshot, format 999\n"), "upgrade Annal"),
        (header.to_vec(), "is truncated"),
        ([header, first_block, second_block].concat(), "is truncated"),
        (snapshot_bytes[..snapshot_bytes.len() / 2].to_vec(), "is truncated"),
        (snapshot_bytes[..snapshot_bytes.len() - 1].to_vec(), "is truncated"),
        (flip_byte(header.len() + first_block.len() / 2), "is corrupt"),
        (flip_byte(snapshot_bytes.len() - 1), "is corrupt"),
        ([header, first_block, last_block].concat(), "is corrupt"),
        ([header, first_block, first_block, second_block, last_block].concat(), "is corrupt"),
        ([header, split_frames(&other_snapshot)[1], second_block, last_block].concat(), "is corrupt"),
        ([&snapshot_bytes[..], b"\n"].concat(), "is corrupt"),
    ] {
        build_restore_command(&target_database, Path::new("-"))
            .stdin(invalid_snapshot)
            .run()
            .await
            .assert_output(1, &["nothing was restored", expected_error]);
    }
    assert_eq!(dump_target().await, initial_dump);

    build_restore_command(&target_database.create_role("creator").await, &snapshot_path)
        .run()
        .await
        .assert_output(1, &["does not own the tables"]);
    build_restore_command(&Database::without_schema().await, &snapshot_path)
        .run()
        .await
        .assert_output(1, &["run `annal setup`"]);
    build_restore_command(&target_database, &snapshot_path)
        .run()
        .await
        .assert_output(0, &["Restored 20 entries"]);
    build_restore_command(&target_database, &snapshot_path)
        .run()
        .await
        .assert_output(1, &["already contains entries"]);
    assert_eq!(target_database.count_entries().await, 20);
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn failed_snapshot_leaves_no_partial_file_and_overwrites_none() {
    let database = Database::new().await;
    let directory = TempDir::new().unwrap();
    let [existing_path, new_path, unrelated_path] =
        ["existing", "new", "notes"].map(|name| directory.path().join(name));
    build_snapshot_command(&database, &existing_path).run().await.assert_success();
    let snapshot_bytes = std::fs::read(&existing_path).unwrap();

    let mut blocking_session = database.open_session().await;
    blocking_session.run_sql("BEGIN; LOCK TABLE segments").await;
    let blocked_sessions = "pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'";
    let disconnected_command = build_snapshot_command(&database, &existing_path).start();
    database.wait_for_row_count(blocked_sessions, 1).await;
    database.run_sql(&format!("SELECT pg_terminate_backend(pid) FROM {blocked_sessions}")).await;
    assert_eq!(disconnected_command.wait_for_exit().await.0, Some(1));
    for signal in [Signal::INT, Signal::TERM] {
        let interrupted_command = build_snapshot_command(&database, &new_path).start();
        wait_until("the partial file", async || (count_files(&directory) == 2).then_some(())).await;
        interrupted_command.send_signal(signal);
        assert_eq!((interrupted_command.wait_for_exit().await.0, count_files(&directory)), (Some(1), 1));
    }
    blocking_session.run_sql("COMMIT").await;

    std::fs::write(&unrelated_path, "Unrelated").unwrap();
    build_snapshot_command(&database, &unrelated_path).run().await.assert_output(1, &["is not a snapshot"]);
    build_snapshot_command(&database, Path::new("/dev/full"))
        .run()
        .await
        .assert_output(1, &["cannot write the snapshot"]);
    database.run_sql("ALTER TABLE segment_pages DROP CONSTRAINT segment_pages_pkey").await;
    build_snapshot_command(&database, &existing_path)
        .run()
        .await
        .assert_output(1, &["in the middle of a restore"]);

    assert_eq!(
        [existing_path, unrelated_path].map(|path| std::fs::read(path).unwrap()),
        [snapshot_bytes, b"Unrelated".to_vec()]
    );
    assert_eq!(count_files(&directory), 2);
}
