//! The OpenAPI operations of the routes that serve proofs.

use annal_audit::api::{
    AUDIT_EXPORT_PATH, CONSISTENCY_PATH, ConsistencyResponse, EntryProof, FROM_PARAMETER, MANIFEST_PATH,
    ManifestResponse, PROOF_PATH, SIZES_PARAMETER,
};
use annal_server::Scope;
use annal_shared::EntryId;
use annal_shared::schema::{build_string_schema, get_schema_ref};
use utoipa::openapi::Required;

use super::operation::RouteGroup::{Querier, Service};
use super::operation::{NDJSON_MEDIA_TYPE, OperationSpec};
use super::parameters::{
    describe_account, describe_filters, describe_freshness, describe_path_parameter, describe_query_parameter,
};
use crate::proofs::{CHECKPOINT_KEYS_PATH, CheckpointKeyList};

pub(super) fn list_operations() -> Vec<OperationSpec> {
    let describe_signing_route = |path, operation_id, summary| {
        Querier
            .describe_get(path, operation_id, summary)
            .with_scope(Scope::Read)
            .with_errors(&[501])
            .with_parameters([describe_account()])
            .with_parameters(describe_freshness())
    };
    let describe_sizes = |name, purpose| {
        let description =
            format!("{purpose}, as `ORIGIN:SIZE,ORIGIN:SIZE`. A tree that is not listed is empty.");
        describe_query_parameter(name, &description, build_string_schema())
    };
    let mut from_parameter = describe_sizes(FROM_PARAMETER, "The tree sizes of the earlier manifest");
    from_parameter.required = Required::True;
    let time_range_parameters =
        describe_filters().into_iter().filter(|parameter| matches!(&*parameter.name, "since" | "until"));
    vec![
        describe_signing_route(MANIFEST_PATH, "get_manifest", "Get the account's signed manifest")
            .with_parameters([describe_sizes(
                SIZES_PARAMETER,
                "The tree sizes to sign, so that the signature can join another region's. The region waits for them",
            )])
            .with_errors(&[409])
            .with_json_response::<ManifestResponse>(200, "The manifest, and the checkpoint of each tree."),
        describe_signing_route(CONSISTENCY_PATH, "get_consistency", "Prove that the trees extend an earlier manifest")
            .with_parameters([from_parameter])
            .with_json_response::<ConsistencyResponse>(200, "The current manifest, and the consistency proofs."),
        describe_signing_route(PROOF_PATH, "get_proof", "Prove that a signed tree includes an entry")
            .with_parameters([
                describe_path_parameter("id", "The entry's ID.", get_schema_ref::<EntryId>()),
                describe_query_parameter(
                    "format",
                    "`c2sp` returns only the proof, as `c2sp.org/tlog-proof@v1`, or 404 if the entry is not covered.",
                    build_string_schema().enum_values(Some(["json", "c2sp"])),
                ),
            ])
            .with_json_response::<EntryProof>(200, "The entry and its proof.")
            .with_alternative_text_response("text/plain"),
        describe_signing_route(AUDIT_EXPORT_PATH, "export_audit", "Export the account's entries with their proofs")
            .with_parameters(time_range_parameters)
            .with_text_response(
                "The file that `annal audit verify` checks. It is complete only if it ends with the signed manifest.",
                NDJSON_MEDIA_TYPE,
            ),
        Service
            .describe_get(CHECKPOINT_KEYS_PATH, "list_checkpoint_keys", "List the region's public checkpoint keys")
            .with_errors(&[400])
            .with_json_response::<CheckpointKeyList>(200, "The keys."),
    ]
}
