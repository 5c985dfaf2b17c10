//! Parses the parameters that PagerDuty's routes share, as leniently as its clients require.

use std::sync::Arc;

use annal_pagerduty::RequestTimeZone;
use annal_server::{Caller, IsTls, PathParams, Problem, QueryParams, ReadAccess};
use annal_shared::limits::MAX_FILTER_VALUES;
use annal_shared::{ALL_ACCOUNTS, EntryFilter, Field, FilterTerm, InvalidValue, ReferenceKey};
use axum::extract::FromRequestParts;
use axum::http::header::HOST;
use axum::http::request::Parts;
use serde::de::DeserializeOwned;
use url::Url;

use super::error::PagerDutyError;
use crate::state::Querier;

/// PagerDuty's default page size.
pub(crate) const DEFAULT_LIMIT: usize = 25;
/// PagerDuty's maximum page size. A higher `limit` is reduced to this value.
pub(crate) const MAX_LIMIT: usize = 100;

/// An extractor for an authorized request and its path parameters `P`.
pub(super) struct RequestWithPath<P>(pub PagerDutyRequest, pub P);

/// An authorized request whose query parameters are being converted to a filter.
pub(super) struct PagerDutyRequest {
    pub querier: Arc<Querier>,
    pub access: ReadAccess,
    pub params: QueryParams,
    /// Each consumed filter parameter adds a group of terms. An entry must match one term of each group.
    pub filter: EntryFilter,
    pub time_zone: Option<RequestTimeZone>,
    /// The base URL for links in the response.
    pub base_url: Option<Url>,
    /// The values of `include[]` that Annal does not support.
    pub unknown_includes: Vec<String>,
}

impl<P: DeserializeOwned + Send> FromRequestParts<Arc<Querier>> for RequestWithPath<P> {
    type Rejection = PagerDutyError;

    async fn from_request_parts(
        request_parts: &mut Parts,
        querier: &Arc<Querier>,
    ) -> Result<Self, PagerDutyError> {
        let caller = Caller::from_request_parts(request_parts, querier).await?;
        caller.require_scope(annal_server::Scope::Read)?;
        let mut params = QueryParams::from_request_parts(request_parts, querier).await?;
        let token_account =
            Some(caller.account()).filter(|account| *account != ALL_ACCOUNTS).map(str::to_owned);
        let account =
            take_last_value(&mut params, "account", parse_non_empty)?.or(token_account).ok_or_else(|| {
                Problem::invalid_parameter(
                    "account",
                    "is required with a token for all accounts; or use a token for one account",
                )
            })?;
        let access = caller.authorize_read(account.clone())?;
        crate::accounts::require_single_account(&account)?;
        let request = PagerDutyRequest {
            access,
            time_zone: take_last_value(&mut params, "time_zone", str::parse)?,
            base_url: querier
                .settings
                .public_url
                .clone()
                .or_else(|| get_base_url_from_headers(request_parts)),
            querier: querier.clone(),
            params,
            filter: EntryFilter::default(),
            unknown_includes: Vec::new(),
        };
        Ok(Self(request, PathParams::from_request_parts(request_parts, querier).await?.0))
    }
}

/// Derives the base URL from the request's headers. They are untrusted, but affect only the links in the
/// response to the same client.
fn get_base_url_from_headers(request_parts: &Parts) -> Option<Url> {
    let is_secure = request_parts.extensions.get::<IsTls>().is_some()
        || request_parts.headers.get("x-forwarded-proto").is_some_and(|scheme| scheme == "https");
    let host = request_parts.headers.get(HOST)?.to_str().ok()?;
    format!("{}://{host}", if is_secure { "https" } else { "http" }).parse().ok()
}

/// Consumes `name`, and returns its last non-empty value. PagerDuty's JavaScript client repeats `limit`, and its
/// Python client sends an unset parameter with an empty value.
pub(super) fn take_last_value<T>(
    params: &mut QueryParams,
    name: &'static str,
    parse_value: impl Fn(&str) -> Result<T, InvalidValue>,
) -> Result<Option<T>, Problem> {
    let values =
        params.take_all(name, |value| (!value.is_empty()).then(|| parse_value(value)).transpose())?;
    Ok(values.into_iter().flatten().last())
}

