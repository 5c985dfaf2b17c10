//! The call that finds the occurrences of values, for a value redaction.

use annal_shared::values::{OccurrenceRequest, Occurrences};

use crate::query::Request;
use crate::{Answer, Client, Result};

impl Client {
    /// Reads one page of a scan of `account`, or of all accounts if it is `*`. Requires the scopes `read` and `admin`.
    /// A page reads up to 3,000,000 entries, which can exceed the default deadline; see [`Client::with_deadline`].
    ///
    /// To remove the values, pass each occurrence's `target` to [`GatewayClient::publish_erasure`](crate::GatewayClient::publish_erasure).
    pub async fn find_occurrences(
        &self,
        account: &str,
        request: &OccurrenceRequest,
    ) -> Result<Answer<Occurrences>> {
        let body = Some(serde_json::json!(request));
        self.fetch_json(&Request { body, ..Request::new(&["accounts", account, "occurrences"]) }).await
    }
}
