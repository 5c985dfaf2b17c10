//! The example incident page, which must still render when Annal is unavailable.

#[path = "../../crates/client/examples/incident_page.rs"]
#[expect(dead_code, reason = "its `main` only reads the arguments")]
mod incident_page;

use super::mock_servers::bind_refusing_port;
use super::{create_client, read_admin_token};
use crate::dev::DevServer;
use crate::harness::build_sample_entry;

#[tokio::test]
async fn example_page_renders_a_timeline_an_empty_timeline_and_an_outage() {
    let dev_server = DevServer::start().await;
    dev_server.publish_entries([build_sample_entry(1)]).await;
    let (_first_socket, first_url) = bind_refusing_port();
    let (_second_socket, second_url) = bind_refusing_port();
    let render_page = async |urls: &[&str], incident| {
        incident_page::render_page(&create_client(urls, &read_admin_token(&dev_server)), "acme", incident)
            .await
            .unwrap()
    };

    assert_eq!(
        render_page(&[&first_url, &dev_server.api_client.url], "P1").await,
        "Incident P1\n  2024-01-01T00:00:01.000Z  \"Note 1\"\n"
    );
    assert_eq!(
        render_page(&[&first_url, &dev_server.api_client.url], "P2").await,
        "Incident P2\n  Nothing has happened yet.\n"
    );
    assert_eq!(
        render_page(&[&first_url, &second_url], "P1").await,
        "Incident P1\n  The timeline cannot be shown just now.\n"
    );
}
