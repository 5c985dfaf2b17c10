//! G13: with two standbys behind one address, a read is complete or fails.

mod full {
    use futures_util::future::join_all;
    use reqwest::Method;

    use crate::guarantees::balancer::Balancer;
    use crate::harness::*;

    const FEED_PATH: &str = "/v1/accounts/acme/feed";
    /// The summary of entry 1, which the tests redact.
    const ERASED_TEXT: &str = "Note 1";
    /// The summary of entry 2, which the paused standby never replays.
    const NEW_TEXT: &str = "Note 2";

    /// A stack that contains entry 1, and two standbys that have replayed it. The fields drop in this order.
    struct Replicas {
        _creator: Server,
        primary_stack: Stack,
        log: TestLog,
        current_standby: Service,
        paused_standby: Service,
        _primary_server: Service,
    }

    impl Replicas {
        async fn start() -> Self {
            let (log, postgres_server) = tokio::join!(TestLog::new(1), Service::start_postgres());
            let primary_stack =
                Stack::with_database(&log, Database::create_on_server(&postgres_server.address).await).await;
            let (current_standby, paused_standby) =
                tokio::join!(postgres_server.start_standby(), postgres_server.start_standby());
            log.publish_entry(0, &build_sample_entry(1)).await;
            let creator = primary_stack.start_creator_and_catch_up(&log).await;
            let replicas = Self {
                _creator: creator,
                primary_stack,
                log,
                current_standby,
                paused_standby,
                _primary_server: postgres_server,
            };
            replicas.wait_for_replay(&replicas.current_standby).await;
            replicas.wait_for_replay(&replicas.paused_standby).await;
            let paused_database =
                replicas.primary_stack.database.clone_for_server(&replicas.paused_standby.address);
            paused_database.run_sql("SELECT pg_wal_replay_pause()").await;
            paused_database
                .wait_for_row_count("pg_get_wal_replay_pause_state() state WHERE state = 'paused'", 1)
                .await;
            replicas
        }

        async fn wait_for_replay(&self, standby_server: &Service) {
            self.primary_stack.wait_until_caught_up(&self.log).await;
            let lsn = self.primary_stack.database.run_sql("SELECT pg_current_wal_insert_lsn()").await;
            let replayed_clause = format!("pg_last_wal_replay_lsn() lsn WHERE lsn >= '{lsn}'");
            self.primary_stack
                .database
                .clone_for_server(&standby_server.address)
                .wait_for_row_count(&replayed_clause, 1)
                .await;
        }

        /// Starts a querier behind a balancer. The first connection, which is the tracker's, is routed to
        /// `tracker_server`, and later connections to `pool_server`.
        async fn start_querier(&self, tracker_server: &Service, pool_server: &Service) -> (Stack, Balancer) {
            let balancer = Balancer::start(&[tracker_server]).await;
            let stack = Stack::with_database(
                &self.log,
                self.primary_stack.database.clone_for_server(&balancer.address),
            )
            .await;
            balancer.route_to(&[pool_server]);
            // Only the first connection stays open, so the pool reconnects to `pool_server`.
            balancer.close_connections(1);
            (stack, balancer)
        }
    }

