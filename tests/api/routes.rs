//! A table of sample requests that covers every route. A route without a row fails the test in this file,
//! so the token tests cover every route.

use std::collections::BTreeSet;

use annal_publisher::PreparedRecord;
use annal_server::{KeyFile, TokenVerifier};
use annal_shared::mask::Mask;
use annal_shared::{Positions, Role};
use reqwest::Method;
use tokio_util::sync::CancellationToken;

use self::RequiredAccess::*;
use crate::dev::DevServer;
use crate::harness::{ApiClient, ApiResponse, build_sample_entry, build_sample_id};

/// The access that a request requires of its token.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RequiredAccess {
    /// No token.
    Public,
    /// Read access to `acme`, or at least to its timeline `incident:A`.
    Read,
    /// Read access to all of `acme`, because the request names another timeline.
    ReadWholeAccount,
    /// Read access to all of `acme`. The request names an entry of another timeline, so a timeline token gets 404.
    ReadOtherTimelineEntry,
    /// Read access to any single account, which the route reads from the token.
    ReadTokenAccount,
    /// The scope `publish`, for `acme`.
    Publish,
    /// The scope `admin`, for `acme`.
    Admin,
    /// The scope `admin`, for any account.
    AdminAnyAccount,
    /// The scope `read`, for all accounts, without a timeline.
    ReadStack,
    /// The scope `admin`, for all accounts.
    AdminStack,
    /// The scopes `read` and `admin`, for all of `acme`.
    Scan,
    /// The scopes `read` and `admin`, for all accounts.
    ScanStack,
    /// The scope `erase`, for `acme`.
    Erase,
    /// The scope `erase`, for all accounts.
    EraseStack,
}

/// A sample request for one route, with the access that it requires.
pub struct RouteCase {
    /// The method, a space, and the router's path pattern.
    pub route: &'static str,
    /// The request's path and query, where `{account}` is `acme` and `{1}` and `{2}` are the IDs of entries 1 and 2.
    example_path: &'static str,
    pub required_access: RequiredAccess,
    /// The expected status for a token that has the required access.
    pub expected_status: u16,
}

const fn define_case(
    route: &'static str,
    example_path: &'static str,
    required_access: RequiredAccess,
    expected_status: u16,
) -> RouteCase {
    RouteCase { route, example_path, required_access, expected_status }
}

