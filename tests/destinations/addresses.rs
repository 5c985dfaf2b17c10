//! The address rules as a pure function, and the guarded client against loopback servers.

use annal_destinations::{AddressPolicy, GuardedClient, Message, Outcome, Sender, validate_destination};
use annal_shared::destination_settings::DestinationKind::Webhook;
use annal_shared::destination_settings::DestinationSettings;

use super::mock_receiver::MockReceiver;
use super::{LOOPBACK_NETWORK, build_secrets, create_default_sender};

fn is_url_valid(url: &str, allowed_networks: &str) -> bool {
    let settings = DestinationSettings::new(Webhook, url);
    validate_destination(&settings, &build_secrets(Webhook), &allowed_networks.parse().unwrap()).is_ok()
}

#[test]
fn default_policy_allows_only_global_unicast_addresses_over_tls() {
    let policy = AddressPolicy::default();
    let forbidden_addresses = "0.0.0.0 10.0.0.1 100.64.0.1 127.0.0.1 168.63.129.16 169.254.0.1 172.31.255.255 \
        192.0.0.1 192.0.2.1 192.168.0.1 198.19.0.1 224.0.0.1 240.0.0.1 255.255.255.255 :: ::1 ::10.0.0.1 \
        ::ffff:10.0.0.1 ::ffff:0:10.0.0.1 64:ff9b::10.0.0.1 64:ff9b:1::1 2002:a00:1:: 2001::1 2001:db8::1 \
        2600::5efe:10.0.0.1 3fff::1 fc00::1 fe80::1 fec0::1 ff02::1";
    for address_text in forbidden_addresses.split(' ') {
        assert!(!policy.allows_address(address_text.parse().unwrap(), true), "{address_text} is allowed");
    }
    for address_text in "11.0.0.1 100.128.0.1 172.32.0.1 2600::1 ::ffff:11.0.0.1 64:ff9b::11.0.0.1".split(' ')
    {
        let address = address_text.parse().unwrap();
        assert!(policy.allows_address(address, true), "{address_text} is forbidden");
        assert!(!policy.allows_address(address, false), "{address_text} is allowed without TLS");
    }
}

#[test]
fn default_policy_refuses_urls_with_private_hosts_credentials_or_other_schemes() {
    let invalid_urls = "http://example.com ftp://example.com s3://bucket https://user@example.com \
        https://:password@example.com https://127.1 https://2130706433 https://0x7f.0.0.1 https://[::1] \
        https://[::ffff:127.0.0.1] https://localhost https://app.LOCALHOST. https://10.0.0.1 example.com";
    for url in invalid_urls.split(' ') {
        assert!(!is_url_valid(url, ""), "{url} is valid");
    }
    assert!(is_url_valid("https://example.com:8443/audit?a=1", ""));
}

#[test]
fn allowed_networks_permit_plain_http_to_those_networks_only() {
    let allowed_networks = "10.1.0.0/16, fd00::1";
    for url in ["http://10.1.2.3", "https://10.1.2.3", "http://[fd00::1]", "https://11.0.0.1"] {
        assert!(is_url_valid(url, allowed_networks), "{url} is invalid");
    }
    for url in ["https://10.2.0.1", "http://11.0.0.1", "http://localhost"] {
        assert!(!is_url_valid(url, allowed_networks), "{url} is valid");
    }
    let error = "10.1.0.0/33".parse::<AddressPolicy>().unwrap_err();
    assert!(error.to_string().starts_with("`10.1.0.0/33` is not a network"), "{error}");
}

#[tokio::test]
async fn resolver_returns_only_the_allowed_addresses_of_a_host_name() {
    let receiver = MockReceiver::start().await;
    let settings = DestinationSettings::new(Webhook, receiver.url.replace("127.0.0.1", "localhost"));
    // With `::1`, the URL passes validation, and only the resolver excludes the receiver's IPv4 address.
    for (allowed_networks, expected_request_count) in [("::1", 0), (LOOPBACK_NETWORK, 1)] {
        let client = GuardedClient::new(allowed_networks.parse().unwrap());
        let sender = Sender::new(&client, "acme", "D1", &settings, &build_secrets(Webhook)).unwrap();
        let outcome = sender.send_message(Message::Test).await;
        assert_eq!(
            receiver.drain_requests().len(),
            expected_request_count,
            "{allowed_networks}: {outcome:?}"
        );
    }
}

#[tokio::test]
async fn redirects_are_not_followed() {
    let receiver = MockReceiver::start().await;
    let redirect_target = MockReceiver::start().await;
    receiver.queue_response(307, &[("location", &redirect_target.url)], "");
    let outcome = create_default_sender(Webhook, &receiver.url).send_message(Message::Test).await;
    assert!(
        matches!(&outcome, Outcome::Retry { message, .. } if message.contains("redirect")),
        "{outcome:?}"
    );
    assert_eq!(redirect_target.drain_requests().len(), 0);
}

#[tokio::test]
async fn response_body_is_read_only_up_to_a_limit() {
    use futures_util::{StreamExt, stream};
    let receiver = MockReceiver::start().await;
    // The body never ends, so a client that read all of it would time out.
    let chunks = stream::iter([std::io::Result::Ok(vec![b'x'; 100_000])]).chain(stream::pending());
    receiver.queue_response(200, &[], axum::body::Body::from_stream(chunks));
    assert_eq!(
        create_default_sender(Webhook, &receiver.url).send_message(Message::Test).await,
        Outcome::Delivered
    );
}

#[tokio::test]
async fn connection_errors_are_described_without_the_url() {
    let unlistened_socket = tokio::net::TcpSocket::new_v4().unwrap();
    unlistened_socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let closed_url = format!("http://{}/?key=private", unlistened_socket.local_addr().unwrap());
    let receiver = MockReceiver::start().await;
    let tls_url = receiver.url.replace("http:", "https:");
    for (url, expected_message) in [
        (closed_url, "the receiver refused the connection"),
        (tls_url, "the TLS handshake with the receiver failed"),
    ] {
        let outcome = create_default_sender(Webhook, &url).send_message(Message::Test).await;
        assert_eq!(outcome, Outcome::Retry { retry_after: None, message: expected_message.to_owned() });
    }
}
