//! Authenticates a request's token, and authorizes the requested operation.

use std::sync::Arc;
use std::time::Duration;

use annal_shared::{ALL_ACCOUNTS, EntryFilter, ReferenceKey, check_account};
use axum::extract::{FromRequestParts, Path};
use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use axum::http::{HeaderValue, StatusCode};
use serde::de::DeserializeOwned;

use crate::verifier::VerifiedToken;
use crate::{Grant, Problem, Scope, TokenVerifier};

/// How often a long-running request verifies its token again.
const REVALIDATION_INTERVAL: Duration = Duration::from_secs(1);

/// An extractor for the authenticated client. It rejects a request without a valid token.
pub struct Caller {
    grant: Arc<Grant>,
    token_id: Arc<str>,
    /// The `Authorization` header, retained so that a long request can be revalidated.
    header: HeaderValue,
    verifier: TokenVerifier,
}

impl<S: Sync> FromRequestParts<S> for Caller {
    type Rejection = Problem;

    async fn from_request_parts(request_parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        let header =
            request_parts.headers.get(AUTHORIZATION).cloned().unwrap_or(HeaderValue::from_static(""));
        let verifier = request_parts
            .extensions
            .get::<TokenVerifier>()
            .ok_or_else(|| create_unauthorized_problem("this listener has no trusted public key"))?;
        let VerifiedToken { grant, jti, .. } = verify_header(verifier, &header)?;
        Ok(Self { grant, token_id: jti, header, verifier: verifier.clone() })
    }
}

/// Returns the claims of the token in the `Authorization` header `header`, or a 401.
fn verify_header(verifier: &TokenVerifier, header: &HeaderValue) -> Result<VerifiedToken, Problem> {
    let token = header.to_str().ok().and_then(parse_authorization_header);
    let token =
        token.ok_or_else(|| create_unauthorized_problem("send a token as `Authorization: Bearer TOKEN`"))?;
    verifier.verify_token(token).map_err(create_unauthorized_problem)
}

fn create_unauthorized_problem(detail: &str) -> Problem {
    Problem::new(StatusCode::UNAUTHORIZED, detail)
}

/// Returns the token in an `Authorization` header: `Bearer T`, or PagerDuty's `Token token=T`.
fn parse_authorization_header(header: &str) -> Option<&str> {
    let (scheme, credentials) = header.split_once(' ')?;
    let token = match scheme.to_ascii_lowercase().as_str() {
        "bearer" => credentials,
        "token" => credentials.trim_start().strip_prefix("token=")?,
        _ => return None,
    };
    Some(token.trim().trim_matches('"'))
}

impl Caller {
    /// The token's `sub` claim.
    pub fn holder(&self) -> &str {
        &self.grant.holder
    }

    /// The token's `jti` claim.
    pub fn token_id(&self) -> &Arc<str> {
        &self.token_id
    }

    /// The token's account, or `*`.
    pub fn account(&self) -> &str {
        &self.grant.account
    }

    /// Fails once the token has expired or been denied, or its signing key is no longer trusted.
    pub fn revalidate_token(&self) -> Result<(), Problem> {
        verify_header(&self.verifier, &self.header).map(drop)
    }

    /// Waits until [`Self::revalidate_token`] fails, and returns that error.
    pub async fn wait_until_invalid(&self) -> Problem {
        loop {
            if let Err(problem) = self.revalidate_token() {
                return problem;
            }
            tokio::time::sleep(REVALIDATION_INTERVAL).await;
        }
    }

    /// Fails with a 403 unless the token grants `scope`.
    pub fn require_scope(&self, scope: Scope) -> Result<(), Problem> {
        if self.grant.has_scope(scope) {
            Ok(())
        } else if self.grant.scopes.contains(&scope) {
            Err(create_forbidden_problem("a token for one timeline can only read"))
        } else {
            Err(create_forbidden_problem(format!(
                "this request requires a token with the scope `{}`",
                scope.as_str()
            )))
        }
    }

    /// Requires `scope` for `account`. `account` may be `*`, which only a token for all accounts covers.
    pub fn require_access(&self, scope: Scope, account: &str) -> Result<(), Problem> {
        self.require_scope(scope)?;
        if !self.grant.covers_account(account) {
            return Err(create_forbidden_problem(if account == ALL_ACCOUNTS {
                "a request for all accounts requires a token with the account `*`"
            } else {
                "the token's `account` claim does not match the requested account"
            }));
        }
        if account != ALL_ACCOUNTS {
            check_account(account).map_err(|error| Problem::invalid_parameter("account", error))?;
        }
        Ok(())
    }

