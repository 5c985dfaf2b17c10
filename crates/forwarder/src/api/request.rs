//! The extractors and problem documents that the destination routes share.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::Arc;

use annal_server::{Caller, PathParams, Problem, QueryParams, Scope};
use annal_shared::{Entry, EntryId, Positions, Reference};
use axum::body::Body;
use axum::extract::FromRequestParts;
use axum::http::StatusCode;
use axum::http::request::Parts;
use serde::de::DeserializeOwned;
use serde_json::error::Category;

use crate::context::ForwarderContext;
use crate::state::Configuration;

const MAX_BODY_BYTES: usize = 64 * 1024;

/// An extractor for a request by an admin of the path's account. The replica is current once it has been extracted.
pub(super) struct AdminRequest {
    pub context: Arc<ForwarderContext>,
    pub caller: Caller,
    pub account: String,
    destination_id_text: Option<String>,
}

impl FromRequestParts<Arc<ForwarderContext>> for AdminRequest {
    type Rejection = Problem;

    async fn from_request_parts(
        request_parts: &mut Parts,
        context: &Arc<ForwarderContext>,
    ) -> Result<Self, Problem> {
        let caller = Caller::from_request_parts(request_parts, context).await?;
        let PathParams(mut path_params) =
            PathParams::<BTreeMap<String, String>>::from_request_parts(request_parts, context).await?;
        let account = path_params.remove("account").unwrap_or_default();
        caller.require_access(Scope::Admin, &account)?;
        QueryParams::from_request_parts(request_parts, context).await?.reject_unused_parameters()?;
        context.state.wait_until_current().await.map_err(create_unavailable_problem)?;
        Ok(Self { context: context.clone(), caller, account, destination_id_text: path_params.remove("id") })
    }
}

impl AdminRequest {
    /// Returns the destination in the path. Another account's destination is reported as missing.
    pub fn find_configuration(&self) -> Result<Configuration, Problem> {
        let destination_id = self.destination_id_text.as_deref().unwrap_or_default().parse::<EntryId>();
        let destination_id = destination_id.map_err(|error| Problem::invalid_parameter("id", error))?;
        let configuration = self.context.state.replica.read_view().get_configuration(destination_id);
        configuration.filter(|configuration| configuration.definition.account == self.account).ok_or_else(
            || {
                Problem::new(
                    StatusCode::NOT_FOUND,
                    format!("this account has no destination {destination_id}"),
                )
            },
        )
    }

    /// Appends `entry` to the account's log, with the token's holder as its actor.
    pub async fn record_change(&self, entry: Entry) -> Result<Positions, Problem> {
        let entry = entry.actor(Reference::new("operator", self.caller.holder()));
        self.context.change_log.append_entry(entry).await.map_err(create_unavailable_problem)
    }
}

/// Parses `body` as a JSON object. An empty body is an empty object.
pub(super) async fn parse_body<T: DeserializeOwned>(body: Body) -> Result<T, Problem> {
    let body_bytes = axum::body::to_bytes(body, MAX_BODY_BYTES).await.map_err(|_| {
        Problem::new(
            StatusCode::PAYLOAD_TOO_LARGE,
            format!("the body is truncated, or exceeds {MAX_BODY_BYTES} bytes"),
        )
    })?;
    let json_bytes = if body_bytes.trim_ascii().is_empty() { b"{}" } else { &body_bytes[..] };
    serde_json::from_slice(json_bytes).map_err(|error| {
        let error_text = error.to_string();
        // The parser quotes a value of the wrong type, which may be a secret.
        let rule = match error_text.rsplit_once(", expected ") {
            Some((_, expected_type))
                if error.classify() == Category::Data && error_text.starts_with("invalid") =>
            {
                format!("a value has the wrong type; expected {expected_type}")
            }
            _ => error_text,
        };
        Problem::new(StatusCode::UNPROCESSABLE_ENTITY, format!("the body is invalid: {rule}"))
            .with_member("field", "")
    })
}

/// Fails if the body has a member that the route does not define.
pub(super) fn refuse_unknown_members(
    unknown_members: &BTreeMap<String, serde_json::Value>,
) -> Result<(), Problem> {
    match unknown_members.keys().next() {
        Some(member) => Err(create_field_problem(member, "is not a member of this request")),
        None => Ok(()),
    }
}

/// Creates a 422 for the body's member `field`. `violated_rule` completes the sentence.
pub(super) fn create_field_problem(field: &str, violated_rule: impl Display) -> Problem {
    Problem::new(StatusCode::UNPROCESSABLE_ENTITY, format!("`{field}` {violated_rule}"))
        .with_member("field", field)
}

/// Logs `error`, and creates a 503 that reveals nothing about the deployment.
pub(super) fn create_unavailable_problem(error: anyhow::Error) -> Problem {
    tracing::warn!(error = format!("{error:#}"), "cannot complete a request about a destination");
    Problem::service_unavailable(
        "this forwarder cannot reach the log or its stack; try again, or try another region",
    )
}
