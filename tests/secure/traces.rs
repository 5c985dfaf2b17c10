//! OpenTelemetry traces, as a collector receives them.

use std::io::Read;
use std::sync::Arc;

use axum::Router;
use axum::body::Bytes;
use axum::http::{HeaderMap, Method, StatusCode};
use axum::response::IntoResponse;
use axum::routing::post;
use flate2::read::GzDecoder;
use hyper::server::conn::http2;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::service::TowerToHyperService;
use parking_lot::Mutex;
use serde_json::json;
use tempfile::TempDir;
use tokio::net::TcpListener;

use crate::harness::*;

/// Protobuf encodes IDs and strings verbatim, so tests can search for these IDs:
/// they are the bytes of `callers-trace-id` and `its-span`.
const TRACEPARENT: &str = "00-63616c6c6572732d74726163652d6964-6974732d7370616e-01";

const GRPC_PATH: &str = "/opentelemetry.proto.collector.trace.v1.TraceService/Export";
/// A gRPC message starts with a compression flag and a 32-bit length.
const GRPC_PREFIX_BYTES: usize = 5;

fn is_grpc(headers: &HeaderMap) -> bool {
    headers["content-type"] == "application/grpc"
}

/// Returns the `body` of an export request without its gRPC prefix and gzip compression.
fn decode_payload(headers: &HeaderMap, body: &[u8]) -> Vec<u8> {
    let (payload, encoding) = if is_grpc(headers) {
        (&body[GRPC_PREFIX_BYTES..], headers.get("grpc-encoding"))
    } else {
        (body, headers.get("content-encoding"))
    };
    if encoding.is_none() {
        return payload.to_vec();
    }
    let mut decompressed_payload = Vec::new();
    GzDecoder::new(payload).read_to_end(&mut decompressed_payload).unwrap();
    decompressed_payload
}

async fn serve_http2(listener: TcpListener, routes: Router) {
    while let Ok((stream, _)) = listener.accept().await {
        let service = TowerToHyperService::new(routes.clone());
        tokio::spawn(
            http2::Builder::new(TokioExecutor::new()).serve_connection(TokioIo::new(stream), service),
        );
    }
}

/// A mock OTLP collector, which records the headers and payload of each export request as text.
struct Collector {
    url: String,
    grpc_url: String,
    received_text: Arc<Mutex<String>>,
}

impl Collector {
    async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let received_text = Arc::<Mutex<String>>::default();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let received_buffer = received_text.clone();
        let record_request = async move |headers: HeaderMap, body: Bytes| {
            let payload = decode_payload(&headers, &body);
            *received_buffer.lock() += &format!("{headers:?}{}", String::from_utf8_lossy(&payload));
            if is_grpc(&headers) {
                // An empty message, which is a successful `ExportTraceServiceResponse`.
                let headers = [("content-type", "application/grpc"), ("grpc-status", "0")];
                (headers, [0; GRPC_PREFIX_BYTES]).into_response()
            } else {
                StatusCode::OK.into_response()
            }
        };
        let routes = Router::new()
            .route("/v1/traces", post(record_request.clone()))
            .route(GRPC_PATH, post(record_request));
        tokio::spawn(axum::serve(listener, routes.clone()).into_future());
        let grpc_listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let grpc_url = format!("http://{}", grpc_listener.local_addr().unwrap());
        tokio::spawn(serve_http2(grpc_listener, routes));
        Self { url, grpc_url, received_text }
    }

    /// Starts `annal dev` with `variables`, sends some requests, and stops the server. Returns the
    /// server's token and all exported data.
    async fn collect_spans(&self, variables: &[(&str, &str)]) -> (String, String) {
        let TracedServer { server, api_client, token, _directory } = start_dev_server(variables).await;
        let entry =
            build_sample_entry_with(1, json!({"account": "secret-account", "summary": "secret-summary"}));
        api_client.post("/v1/entries", entry.to_string()).await.assert_status(202);
        let read_request =
            api_client.build_request(Method::GET, "/v1/accounts/secret-account/entries?type=secret-type");
        ApiResponse::from_request(
            read_request.header("traceparent", TRACEPARENT).header("user-agent", "secret-agent"),
        )
        .await
        .assert_status(200);
        let unknown_route_request =
            api_client.build_request(Method::from_bytes(b"secret-method").unwrap(), "/secret-path");
        ApiResponse::from_request(unknown_route_request.header("traceparent", "secret-invalid"))
            .await
            .assert_status(404);
        api_client.get("/healthz").await.assert_status(200);
        server.stop().await;
        (token, std::mem::take(&mut self.received_text.lock()))
    }
}

fn build_dev_command(directory: &TempDir, variables: &[(&str, &str)]) -> Program {
    let dev_command = build_annal_command(&["dev"])
        .current_dir(directory)
        .env("ANNAL_SHUTDOWN_DELAY", "0s")
        .env("ANNAL_LISTEN", "127.0.0.1:0");
    variables.iter().fold(dev_command, |dev_command, (name, value)| dev_command.env(name, value))
}

/// A running `annal dev`, and a client that uses the server's token.
struct TracedServer {
    server: Server,
    api_client: ApiClient,
    token: String,
    _directory: TempDir,
}

