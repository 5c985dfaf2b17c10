//! The response headers that report how far the stack is behind the log.

use annal_shared::destinations::EPOCH_HEADER;
use annal_shared::wire::LAG_HEADER;
use axum::extract::State;
use axum::http::Uri;
use axum::response::Response;

use crate::state::QuerierState;

pub(crate) const SEARCH_LAG_HEADER: &str = "annal-search-lag-seconds";

/// Adds the stack's lag to every response, and the search index's lag to the response to a search. The latter is
/// always 0, because an entry is indexed in the transaction that stores it. `/freshz` also gets the epoch.
pub(crate) async fn add_lag_headers(
    State(querier): QuerierState,
    uri: Uri,
    mut response: Response,
) -> Response {
    response.headers_mut().insert(LAG_HEADER, querier.tracker.get_lag().as_secs().into());
    if uri.query().is_some_and(|query| query.split('&').any(|query_pair| query_pair.starts_with("q="))) {
        response.headers_mut().insert(SEARCH_LAG_HEADER, 0.into());
    }
    if uri.path() == "/freshz"
        && let Some(state) = querier.tracker.get_serving_state()
        && let Some(epoch) = state.epoch.as_ref().and_then(|epoch| epoch.parse().ok())
    {
        response.headers_mut().insert(EPOCH_HEADER, epoch);
    }
    response
}
