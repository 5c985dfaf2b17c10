//! No read scans an entire table, a deep cursor costs no more than the first page, and an empty result is one page.

use annal_shared::{EntryFilter, Field, FilterTerm, Order};
use annal_store::read::{self, FeedCursor, FeedQuery, PageQuery, StatsQuery};
use annal_store::{Connection, ConnectionProfile, Database};
use serde_json::{Value, json};

use super::test_store::TestStore;
use crate::harness::{build_sample_entry_with, build_sample_id};

const SEGMENT_COUNT: u32 = 400;
/// Each segment has this many entries of `acme`, and as many other accounts.
const ENTRIES_PER_SEGMENT: u32 = 16;
/// The tables that grow with the log, and the condition on a leading index column that each scan of them must have.
const UNBOUNDED_TABLES: [(&str, &[&str]); 4] = [
    ("segments", &["key =", "max_id >="]),
    ("segment_parts", &["account =", "segment ="]),
    ("segment_offsets", &["log_topic ="]),
    ("segment_pages", &["segment ="]),
];
const FILTER_TERMS: [(Field, &str); 9] = [
    (Field::Type, "even"),
    (Field::Actor, "user:odd"),
    (Field::Subject, "incident:P1"),
    (Field::Related, "service:checkout"),
    (Field::Outcome, "failure"),
    (Field::CorrelationId, "c-7"),
    (Field::SourceId, "absent"),
    (Field::SubjectType, "absent"),
    (Field::ActorType, "user"),
];

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn reads_use_indexes_with_and_without_planner_statistics() {
    let database = crate::harness::Database::new().await;
    let store_database = Database::from_postgres_url(&database.url).unwrap();
    let mut store = TestStore::new(&store_database).await;
    // Prepare the statements now: plans that were cached for nearly empty tables stay in use.
    store.append_batch(0, &[build_indexed_entry(0)]).await;
    run_all_reads(&mut store.reader).await;
    for first_number in (1..).step_by(ENTRIES_PER_SEGMENT as usize).take(SEGMENT_COUNT as usize) {
        let entry_numbers = first_number..first_number + ENTRIES_PER_SEGMENT;
        let other_entries = entry_numbers.clone().map(|entry_number| {
            build_sample_entry_with(entry_number, json!({"account": format!("other-{}", entry_number % 100)}))
        });
        store
            .append_batch(0, &Vec::from_iter(entry_numbers.map(build_indexed_entry).chain(other_entries)))
            .await;
    }
    // The first iteration has no planner statistics, because `SELECT 1` has no effect.
    for statement in ["SELECT 1", "ANALYZE"] {
        database.run_sql(statement).await;
        run_all_reads(&mut store.reader).await;
        assert_plans_use_indexes(&mut store.reader).await;
    }

    // Flush the other connections' statistics, so that their reads are not counted below.
    count_index_tuples_read(store.connection(), "segment_parts").await;
    count_index_tuples_read(&mut store.reader, "segment_parts").await;
    let uncached_database = store_database.with_cache_capacity(0);
    let reader = &mut uncached_database.connect(ConnectionProfile::Read, "test").await.unwrap();
    let deep_query =
        PageQuery { after_id: Some(build_sample_id(1000).parse().unwrap()), ..build_query(&[], None) };
    // The first listing has 48 parts. A read of the whole account lists each part about once.
    for (query, expected_entry_count, max_part_count) in [
        (build_query(&[], None), 25, 60),
        (deep_query, 25, 60),
        (build_query(&[], Some("\"disk full\"")), 25, 60),
        (build_query(&FILTER_TERMS[..2], None), 0, 2 * SEGMENT_COUNT),
        (build_query(&[], Some("absent")), 0, 2 * SEGMENT_COUNT),
        (build_query(&[], Some("disk -full")), 0, 2 * SEGMENT_COUNT),
        (PageQuery { skip_count: 6000, ..build_query(&FILTER_TERMS[8..], None) }, 25, 2 * SEGMENT_COUNT),
    ] {
        let initial_part_count = count_index_tuples_read(reader, "segment_parts").await;
        let page = read::read_page(reader, &query, None).await.unwrap();
        assert_eq!(page.entries.len(), expected_entry_count, "{query:?}");
        assert_eq!(page.next_cursor.is_some(), expected_entry_count > 0, "{query:?}");
        let part_count = count_index_tuples_read(reader, "segment_parts").await - initial_part_count;
        assert!(
            (1..=i64::from(max_part_count)).contains(&part_count),
            "read {part_count} parts, expected 1 to {max_part_count}, for {query:?}"
        );
    }
}

/// Builds an entry whose type and actor are both `even` or both `odd`, by the parity of `entry_number`.
fn build_indexed_entry(entry_number: u32) -> Value {
    let parity = ["even", "odd"][entry_number as usize % 2];
    let actor = json!({"type": "user", "id": parity});
    build_sample_entry_with(
        entry_number,
        json!({"type": parity, "actor": actor, "summary": "disk full", "correlation_id": format!("c-{entry_number}")}),
    )
}

/// Builds a query for the 25 newest entries of `acme` that match all `terms` and `search_text`.
fn build_query(terms: &[(Field, &str)], search_text: Option<&str>) -> PageQuery {
    // A filter group matches if any of its terms does, and every group must match.
    let groups = terms.iter().map(|(field, value)| vec![FilterTerm::parse(*field, value).unwrap()]).collect();
    let filter = EntryFilter {
        term_groups: groups,
        search_query: search_text.map(|search_text| search_text.parse().unwrap()),
        ..EntryFilter::default()
    };
    PageQuery {
        account: "acme".to_owned(),
        filter,
        order: Order::NewestFirst,
        max_entries: 25,
        after_id: None,
        skip_count: 0,
    }
}

