//! The handlers that change nothing: list, show and test.

use annal_destinations::Message;
use annal_publisher::now;
use annal_server::Problem;
use annal_shared::ALL_ACCOUNTS;
use annal_shared::destinations::{Destination, Destinations, TestResult};
use axum::Json;

use super::request::AdminRequest;
use crate::context::ForwarderContext;
use crate::state::Configuration;

/// Handles `GET …/destinations`. The account `*` lists the destinations of all accounts.
pub(super) async fn list_destinations(request: AdminRequest) -> Json<Destinations> {
    let AdminRequest { context, account, .. } = &request;
    let configurations: Vec<_> = (context.state.replica.read_view().list_configurations())
        .filter(|configuration| account == ALL_ACCOUNTS || configuration.definition.account == *account)
        .collect();
    let destinations =
        configurations.iter().map(|configuration| describe_destination(context, configuration)).collect();
    Json(Destinations { destinations })
}

/// Handles `GET …/destinations/{id}`.
pub(super) async fn get_destination(request: AdminRequest) -> Result<Json<Destination>, Problem> {
    Ok(Json(describe_destination(&request.context, &request.find_configuration()?)))
}

/// Handles `POST …/destinations/{id}/test`: sends one test message, also to a paused destination.
pub(super) async fn test_destination(request: AdminRequest) -> Result<Json<TestResult>, Problem> {
    let error = match request.context.create_sender(&request.find_configuration()?) {
        Ok(sender) => sender.send_message(Message::Test).await.get_message().map(str::to_owned),
        Err(message) => Some(message),
    };
    Ok(Json(TestResult { delivered: error.is_none(), error }))
}

/// Combines `configuration` with the destination's stored progress and its owner.
pub(super) fn describe_destination(context: &ForwarderContext, configuration: &Configuration) -> Destination {
    let definition = &configuration.definition;
    let stack = context.get_owners().map(|owners| owners.stack);
    let mut progress = context.state.replica.read_view().get_progress(definition);
    if stack.is_none() {
        // No forwarder reads the feed, so entries may have been waiting since the last read.
        progress.pending_since.get_or_insert(progress.caught_up_at.max(definition.id.time()));
    }
    Destination {
        id: definition.id,
        account: definition.account.clone(),
        name: definition.name.clone(),
        settings: definition.settings.clone(),
        query: definition.query.clone(),
        manifests: definition.sends_manifests,
        created_at: definition.id.time(),
        state: configuration.get_state(&progress),
        stack,
        lag_seconds: progress.get_lag_seconds(now()),
        replaying: configuration.get_unfinished_replay(&progress).is_some(),
        delivered_count: progress.delivered_count,
        last_delivered_at: progress.last_delivered_at,
        last_error: progress.last_error.or(progress.manifest_error),
        loss_count: progress.loss_count,
        last_loss: progress.last_loss,
    }
}
