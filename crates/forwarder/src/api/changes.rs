//! The handlers that change an existing destination.

use annal_publisher::{generate_id, now};
use annal_server::Problem;
use annal_shared::destination_settings::{DestinationKind, DestinationSecrets};
use annal_shared::destinations::{Destination, DestinationWithSecret, ReplayRequest, RotateRequest};
use annal_shared::{Entry, TimeBound};
use axum::Json;
use axum::body::Body;
use axum::http::StatusCode;
use serde_json::json;

use super::creation::{generate_missing_secret, validate_and_encrypt_secrets};
use super::reads::describe_destination;
use super::request::{
    AdminRequest, create_field_problem, create_unavailable_problem, parse_body, refuse_unknown_members,
};
use crate::change_log::Event;
use crate::state::records::{Pause, Replay, StateRecord};

/// Records `entry`, stores `record` for the request's destination, and returns the changed destination.
async fn apply_change(
    request: &AdminRequest,
    entry: Entry,
    record: &impl StateRecord,
) -> Result<Destination, Problem> {
    let destination_id = request.find_configuration()?.definition.id;
    request.record_change(entry).await?;
    request.context.state.write_record(destination_id, record).await.map_err(create_unavailable_problem)?;
    Ok(describe_destination(&request.context, &request.find_configuration()?))
}

/// Handles `POST …/destinations/{id}/pause`.
pub(super) async fn pause_destination(request: AdminRequest) -> Result<Json<Destination>, Problem> {
    let pause = Pause { change_id: generate_id(), is_paused: true };
    let entry = Event::Pause.build_entry(
        pause.change_id,
        &request.find_configuration()?.definition,
        "Paused the destination",
    );
    apply_change(&request, entry, &pause).await.map(Json)
}

/// Handles `POST …/destinations/{id}/resume`, which also ends a suspension and a backoff.
pub(super) async fn resume_destination(request: AdminRequest) -> Result<Json<Destination>, Problem> {
    let pause = Pause { change_id: generate_id(), is_paused: false };
    let entry = Event::Resume.build_entry(
        pause.change_id,
        &request.find_configuration()?.definition,
        "Resumed the destination",
    );
    apply_change(&request, entry, &pause).await.map(Json)
}

/// Handles `POST …/destinations/{id}/replay`.
pub(super) async fn replay_destination(
    request: AdminRequest,
    body: Body,
) -> Result<Json<Destination>, Problem> {
    let definition = request.find_configuration()?.definition;
    let ReplayRequest { since } = parse_body(body).await?;
    let time_bound = since.as_deref().map(str::parse::<TimeBound>).transpose();
    let since = time_bound
        .map_err(|error| create_field_problem("since", error))?
        .map(|bound| bound.resolve_time(now()));
    if since.is_some_and(|since| since > now()) {
        return Err(create_field_problem("since", "must not be in the future"));
    }
    let replay = Replay { change_id: generate_id(), since };
    let entry =
        Event::Replay.build_entry(replay.change_id, &definition, "Requested a replay to the destination");
    apply_change(&request, entry.details(json!({"since": since})), &replay).await.map(Json)
}

/// Handles `POST …/destinations/{id}/rotate`. A secret that the request omits is retained, except that a webhook
/// always gets a new signing secret, and also signs with the replaced one.
pub(super) async fn rotate_secrets(
    request: AdminRequest,
    body: Body,
) -> Result<Json<DestinationWithSecret>, Problem> {
    let configuration = request.find_configuration()?;
    let definition = &configuration.definition;
    let RotateRequest { mut secrets, unknown_members } = parse_body(body).await?;
    refuse_unknown_members(&unknown_members)?;
    let generated_secret = generate_missing_secret(definition, &mut secrets);
    if secrets == DestinationSecrets::default() {
        return Err(create_field_problem(
            "secret",
            format!("is required for kind `{}`", definition.settings.kind),
        ));
    }
    // Secrets whose key has been lost are replaced entirely.
    let previous_secrets = request.context.decrypt_secrets(&configuration).unwrap_or_default();
    if definition.settings.kind == DestinationKind::Webhook {
        secrets.previous_secret = secrets.previous_secret.or(previous_secrets.secret);
    } else {
        secrets.secret = secrets.secret.or(previous_secrets.secret);
    }
    secrets.access_key_id = secrets.access_key_id.or(previous_secrets.access_key_id);
    if secrets.headers.is_empty() {
        secrets.headers = previous_secrets.headers;
    }
    let encrypted_secrets =
        validate_and_encrypt_secrets(&request.context, definition, &secrets, generate_id())?;
    let entry = Event::Rotate.build_entry(
        encrypted_secrets.change_id,
        definition,
        "Rotated the destination's secrets",
    );
    let destination = apply_change(&request, entry, &encrypted_secrets).await?;
    Ok(Json(DestinationWithSecret { destination, secret: generated_secret }))
}

/// Handles `DELETE …/destinations/{id}`.
pub(super) async fn delete_destination(request: AdminRequest) -> Result<StatusCode, Problem> {
    let definition = request.find_configuration()?.definition;
    request
        .record_change(Event::Delete.build_entry(generate_id(), &definition, "Deleted the destination"))
        .await?;
    request.context.state.delete_destination(definition.id).await.map_err(create_unavailable_problem)?;
    Ok(StatusCode::NO_CONTENT)
}
