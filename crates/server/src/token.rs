//! A token's claims, and the permissions that they grant (G12).

use std::str::FromStr;

use annal_shared::{ALL_ACCOUNTS, InvalidValue, ReferenceKey};
use serde::{Deserialize, Serialize};

/// The required value of the `aud` claim.
pub(crate) const AUDIENCE: &str = "annal";

/// A class of operations that a token may perform.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
#[non_exhaustive]
pub enum Scope {
    /// Reading entries, timelines, feeds, stats and exports.
    Read,
    /// Publishing entries.
    Publish,
    /// Reading the status and rejects.
    Admin,
    /// Publishing redactions, floors and purges.
    Erase,
}

impl Scope {
    pub const ALL: [Self; 4] = [Self::Read, Self::Publish, Self::Admin, Self::Erase];

    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

impl FromStr for Scope {
    type Err = InvalidValue;

    fn from_str(scope_name: &str) -> Result<Self, InvalidValue> {
        Self::ALL
            .into_iter()
            .find(|scope| scope.as_str() == scope_name)
            .ok_or(InvalidValue("must be read, publish, admin or erase"))
    }
}

/// The permissions of one token.
#[derive(Clone, Debug)]
pub struct Grant {
    /// The `sub` claim. Erasures are recorded under this name.
    pub holder: String,
    /// An account, or `*`.
    pub account: String,
    pub scopes: Vec<Scope>,
    /// If set, the token is read-only and restricted to this timeline.
    pub timeline: Option<ReferenceKey>,
}

impl Grant {
    /// Whether the token may use `scope`. A token with a `timeline` may use only `Scope::Read`.
    pub fn has_scope(&self, scope: Scope) -> bool {
        self.scopes.contains(&scope) && (scope == Scope::Read || self.timeline.is_none())
    }

    pub fn covers_account(&self, account: &str) -> bool {
        self.account == ALL_ACCOUNTS || self.account == account
    }
}

/// A token's payload. `aud` is checked by the JWT library, where it may also be a list.
#[derive(Serialize, Deserialize)]
pub(crate) struct Claims {
    #[serde(skip_deserializing)]
    pub aud: &'static str,
    /// Seconds since the Unix epoch. Some JWT libraries write a fractional value.
    pub exp: serde_json::Number,
    /// The token's ID, by which it can be denied.
    pub jti: String,
    /// The token's holder.
    pub sub: String,
    pub account: String,
    /// Space-separated scope names.
    pub scope: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeline: Option<ReferenceKey>,
}

impl Claims {
    /// Converts the claims to a grant, and ignores unknown scopes.
    pub fn into_grant(self) -> Grant {
        let scopes = self.scope.split_whitespace().filter_map(|scope_name| scope_name.parse().ok()).collect();
        Grant { holder: self.sub, account: self.account, scopes, timeline: self.timeline }
    }
}
