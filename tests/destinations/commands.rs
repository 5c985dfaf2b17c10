//! `annal destination`, against `annal dev`.

use serde_json::Value;
use tempfile::TempDir;

use super::mock_receiver::MockReceiver;
use super::{LOOPBACK_NETWORK, SAMPLE_SECRET};
use crate::dev::DevServer;
use crate::harness::{build_sample_entries, build_sample_id, wait_until};

async fn start_dev_server() -> DevServer {
    DevServer::start_in(TempDir::new().unwrap(), &["--allowed-destination-networks", LOOPBACK_NETWORK]).await
}

/// Runs `annal destination` with `arguments`, and parses its only line of output.
async fn run_command(dev_server: &DevServer, arguments: &str) -> Value {
    let program = dev_server.build_annal_command(&format!("destination {arguments}"));
    let [output_line] = program.run().await.parse_json_lines().try_into().unwrap();
    output_line
}

/// Waits for a request that has entry `entry_number`, and returns its header `header_name`.
async fn wait_for_entry(receiver: &MockReceiver, entry_number: u32, header_name: &str) -> String {
    wait_until(&format!("the delivery of entry {entry_number}"), async || {
        let requests = receiver.drain_requests();
        let request =
            requests.iter().find(|request| request.body.contains(&build_sample_id(entry_number)))?;
        Some(request.get_header(header_name).to_owned())
    })
    .await
}

#[tokio::test]
async fn webhook_is_created_tested_paused_resumed_rotated_replayed_and_deleted() {
    let dev_server = start_dev_server().await;
    let receiver = MockReceiver::start().await;
    dev_server.publish_entries(build_sample_entries([1])).await;
    let create_arguments =
        format!("create --account acme --kind webhook --url {} --from-start -q type:note", receiver.url);
    let created_destination = run_command(&dev_server, &create_arguments).await;
    let id = created_destination["id"].as_str().unwrap();
    assert!(created_destination["secret"].as_str().unwrap().starts_with("whsec_"));
    wait_for_entry(&receiver, 1, "webhook-id").await;

    for arguments in ["list".to_owned(), format!("show {id}"), format!("show {id} --account acme")] {
        let destination = run_command(&dev_server, &arguments).await;
        assert_eq!(destination["id"], id, "{arguments}");
        assert!(!destination.to_string().contains("whsec_"), "{arguments} printed the secret");
    }
    assert_eq!(run_command(&dev_server, &format!("test {id}")).await["delivered"], true);

    assert_eq!(run_command(&dev_server, &format!("pause {id}")).await["state"], "paused");
    receiver.queue_response(401, &[], "");
    let test_output = dev_server.build_annal_command(&format!("destination test {id}")).run().await;
    test_output.assert_output(1, &["refused the credentials (HTTP 401)"]);
    dev_server.publish_entries(build_sample_entries([2])).await;
    assert_eq!(run_command(&dev_server, &format!("resume {id}")).await["state"], "active");
    wait_for_entry(&receiver, 2, "webhook-id").await;

    let new_secret = run_command(&dev_server, &format!("rotate {id}")).await["secret"].take();
    assert!(new_secret.is_string() && new_secret != created_destination["secret"]);
    run_command(&dev_server, &format!("replay {id} --since 2024-01-01")).await;
    assert_eq!(wait_for_entry(&receiver, 1, "webhook-signature").await.split(' ').count(), 2);

    dev_server.build_annal_command(&format!("destination delete {id}")).run().await.assert_success();
    let show_output = dev_server.build_annal_command(&format!("destination show {id}")).run().await;
    show_output.assert_output(1, &["no destination has the ID"]);
}

#[tokio::test]
async fn secrets_are_read_from_standard_input_a_file_or_the_environment() {
    let dev_server = start_dev_server().await;
    let receiver = MockReceiver::start().await;
    let create_command = format!("destination create --account acme --kind splunk --url {}", receiver.url);
    dev_server
        .build_annal_command(&create_command)
        .run()
        .await
        .assert_output(1, &["HEC token", "--secret-file"]);

    dev_server.write_file("headers.txt", "X-Tenant: acme\n");
    let program = dev_server
        .build_annal_command(&format!("{create_command} --secret-file - --headers-file headers.txt"));
    let destination = program.stdin(format!("{SAMPLE_SECRET}\n")).run().await.parse_json_lines().remove(0);
    assert!(!destination.to_string().contains(SAMPLE_SECRET), "{destination}");
    dev_server.publish_entries(build_sample_entries([1])).await;
    assert_eq!(wait_for_entry(&receiver, 1, "authorization").await, format!("Splunk {SAMPLE_SECRET}"));

    let id = destination["id"].as_str().unwrap();
    let program = dev_server.build_annal_command(&format!("destination rotate {id}"));
    program.env("ANNAL_DESTINATION_SECRET", "second").run().await.assert_success();
    run_command(&dev_server, &format!("test {id}")).await;
    let test_request =
        receiver.drain_requests().into_iter().find(|request| request.body.contains("annal.test")).unwrap();
    assert_eq!(test_request.get_header("authorization"), "Splunk second");
    assert_eq!(test_request.get_header("x-tenant"), "acme");
}