    /// Requests every read route with `query` appended. Returns each response with the text that it must
    /// contain if it is complete.
    async fn read_all_routes(
        api_client: &ApiClient,
        query: &str,
        reject_position: &str,
    ) -> Vec<(ApiResponse, &'static str)> {
        let routes = [
            (format!("{ENTRIES_PATH}?"), NEW_TEXT),
            (format!("{ENTRIES_PATH}/{}?", build_sample_id(2)), NEW_TEXT),
            (format!("{ENTRIES_PATH}?q=note&"), NEW_TEXT),
            ("/v1/accounts/acme/timelines/incident/P1?".to_owned(), NEW_TEXT),
            ("/v1/accounts/acme/stats?type=note&".to_owned(), r#""total":2"#),
            ("/v1/accounts/acme/export?".to_owned(), NEW_TEXT),
            ("/v1/accounts?".to_owned(), "acme"),
            ("/v1/accounts/*/entries?".to_owned(), NEW_TEXT),
            ("/v1/accounts/*/stats?type=note&".to_owned(), r#""total":2"#),
            ("/v1/accounts/*/export?".to_owned(), NEW_TEXT),
            ("/v1/accounts/*/feed?".to_owned(), NEW_TEXT),
            ("/v1/accounts/*/rejects?".to_owned(), "invalid_json"),
            (format!("/v1/accounts/*/rejects/{reject_position}?"), "invalid_json"),
            ("/incidents/P1/log_entries?account=acme&".to_owned(), NEW_TEXT),
            (format!("{FEED_PATH}?"), NEW_TEXT),
        ];
        let mut responses = Vec::new();
        for (path, expected_text) in routes {
            responses.push((api_client.get(&format!("{path}{query}")).await, expected_text));
        }
        let timelines_path = format!("/v1/accounts/acme/timelines?{query}");
        responses.push((api_client.post(&timelines_path, r#"{"refs":["incident:P1"]}"#).await, NEW_TEXT));
        responses
    }

    #[tokio::test]
    #[ignore = "needs Kafka and PostgreSQL; run scripts/test --full"]
    async fn g13_no_route_reads_a_paused_standby_while_the_tracker_is_on_a_current_one() {
        let replicas = Replicas::start().await;
        let Replicas { log, current_standby, paused_standby, .. } = &replicas;
        let (stack, balancer) = replicas.start_querier(current_standby, paused_standby).await;
        let first_page = stack.api_client.get(FEED_PATH).await.assert_status(200).json();
        let feed_path = format!("{FEED_PATH}?cursor={}", first_page["next_cursor"].as_str().unwrap());
        let stream_request =
            stack.api_client.build_request(Method::GET, &feed_path).header("accept", "text/event-stream");
        let mut stream = stream_request.send().await.unwrap();

        // The open stream causes the feed's shared cache to read the new entry, on the paused standby.
        let entry_position = log.publish_entry(0, &build_sample_entry(2)).await;
        let reject_position = log.send_value(0, "not an entry").await.to_string();
        log.redact_entry(1).await;
        replicas.wait_for_replay(current_standby).await;
        let at_least = format!("at_least={reject_position}");
        let paths = [
            feed_path.clone(),
            format!("{feed_path}&wait=1"),
            format!("{ENTRIES_PATH}/{}?at_least={entry_position}", build_sample_id(2)),
        ];
        for response in join_all(paths.iter().map(|path| stack.api_client.get(path))).await {
            response.assert_status(503);
        }
        while let Some(chunk) = stream.chunk().await.unwrap() {
            let event_text = String::from_utf8_lossy(&chunk);
            let mut cursors = event_text.lines().filter_map(|line| line.strip_prefix("id: "));
            assert!(
                cursors.all(|cursor| cursor == first_page["next_cursor"]),
                "the stream's cursor advanced: {event_text}"
            );
        }
        for (response, _) in read_all_routes(&stack.api_client, "", &reject_position).await {
            response.assert_status(503);
        }
        stack.wait_for_http_status("/readyz", 503).await;

        // The pool's connections are on the paused standby, and every second new connection is too.
        balancer.route_to(&[paused_standby, current_standby]);
        for query in ["", &at_least] {
            for (response, expected_text) in read_all_routes(&stack.api_client, query, &reject_position).await
            {
                let body = response.assert_status(200).body_text;
                assert!(body.contains(expected_text) && !body.contains(ERASED_TEXT), "{body}");
            }
            balancer.close_connections(1);
        }
        assert!(stack.api_client.get(&feed_path).await.assert_status(200).body_text.contains(NEW_TEXT));
        stack.wait_for_http_status("/readyz", 200).await;
    }

    #[tokio::test]
    #[ignore = "needs Kafka and PostgreSQL; run scripts/test --full"]
    async fn g13_a_tracker_on_a_paused_standby_serves_no_erased_entry_and_reconnects_to_a_current_one() {
        let replicas = Replicas::start().await;
        let Replicas { log, current_standby, paused_standby, .. } = &replicas;
        let entry_path = format!("{ENTRIES_PATH}/{}", build_sample_id(1));

        // The tracker of one querier reads the erasure. In the other querier, only a pooled connection reads it.
        let queriers = [
            replicas.start_querier(current_standby, current_standby).await,
            replicas.start_querier(paused_standby, current_standby).await,
        ];
        for (stack, balancer) in &queriers {
            stack.api_client.get(&entry_path).await.assert_status(200);
            balancer.route_to(&[paused_standby]);
        }
        log.redact_entry(1).await;
        let position = log.publish_entry(0, &build_sample_entry(2)).await;
        replicas.wait_for_replay(current_standby).await;

        for (stack, balancer) in &queriers {
            assert_eq!(stack.api_client.get(&entry_path).await.assert_status(200).json()["redacted"], true);
            balancer.close_connections(0);
            for path in [&entry_path, ENTRIES_PATH, &format!("{FEED_PATH}?wait=1")] {
                stack.api_client.get(path).await.assert_status(503);
            }
            stack.wait_for_http_status("/readyz", 503).await;

            balancer.route_to(&[paused_standby, current_standby]);
            let page = stack
                .api_client
                .get(&format!("{FEED_PATH}?at_least={position}&wait=60"))
                .await
                .assert_status(200)
                .body_text;
            assert!(page.contains(NEW_TEXT) && !page.contains(ERASED_TEXT), "{page}");
            stack.wait_for_http_status("/freshz", 200).await;
        }
    }
}
