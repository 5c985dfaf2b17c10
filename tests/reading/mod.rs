//! Tests of the feed, search, stats, export and the querier's limits under load.

mod all_accounts;
mod byte_order_mark;
mod completions;
mod events;
mod export;
mod feed;
mod hints;
mod impersonators;
mod lagging_stack;
mod limits;
mod multiple_timelines;
mod notices;
mod queries;
mod query_plans;
mod query_property;
mod query_selectivity;
mod relative_times;
mod retention;
mod search;
mod search_index;
mod stats;
mod stats_groups;
pub mod test_store;
mod timelines;

use serde_json::Value;

use crate::dev::DevServer;

const ACME_PATH: &str = "/v1/accounts/acme";

impl DevServer {
    /// Returns a token with the `read` scope. `token_options` are further options of `annal token`.
    async fn create_read_token(&self, token_options: &str) -> String {
        self.build_annal_command(&format!("token --key .annal/signing.key --scope read {token_options}"))
            .run()
            .await
            .assert_success()
    }

    /// Requests `route` of the account `acme`, asserts status 200, and returns the JSON body.
    async fn get_json(&self, route: &str) -> Value {
        self.api_client.get(&format!("{ACME_PATH}/{route}")).await.assert_status(200).json()
    }

    /// Asserts that each of `queries` gets a 400 response that names the query's first parameter.
    async fn assert_bad_requests(&self, route: &str, queries: &[&str]) {
        for query in queries {
            let problem =
                self.api_client.get(&format!("{ACME_PATH}/{route}?{query}")).await.assert_status(400).json();
            assert_eq!(problem["parameter"], query.split('=').next().unwrap(), "{query}");
        }
    }
}
