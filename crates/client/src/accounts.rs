//! The calls that span accounts. They require a token with the account `*` and no timeline.

use annal_shared::ALL_ACCOUNTS;

use crate::query::Request;
use crate::{Accounts, Answer, Client, Query, Result};

impl Query {
    /// Selects the entries of every account, in lists, statistics, exports and the feed. A search of many accounts
    /// can exceed the default deadline; see [`Client::with_deadline`].
    pub fn all_accounts() -> Self {
        Self::new(ALL_ACCOUNTS)
    }
}

impl Client {
    /// Reads one page of the accounts whose names start with `name_prefix`, sorted by name. `page_size` is 1 to 1,000.
    pub async fn accounts(
        &self,
        name_prefix: &str,
        page_size: usize,
        cursor: Option<&str>,
    ) -> Result<Answer<Accounts>> {
        let request = Request::new(&["accounts"])
            .with_parameter("prefix", Some(name_prefix))
            .with_parameter("limit", Some(page_size))
            .with_parameter("cursor", cursor);
        self.fetch_json(&request).await
    }
}
