//! On a full disk, the status names the cause, and a floor still commits and frees space.

use annal_shared::wire::{HaltCause, State, Status};
use serde_json::json;

use super::build_large_entries;
use crate::dev::REDACTIONS_PATH;
use crate::harness::*;

fn is_halted_by_full_disk(status: &Status) -> bool {
    let mut halts = status.partitions.iter().filter_map(|partition| partition.halted.as_ref());
    status.state == State::Halted && halts.all(|halt| halt.cause == HaltCause::DiskFull)
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn postgres_reports_a_full_disk_and_resumes_after_a_floor() {
    let log = TestLog::new(1).await;
    let stack = Stack::new(&log).await;
    log.publish_entries(&build_large_entries(0..100)).await;
    let creator_role = stack.database.create_role("creator").await;
    let _creator = log.build_program("annal-creator").env("ANNAL_DATABASE_URL", &creator_role.url).start();
    stack.wait_until_caught_up(&log).await;
    stack.database.wait_for_row_count("(SELECT FROM disk_reserve LIMIT 1) reserve", 1).await;
    // Every insertion fails as on a full disk, until the reserve is released or half of the pages are deleted.
    let page_count = stack.database.count_rows("segment_pages").await;
    let mut simulate_full_disk = format!(
        "CREATE FUNCTION check_disk() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN \
            IF EXISTS (SELECT FROM disk_reserve) AND (SELECT count(*) FROM segment_pages) > {page_count} / 2 THEN \
                RAISE disk_full; \
            END IF; RETURN NULL; END $$;"
    );
    for table_name in ["segment_pages", "unused_segments", "erasures"] {
        simulate_full_disk +=
            &format!("CREATE TRIGGER disk BEFORE INSERT ON {table_name} EXECUTE FUNCTION check_disk();");
    }
    stack.database.run_sql(&simulate_full_disk).await;

    log.publish_entries(&[build_sample_entry(200)]).await;
    stack.wait_for_status("a halt with cause disk_full", is_halted_by_full_disk).await;
    assert_eq!(stack.list_entries().await.len(), 100);

    log.publish_floor("--all-accounts", 100).await;
    stack.wait_for_status("the state running", |status| status.state == State::Running).await;
    stack.wait_until_caught_up(&log).await;
    assert_eq!(stack.list_entries().await, [build_sample_entry(200)]);
    assert!(stack.database.count_rows("disk_reserve").await > 0, "the reserve was not restored");
}

mod full {
    use super::*;

    #[tokio::test]
    #[ignore = "needs a mount namespace; run scripts/test"]
    async fn dev_reports_a_full_disk_and_resumes_after_a_floor() {
        // The file system exists only in the server's mount namespace.
        let mount_point = tempfile::tempdir().unwrap();
        let script =
            r#"mount -t tmpfs -o size=12m tmpfs "$1" && exec "$0" dev --data "$1/data" --listen 127.0.0.1:0"#;
        let command = Program::new("unshare").args(["--map-root-user", "--mount", "sh", "-c", script]);
        let server = command.args([get_executable_path("annal")]).args([mount_point.path()]).start();
        wait_until("the startup banner", async || server.read_stdout().contains("/timelines/").then_some(()))
            .await;
        let read_data_file = |name| {
            let path = format!("/proc/{}/root{}/data/{name}", server.pid(), mount_point.path().display());
            std::fs::read_to_string(path).unwrap()
        };
        let api_client = ApiClient::new(&read_data_file("url")).with_token(&read_data_file("token"));
        let publish_entries = async |start_number| {
            let entries = json!(build_large_entries(start_number..start_number + 100));
            api_client.post("/v1/entries", entries.to_string()).await.status
        };
        let get_status = async || -> Status {
            serde_json::from_value(api_client.get("/v1/status").await.assert_status(200).json()).unwrap()
        };

        let mut entry_count = 0;
        while publish_entries(entry_count).await == 202 {
            entry_count += 100;
            assert!(entry_count < 50_000, "12 MiB cannot store {entry_count} entries");
        }
        let status = get_status().await;
        assert!(is_halted_by_full_disk(&status), "{status:?}");

        let floor =
            json!({"before": get_entry_time(entry_count), "grace": "0s", "reason": "The disk is full"});
        api_client.post(REDACTIONS_PATH, floor.to_string()).await.assert_status(202);
        assert_eq!(publish_entries(entry_count).await, 202);
        assert_eq!(get_status().await.state, State::Running);
    }
}
