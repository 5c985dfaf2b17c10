//! The handler of `POST /v1/accounts/{account}/redactions`, and the steps that every route of the erasure topic shares.

use std::sync::Arc;
use std::time::Duration;

use annal_publisher::{PreparedRecord, generate_notice_id};
use annal_server::{Caller, ConnectionLimit, PathParams, Problem, QueryParams, Scope};
use annal_shared::wire::ErasureResponse;
use annal_shared::{Erasure, ErasureRequest, Role, ValidationError};
use axum::body::Body;
use axum::extract::{FromRequest, Request};
use axum::http::{HeaderMap, StatusCode};
use axum::response::Response;
use axum::{Extension, Json, RequestPartsExt};
use serde::de::DeserializeOwned;

use crate::body::read_body;
use crate::idempotency::refuse_idempotency_key;
use crate::sink::RecordSink;
use crate::state::GatewayState;

/// How long a request waits for its hold or floor, which another gateway may have published just before.
const TARGET_ARRIVAL_DELAY: Duration = Duration::from_millis(500);

pub(crate) type ErasureResult = Result<(StatusCode, Json<ErasureResponse>), Problem>;

/// Publishes a redaction, a floor or a purge for `account`.
pub(crate) async fn publish_erasure<S: RecordSink>(
    PathParams(account): PathParams<String>,
    call: ErasureCall<S>,
) -> ErasureResult {
    let refuse_directive = |request: ErasureRequest| match request.directive {
        Some(_) => {
            Err(ValidationError::field("directive", "is not accepted; each directive has its own route"))
        }
        None => Ok(request),
    };
    call.publish_request(Scope::Erase, &account, refuse_directive).await
}

/// An authenticated request that publishes one record to the erasure topic.
pub(crate) struct ErasureCall<S> {
    gateway: Arc<GatewayState<S>>,
    connection_limit: ConnectionLimit,
    caller: Caller,
    params: QueryParams,
    headers: HeaderMap,
    body: Body,
}

impl<S: RecordSink> FromRequest<Arc<GatewayState<S>>> for ErasureCall<S> {
    type Rejection = Response;

    async fn from_request(request: Request, gateway: &Arc<GatewayState<S>>) -> Result<Self, Response> {
        let (mut parts, body) = request.into_parts();
        let (Extension(connection_limit), caller, params) =
            parts.extract::<(Extension<ConnectionLimit>, Caller, QueryParams)>().await?;
        Ok(Self { gateway: gateway.clone(), connection_limit, caller, params, headers: parts.headers, body })
    }
}

impl<S: RecordSink> ErasureCall<S> {
    /// Requires `scope` for `account`, converts the JSON body with `build_request`, and publishes the result with the
    /// token's holder as its actor.
    pub async fn publish_request<T: DeserializeOwned>(
        self,
        scope: Scope,
        account: &str,
        build_request: impl FnOnce(T) -> Result<ErasureRequest, ValidationError>,
    ) -> ErasureResult {
        let Self { gateway, connection_limit, caller, params, headers, body } = self;
        caller.require_access(scope, account)?;
        params.reject_unused_parameters()?;
        let (body_bytes, _reservation) =
            read_body(&gateway.erasure_budget, &caller, connection_limit, body).await?;
        refuse_idempotency_key(&headers)?;
        let topic = gateway.sink.topic();
        let erasure = build_request(parse_request(&body_bytes)?)
            .and_then(|request| {
                Erasure::new(generate_notice_id(), account, caller.holder(), request, Some(topic))
            })
            .and_then(Erasure::with_authenticated_actor)
            .map_err(|error| build_validation_problem(&error.field, &error))?;

        let floors = gateway.sink.floors();
        let lacks_target = || floors.is_complete() && floors.read_state(|state| state.lacks_target(&erasure));
        if lacks_target() {
            tokio::time::sleep(TARGET_ARRIVAL_DELAY).await;
            if lacks_target() {
                return Err(build_missing_target_problem());
            }
        }
        let at_least =
            gateway.append_records(Role::Erasures, &[PreparedRecord::from_erasure(&erasure)]).await?;
        if floors.is_complete() && floors.read_state(|state| state.is_ineffective(erasure.id)) {
            return Err(build_missing_target_problem());
        }
        let deferred_by = floors.list_deferring_holds(&erasure);
        Ok((StatusCode::ACCEPTED, Json(ErasureResponse { id: erasure.id, at_least, deferred_by })))
    }
}

fn build_missing_target_problem() -> Problem {
    Problem::new(
        StatusCode::NOT_FOUND,
        "nothing was changed: the account has no such hold, rule or pending floor; a floor cannot be cancelled after its \
         grace period",
    )
}

/// Parses `body` as one JSON object. An error names the path of the invalid field.
fn parse_request<T: DeserializeOwned>(body: &[u8]) -> Result<T, Problem> {
    let mut deserializer = serde_json::Deserializer::from_slice(body);
    let request = serde_path_to_error::deserialize(&mut deserializer)
        .map_err(|error| build_validation_problem(&error.path().to_string(), &error))?;
    deserializer.end().map(|()| request).map_err(|error| build_validation_problem("", &error))
}

fn build_validation_problem(field: &str, error: &dyn std::fmt::Display) -> Problem {
    Problem::new(StatusCode::UNPROCESSABLE_ENTITY, format!("nothing was erased: {error}"))
        .with_member("field", field)
}