pub(super) fn parse_non_empty(value: &str) -> Result<String, InvalidValue> {
    // Dropping an empty value from a list could leave no filter, which would return everything.
    if value.is_empty() { Err(InvalidValue("must not be empty")) } else { Ok(value.to_owned()) }
}

/// Builds a filter term for a `field` whose value is not a reference.
pub(super) fn build_term(field: Field, value: impl Into<String>) -> FilterTerm<'static> {
    FilterTerm { field, kind: "".into(), value: value.into().into() }
}

/// Builds a filter term for a `field` whose value is the reference `kind:id`.
pub(super) fn build_reference_term(field: Field, kind: impl Into<String>, id: &str) -> FilterTerm<'static> {
    FilterTerm { kind: kind.into().into(), ..build_term(field, id) }
}

impl PagerDutyRequest {
    /// Consumes the boolean parameter `name`, which defaults to false.
    pub fn take_flag(&mut self, name: &'static str) -> Result<bool, Problem> {
        let flag =
            take_last_value(&mut self.params, name, |value| match value.to_ascii_lowercase().as_str() {
                "true" | "1" => Ok(true),
                "false" | "0" => Ok(false),
                _ => Err(InvalidValue("must be `true` or `false`")),
            });
        Ok(flag?.unwrap_or_default())
    }

    /// Consumes `limit`, and caps it at `MAX_LIMIT`.
    pub fn take_limit(&mut self) -> Result<usize, Problem> {
        // With `limit=0`, every page would be empty with `more` set, and a client would loop indefinitely.
        let parse_limit = |value: &str| {
            value
                .parse()
                .ok()
                .filter(|page_limit| *page_limit > 0)
                .ok_or(InvalidValue("must be a positive integer"))
        };
        Ok(take_last_value(&mut self.params, "limit", parse_limit)?.unwrap_or(DEFAULT_LIMIT).min(MAX_LIMIT))
    }

    /// Consumes `since` and `until`, and adds them to the filter. A time without an offset is in `time_zone`.
    pub fn take_time_range(&mut self) -> Result<(), Problem> {
        let time_zone = self.time_zone.clone().unwrap_or(RequestTimeZone::UTC);
        let filter = &mut self.filter;
        filter.since =
            take_last_value(&mut self.params, "since", |value| time_zone.parse_range_bound(value))?;
        filter.until =
            take_last_value(&mut self.params, "until", |value| time_zone.parse_range_bound(value))?;
        if filter.since.zip(filter.until).is_some_and(|(since, until)| until < since) {
            return Err(Problem::invalid_parameter("until", "must not be before `since`"));
        }
        Ok(())
    }

    /// Consumes a list parameter under each of `names`, and restricts the filter to entries that match the
    /// term of any value.
    pub fn take_list_filter(
        &mut self,
        names: &[&'static str],
        create_term: impl Fn(&str) -> FilterTerm<'static>,
    ) -> Result<(), Problem> {
        let mut terms = Vec::new();
        for name in names {
            terms.extend(self.params.take_all(name, parse_non_empty)?.iter().map(|value| create_term(value)));
        }
        if terms.len() > MAX_FILTER_VALUES {
            return Err(Problem::invalid_parameter(
                names[0],
                format_args!("accepts at most {MAX_FILTER_VALUES} values"),
            ));
        }
        if !terms.is_empty() {
            self.filter.term_groups.push(terms);
        }
        Ok(())
    }

    /// Restricts the filter to the subject `subject_key`. Fails if the token is restricted to another timeline.
    pub fn restrict_to_subject(&mut self, subject_key: ReferenceKey) -> Result<(), Problem> {
        self.access.require_timeline(&subject_key)?;
        self.filter.term_groups.push(vec![build_reference_term(
            Field::Subject,
            subject_key.kind,
            &subject_key.id,
        )]);
        Ok(())
    }
}
