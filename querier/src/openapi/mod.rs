//! The OpenAPI document for the querier's and the gateway's routes. A test compares it with the routers.

mod accounts;
mod destinations;
mod occurrences;
mod operation;
mod pagerduty;
mod parameters;
mod proofs;
mod retention;
mod routes;
mod stats;

use std::sync::{Arc, LazyLock};

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use axum::routing::get;
use utoipa::openapi::security::{HttpAuthScheme, HttpBuilder, SecurityScheme};
use utoipa::openapi::{Components, InfoBuilder, OpenApi, Paths};

use crate::state::Querier;

const API_DESCRIPTION: &str = "An audit log and timeline service. The gateway serves the operations that are \
    tagged `gateway`, the forwarder those tagged `forwarder`, and the querier the others; `annal dev` serves all. \
    Under `/v1`, an unknown parameter is a 400.";

/// The serialized document, built at the first request.
static DOCUMENT: LazyLock<String> = LazyLock::new(|| {
    build_document().to_pretty_json().expect("the OpenAPI document serializes to JSON") + "\n"
});

pub(crate) fn build_routes() -> Router<Arc<Querier>> {
    Router::new().route("/openapi.json", get(get_document))
}

async fn get_document() -> impl IntoResponse {
    ([(CONTENT_TYPE, "application/json")], DOCUMENT.as_str())
}

fn build_document() -> OpenApi {
    let mut paths = Paths::new();
    let mut components = Components::new();
    for operation in routes::list_operations()
        .into_iter()
        .chain([accounts::describe_account_list(), occurrences::describe_occurrence_scan()])
        .chain(destinations::list_operations())
        .chain(retention::list_operations())
        .chain(proofs::list_operations())
        .chain(pagerduty::list_operations())
    {
        operation.add_to_document(&mut paths, &mut components);
    }
    let token_scheme = HttpBuilder::new().scheme(HttpAuthScheme::Bearer).bearer_format("JWT").description(
        Some("An Ed25519 JWT from `annal token`. `Authorization: Token token=T` is also accepted."),
    );
    components
        .add_security_scheme(operation::SECURITY_SCHEME_NAME, SecurityScheme::Http(token_scheme.build()));
    let info = InfoBuilder::new()
        .title("Annal")
        .version(env!("CARGO_PKG_VERSION"))
        .description(Some(API_DESCRIPTION));
    let mut document = OpenApi::new(info.build(), paths);
    document.components = Some(components);
    document
}
