//! The OpenAPI operations of the forwarder.

use annal_server::Scope;
use annal_shared::EntryId;
use annal_shared::destinations::{
    CreateDestinationRequest, Destination, DestinationWithSecret, Destinations, ReplayRequest, RotateRequest,
    TestResult,
};
use annal_shared::schema::get_schema_ref;
use utoipa::openapi::HttpMethod;

use super::operation::OperationSpec;
use super::operation::RouteGroup::Forwarder;
use super::parameters::{describe_account, describe_path_parameter};

const COLLECTION_PATH: &str = "/v1/accounts/{account}/destinations";
const ITEM_PATH: &str = "/v1/accounts/{account}/destinations/{id}";
const CHANGED_DESTINATION: &str = "The destination after the change, which is recorded in the account's log.";

pub(super) fn list_operations() -> impl Iterator<Item = OperationSpec> {
    let collection_operations = [
        Forwarder
            .describe_post(COLLECTION_PATH, "create_destination", "Create a destination")
            .with_json_request::<CreateDestinationRequest>()
            .with_json_response::<DestinationWithSecret>(
                201,
                "The destination and, only here, a generated `secret`.",
            )
            .with_errors(&[409, 422]),
        Forwarder
            .describe_get(COLLECTION_PATH, "list_destinations", "List the destinations")
            .with_json_response::<Destinations>(
                200,
                "Every destination. The account `*` lists those of all accounts.",
            ),
    ];
    let describe_action = |path, operation_id, summary| {
        Forwarder.describe_operation(HttpMethod::Post, path, operation_id, summary)
    };
    let item_operations = [
        Forwarder
            .describe_get(ITEM_PATH, "get_destination", "Get a destination and its status")
            .with_json_response::<Destination>(200, "The destination. Its status may be a few seconds old."),
        Forwarder
            .describe_operation(HttpMethod::Delete, ITEM_PATH, "delete_destination", "Delete a destination")
            .with_empty_response(204, "The destination and its secrets are deleted."),
        describe_action(
            "/v1/accounts/{account}/destinations/{id}/test",
            "test_destination",
            "Send a test message",
        )
        .with_json_response::<TestResult>(200, "The result of one attempt, which may have failed."),
        describe_action(
            "/v1/accounts/{account}/destinations/{id}/pause",
            "pause_destination",
            "Pause delivery",
        )
        .with_json_response::<Destination>(200, CHANGED_DESTINATION),
        describe_action(
            "/v1/accounts/{account}/destinations/{id}/resume",
            "resume_destination",
            "Resume a paused or suspended destination",
        )
        .with_json_response::<Destination>(200, CHANGED_DESTINATION),
        Forwarder
            .describe_post(
                "/v1/accounts/{account}/destinations/{id}/replay",
                "replay_destination",
                "Send entries again",
            )
            .with_json_request::<ReplayRequest>()
            .with_json_response::<Destination>(200, CHANGED_DESTINATION)
            .with_errors(&[422]),
        Forwarder
            .describe_post(
                "/v1/accounts/{account}/destinations/{id}/rotate",
                "rotate_destination",
                "Replace the secrets, and end a suspension",
            )
            .with_json_request::<RotateRequest>()
            .with_json_response::<DestinationWithSecret>(
                200,
                "The destination and, only here, a generated `secret`.",
            )
            .with_errors(&[422]),
    ];
    let describe_id = || describe_path_parameter("id", "The destination's ID.", get_schema_ref::<EntryId>());
    let collection_operations =
        collection_operations.map(|operation| operation.with_parameters([describe_account()]));
    let item_operations =
        item_operations.map(|operation| operation.with_parameters([describe_account(), describe_id()]));
    collection_operations
        .into_iter()
        .chain(item_operations)
        .map(|operation| operation.with_scope(Scope::Admin))
}
