//! The handler that creates a destination, and the validation of secrets, which a rotation shares.

use std::sync::Arc;

use annal_client::Refusal;
use annal_destinations::{generate_webhook_secret, validate_destination};
use annal_publisher::generate_id;
use annal_server::Problem;
use annal_shared::destination_settings::{DestinationKind, DestinationSecrets};
use annal_shared::destinations::{CreateDestinationRequest, DestinationWithSecret};
use annal_shared::limits::MAX_NAME_BYTES;
use annal_shared::{ALL_ACCOUNTS, Entry, EntryId, Positions, SearchQuery};
use axum::Json;
use axum::body::Body;
use axum::http::StatusCode;
use serde_json::json;

use super::reads::describe_destination;
use super::request::{
    AdminRequest, create_field_problem, create_unavailable_problem, parse_body, refuse_unknown_members,
};
use crate::change_log::Event;
use crate::context::ForwarderContext;
use crate::feed_query::build_feed_query;
use crate::state::Configuration;
use crate::state::records::{Definition, EncryptedSecrets};

/// Bounds the connections and memory that one tenant can occupy.
const MAX_DESTINATIONS_PER_ACCOUNT: usize = 1000;

/// Handles `POST …/destinations`.
pub(super) async fn create_destination(
    request: AdminRequest,
    body: Body,
) -> Result<(StatusCode, Json<DestinationWithSecret>), Problem> {
    let AdminRequest { context, account, .. } = &request;
    let CreateDestinationRequest {
        settings,
        mut secrets,
        name,
        query,
        from_start,
        manifests,
        unknown_members,
    } = parse_body(body).await?;
    refuse_unknown_members(&unknown_members)?;
    let mut definition = Definition {
        id: generate_id(),
        account: account.clone(),
        name,
        settings,
        query: query.filter(|query_text| !query_text.trim().is_empty()),
        sends_manifests: manifests,
        start_cursor: None,
    };
    validate_definition(context, &definition)?;
    let generated_secret = generate_missing_secret(&definition, &mut secrets);
    let encrypted_secrets = validate_and_encrypt_secrets(context, &definition, &secrets, definition.id)?;

    if let Some(query) = &definition.query {
        check_query_is_permitted(context, account, query).await?;
    }
    if !from_start {
        // This read fails before anything is recorded if the stack is unavailable.
        let end_cursor = context.feed.fetch_end_cursor(account, &Positions::default()).await;
        definition.start_cursor = Some(end_cursor.map_err(create_unavailable_problem)?);
    }
    let positions = request.record_change(build_creation_entry(&definition, from_start)).await?;
    // A lagging stack's first cursor precedes entries that were published before this request.
    if !from_start && let Ok(end_cursor) = context.feed.fetch_end_cursor(account, &positions).await {
        definition.start_cursor = Some(end_cursor);
    }
    context
        .state
        .write_record(definition.id, &encrypted_secrets)
        .await
        .map_err(create_unavailable_problem)?;
    context.state.write_record(definition.id, &definition).await.map_err(create_unavailable_problem)?;

    let configuration = Configuration {
        definition: Arc::new(definition),
        secrets: Arc::new(encrypted_secrets),
        pause: None,
        replay: None,
    };
    let destination = describe_destination(context, &configuration);
    Ok((StatusCode::CREATED, Json(DestinationWithSecret { destination, secret: generated_secret })))
}

/// Checks the members that do not depend on the destination's kind, and the account's limit.
fn validate_definition(context: &ForwarderContext, definition: &Definition) -> Result<(), Problem> {
    if definition.account == ALL_ACCOUNTS {
        return Err(Problem::invalid_parameter("account", "must be one account, not `*`"));
    }
    let is_valid_name =
        |name: &str| (1..=MAX_NAME_BYTES).contains(&name.len()) && !name.contains(char::is_control);
    if !definition.name.as_deref().is_none_or(is_valid_name) {
        return Err(create_field_problem(
            "name",
            format!("must be 1 to {MAX_NAME_BYTES} bytes, without control characters"),
        ));
    }
    if let Some(Err(error)) = definition.query.as_deref().map(str::parse::<SearchQuery>) {
        return Err(create_field_problem("query", &error).with_member("offset", error.offset));
    }
    if build_feed_query(definition).is_some_and(|feed_query| feed_query.parse::<SearchQuery>().is_err()) {
        return Err(create_field_problem(
            "query",
            "is too long or too deeply nested to be combined with erasure notices",
        ));
    }
    let destination_count = (context.state.replica.read_view().list_configurations())
        .filter(|configuration| configuration.definition.account == definition.account)
        .count();
    if destination_count >= MAX_DESTINATIONS_PER_ACCOUNT {
        let detail =
            format!("this account has {destination_count} destinations, which is the limit; delete one");
        return Err(Problem::new(StatusCode::CONFLICT, detail));
    }
    Ok(())
}

/// Fails if the querier forbids `query`, as it does one for access records if the forwarder's token is not an admin's.
async fn check_query_is_permitted(
    context: &ForwarderContext,
    account: &str,
    query: &str,
) -> Result<(), Problem> {
    let Err(error) = context.feed.check_feed(account, &[("cursor", "now"), ("q", query)]).await else {
        return Ok(());
    };
    match error.downcast_ref::<Refusal>() {
        Some(refusal) if refusal.status == StatusCode::FORBIDDEN => Err(create_field_problem(
            "query",
            format!("is not permitted for the forwarder's own token: {}", refusal.detail),
        )),
        _ => Err(create_unavailable_problem(error)),
    }
}

/// Builds the record of a creation. It has only the URL's host, because a path or a query may contain a credential.
fn build_creation_entry(definition: &Definition, from_start: bool) -> Entry {
    let settings = &definition.settings;
    let host = url::Url::parse(&settings.url).ok().and_then(|url| url.host_str().map(str::to_owned));
    let details = json!({
        "kind": settings.kind,
        "host": host,
        "format": settings.format,
        "query": definition.query,
        "from_start": from_start,
        "manifests": definition.sends_manifests,
    });
    let summary = format!("Created a destination of kind {}", settings.kind);
    Event::Create.build_entry(definition.id, definition, &summary).details(details)
}

/// Generates and returns a signing secret, if `definition` is a webhook and `secrets` has none.
pub(super) fn generate_missing_secret(
    definition: &Definition,
    secrets: &mut DestinationSecrets,
) -> Option<String> {
    if definition.settings.kind != DestinationKind::Webhook || secrets.secret.is_some() {
        return None;
    }
    secrets.secret = Some(generate_webhook_secret());
    secrets.secret.clone()
}

pub(super) fn validate_and_encrypt_secrets(
    context: &ForwarderContext,
    definition: &Definition,
    secrets: &DestinationSecrets,
    change_id: EntryId,
) -> Result<EncryptedSecrets, Problem> {
    validate_destination(&definition.settings, secrets, &context.address_policy)
        .map_err(|error| create_field_problem(error.field, &error.rule))?;
    let ciphertext =
        context.cipher.encrypt_secrets(definition, secrets).map_err(create_unavailable_problem)?;
    Ok(EncryptedSecrets { change_id, ciphertext })
}
