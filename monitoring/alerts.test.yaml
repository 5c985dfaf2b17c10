# promtool test rules monitoring/alerts.test.yaml
# In each test, the alert must fire for the stack `bad`, and must not fire for the boundary cases.
rule_files: [alerts.yaml]
evaluation_interval: 1m
tests:
  - name: sustained lag fires from the querier's metric alone, and retains the shadow label
    interval: 1m
    input_series:
      - {series: 'annal_lag_seconds{stack="bad", shadow="true"}', values: 0+60x20}
      - {series: 'annal_lag_seconds{stack="transient"}', values: 0x6 120x3 0x10}
      - {series: 'annal_lag_seconds{stack="healthy"}', values: 59x20}
    alert_rule_test:
      - {alertname: AnnalLagging, eval_time: 6m}
      - {alertname: AnnalFarBehind, eval_time: 20m}
      - alertname: AnnalLagging
        eval_time: 10m
        exp_alerts:
          - exp_labels: {stack: bad, shadow: "true", severity: warning}
            exp_annotations:
              summary: Stack bad is 10m 0s behind the log.
              runbook: docs/monitoring.md#annallagging

  - name: a mismatch fires at once, from either source
    interval: 1m
    input_series:
      - {series: 'annal_tree_mismatches{stack="bad", source="check"}', values: 0x5}
      - {series: 'annal_tree_mismatches{stack="bad", source="read"}', values: 0 1x4}
      - {series: 'annal_tree_mismatches{stack="healthy", source="check"}', values: 0x5}
    alert_rule_test:
      - alertname: AnnalTreeMismatch
        eval_time: 1m
        exp_alerts:
          - exp_labels: {stack: bad, severity: critical}
            exp_annotations:
              summary: Stored entries of bad do not match their Merkle trees.
              runbook: docs/monitoring.md#annaltreemismatch

  - name: days of lag are critical
    interval: 1m
    input_series:
      - {series: 'annal_lag_seconds{stack="bad"}', values: 345600x10}
      - {series: 'annal_lag_seconds{stack="slow"}', values: 172800x10}
    alert_rule_test:
      - alertname: AnnalFarBehind
        eval_time: 10m
        exp_alerts:
          - exp_labels: {stack: bad, severity: critical}
            exp_annotations:
              summary: Stack bad is 4d 0h 0m 0s behind, and loses records once Kafka expires them.
              runbook: docs/monitoring.md#annalfarbehind

  - name: approaching retention fires for a stalled position, and not for a burst or an emptied partition
    interval: 1m
    input_series:
      - {series: 'annal_partition_next_offset{stack="bad", partition="0"}', values: 1000x60}
      - {series: 'annal_partition_low_offset{stack="bad", partition="0"}', values: 0+10x60}
      - {series: 'annal_partition_lag_records{stack="bad", partition="0"}', values: 400+10x60}
      - {series: 'annal_partition_lag_seconds{stack="bad", partition="0"}', values: 600+60x60}
      - {series: 'annal_partition_next_offset{stack="burst", partition="0"}', values: 10x60}
      - {series: 'annal_partition_low_offset{stack="burst", partition="0"}', values: 10x60}
      - {series: 'annal_partition_lag_records{stack="burst", partition="0"}', values: 5000x60}
      - {series: 'annal_partition_lag_seconds{stack="burst", partition="0"}', values: 2x60}
      - {series: 'annal_partition_next_offset{stack="emptied", partition="0"}', values: 10x60}
      - {series: 'annal_partition_low_offset{stack="emptied", partition="0"}', values: 12x60}
      - {series: 'annal_partition_lag_records{stack="emptied", partition="0"}', values: 0x60}
      - {series: 'annal_partition_lag_seconds{stack="emptied", partition="0"}', values: 900x60}
    alert_rule_test:
      - {alertname: AnnalNearRetention, eval_time: 40m}
      - alertname: AnnalNearRetention
        eval_time: 50m
        exp_alerts:
          - exp_labels: {stack: bad, severity: critical}
            exp_annotations:
              summary: On a partition, stack bad is nearer to the oldest record that Kafka retains than to the newest.
              runbook: docs/monitoring.md#annalnearretention

  - name: an unsafe topic fires after five minutes
    interval: 1m
    input_series:
      - {series: 'annal_topic_unsafe{stack="bad", topic="log"}', values: 1x10}
      - {series: 'annal_topic_unsafe{stack="bad", topic="log.erasures"}', values: 0x10}
    alert_rule_test:
      - {alertname: AnnalTopicUnsafe, eval_time: 3m}
      - alertname: AnnalTopicUnsafe
        eval_time: 7m
        exp_alerts:
          - exp_labels: {stack: bad, topic: log, severity: warning}
            exp_annotations:
              summary: Topic log of stack bad has unsafe replication settings.
              runbook: docs/monitoring.md#annaltopicunsafe

  - name: a halt is one alert, however many creators report it
    interval: 1m
    input_series:
      - {series: 'annal_partition_halted{stack="bad", topic="log", partition="3", pod="a"}', values: 0 1x4 0x4}
      - {series: 'annal_partition_halted{stack="bad", topic="log", partition="3", pod="b"}', values: 0 1x4 0x4}
      - {series: 'annal_partition_halted{stack="bad", topic="log", partition="4", pod="a"}', values: 0x10}
    alert_rule_test:
      - {alertname: AnnalPartitionHalted, eval_time: 7m}
      - alertname: AnnalPartitionHalted
        eval_time: 3m
        exp_alerts:
          - exp_labels: {stack: bad, topic: log, partition: "3", severity: critical}
            exp_annotations:
              summary: Stack bad has halted partition 3 of log.
              runbook: docs/monitoring.md#annalpartitionhalted

  - name: one reject fires, and a restart after old ones does not
    interval: 1m
    input_series:
      - {series: 'annal_rejects_total{stack="bad", reason="empty"}', values: 0x3 1x30}
      - {series: 'annal_rejects_total{stack="restarted", reason="empty"}', values: 7x3 0x30}
      - {series: 'annal_rejects_total{stack="bad", reason="id_conflict"}', values: 0x3 1x30}
    alert_rule_test:
      - {alertname: AnnalRejects, eval_time: 25m}
      - alertname: AnnalRejects
        eval_time: 5m
        exp_alerts:
          - exp_labels: {stack: bad, reason: empty, severity: warning}
            exp_annotations:
              summary: Stack bad has rejected records as empty.
              runbook: docs/monitoring.md#annalrejects
          - exp_labels: {stack: bad, reason: id_conflict, severity: warning}
            exp_annotations:
              summary: Stack bad has rejected records as id_conflict.
              runbook: docs/monitoring.md#annalrejects

  - name: an entry below a floor fires for 15 minutes, even if it was counted before the first scrape
    interval: 1m
    input_series:
      - {series: 'annal_entries_below_floor_total{stack="running"}', values: 0x22 1x30}
      - {series: 'annal_entries_below_floor_total{stack="new"}', values: _x22 5x30}
      - {series: 'annal_entries_below_floor_total{stack="earlier"}', values: 3x52}
      - {series: 'annal_entries_below_floor_total{stack="healthy"}', values: _x22 0x30}
    alert_rule_test:
      - {alertname: AnnalEntriesBelowFloor, eval_time: 45m}
      - alertname: AnnalEntriesBelowFloor
        eval_time: 25m
        exp_alerts:
          - exp_labels: {stack: running, severity: critical}
            exp_annotations:
              summary: Stack running has discarded entries that were published after a floor and are older than it.
              runbook: docs/monitoring.md#annalentriesbelowfloor
          - exp_labels: {stack: new, severity: critical}
            exp_annotations:
              summary: Stack new has discarded entries that were published after a floor and are older than it.
              runbook: docs/monitoring.md#annalentriesbelowfloor

  - name: retries and refusals fire when sustained, and not for a failover
    interval: 1m
    input_series:
      - {series: 'annal_retries_total{stack="bad", task="lane"}', values: 0+30x20}
      - {series: 'annal_retries_total{stack="transient", task="lane"}', values: 0x15 30x5}
      - {series: 'annal_reads_refused_total{stack="bad", limit="reads"}', values: 0+5x20}
      - {series: 'annal_reads_refused_total{stack="transient", limit="reads"}', values: 0x15 30x5}
    alert_rule_test:
      - alertname: AnnalRetrying
        eval_time: 18m
        exp_alerts:
          - exp_labels: {stack: bad, task: lane, severity: warning}
            exp_annotations:
              summary: The task lane of bad fails repeatedly.
              runbook: docs/monitoring.md#annalretrying
      - alertname: AnnalReadsRefused
        eval_time: 18m
        exp_alerts:
          - exp_labels: {stack: bad, limit: reads, severity: warning}
            exp_annotations:
              summary: Stack bad repeatedly refuses reads at the limit reads.
              runbook: docs/monitoring.md#annalreadsrefused

  - name: object store errors fire when sustained, and not for a short outage or a low ratio
    interval: 1m
    input_series:
      - {series: 'annal_object_store_requests_total{stack="bad"}', values: 0+10x40}
      - {series: 'annal_object_store_errors_total{stack="bad"}', values: 0+5x40}
      - {series: 'annal_object_store_requests_total{stack="transient"}', values: 0+10x40}
      - {series: 'annal_object_store_errors_total{stack="transient"}', values: 0x20 10 20x18}
      - {series: 'annal_object_store_requests_total{stack="healthy"}', values: 0+100x40}
      - {series: 'annal_object_store_errors_total{stack="healthy"}', values: 0+4x40}
      - {series: 'annal_object_store_requests_total{stack="idle"}', values: 0x40}
      - {series: 'annal_object_store_errors_total{stack="idle"}', values: 0x40}
    alert_rule_test:
      - {alertname: AnnalObjectStoreErrors, eval_time: 10m}
      - alertname: AnnalObjectStoreErrors
        eval_time: 37m
        exp_alerts:
          - exp_labels: {stack: bad, severity: warning}
            exp_annotations:
              summary: 50% of the object store requests of stack bad fail.
              runbook: docs/monitoring.md#annalobjectstoreerrors

  - name: a missing object fires immediately, once for each stack
    interval: 1m
    input_series:
      - {series: 'annal_objects_missing{stack="bad", pod="a"}', values: 0 0 2}
      - {series: 'annal_objects_missing{stack="bad", pod="b"}', values: 0 0 0}
      - {series: 'annal_objects_missing{stack="repaired"}', values: 1 1 0}
    alert_rule_test:
      - alertname: AnnalObjectsMissing
        eval_time: 2m
        exp_alerts:
          - exp_labels: {stack: bad, severity: critical}
            exp_annotations:
              summary: The object store lacks 2 of the objects of stack bad.
              runbook: docs/monitoring.md#annalobjectsmissing

  - name: erasure is stalled when the segments that await it do not decrease for an hour
    interval: 1m
    input_series:
      - {series: 'annal_segments_awaiting_erasure{stack="bad"}', values: 1+1x80}
      - {series: 'annal_segments_awaiting_erasure{stack="draining"}', values: 900-10x80}
      - {series: 'annal_segments_awaiting_erasure{stack="busy"}', values: 3x20 1x20 4x5 2x20 1x15}
      - {series: 'annal_segments_awaiting_erasure{stack="healthy"}', values: 0x80}
    alert_rule_test:
      - {alertname: AnnalErasureStalled, eval_time: 50m}
      - alertname: AnnalErasureStalled
        eval_time: 80m
        exp_alerts:
          - exp_labels: {stack: bad, severity: warning}
            exp_annotations:
              summary: Stack bad has 81 segments with erased content, and the number is not decreasing.
              runbook: docs/monitoring.md#annalerasurestalled

  - name: a stack is not serving when its queriers are unready or absent, unless one is ready
    interval: 1m
    input_series:
      - {series: 'annal_lag_seconds{stack="bad"}', values: 0x30}
      - {series: 'annal_ready{stack="bad"}', values: 1 0x29}
      - {series: 'annal_lag_seconds{stack="absent"}', values: 0 0 stale}
      - {series: 'annal_ready{stack="absent"}', values: 1 1 stale}
      - {series: 'annal_lag_seconds{stack="promoted", shadow="true"}', values: 0 0 stale}
      - {series: 'annal_ready{stack="promoted"}', values: _ _ 1x28}
      - {series: 'annal_lag_seconds{stack="half"}', values: 0x30}
      - {series: 'annal_ready{stack="half", pod="a"}', values: 0x30}
      - {series: 'annal_ready{stack="half", pod="b"}', values: 1x30}
    alert_rule_test:
      - alertname: AnnalNotServing
        eval_time: 30m
        exp_alerts:
          - exp_labels: {stack: bad, severity: critical}
            exp_annotations:
              summary: Stack bad has no querier that is ready.
              runbook: docs/monitoring.md#annalnotserving
          - exp_labels: {stack: absent, severity: critical}
            exp_annotations:
              summary: Stack absent has no querier that is ready.
              runbook: docs/monitoring.md#annalnotserving

  - name: reads and writes are evaluated separately, excluding probes and client errors
    interval: 1m
    input_series:
      - {series: 'annal_http_request_seconds_count{stack="bad", route="/v1/accounts/{account}/entries", status="200"}', values: 0+90x20}
      - {series: 'annal_http_request_seconds_count{stack="bad", route="/v1/accounts/{account}/timelines", status="503"}', values: 0+10x20}
      - {series: 'annal_http_request_seconds_count{stack="bad", route="/readyz", status="200"}', values: 0+9000x20}
      - {series: 'annal_http_request_seconds_count{stack="bad", route="/v1/entries", status="202"}', values: 0+980x20}
      - {series: 'annal_http_request_seconds_count{stack="bad", route="/v1/accounts/{account}/redactions", status="503"}', values: 0+20x20}
      - {series: 'annal_http_request_seconds_count{stack="stale", route="/freshz", status="503"}', values: 0+60x20}
      - {series: 'annal_http_request_seconds_count{stack="stale", route="/v1/status", status="401"}', values: 0+60x20}
      - {series: 'annal_http_request_seconds_count{stack="stale", route="/v1/entries", status="422"}', values: 0+60x20}
    alert_rule_test:
      - alertname: AnnalReadErrors
        eval_time: 15m
        exp_alerts:
          - exp_labels: {stack: bad, severity: critical}
            exp_annotations:
              summary: Stack bad fails 10% of reads.
              runbook: docs/monitoring.md#annalreaderrors
      - alertname: AnnalWriteErrors
        eval_time: 15m
        exp_alerts:
          - exp_labels: {stack: bad, severity: critical}
            exp_annotations:
              summary: The gateways of bad fail 2% of writes.
              runbook: docs/monitoring.md#annalwriteerrors

  - name: a relay that lags, has invalid rows and then stops fires each capture alert
    interval: 1m
    input_series:
      - {series: 'annal_relay_lag_seconds{stack="bad"}', values: 120x10 stale}
      - {series: 'annal_relay_fault_rows{stack="bad"}', values: 1x10 stale}
      - {series: 'annal_relay_lag_seconds{stack="healthy"}', values: 0x20}
      - {series: 'annal_relay_fault_rows{stack="healthy"}', values: 0x20}
    alert_rule_test: &capture
      - {alertname: AnnalCaptureGone, eval_time: 10m}
      - alertname: AnnalCaptureLagging
        eval_time: 10m
        exp_alerts:
          - exp_labels: {stack: bad, severity: warning}
            exp_annotations:
              summary: The relay or bridge bad is 2m 0s behind its source.
              runbook: docs/monitoring.md#annalcapturelagging
      - alertname: AnnalCaptureFaults
        eval_time: 10m
        exp_alerts:
          - exp_labels: {stack: bad, severity: warning}
            exp_annotations:
              summary: The relay or bridge bad could not convert some of its input to entries.
              runbook: docs/monitoring.md#annalcapturefaults
      - alertname: AnnalCaptureGone
        eval_time: 20m
        exp_alerts:
          - exp_labels: {stack: bad, severity: critical}
            exp_annotations:
              summary: The relay or bridge bad has stopped.
              runbook: docs/monitoring.md#annalcapturegone

  - name: an access log that is disabled, fails or drops records fires each of its alerts
    interval: 1m
    input_series:
      - {series: 'annal_access_log_enabled{stack="bad", instance="a"}', values: 0x20}
      - {series: 'annal_access_log_enabled{stack="bad", instance="b"}', values: 1x20}
      - {series: 'annal_access_log_failing{stack="bad", instance="b"}', values: 1x20}
      - {series: 'annal_access_records_dropped_total{stack="bad", instance="b"}', values: 0x15 7x4}
      - {series: 'annal_access_log_enabled{stack="healthy"}', values: 1x20}
      - {series: 'annal_access_log_failing{stack="healthy"}', values: 0x18 1x1}
      - {series: 'annal_access_records_dropped_total{stack="healthy"}', values: 3x20}
    alert_rule_test:
      - alertname: AnnalAccessLogDisabled
        eval_time: 20m
        exp_alerts:
          - exp_labels: {stack: bad, severity: warning}
            exp_annotations:
              summary: A querier of bad records no reads or exports.
              runbook: docs/monitoring.md#annalaccesslogdisabled
      - alertname: AnnalAccessLogFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {stack: bad, severity: warning}
            exp_annotations:
              summary: A querier of bad cannot publish its access records.
              runbook: docs/monitoring.md#annalaccesslogfailing
      - alertname: AnnalAccessRecordsDropped
        eval_time: 20m
        exp_alerts:
          - exp_labels: {stack: bad, severity: critical}
            exp_annotations:
              summary: The queriers of bad have lost access records.
              runbook: docs/monitoring.md#annalaccessrecordsdropped

  - name: a bridge that lags, has invalid records and then stops fires each capture alert
    interval: 1m
    input_series:
      - {series: 'annal_bridge_lag_seconds{stack="bad", topic="changes"}', values: 120x10 stale}
      - {series: 'annal_bridge_faults_total{stack="bad", topic="changes"}', values: 0x5 1x4 stale}
      - {series: 'annal_bridge_lag_seconds{stack="healthy", topic="changes"}', values: 0x20}
      - {series: 'annal_bridge_faults_total{stack="healthy", topic="changes"}', values: 3x20}
    alert_rule_test: *capture

  - name: an overdue floor and an erasure of version 1 against a hold fire their alerts
    interval: 1m
    input_series:
      - {series: 'annal_floor_overdue_seconds{stack="bad"}', values: 3000+60x20}
      - {series: 'annal_floor_overdue_seconds{stack="healthy"}', values: 2x20}
      - {series: 'annal_unsafe_version_1_erasures{stack="bad"}', values: 0x10 1x10}
      - {series: 'annal_unsafe_version_1_erasures{stack="upgraded"}', values: _x10 1x10}
      - {series: 'annal_unsafe_version_1_erasures{stack="healthy"}', values: 1x20}
      - {series: 'annal_unsafe_version_1_erasures{stack="new"}', values: _x10 0x10}
    alert_rule_test:
      - alertname: AnnalFloorOverdue
        eval_time: 20m
        exp_alerts:
          - exp_labels: {stack: bad, severity: warning}
            exp_annotations:
              summary: Stack bad still stores entries whose grace period has ended.
              runbook: docs/monitoring.md#annalflooroverdue
      - alertname: AnnalUnsafeErasure
        eval_time: 20m
        exp_alerts:
          - exp_labels: {stack: bad, severity: critical}
            exp_annotations:
              summary: Stack bad has read an erasure that a 0.1.0 stack would apply against a hold or a rule.
              runbook: docs/monitoring.md#annalunsafeerasure
          - exp_labels: {stack: upgraded, severity: critical}
            exp_annotations:
              summary: Stack upgraded has read an erasure that a 0.1.0 stack would apply against a hold or a rule.
              runbook: docs/monitoring.md#annalunsafeerasure

  - name: each failure of streaming fires its alert
    interval: 1m
    input_series:
      - {series: 'annal_destinations{stack="bad", state="suspended"}', values: 1x30}
      - {series: 'annal_destinations{stack="healthy", state="suspended"}', values: 0x30}
      - {series: 'annal_destinations{stack="healthy", state="paused"}', values: 1x30}
      - {series: 'annal_destination_lag_seconds{stack="bad"}', values: 7200x30}
      - {series: 'annal_destination_lag_seconds{stack="healthy"}', values: 3600x30}
      - {series: 'annal_destinations_unowned{stack="bad"}', values: 3x30}
      - {series: 'annal_destinations_unowned{stack="transient"}', values: 0x17 3x2 0x10}
      - {series: 'annal_forwarder_eligible{stack="bad"}', values: 1x10 stale}
      - {series: 'annal_forwarder_eligible{stack="healthy"}', values: 1x30}
      - {series: 'annal_destination_losses_total{stack="bad", reason="refused"}', values: 0x15 1x15}
      - {series: 'annal_destination_losses_total{stack="healthy", reason="refused"}', values: 3x30}
    alert_rule_test:
      - alertname: AnnalDestinationSuspended
        eval_time: 20m
        exp_alerts:
          - exp_labels: {stack: bad, severity: warning}
            exp_annotations:
              summary: The forwarders of bad have suspended a destination.
              runbook: docs/monitoring.md#annaldestinationsuspended
      - alertname: AnnalDestinationLagging
        eval_time: 20m
        exp_alerts:
          - exp_labels: {stack: bad, severity: warning}
            exp_annotations:
              summary: A destination of bad is 2h 0m 0s behind the log.
              runbook: docs/monitoring.md#annaldestinationlagging
      - alertname: AnnalDestinationsUnowned
        eval_time: 20m
        exp_alerts:
          - exp_labels: {stack: bad, severity: critical}
            exp_annotations:
              summary: The forwarders of bad report that no stack can deliver to destinations.
              runbook: docs/monitoring.md#annaldestinationsunowned
      - alertname: AnnalForwarderGone
        eval_time: 20m
        exp_alerts:
          - exp_labels: {stack: bad, severity: warning}
            exp_annotations:
              summary: Every forwarder of bad has stopped.
              runbook: docs/monitoring.md#annalforwardergone
      - alertname: AnnalDestinationLosses
        eval_time: 20m
        exp_alerts:
          - exp_labels: {stack: bad, severity: warning}
            exp_annotations:
              summary: A destination of bad has missed entries.
              runbook: docs/monitoring.md#annaldestinationlosses
