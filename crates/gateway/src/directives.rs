//! The routes that place and release holds, set and unset retention rules, and cancel floors.

use annal_server::{PathParams, Scope};
use annal_shared::retention::{Directive, HoldRequest, ReasonRequest, RuleRequest};
use annal_shared::{EntryId, ValidationError};

use crate::redactions::{ErasureCall, ErasureResult};
use crate::sink::RecordSink;

/// Handles `POST /v1/accounts/{account}/holds`.
pub(crate) async fn place_hold<S: RecordSink>(
    PathParams(account): PathParams<String>,
    call: ErasureCall<S>,
) -> ErasureResult {
    call.publish_request(Scope::Admin, &account, |request: HoldRequest| request.into_erasure_request()).await
}

/// Handles `POST /v1/accounts/{account}/holds/{id}/release`.
pub(crate) async fn release_hold<S: RecordSink>(
    PathParams((account, id_text)): PathParams<(String, String)>,
    call: ErasureCall<S>,
) -> ErasureResult {
    let build_request = |ReasonRequest { reason }| {
        Ok(Directive::ReleaseHold { id: parse_id(&id_text)? }.into_request(reason))
    };
    call.publish_request(Scope::Admin, &account, build_request).await
}

/// Handles `POST /v1/accounts/{account}/floors/{id}/cancel`.
pub(crate) async fn cancel_floor<S: RecordSink>(
    PathParams((account, id_text)): PathParams<(String, String)>,
    call: ErasureCall<S>,
) -> ErasureResult {
    let build_request = |ReasonRequest { reason }| {
        Ok(Directive::CancelFloor { id: parse_id(&id_text)? }.into_request(reason))
    };
    call.publish_request(Scope::Erase, &account, build_request).await
}

/// Handles `POST /v1/accounts/{account}/retention/set`.
pub(crate) async fn set_rule<S: RecordSink>(
    PathParams(account): PathParams<String>,
    call: ErasureCall<S>,
) -> ErasureResult {
    let build_request = |RuleRequest { keep, reason }| Ok(Directive::SetRule { keep }.into_request(reason));
    call.publish_request(Scope::Admin, &account, build_request).await
}

/// Handles `POST /v1/accounts/{account}/retention/unset`.
pub(crate) async fn unset_rule<S: RecordSink>(
    PathParams(account): PathParams<String>,
    call: ErasureCall<S>,
) -> ErasureResult {
    let build_request = |ReasonRequest { reason }| Ok(Directive::UnsetRule {}.into_request(reason));
    call.publish_request(Scope::Admin, &account, build_request).await
}

fn parse_id(id_text: &str) -> Result<EntryId, ValidationError> {
    id_text.parse().map_err(|violated_rule| ValidationError::field("id", violated_rule))
}
