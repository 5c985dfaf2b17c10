//! Exports OpenTelemetry traces if the standard `OTEL_*` variables enable them.
//!
//! Only spans with the target `otel` are exported, and never log events, so no data leaves the process other
//! than the fields of those spans.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use axum::extract::Request;
use axum::http::StatusCode;
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::TracerProvider;
use opentelemetry::{Context, Key};
use opentelemetry_otlp::tonic_types::transport::ClientTlsConfig;
use opentelemetry_otlp::{Protocol, WithExportConfig, WithTonicConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::{SdkTracerProvider, SpanData, SpanExporter};
use tokio::runtime::Runtime;
use tracing::Span;
use tracing::field::Empty;
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::{Layer, Registry};

/// The `tracing` target of the spans that are exported.
const SPAN_TARGET: &str = "otel";
/// An unreachable collector must not delay the process's exit for longer than this.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(3);
/// These routes are not traced, because probes would outnumber real requests.
const PROBE_ROUTES: [&str; 3] = ["/healthz", "/readyz", "/freshz"];
/// Any other method is arbitrary client input, and is recorded as `_OTHER`.
const KNOWN_METHODS: [&str; 7] = ["GET", "POST", "HEAD", "OPTIONS", "PUT", "PATCH", "DELETE"];

/// Exports spans in batches. Dropping it flushes the queued spans.
pub struct TraceExporter {
    provider: SdkTracerProvider,
    /// Drives the gRPC connection. The server's own runtime has stopped by the time of the last export.
    grpc_runtime: Option<Runtime>,
}

impl TraceExporter {
    /// Returns `None` unless tracing is enabled. `OTEL_SERVICE_NAME` overrides `default_service_name`.
    pub fn from_environment(default_service_name: &'static str) -> Result<Option<Self>> {
        let is_disabled = get_lowercase_variable("OTEL_SDK_DISABLED").is_some_and(|value| value == "true");
        let exporter_name = get_lowercase_variable("OTEL_TRACES_EXPORTER")
            .or_else(|| get_otlp_setting("ENDPOINT").map(|_| "otlp".to_owned()));
        let Some(exporter_name) = exporter_name.filter(|name| name != "none" && !is_disabled) else {
            return Ok(None);
        };
        ensure!(
            exporter_name == "otlp",
            "OTEL_TRACES_EXPORTER is `{exporter_name}`; it must be otlp or none"
        );
        let (exporter, grpc_runtime) = build_exporter()?;
        let configured_name =
            Resource::builder().build().get(&Key::new("service.name")).map(|name| name.to_string());
        let service_name = configured_name
            .filter(|name| !name.starts_with("unknown_service"))
            .unwrap_or_else(|| default_service_name.to_owned());
        let provider = SdkTracerProvider::builder()
            .with_resource(Resource::builder().with_service_name(service_name).build());
        let provider = provider.with_batch_exporter(LoggingExporter(exporter)).build();
        Ok(Some(Self { provider, grpc_runtime }))
    }

    /// Builds the `tracing` layer that exports the spans whose target is `SPAN_TARGET`.
    pub(crate) fn build_layer(&self) -> impl Layer<Registry> + use<> {
        tracing_opentelemetry::layer()
            .with_tracer(self.provider.tracer("annal"))
            .with_location(false)
            .with_threads(false)
            .with_target(false)
            .with_filter(filter_fn(|callsite| callsite.is_span() && callsite.target() == SPAN_TARGET))
    }
}

impl Drop for TraceExporter {
    fn drop(&mut self) {
        let _ = self.provider.shutdown_with_timeout(FLUSH_TIMEOUT);
        if let Some(runtime) = self.grpc_runtime.take() {
            runtime.shutdown_background();
        }
    }
}

/// Builds the exporter for `OTEL_EXPORTER_OTLP_PROTOCOL`, and the runtime that a gRPC exporter needs.
fn build_exporter() -> Result<(opentelemetry_otlp::SpanExporter, Option<Runtime>)> {
    // The library's error is discarded, because it includes the endpoint, which may contain a password.
    let create_endpoint_error = || anyhow!("OTEL_EXPORTER_OTLP_ENDPOINT must be an http or https URL");
    let builder = opentelemetry_otlp::SpanExporter::builder();
    let endpoint = get_otlp_setting("ENDPOINT");
    let protocol = match get_otlp_setting("PROTOCOL").as_deref() {
        None | Some("http/protobuf") => Protocol::HttpBinary,
        Some("http/json") => Protocol::HttpJson,
        Some("grpc") => {
            let runtime =
                tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
            let mut builder = builder.with_tonic();
            // By default, tonic trusts no certificate authority.
            if endpoint.is_some_and(|url| !url.starts_with("http://")) {
                builder = builder.with_tls_config(ClientTlsConfig::new().with_native_roots());
            }
            let exporter =
                runtime.block_on(async { builder.build() }).map_err(|_| create_endpoint_error())?;
            return Ok((exporter, Some(runtime)));
        }
        Some(unknown_protocol) => {
            bail!(
                "OTEL_EXPORTER_OTLP_PROTOCOL is `{unknown_protocol}`; it must be http/protobuf, http/json or grpc"
            )
        }
    };
    if endpoint.is_some_and(|url| !url.starts_with("http://") && !url.starts_with("https://")) {
        return Err(create_endpoint_error());
    }
    let exporter =
        builder.with_http().with_protocol(protocol).build().map_err(|_| create_endpoint_error())?;
    Ok((exporter, None))
}

/// Returns the environment variable `name` in lower case, or `None` if it is unset or empty.
fn get_lowercase_variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty()).map(|value| value.to_ascii_lowercase())
}