/// Runs every kind of read once, so that `reader` has prepared all of their statements.
async fn run_all_reads(reader: &mut Connection) {
    let mut queries = vec![build_query(&[], None), build_query(&[], Some("disk fu*"))];
    for (index, term) in FILTER_TERMS.iter().enumerate() {
        queries.push(build_query(&[*term], None));
        queries.extend(
            FILTER_TERMS[..index].iter().map(|earlier_term| build_query(&[*earlier_term, *term], None)),
        );
    }
    let mut scoped_query = build_query(&FILTER_TERMS[..1], None);
    scoped_query.filter.restrict_to_token_scope(&"incident:P1".parse().unwrap());
    queries.push(scoped_query.clone());
    scoped_query.filter.ids.push(build_sample_id(2).parse().unwrap());
    for query in queries.iter().chain([&scoped_query]) {
        read::read_page(reader, query, None).await.unwrap();
    }
    for order in [Order::NewestFirst, Order::OldestFirst] {
        let timeline_queries = ["incident:P1", "service:checkout"].map(|reference| {
            let mut timeline_query =
                PageQuery { order, after_id: build_sample_id(100).parse().ok(), ..build_query(&[], None) };
            timeline_query.filter.restrict_to_timeline(&reference.parse().unwrap());
            timeline_query
        });
        read::read_pages(reader, &timeline_queries, None, read::MAX_PAGE_BYTES).await.unwrap();
    }
    let account = "acme".to_owned();
    let filter = EntryFilter::default();
    let stack_state = read::read_stack_state(reader).await.unwrap();
    let stats_query = StatsQuery {
        interval: "hour".parse().unwrap(),
        group_by: Some("type".parse().unwrap()),
        ..StatsQuery::new(account.clone(), filter.clone())
    };
    read::compute_stats(reader, &stats_query, None).await.unwrap().unwrap();
    read::compute_stats(reader, &StatsQuery::new("*".to_owned(), filter.clone()), None)
        .await
        .unwrap()
        .unwrap();
    let account_query =
        read::AccountQuery { name_prefix: String::new(), max_accounts: 10, after_cursor: None };
    read::list_accounts(reader, &account_query, None).await.unwrap();
    let requirement = read::ReadRequirement::default();
    read::read_new_entries(
        reader,
        &[account.clone()].into(),
        &FeedCursor::default(),
        &stack_state,
        &requirement,
    )
    .await
    .unwrap();
    read::read_feed(
        reader,
        &FeedQuery { account, filter, start_cursor: FeedCursor::default(), max_entries: 100 },
        &stack_state,
        &requirement,
    )
    .await
    .unwrap();

    for query in queries {
        let mut page_reader = read::PageReader::new(PageQuery { account: "*".to_owned(), ..query });
        page_reader.read_next_page(reader, None, read::MAX_PAGE_BYTES).await.unwrap();
    }
    let feed_query = FeedQuery {
        account: "*".to_owned(),
        filter: EntryFilter::default(),
        start_cursor: FeedCursor::default(),
        max_entries: 100,
    };
    read::read_feed(reader, &feed_query, &stack_state, &requirement).await.unwrap();
}

/// Runs `EXPLAIN` on each statement that `reader` has prepared, and asserts that its scans are restricted.
async fn assert_plans_use_indexes(reader: &mut Connection) {
    let prepared_sql = "SELECT name, cardinality(parameter_types), statement FROM pg_prepared_statements \
        WHERE statement NOT SIMILAR TO '%pg_(prepared|stat)%'";
    let mut plans = Vec::new();
    for row in reader.fetch_all(prepared_sql).await.unwrap() {
        let null_arguments = vec!["NULL"; row.get::<i32>(1).unwrap() as usize].join(", ");
        let argument_list =
            if null_arguments.is_empty() { null_arguments } else { format!("({null_arguments})") };
        let explain_sql = format!("EXPLAIN EXECUTE {}{argument_list}", row.get::<&str>(0).unwrap());
        let plan_rows = reader.fetch_raw(&explain_sql).await.unwrap();
        plans.push(plan_rows.iter().map(|plan_row| plan_row.get::<String>(0).unwrap()).collect::<Vec<_>>());
    }
    let mut scan_count = 0;
    for plan_lines in &plans {
        for (index, line) in plan_lines.iter().enumerate() {
            if line.contains("Scan")
                && let Some((_, allowed_conditions)) =
                    UNBOUNDED_TABLES.iter().find(|(table, _)| line.contains(&format!(" on {table} ")))
            {
                // The condition of a bitmap heap scan is a `Recheck Cond`.
                let condition = plan_lines.get(index + 1).filter(|next_line| next_line.contains(" Cond:"));
                let is_restricted = condition.is_some_and(|condition| {
                    allowed_conditions.iter().any(|allowed_condition| condition.contains(allowed_condition))
                });
                assert!(
                    is_restricted,
                    "expected an index condition with one of {allowed_conditions:?} for {line}, in the plan:\n{}",
                    plan_lines.join("\n")
                );
                scan_count += 1;
            }
        }
    }
    assert!(scan_count > 10, "{scan_count} scans were checked, expected over 10");
}

/// Returns how many tuples have been read from the indexes of `table`.
async fn count_index_tuples_read(reader: &mut Connection, table: &str) -> i64 {
    reader.execute_raw("SELECT pg_stat_force_next_flush()").await.unwrap();
    let sql = format!("SELECT sum(idx_tup_read)::bigint FROM pg_stat_user_indexes WHERE relname = '{table}'");
    reader.fetch_all(sql).await.unwrap()[0].get(0).unwrap()
}
