//! What the auditor trusts and demands.

use std::collections::BTreeSet;

use annal_shared::Time;

use super::Previous;
use crate::VerifierKey;

/// The options of [`super::verify_export`].
pub struct VerifyOptions {
    pub(super) requirements: Requirements,
    pub(super) previous: Option<Previous>,
}

#[derive(Default)]
pub(super) struct Requirements {
    pub trusted_keys: Vec<VerifierKey>,
    pub min_signer_count: Option<usize>,
    pub account: Option<String>,
    /// The bounds of the range of time that the export must cover.
    pub time_range: Option<(Option<Time>, Option<Time>)>,
    pub needs_access_log: bool,
}

impl VerifyOptions {
    /// By default, every signer in `trusted_keys` must have signed. Keys with the same name are one signer's.
    pub fn new(trusted_keys: Vec<VerifierKey>) -> Self {
        Self { requirements: Requirements { trusted_keys, ..Requirements::default() }, previous: None }
    }

    /// Demands the signatures of any `min_signer_count` signers.
    #[must_use]
    pub fn with_min_signers(mut self, min_signer_count: usize) -> Self {
        self.requirements.min_signer_count = Some(min_signer_count);
        self
    }

    /// Demands an export of `account`.
    #[must_use]
    pub fn with_account(mut self, account: &str) -> Self {
        self.requirements.account = Some(account.to_owned());
        self
    }

    /// Demands an export that covers at least this range. `None` is an open end.
    #[must_use]
    pub fn with_time_range(mut self, since: Option<Time>, until: Option<Time>) -> Self {
        self.requirements.time_range = Some((since, until));
        self
    }

    /// Demands an export that withholds no entry of the access log.
    #[must_use]
    pub fn with_access_log(mut self) -> Self {
        self.requirements.needs_access_log = true;
        self
    }

    /// Demands that the export's trees extend those of `previous`.
    #[must_use]
    pub fn with_previous(self, previous: Previous) -> Self {
        Self { previous: Some(previous), ..self }
    }
}

/// Returns the distinct names of `keys`.
pub(super) fn list_signer_names<'k>(keys: impl IntoIterator<Item = &'k VerifierKey>) -> BTreeSet<String> {
    keys.into_iter().map(|key| key.name().to_owned()).collect()
}

impl Requirements {
    /// Returns how many signers must have signed an export that `signer_names` have signed.
    pub fn count_required_signers(
        &self,
        signer_names: &BTreeSet<String>,
        previous: Option<&Previous>,
    ) -> usize {
        let trusted_count = list_signer_names(&self.trusted_keys).len();
        // A signer of only the previous manifest has been replaced, provided that the number of signers has not fallen.
        let default_count =
            previous.map_or(trusted_count, |Previous { signer_names: previous_names, .. }| {
                previous_names
                    .len()
                    .max(trusted_count.saturating_sub(previous_names.difference(signer_names).count()))
            });
        self.min_signer_count.unwrap_or(default_count)
    }
}
