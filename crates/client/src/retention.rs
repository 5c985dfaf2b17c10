//! The calls for retention rules, legal holds and pending floors.

use annal_shared::retention::{HoldRequest, Period, ReasonRequest, RetentionReport, RuleRequest};

use crate::query::Request;

use crate::{Answer, Client, EntryId, ErasureResponse, GatewayClient, PublishError, Result};

impl Client {
    /// Reads the rules, holds and unfinished erasures that affect `account`, or those of every account if it is `*`.
    /// Requires the scope `admin`.
    pub async fn get_retention(&self, account: &str) -> Result<Answer<RetentionReport>> {
        self.fetch_json(&Request::new(&["accounts", account, "retention"])).await
    }
}

impl GatewayClient {
    /// Places a legal hold on `account`. The response's `id` identifies it. Requires the scope `admin`.
    pub async fn place_hold(
        &self,
        account: &str,
        request: &HoldRequest,
    ) -> Result<ErasureResponse, PublishError> {
        self.post_erasure(account, &["holds"], request).await
    }

    /// Releases a hold, so that the erasures that only it defers take effect. Requires the scope `admin`.
    pub async fn release_hold(
        &self,
        account: &str,
        hold_id: EntryId,
        reason: &str,
    ) -> Result<ErasureResponse, PublishError> {
        let request = ReasonRequest { reason: reason.to_owned() };
        self.post_erasure(account, &["holds", &hold_id.to_string(), "release"], &request).await
    }

    /// Cancels a pending floor of `account`, which is `*` for a floor of all accounts. Requires the scope `erase`.
    pub async fn cancel_floor(
        &self,
        account: &str,
        floor_id: EntryId,
        reason: &str,
    ) -> Result<ErasureResponse, PublishError> {
        let request = ReasonRequest { reason: reason.to_owned() };
        self.post_erasure(account, &["floors", &floor_id.to_string(), "cancel"], &request).await
    }

    /// Sets the retention rule of `account`, or the default rule if it is `*`. Requires the scope `admin`.
    pub async fn set_retention_rule(
        &self,
        account: &str,
        keep: Period,
        reason: &str,
    ) -> Result<ErasureResponse, PublishError> {
        self.post_erasure(account, &["retention", "set"], &RuleRequest { keep, reason: reason.to_owned() })
            .await
    }

    /// Removes the retention rule of `account`, or the default rule if it is `*`. Requires the scope `admin`.
    pub async fn unset_retention_rule(
        &self,
        account: &str,
        reason: &str,
    ) -> Result<ErasureResponse, PublishError> {
        self.post_erasure(account, &["retention", "unset"], &ReasonRequest { reason: reason.to_owned() })
            .await
    }
}