/// The sample requests. An empty `example_path` means the route's own path.
#[rustfmt::skip]
pub const ROUTE_CASES: &[RouteCase] = &[
    define_case("POST /v1/entries", "", Publish, 202),
    define_case("GET /v1/accounts/{account}/retention", "", Admin, 200),
    define_case("GET /v1/accounts/{account}/retention", "/v1/accounts/*/retention", AdminStack, 200),
    // The sample body is a floor, which these routes refuse only after they have checked the token.
    define_case("POST /v1/accounts/{account}/retention/set", "", Admin, 422),
    define_case("POST /v1/accounts/{account}/retention/set", "/v1/accounts/*/retention/set", AdminStack, 422),
    define_case("POST /v1/accounts/{account}/retention/unset", "", Admin, 422),
    define_case("POST /v1/accounts/{account}/holds", "", Admin, 422),
    define_case("POST /v1/accounts/{account}/holds/{id}/release", "/v1/accounts/acme/holds/{1}/release", Admin, 422),
    define_case("POST /v1/accounts/{account}/floors/{id}/cancel", "/v1/accounts/acme/floors/{1}/cancel", Erase, 422),
    define_case("POST /v1/accounts/{account}/redactions", "", Erase, 202),
    define_case("POST /v1/accounts/{account}/redactions", "/v1/accounts/*/redactions", EraseStack, 202),
    define_case("GET /v1/accounts", "", ReadStack, 200),
    define_case("GET /v1/accounts/{account}/entries", "", Read, 200),
    define_case("GET /v1/accounts/{account}/entries", "/v1/accounts/acme/entries?q=secret", Read, 200),
    define_case("GET /v1/accounts/{account}/entries", "/v1/accounts/acme/entries?subject=incident:B&id={2}", Read, 200),
    define_case("GET /v1/accounts/{account}/entries", "/v1/accounts/*/entries", ReadStack, 200),
    define_case("GET /v1/accounts/{account}/entries/{id}", "/v1/accounts/acme/entries/{1}", Read, 200),
    define_case("GET /v1/accounts/{account}/entries/{id}", "/v1/accounts/acme/entries/{2}", ReadOtherTimelineEntry, 200),
    define_case("GET /v1/accounts/{account}/timelines/{type}/{id}", "/v1/accounts/acme/timelines/incident/A", Read, 200),
    define_case("GET /v1/accounts/{account}/timelines/{type}/{id}", "/v1/accounts/acme/timelines/incident/B", ReadWholeAccount, 200),
    define_case("GET /v1/accounts/{account}/entries/{id}", "/v1/accounts/*/entries/{2}", ReadStack, 200),
    define_case("GET /v1/accounts/{account}/timelines/{type}/{id}", "/v1/accounts/*/timelines/incident/A", ReadStack, 200),
    define_case("POST /v1/accounts/{account}/timelines", "", Read, 200),
    define_case("POST /v1/accounts/{account}/timelines", "", ReadWholeAccount, 200),
    define_case("GET /v1/accounts/{account}/feed", "", Read, 200),
    define_case("GET /v1/accounts/{account}/feed", "/v1/accounts/*/feed", ReadStack, 200),
    define_case("GET /v1/accounts/{account}/export", "", Read, 200),
    define_case("GET /v1/accounts/{account}/export", "/v1/accounts/*/export", ReadStack, 200),
    define_case("GET /v1/accounts/{account}/export", "/v1/accounts/acme/export?format=csv", Read, 200),
    define_case("GET /v1/accounts/{account}/stats", "/v1/accounts/acme/stats?group_by=type", Read, 200),
    define_case("GET /v1/accounts/{account}/stats", "/v1/accounts/acme/stats?group_by=ref&top=5&interval=all", Read, 200),
    define_case("GET /v1/accounts/{account}/stats", "/v1/accounts/*/stats?group_by=account", ReadStack, 200),
    define_case("GET /v1/accounts/{account}/fields", "", Read, 200),
    define_case("GET /v1/accounts/{account}/fields", "/v1/accounts/*/fields", ReadStack, 200),
    define_case("GET /v1/accounts/{account}/values", "/v1/accounts/*/values?field=type", ReadStack, 200),
    define_case("GET /v1/accounts/{account}/values", "/v1/accounts/acme/values?field=account", Read, 200),
    define_case("GET /v1/accounts/{account}/values", "/v1/accounts/acme/values?field=subject", Read, 200),
    define_case("GET /v1/accounts/{account}/values", "/v1/accounts/acme/values?field=summary", Read, 200),
    define_case("GET /v1/accounts/{account}/rejects", "", Admin, 200),
    define_case("GET /v1/accounts/{account}/rejects", "/v1/accounts/*/rejects", AdminStack, 200),
    define_case("GET /v1/accounts/{account}/rejects/{position}", "/v1/accounts/acme/rejects/0:2", Admin, 200),
    define_case("POST /v1/accounts/{account}/occurrences", "", Scan, 200),
    define_case("POST /v1/accounts/{account}/occurrences", "/v1/accounts/*/occurrences", ScanStack, 200),
    define_case("GET /v1/accounts/{account}/manifest", "", ReadWholeAccount, 200),
    define_case("GET /v1/accounts/{account}/consistency", "/v1/accounts/acme/consistency?from=", ReadWholeAccount, 200),
    define_case("GET /v1/accounts/{account}/audit-export", "", ReadWholeAccount, 200),
    define_case("GET /v1/accounts/{account}/entries/{id}/proof", "/v1/accounts/acme/entries/{1}/proof", ReadWholeAccount, 200),
    define_case("GET /v1/accounts/{account}/entries/{id}/proof", "/v1/accounts/*/entries/{2}/proof", ReadStack, 200),
    define_case("GET /v1/checkpoint-keys", "", Public, 200),
    define_case("GET /v1/status", "", AdminAnyAccount, 200),
    // The sample body is not a destination, and entry 1's ID is no destination's.
    define_case("POST /v1/accounts/{account}/destinations", "", Admin, 422),
    define_case("GET /v1/accounts/{account}/destinations", "", Admin, 200),
    define_case("GET /v1/accounts/{account}/destinations", "/v1/accounts/*/destinations", AdminStack, 200),
    define_case("GET /v1/accounts/{account}/destinations/{id}", "/v1/accounts/acme/destinations/{1}", Admin, 404),
    define_case("DELETE /v1/accounts/{account}/destinations/{id}", "/v1/accounts/acme/destinations/{1}", Admin, 404),
    define_case("POST /v1/accounts/{account}/destinations/{id}/test", "/v1/accounts/acme/destinations/{1}/test", Admin, 404),
    define_case("POST /v1/accounts/{account}/destinations/{id}/pause", "/v1/accounts/acme/destinations/{1}/pause", Admin, 404),
    define_case("POST /v1/accounts/{account}/destinations/{id}/resume", "/v1/accounts/acme/destinations/{1}/resume", Admin, 404),
    define_case("POST /v1/accounts/{account}/destinations/{id}/replay", "/v1/accounts/acme/destinations/{1}/replay", Admin, 404),
    define_case("POST /v1/accounts/{account}/destinations/{id}/rotate", "/v1/accounts/acme/destinations/{1}/rotate", Admin, 404),
    define_case("GET /log_entries", "/log_entries?total=true", ReadTokenAccount, 200),
    define_case("GET /log_entries", "/log_entries?account=acme&total=true", Read, 200),
    define_case("GET /log_entries/{id}", "/log_entries/{1}?account=acme", Read, 200),
    define_case("GET /log_entries/{id}", "/log_entries/{2}?account=acme", ReadOtherTimelineEntry, 200),
    define_case("GET /log_entries/{id}", "/log_entries/PD2?account=acme", ReadOtherTimelineEntry, 200),
    define_case("PUT /log_entries/{id}/channel", "/log_entries/{1}/channel", Public, 405),
    define_case("GET /incidents/{id}/log_entries", "/incidents/A/log_entries?account=acme", Read, 200),
    define_case("GET /incidents/{id}/log_entries", "/incidents/B/log_entries?account=acme", ReadWholeAccount, 200),
    define_case("GET /users/{id}/log_entries", "/users/U7/log_entries?account=acme&total=true", Read, 200),
    define_case("GET /audit/records", "", ReadTokenAccount, 200),
    define_case("GET /audit/records", "/audit/records?account=acme", Read, 200),
    define_case("GET /{resource}/{id}/audit/records", "/schedules/S/audit/records?account=acme", ReadWholeAccount, 200),
    define_case("GET /v3/schedules/{id}/audit/records", "/v3/schedules/S/audit/records?account=acme", ReadWholeAccount, 200),
    define_case("GET /healthz", "", Public, 200),
    define_case("GET /readyz", "", Public, 200),
    define_case("GET /freshz", "", Public, 200),
    define_case("GET /openapi.json", "", Public, 200),
    define_case("GET /ui", "", Public, 200),
    define_case("GET /ui/", "", Public, 200),
    define_case("GET /ui/viewer.js", "", Public, 200),
    define_case("GET /ui/embed.js", "", Public, 200),
    define_case("GET /ui/viewer.css", "", Public, 200),
    define_case("GET /ui/inter.woff2", "", Public, 200),
    define_case("GET /ui/icon.svg", "", Public, 200),
    define_case("GET /ui/licenses.txt", "", Public, 200),
];