async fn start_dev_server(variables: &[(&str, &str)]) -> TracedServer {
    let directory = TempDir::new().unwrap();
    // Debug logging is enabled so that tests can assert that no log event is exported in a span.
    let server = build_dev_command(&directory, variables).env("ANNAL_LOG", "debug").start();
    wait_until("the startup banner", async || server.read_stdout().contains("/timelines/").then_some(()))
        .await;
    let read_data_file = |name| std::fs::read_to_string(directory.path().join(".annal").join(name)).unwrap();
    let token = read_data_file("token");
    let api_client = ApiClient::new(&read_data_file("url")).with_token(&token);
    TracedServer { server, api_client, token, _directory: directory }
}

#[tokio::test]
async fn span_continues_the_callers_trace_and_contains_no_private_data() {
    let collector = Collector::start().await;
    let variables =
        [("OTEL_EXPORTER_OTLP_ENDPOINT", &*collector.url), ("OTEL_EXPORTER_OTLP_HEADERS", "team=audit")];
    let (token, exported_text) = collector.collect_spans(&variables).await;
    for expected_text in [
        "application/x-protobuf",
        r#""team": "audit""#,
        "annal-dev",
        "POST /v1/entries",
        "GET /v1/accounts/{account}/entries",
        "http.response.status_code",
        "query",
        "callers-trace-id",
        "its-span",
    ] {
        assert!(exported_text.contains(expected_text), "no {expected_text} in {exported_text:?}");
    }
    for private_text in ["secret", token.trim(), "SELECT", "/healthz"] {
        assert!(!exported_text.contains(private_text), "unexpected {private_text} in {exported_text:?}");
    }
}

#[tokio::test]
async fn standard_variables_set_the_service_name_and_sampler() {
    let collector = Collector::start().await;
    let (_, exported_text) = collector
        .collect_spans(&[
            ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", &format!("{}/v1/traces", collector.url)),
            ("OTEL_SERVICE_NAME", "audit-east"),
            ("OTEL_TRACES_SAMPLER", "parentbased_always_off"),
        ])
        .await;
    assert!(
        exported_text.contains("audit-east") && exported_text.contains("callers-trace-id"),
        "{exported_text:?}"
    );
    assert!(!exported_text.contains("POST /v1/entries"), "{exported_text:?}");
}

#[tokio::test]
async fn every_standard_protocol_exports_spans_with_and_without_gzip() {
    let collector = Collector::start().await;
    for (protocol, content_type) in [
        ("grpc", "application/grpc"),
        ("http/protobuf", "application/x-protobuf"),
        ("http/json", "application/json"),
    ] {
        let endpoint = if protocol == "grpc" { &collector.grpc_url } else { &collector.url };
        for compression in ["none", "gzip"] {
            let (_, exported_text) = collector
                .collect_spans(&[
                    ("OTEL_EXPORTER_OTLP_ENDPOINT", endpoint),
                    ("OTEL_EXPORTER_OTLP_PROTOCOL", protocol),
                    ("OTEL_EXPORTER_OTLP_COMPRESSION", compression),
                ])
                .await;
            assert!(exported_text.contains(content_type), "{protocol}: {exported_text:?}");
            assert!(exported_text.contains("POST /v1/entries"), "{protocol}: {exported_text:?}");
            assert_eq!(
                exported_text.contains(r#"encoding": "gzip""#),
                compression == "gzip",
                "{protocol}: {exported_text:?}"
            );
        }
    }
}

#[tokio::test]
async fn no_span_is_exported_when_tracing_is_disabled() {
    let collector = Collector::start().await;
    for disabling_variable in [("OTEL_SDK_DISABLED", "TRUE"), ("OTEL_TRACES_EXPORTER", "none")] {
        assert_eq!(
            collector
                .collect_spans(&[("OTEL_EXPORTER_OTLP_ENDPOINT", &collector.url), disabling_variable])
                .await
                .1,
            ""
        );
    }
}

#[tokio::test]
async fn collector_error_is_logged_and_fails_no_request() {
    let invalid_endpoint = Collector::start().await.url + "/unknown";
    let TracedServer { server, api_client, _directory, .. } = start_dev_server(&[
        ("OTEL_EXPORTER_OTLP_ENDPOINT", &invalid_endpoint),
        ("OTEL_BSP_SCHEDULE_DELAY", "50"),
    ])
    .await;
    api_client.get(ENTRIES_PATH).await.assert_status(200);
    server.wait_for_log_line(&["cannot export spans to the collector"]).await;
    api_client.get(ENTRIES_PATH).await.assert_status(200);
}

#[tokio::test]
async fn unsupported_tracing_setting_stops_the_server() {
    let collector = Collector::start().await;
    let directory = TempDir::new().unwrap();
    for (name, value) in [
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "thrift"),
        ("OTEL_TRACES_EXPORTER", "zipkin"),
        ("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url.trim_start_matches("http://")),
    ] {
        build_dev_command(&directory, &[("OTEL_EXPORTER_OTLP_ENDPOINT", &collector.url), (name, value)])
            .run()
            .await
            .assert_output(1, &[name]);
    }
}
