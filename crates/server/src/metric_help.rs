//! The name and `# HELP` text of every metric of every program. A test fails if a metric is missing.
//!
//! Metric and table names are public, so those with "fault", which means an invalid row or record, cannot change.

const COUNTERS: &[(&str, &str)] = &[
    ("annal_access_records_dropped_total", "Access records lost because the querier's buffer was full."),
    ("annal_access_records_published_total", "Access records that the gateway has acknowledged."),
    ("annal_bridge_faults_total", "Change records that could not be mapped."),
    ("annal_bridge_incomplete_total", "Published changes that have a column with an unknown value."),
    ("annal_bridge_published_total", "Change records published as entries."),
    ("annal_bridge_skipped_total", "Change records skipped."),
    ("annal_destination_entries_total", "Entries that destinations have accepted, by kind."),
    ("annal_destination_losses_total", "Reports of entries that a destination has missed, by reason."),
    ("annal_destination_requests_total", "Delivery attempts, by kind and outcome."),
    (
        "annal_entries_below_floor_total",
        "Entries discarded because they are older than a floor that precedes them in the log.",
    ),
    ("annal_erasures_total", "Erasure records applied."),
    ("annal_gateway_records_total", "Records that the gateway tried to publish, by role and outcome."),
    (
        "annal_gateway_requests_refused_total",
        "Requests that the gateway refused, by the limit that they exceeded.",
    ),
    ("annal_http_connections_refused_total", "Connections refused at the connection limit, by listener."),
    ("annal_indexed_entries_total", "Entries that merges and rewrites have indexed again."),
    (
        "annal_object_store_errors_total",
        "Failed requests to the object store, and reads of a missing or damaged object.",
    ),
    ("annal_object_store_requests_total", "Requests to the object store. A listing counts once."),
    ("annal_reads_refused_total", "Reads refused, by the limit that they exceeded."),
    ("annal_records_total", "Records applied, including erasures."),
    ("annal_rejects_total", "Rejected records, by reason. Duplicates are not counted."),
    ("annal_relay_faults_total", "Invalid rows that this relay moved to annal_outbox_faults, by reason."),
    ("annal_relay_published_total", "Outbox rows that Kafka has acknowledged."),
    ("annal_retries_total", "Restarts of a task after an error."),
    ("annal_signatures_total", "Manifests, proofs and audit exports that were signed."),
    ("annal_tree_check_leaves_total", "Leaves that the background check has recomputed."),
];

const GAUGES: &[(&str, &str)] = &[
    ("annal_access_log_enabled", "1 if the querier records reads and exports, 0 if it has no gateway."),
    ("annal_access_log_failing", "1 while the gateway does not accept the querier's access records."),
    ("annal_access_records_pending", "Access records in the querier's buffer."),
    ("annal_bridge_lag_records", "Change records not yet published."),
    ("annal_bridge_lag_seconds", "Seconds since the bridge had last published every record in the topic."),
    (
        "annal_destination_lag_seconds",
        "The highest lag among this forwarder's destinations that are neither paused nor suspended.",
    ),
    ("annal_destinations", "Destinations that this forwarder owns, by state."),
    ("annal_destinations_unowned", "Destinations to which no forwarder can deliver."),
    ("annal_feed_readers", "Open feeds, and reads that wait for at_least."),
    ("annal_forwarder_eligible", "1 while this forwarder's stack may deliver and its feed is readable."),
    ("annal_floor_overdue_seconds", "Seconds since the end of a grace period that no tick has ended yet."),
    ("annal_holds", "Legal holds that have not been released."),
    ("annal_http_connections", "Open connections, by listener."),
    (
        "annal_lag_seconds",
        "Seconds since the creator sampled the latest high watermark that the stack has fully applied.",
    ),
    (
        "annal_objects_missing",
        "Objects that the stack needs, and of which the object store has no usable version.",
    ),
    ("annal_partition_uncovered", "1 until proofs have started in the partition."),
    ("annal_partition_halted", "1 while the partition is halted."),
    ("annal_partition_lag_records", "Records of the partition that the stack has not applied."),
    ("annal_partition_lag_seconds", "The stack's lag on the partition, in seconds."),
    ("annal_partition_low_offset", "The oldest offset of the partition that Kafka retains."),
    ("annal_partition_next_offset", "The next offset of the partition to apply."),
    (
        "annal_partition_unreachable",
        "1 while the partition has no leader, or its leader is unreachable from this creator.",
    ),
    ("annal_reads_waiting", "Reads that are running or queued."),
    ("annal_ready", "1 while the stack has caught up once and reads succeed."),
    ("annal_relay_fault_rows", "Rows now in annal_outbox_faults."),
    ("annal_relay_lag_seconds", "Age of the first waiting outbox row, in seconds."),
    ("annal_search_lag_seconds", "Always 0: an entry is searchable as soon as it is readable."),
    ("annal_segments", "Segments, by tier."),
    ("annal_segments_awaiting_erasure", "Segments whose rewrite after an erasure is not complete."),
    ("annal_topic_unsafe", "1 while the topic has unsafe replication settings."),
    (
        "annal_tree_check_timestamp_seconds",
        "When the latest complete pass of the background check began, as a Unix time, or 0.",
    ),
    ("annal_tree_mismatches", "Trees that their stored entries do not match, by the source of the finding."),
    (
        "annal_unsafe_version_1_erasures",
        "Erasures from a 0.1.0 program that a hold or a rule restricts, and that a 0.1.0 stack applies anyway.",
    ),
];

const HISTOGRAMS: &[(&str, &str)] = &[
    ("annal_batch_seconds", "Duration of each batch's transaction."),
    ("annal_http_request_seconds", "Time until the response headers are ready, by route and status."),
];

/// Registers the help texts with the installed recorder. A metric that this program never records is not exported.
pub(crate) fn describe_metrics() {
    for &(name, help) in COUNTERS {
        metrics::describe_counter!(name, help);
    }
    for &(name, help) in GAUGES {
        metrics::describe_gauge!(name, help);
    }
    for &(name, help) in HISTOGRAMS {
        metrics::describe_histogram!(name, help);
    }
}