impl RouteCase {
    pub fn is_gateway_route(&self) -> bool {
        self.route.starts_with("POST")
            && !self.route.ends_with("/timelines")
            && !self.route.ends_with("/occurrences")
    }

    pub fn is_forwarder_route(&self) -> bool {
        self.route.contains("/destinations")
    }

    pub fn build_path(&self) -> String {
        let path = if self.example_path.is_empty() {
            self.route.split_once(' ').unwrap().1
        } else {
            self.example_path
        };
        path.replace("{account}", "acme")
            .replace("{1}", &build_sample_id(1))
            .replace("{2}", &build_sample_id(2))
    }

    pub async fn send_request(&self, api_client: &ApiClient) -> ApiResponse {
        self.send_request_with_query(api_client, "").await
    }

    /// Sends the sample request with `extra_query` appended to its query string.
    pub async fn send_request_with_query(&self, api_client: &ApiClient, extra_query: &str) -> ApiResponse {
        let method = self.route.split_once(' ').unwrap().0;
        let path = self.build_path();
        let path = format!("{path}{}{extra_query}", if path.contains('?') { '&' } else { '?' });
        let body = match (method, self.required_access) {
            ("POST", Publish) => build_sample_entry(9).to_string(),
            ("POST", Scan | ScanStack) => r#"{"values":["secret"]}"#.to_owned(),
            ("POST", Read) => r#"{"refs":["incident:A"]}"#.to_owned(),
            ("POST", ReadWholeAccount) => r#"{"refs":["incident:A","incident:B"]}"#.to_owned(),
            ("POST", _) => r#"{"before":"2000-01-01","reason":"why"}"#.to_owned(),
            _ => String::new(),
        };
        ApiResponse::from_request(api_client.build_request(method.parse().unwrap(), &path).body(body)).await
    }
}