    /// Requires the `read` scope for `account`. The account `*` also requires a token without a timeline.
    pub fn authorize_read(&self, account: String) -> Result<ReadAccess, Problem> {
        self.require_access(Scope::Read, &account)?;
        if account == ALL_ACCOUNTS && self.grant.timeline.is_some() {
            return Err(create_forbidden_problem(
                "a token for one timeline cannot read across accounts; name one account",
            ));
        }
        Ok(ReadAccess {
            account,
            timeline: self.grant.timeline.clone(),
            is_admin: self.grant.has_scope(Scope::Admin),
        })
    }
}

fn create_forbidden_problem(detail: impl Into<String>) -> Problem {
    Problem::new(StatusCode::FORBIDDEN, detail)
}

/// Proof that the caller may read an account, or one timeline of it.
pub struct ReadAccess {
    account: String,
    /// The token's `timeline` claim. `None` allows the entire account.
    timeline: Option<ReferenceKey>,
    /// Whether the token may also use the scope `admin`.
    is_admin: bool,
}

impl ReadAccess {
    /// Fails if the token is restricted to a timeline other than `timeline_key`.
    pub fn require_timeline(&self, timeline_key: &ReferenceKey) -> Result<(), Problem> {
        match &self.timeline {
            Some(token_timeline) if token_timeline != timeline_key => Err(create_forbidden_problem(
                "the token's `timeline` claim does not match the requested timeline",
            )),
            _ => Ok(()),
        }
    }

    /// Lets `filter` match access records if it names their type. Fails with a 403 if the token is not an admin's.
    pub fn authorize_access_log(&self, filter: &mut EntryFilter) -> Result<(), Problem> {
        let is_requested = filter.names_access_record_type();
        if is_requested && !self.is_admin {
            return Err(create_forbidden_problem(
                "entries of type `annal.access` require a token with the scopes `read` and `admin`, and no timeline",
            ));
        }
        filter.includes_access_log = is_requested;
        Ok(())
    }

    /// Lets `filter` match the entries that a floor hides. Fails with a 403 if the token is not an admin's.
    pub fn authorize_hidden_entries(&self, filter: &mut EntryFilter) -> Result<(), Problem> {
        if !self.is_admin {
            return Err(create_forbidden_problem(
                "`include_hidden` requires a token with the scopes `read` and `admin`, and no timeline",
            ));
        }
        filter.includes_hidden = true;
        Ok(())
    }

    /// Whether the read spans all accounts. The token then has no timeline.
    pub fn spans_all_accounts(&self) -> bool {
        self.account == ALL_ACCOUNTS
    }

    /// Restricts `filter` to what the token may read, and returns the account to query. No other method
    /// exposes the account, so a handler cannot skip the restriction.
    pub fn restrict_filter(&self, filter: &mut EntryFilter) -> String {
        if let Some(timeline) = &self.timeline {
            filter.restrict_to_token_scope(timeline);
        }
        self.account.clone()
    }
}

/// Extracts path parameters like axum's `Path`, but rejects invalid ones with a problem document.
pub struct PathParams<T>(pub T);

impl<S: Send + Sync, T: DeserializeOwned + Send> FromRequestParts<S> for PathParams<T> {
    type Rejection = Problem;

    async fn from_request_parts(request_parts: &mut Parts, state: &S) -> Result<Self, Problem> {
        let path = Path::from_request_parts(request_parts, state).await;
        path.map(|Path(path_params)| Self(path_params))
            .map_err(|rejection| Problem::new(StatusCode::BAD_REQUEST, rejection.body_text()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parse_authorization_header_accepts_bearer_and_pagerduty_schemes() {
        for header in ["Bearer abc", "bearer  abc ", "Token token=abc", "Token token=\"abc\""] {
            assert_eq!(parse_authorization_header(header), Some("abc"), "{header}");
        }
    }

    #[test]
    fn parse_authorization_header_rejects_other_schemes() {
        for header in ["", "abc", "Basic abc", "Token abc"] {
            assert_eq!(parse_authorization_header(header), None, "{header}");
        }
    }
}
