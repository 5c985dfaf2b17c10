//! Browser settings: serves the viewer, and lists the origins that may embed it or call the API.

use axum::Router;

use crate::viewer::{self, AllowedOrigins};

/// The flag that controls cross-origin access.
#[derive(clap::Args)]
pub struct BrowserArgs {
    /// Comma-separated origins that may embed the viewer and call the API from a browser [default: none]
    #[arg(long, env = "ANNAL_ALLOWED_ORIGINS", value_name = "ORIGINS", value_parser = parse_origins)]
    allowed_origins: Option<AllowedOrigins>,
}

impl BrowserArgs {
    /// Returns `api_router` with the viewer's routes and CORS for `allowed_origins`.
    pub fn add_viewer(&self, api_router: Router) -> Router {
        viewer::add_viewer_routes(api_router, &self.allowed_origins.clone().unwrap_or_default())
    }
}

fn parse_origins(origins_text: &str) -> Result<AllowedOrigins, String> {
    origins_text.parse().map_err(|error| format!("ANNAL_ALLOWED_ORIGINS {error}"))
}
