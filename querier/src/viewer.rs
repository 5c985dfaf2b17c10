//! Serves the viewer from files that are embedded in the binary. `viewer/dist` is built from `viewer/src`.

mod origins;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use axum::Router;
use axum::body::to_bytes;
use axum::extract::{RawQuery, State};
use axum::http::header::{
    CACHE_CONTROL, CONTENT_ENCODING, CONTENT_SECURITY_POLICY, CONTENT_TYPE, ETAG, IF_NONE_MATCH,
    REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
};
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::map_response_with_state;
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{MethodRouter, get};
use bytes::Bytes;
use tokio::sync::OnceCell;
use tower_http::compression::CompressionLayer;
use tower_http::compression::predicate::{DefaultPredicate, NotForContentType, Predicate};

pub use self::origins::AllowedOrigins;

const INDEX_HTML: &str = include_str!("../viewer/dist/index.html");
const JAVASCRIPT_MEDIA_TYPE: &str = "text/javascript; charset=utf-8";
/// Each static file, as `(path, content_type, contents)`.
const STATIC_FILES: [(&str, &str, &[u8]); 6] = [
    ("/ui/viewer.js", JAVASCRIPT_MEDIA_TYPE, include_bytes!("../viewer/dist/viewer.js")),
    ("/ui/embed.js", JAVASCRIPT_MEDIA_TYPE, include_bytes!("../viewer/dist/embed.js")),
    ("/ui/viewer.css", "text/css; charset=utf-8", include_bytes!("../viewer/dist/viewer.css")),
    ("/ui/inter.woff2", "font/woff2", include_bytes!("../viewer/dist/inter.woff2")),
    ("/ui/icon.svg", "image/svg+xml", include_bytes!("../viewer/dist/icon.svg")),
    ("/ui/licenses.txt", "text/plain; charset=utf-8", include_bytes!("../viewer/dist/licenses.txt")),
];

/// The Content Security Policy. If an entry's text is ever rendered as markup, it can neither run a script
/// nor send data to another origin.
const BASE_SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    font-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

/// Returns `api_router` merged with the viewer's routes. Only `origins` may call the API cross-origin or embed the
/// viewer.
pub fn add_viewer_routes(api_router: Router, origins: &AllowedOrigins) -> Router {
    origins.add_cors_layer(api_router).merge(build_viewer_routes(origins))
}

/// Builds the routes under `/ui`. Only `origins` may embed the page in a frame.
fn build_viewer_routes(origins: &AllowedOrigins) -> Router {
    let origins = origins.to_space_separated();
    let security_policy = format!(
        "{BASE_SECURITY_POLICY}; frame-ancestors {}",
        if origins.is_empty() { "'none'" } else { &origins }
    );
    let index_html = INDEX_HTML.replace("{origins}", &origins);
    // The page's links are relative, so that it works behind a proxy's path prefix. They resolve correctly
    // only from `/ui`, so `/ui/` redirects there.
    let redirect_without_slash = async |RawQuery(query)| {
        Redirect::permanent(&query.map_or("../ui".to_owned(), |query| format!("../ui?{query}")))
    };
    let routes = Router::new()
        .route("/ui", serve_static_file("text/html; charset=utf-8", index_html.into(), &security_policy))
        .route("/ui/", get(redirect_without_slash));
    STATIC_FILES.into_iter().fold(routes, |routes, (path, content_type, bytes)| {
        routes.route(path, serve_static_file(content_type, bytes.into(), &security_policy))
    })
}

/// Serves `bytes` with an ETag, the security headers and cached compression.
fn serve_static_file(content_type: &str, bytes: Bytes, security_policy: &str) -> MethodRouter {
    let mut hasher = DefaultHasher::new();
    bytes.hash(&mut hasher);
    let etag = format!("W/\"{:x}\"", hasher.finish());
    let headers = [
        (CONTENT_TYPE, content_type),
        (CONTENT_SECURITY_POLICY, security_policy),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (REFERRER_POLICY, "no-referrer"),
        // Without revalidation, a cached file would outlive an upgrade or the removal of an origin.
        (CACHE_CONTROL, "no-cache"),
        (ETAG, &etag),
    ]
    .map(|(name, value)| (name, value.to_owned()));
    let compression_predicate = DefaultPredicate::new().and(NotForContentType::const_new("font/"));
    let handler = get(async move |request_headers: HeaderMap| {
        if request_headers.get(IF_NONE_MATCH).is_some_and(|cached_etag| cached_etag == &etag) {
            (StatusCode::NOT_MODIFIED, headers).into_response()
        } else {
            (headers, bytes).into_response()
        }
    });
    let compressing_handler: MethodRouter =
        handler.route_layer(CompressionLayer::new().compress_when(compression_predicate));
    compressing_handler.route_layer(map_response_with_state(Arc::default(), cache_compressed_body))
}

/// Replaces a gzip body with a cached copy. Compression is lazy, so only the first response is compressed.
/// These routes require no token, so any client could otherwise saturate a CPU core.
async fn cache_compressed_body(
    State(gzip_cache): State<Arc<OnceCell<Bytes>>>,
    response: Response,
) -> Response {
    if response.headers().get(CONTENT_ENCODING).is_none_or(|encoding| encoding != "gzip") {
        return response;
    }
    let (response_parts, body) = response.into_parts();
    let compress_body = async || to_bytes(body, usize::MAX).await.expect("the file is in memory");
    Response::from_parts(response_parts, gzip_cache.get_or_init(compress_body).await.clone().into())
}