/// Returns every route of the three servers, in the format of `RouteCase::route`. The paths come
/// from the routers, and the methods from the `Allow` header of the running server's 405 response.
pub async fn list_served_routes(dev_server: &DevServer) -> BTreeSet<String> {
    let settings = annal_querier::QuerierSettings {
        database: annal_store::Database::from_sqlite_path(&dev_server.get_data_directory().join("annal.db")),
        stack: "routes".to_owned(),
        max_connections: 1,
        lag_threshold: Default::default(),
        public_url: None,
        checkpoint_signer: None,
        access_log: Default::default(),
    };
    let querier = annal_querier::build_router(&settings, CancellationToken::new()).await.unwrap();
    let key = KeyFile::from(dev_server.get_data_directory().join("public.key"));
    let api_routes = querier.merge(annal_gateway::build_routes(UnusedSink::default(), Mask::default()));
    let forwarder_directory = tempfile::tempdir().unwrap();
    let forwarder_settings = annal_forwarder::EmbeddedSettings {
        stack: "routes",
        data_directory: forwarder_directory.path(),
        querier_routes: axum::Router::new(),
        token: "unused".to_owned(),
        network_args: Default::default(),
    };
    let forwarder =
        annal_forwarder::Forwarder::open_embedded(forwarder_settings, UnusedSink::default()).await;
    let api_routes = api_routes.merge(forwarder.unwrap().build_routes());
    let api_router = annal_server::build_api_router(
        api_routes,
        TokenVerifier::load_and_watch_files(vec![key], None).unwrap(),
    );
    let router = annal_querier::viewer::add_viewer_routes(api_router, &Default::default());

    // axum exposes its paths only through `Debug`, which prints the fallback's paths after those of the routes.
    let debug_output = format!("{router:?}");
    let paths = debug_output
        .split_once("fallback_router")
        .unwrap()
        .0
        .split('"')
        .filter(|literal| literal.starts_with('/'));
    let mut routes = BTreeSet::new();
    for path in paths {
        let response = ApiResponse::from_request(
            dev_server.api_client.build_request(Method::TRACE, &path.replace(['{', '}'], "")),
        )
        .await
        .assert_status(405);
        let methods = response.header("allow").unwrap().split(',').filter(|method| *method != "HEAD");
        routes.extend(methods.map(|method| format!("{method} {path}")));
    }
    routes
}

/// A sink for building the gateway's router, which is inspected but never called.
#[derive(Default)]
struct UnusedSink(annal_publisher::Floors);

impl annal_gateway::RecordSink for UnusedSink {
    fn topic(&self) -> &str {
        "none"
    }

    fn floors(&self) -> &annal_publisher::Floors {
        &self.0
    }

    async fn append_records(
        &self,
        _: Role,
        _: &[PreparedRecord],
    ) -> Result<Positions, annal_gateway::SinkError> {
        unreachable!("`UnusedSink` received records, but its router must only be inspected")
    }
}

#[tokio::test]
async fn g12_every_route_has_a_test_case() {
    let case_routes: BTreeSet<_> = ROUTE_CASES.iter().map(|route_case| route_case.route.to_owned()).collect();
    assert_eq!(list_served_routes(&DevServer::start().await).await, case_routes);
}