/// Returns an OTLP exporter setting. The variable for traces overrides the general one.
fn get_otlp_setting(setting: &str) -> Option<String> {
    get_lowercase_variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{setting}"))
        .or_else(|| get_lowercase_variable(&format!("OTEL_EXPORTER_OTLP_{setting}")))
}

/// Logs failed exports, which the library would discard silently.
#[derive(Debug)]
struct LoggingExporter(opentelemetry_otlp::SpanExporter);

impl SpanExporter for LoggingExporter {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let span_count = batch.len();
        self.0.export(batch).await.inspect_err(|_| {
            tracing::warn!(
                spans = span_count,
                "cannot export spans to the collector; check OTEL_EXPORTER_OTLP_ENDPOINT"
            )
        })
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.0.set_resource(resource);
    }
}

/// Returns a span that continues the client's `traceparent`. `route` is the route pattern, never the path.
pub(crate) fn create_request_span(request: &Request, route: &str) -> Span {
    if PROBE_ROUTES.contains(&route) {
        return Span::none();
    }
    let get_method_name = || {
        KNOWN_METHODS
            .into_iter()
            .find(|method_name| *method_name == request.method().as_str())
            .unwrap_or("_OTHER")
    };
    let span = tracing::trace_span!(
        target: SPAN_TARGET,
        "request",
        otel.name = format!("{} {route}", get_method_name()),
        otel.kind = "server",
        otel.status_code = Empty,
        http.request.method = get_method_name(),
        http.route = route,
        http.response.status_code = Empty,
    );
    if !span.is_disabled() {
        let get_header =
            |name: &str| Some((name.to_owned(), request.headers().get(name)?.to_str().ok()?.to_owned()));
        let headers: HashMap<_, _> =
            ["traceparent", "tracestate"].into_iter().filter_map(get_header).collect();
        let _ =
            span.set_parent(TraceContextPropagator::new().extract_with_context(&Context::new(), &headers));
    }
    span
}

/// Records the response's `status` on `span`, and marks the span as an error for a 5xx status.
pub(crate) fn record_status(span: &Span, status: StatusCode) {
    span.record("http.response.status_code", i64::from(status.as_u16()));
    if status.is_server_error() {
        span.record("otel.status_code", "error");
    }
}
