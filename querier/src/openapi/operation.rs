//! A builder for one OpenAPI operation, and the error responses that operations share.

use std::collections::BTreeMap;

use annal_server::Scope;
use annal_shared::EntryId;
use annal_shared::schema::{build_string_schema, collect_schemas, get_schema_ref};
use annal_shared::wire::IndexedValidationError;
use utoipa::ToSchema;
use utoipa::openapi::path::{OperationBuilder, Parameter};
use utoipa::openapi::request_body::RequestBodyBuilder;
use utoipa::openapi::security::SecurityRequirement;
use utoipa::openapi::{
    Components, Content, HeaderBuilder, HttpMethod, Object, Paths, Ref, RefOr, Required, Response,
    ResponseBuilder, Schema, Type,
};

use crate::pagerduty::wire::Failure;

pub(super) const SECURITY_SCHEME_NAME: &str = "token";
pub(super) const JSON_MEDIA_TYPE: &str = "application/json";
pub(super) const NDJSON_MEDIA_TYPE: &str = "application/x-ndjson";

/// An RFC 9457 problem document.
#[derive(ToSchema)]
#[expect(dead_code, reason = "`annal_server::Problem` writes these members")]
struct Problem {
    r#type: String,
    title: String,
    status: u16,
    /// The violated rule, or the remedy.
    detail: String,
    /// The invalid parameter.
    parameter: Option<String>,
    /// The invalid field of the request body.
    field: Option<String>,
    /// The index of the entry whose account the token does not cover.
    index: Option<usize>,
    /// The validation errors of the request's entries.
    errors: Option<Vec<IndexedValidationError>>,
    /// The IDs of entries that may or may not have been published.
    ids: Option<Vec<EntryId>>,
}

/// The API that a route belongs to, which determines its tag and its error format.
#[derive(Clone, Copy, PartialEq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub(super) enum RouteGroup {
    Forwarder,
    Gateway,
    Querier,
    PagerDuty,
    Service,
}

/// The description of one method on one path.
pub(super) struct OperationSpec {
    route_group: RouteGroup,
    method: HttpMethod,
    path: &'static str,
    builder: OperationBuilder,
    /// The status code and the definition of the successful response.
    success_response: Option<(u16, Response)>,
    error_statuses: Vec<u16>,
    /// The schemas that the operation refers to, by name.
    schemas: BTreeMap<String, RefOr<Schema>>,
}

impl RouteGroup {
    pub fn describe_get(self, path: &'static str, operation_id: &str, summary: &str) -> OperationSpec {
        self.describe_operation(HttpMethod::Get, path, operation_id, summary)
    }

    /// Describes a POST operation, including the errors for an unreadable or invalid body.
    pub fn describe_post(self, path: &'static str, operation_id: &str, summary: &str) -> OperationSpec {
        self.describe_operation(HttpMethod::Post, path, operation_id, summary)
            .with_errors(&[408, 413])
            .with_errors(if self == Self::Gateway { &[422] } else { &[] })
    }

    pub fn describe_operation(
        self,
        method: HttpMethod,
        path: &'static str,
        operation_id: &str,
        summary: &str,
    ) -> OperationSpec {
        let builder = OperationBuilder::new()
            .tag(self.to_string())
            .operation_id(Some(operation_id))
            .summary(Some(summary));
        OperationSpec {
            route_group: self,
            method,
            path,
            builder,
            success_response: None,
            error_statuses: Vec::new(),
            schemas: BTreeMap::new(),
        }
    }
}

impl OperationSpec {
    /// Requires a token with `scope`, and adds the errors that every authenticated route can return.
    pub fn with_scope(mut self, scope: Scope) -> Self {
        self.builder =
            self.builder.security(SecurityRequirement::new(SECURITY_SCHEME_NAME, [scope.as_str()]));
        let is_read = !matches!(self.route_group, RouteGroup::Forwarder | RouteGroup::Gateway);
        // Every route can return 404, because a path with an empty segment matches no route.
        self.with_errors(&[400, 401, 403, 404, 429, 503]).with_errors(if is_read { &[500] } else { &[] })
    }

    pub fn with_errors(mut self, statuses: &[u16]) -> Self {
        self.error_statuses.extend(statuses);
        self
    }

    pub fn with_parameters(mut self, parameters: impl IntoIterator<Item = Parameter>) -> Self {
        self.builder = parameters.into_iter().fold(self.builder, OperationBuilder::parameter);
        self
    }

    /// Adds the schema of `T` to the document.
    pub fn with_schema<T: ToSchema>(mut self) -> Self {
        self.schemas.extend(collect_schemas::<T>());
        self
    }

    pub fn with_json_request<T: ToSchema>(self) -> Self {
        self.with_schema::<T>().with_request_formats([(JSON_MEDIA_TYPE, get_schema_ref::<T>())])
    }

    /// Sets the request body. `formats` contains a `(media_type, schema)` pair for each accepted format.
    pub fn with_request_formats<const N: usize>(mut self, formats: [(&str, RefOr<Schema>); N]) -> Self {
        let body = formats.into_iter().fold(RequestBodyBuilder::new(), |body, (media_type, schema)| {
            body.content(media_type, Content::new(Some(schema)))
        });
        self.builder = self.builder.request_body(Some(body.required(Some(Required::True)).build()));
        self
    }

    pub fn with_json_response<T: ToSchema>(self, status: u16, description: &str) -> Self {
        self.with_schema::<T>().with_response(status, description, JSON_MEDIA_TYPE, get_schema_ref::<T>())
    }

    pub fn with_empty_response(self, status: u16, description: &str) -> Self {
        Self { success_response: Some((status, Response::new(description))), ..self }
    }

    pub fn with_text_response(self, description: &str, media_type: &str) -> Self {
        self.with_response(200, description, media_type, build_string_schema().into())
    }

    /// Adds another media type to the success response.
    pub fn with_alternative_text_response(self, media_type: &str) -> Self {
        self.with_text_response("", media_type)
    }

    /// Adds `media_type` to the success response. Only the first call's `description` is used.
    pub fn with_response(
        mut self,
        status: u16,
        description: &str,
        media_type: &str,
        schema: RefOr<Schema>,
    ) -> Self {
        let response =
            self.success_response.map_or_else(|| Response::new(description), |(_, response)| response);
        let response = ResponseBuilder::from(response).content(media_type, Content::new(Some(schema)));
        self.success_response = Some((status, response.build()));
        self
    }

    /// Adds a header to the success response, which must already be set.
    pub fn with_response_header(mut self, name: &str, value_type: Type, description: &str) -> Self {
        self.success_response = self.success_response.map(|(status, response)| {
            (status, add_header(response.into(), name, value_type, description).build())
        });
        self
    }

    /// Adds the operation to `paths`, and its schemas and error responses to `components`.
    pub fn add_to_document(mut self, paths: &mut Paths, components: &mut Components) {
        if matches!(self.route_group, RouteGroup::Querier | RouteGroup::PagerDuty) {
            self = self.with_response_header(
                annal_shared::wire::LAG_HEADER,
                Type::Integer,
                "How far this stack is behind the log.",
            );
        }
        let (response_name_prefix, media_type, error_schemas) = match self.route_group {
            RouteGroup::PagerDuty => ("PagerDuty", JSON_MEDIA_TYPE, collect_schemas::<Failure>()),
            _ => ("Problem", "application/problem+json", collect_schemas::<Problem>()),
        };
        let mut builder = self.builder;
        if let Some((status, response)) = self.success_response {
            builder = builder.response(status.to_string(), response);
        }
        for status in self.error_statuses {
            let response_name = format!("{response_name_prefix}{status}");
            let content = Content::new(Some(Ref::from_schema_name(&error_schemas[0].0)));
            builder = builder.response(status.to_string(), Ref::from_response_name(&response_name));
            components
                .responses
                .insert(response_name, describe_error(status).content(media_type, content).build().into());
        }
        components.schemas.extend(self.schemas.into_iter().chain(error_schemas));
        paths.add_path_operation(self.path, vec![self.method], builder);
    }
}

/// Returns the shared response for the error `status`, without its content.
fn describe_error(status: u16) -> ResponseBuilder {
    let response = ResponseBuilder::new().description(match status {
        400 => "A parameter, or the body of a read, is invalid.",
        401 => "The token is missing, malformed, expired, denied or signed by another key.",
        403 => "The token is for another account, scope or timeline.",
        404 => "The route or resource does not exist.",
        405 => "Entries are immutable.",
        408 => "The request body timed out.",
        409 => "The account has reached its limit, or the requested tree sizes can no longer be signed.",
        413 => "The request body exceeds a limit.",
        422 => "The body is invalid, and nothing was published.",
        429 => "The account has exhausted its share of this server.",
        500 => "This stack's data is corrupt. Try another region.",
        501 => "This querier has no checkpoint key.",
        503 => "The stack is lagging, starting or overloaded, or Kafka or the database is unavailable. Try again.",
        _ => unreachable!("no route returns {status}"),
    });
    match status {
        429 | 503 => add_header(response, "retry-after", Type::Integer, "Seconds to wait."),
        _ => response,
    }
}

fn add_header(response: ResponseBuilder, name: &str, value_type: Type, description: &str) -> ResponseBuilder {
    let header =
        HeaderBuilder::new().schema(Some(Object::with_type(value_type))).description(Some(description));
    response.header(name, header.build())
}
