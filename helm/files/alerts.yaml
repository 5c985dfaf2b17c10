# Prometheus rules for every stack. Each `runbook` is a section of Annal's manual.
# The label `shadow` comes from the scrape configuration, and is absent for a stack in production.
groups:
  - name: annal-log
    rules:
      - alert: AnnalLagging
        expr: max by (stack, shadow) (annal_lag_seconds) > 60
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Stack {{ $labels.stack }} is {{ $value | humanizeDuration }} behind the log."
          runbook: docs/monitoring.md#annallagging

      # Unlike the next rule, this one works without a running creator. Three days is under half of Kafka's own default retention.
      - alert: AnnalFarBehind
        expr: max by (stack, shadow) (annal_lag_seconds) > 3 * 86400
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Stack {{ $labels.stack }} is {{ $value | humanizeDuration }} behind, and loses records once Kafka expires them."
          runbook: docs/monitoring.md#annalfarbehind

      # This rule compares offsets, so that it covers both size-based and time-based retention.
      - alert: AnnalNearRetention
        expr: |
          max by (stack, shadow) (
            annal_partition_lag_records > clamp_min(annal_partition_next_offset - annal_partition_low_offset, 0)
            and annal_partition_lag_seconds > 300
          )
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "On a partition, stack {{ $labels.stack }} is nearer to the oldest record that Kafka retains than to the newest."
          runbook: docs/monitoring.md#annalnearretention

      - alert: AnnalPartitionHalted
        expr: max by (stack, shadow, topic, partition) (annal_partition_halted) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Stack {{ $labels.stack }} has halted partition {{ $labels.partition }} of {{ $labels.topic }}."
          runbook: docs/monitoring.md#annalpartitionhalted

      - alert: AnnalTopicUnsafe
        expr: max by (stack, shadow, topic) (annal_topic_unsafe) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Topic {{ $labels.topic }} of stack {{ $labels.stack }} has unsafe replication settings."
          runbook: docs/monitoring.md#annaltopicunsafe

      - alert: AnnalFloorOverdue
        expr: max by (stack, shadow) (annal_floor_overdue_seconds) > 3600
        labels: {severity: warning}
        annotations:
          summary: "Stack {{ $labels.stack }} still stores entries whose grace period has ended."
          runbook: docs/monitoring.md#annalflooroverdue

      - alert: AnnalUnsafeErasure
        expr: |
          max by (stack, shadow) (annal_unsafe_version_1_erasures)
          > (max by (stack, shadow) (annal_unsafe_version_1_erasures offset 15m)
            or 0 * max by (stack, shadow) (annal_unsafe_version_1_erasures))
        labels: {severity: critical}
        annotations:
          summary: "Stack {{ $labels.stack }} has read an erasure that a 0.1.0 stack would apply against a hold or a rule."
          runbook: docs/monitoring.md#annalunsafeerasure

      - alert: AnnalRejects
        expr: sum by (stack, shadow, reason) (increase(annal_rejects_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Stack {{ $labels.stack }} has rejected records as {{ $labels.reason }}."
          runbook: docs/monitoring.md#annalrejects

      # `increase` misses what a new creator counts before its first scrape, so a new series above 0 fires too.
      - alert: AnnalEntriesBelowFloor
        expr: |
          sum by (stack, shadow) (
            increase(annal_entries_below_floor_total[15m]) > 0
            or (annal_entries_below_floor_total > 0 unless last_over_time(annal_entries_below_floor_total[1h] offset 15m))
          )
        labels: {severity: critical}
        annotations:
          summary: "Stack {{ $labels.stack }} has discarded entries that were published after a floor and are older than it."
          runbook: docs/monitoring.md#annalentriesbelowfloor

      - alert: AnnalRetrying
        expr: sum by (stack, shadow, task) (rate(annal_retries_total[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The task {{ $labels.task }} of {{ $labels.stack }} fails repeatedly."
          runbook: docs/monitoring.md#annalretrying

  - name: annal-storage
    rules:
      # Reads of old entries can be rare, so the window is long enough to join separate failures.
      - alert: AnnalObjectStoreErrors
        expr: |
          sum by (stack, shadow) (rate(annal_object_store_errors_total[10m]))
          / sum by (stack, shadow) (rate(annal_object_store_requests_total[10m]))
          > 0.05
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the object store requests of stack {{ $labels.stack }} fail."
          runbook: docs/monitoring.md#annalobjectstoreerrors

      - alert: AnnalObjectsMissing
        expr: max by (stack, shadow) (annal_objects_missing) > 0
        labels: {severity: critical}
        annotations:
          summary: "The object store lacks {{ $value }} of the objects of stack {{ $labels.stack }}."
          runbook: docs/monitoring.md#annalobjectsmissing

      # Continuous erasures can keep the gauge above 0, but it then also decreases.
      - alert: AnnalErasureStalled
        expr: |
          max by (stack, shadow) (annal_segments_awaiting_erasure) > 0
          unless max by (stack, shadow) (resets(annal_segments_awaiting_erasure[30m])) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "Stack {{ $labels.stack }} has {{ $value }} segments with erased content, and the number is not decreasing."
          runbook: docs/monitoring.md#annalerasurestalled

      - alert: AnnalTreeMismatch
        expr: max by (stack, shadow) (annal_tree_mismatches) > 0
        labels: {severity: critical}
        annotations:
          summary: "Stored entries of {{ $labels.stack }} do not match their Merkle trees."
          runbook: docs/monitoring.md#annaltreemismatch

  - name: annal-http
    rules:
      # The lookback window preserves a stack's series when all of its servers are down.
      - alert: AnnalNotServing
        expr: |
          count by (stack, shadow) (last_over_time(annal_lag_seconds[6h]))
          unless on (stack) annal_ready == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Stack {{ $labels.stack }} has no querier that is ready."
          runbook: docs/monitoring.md#annalnotserving

      # This rule excludes probes: a 503 is a normal probe response, and their volume would hide clients' errors.
      - alert: AnnalReadErrors
        expr: |
          sum by (stack, shadow) (rate(annal_http_request_seconds_count{route!~"/(health|ready|fresh)z|/v1/entries|.*/(redactions|holds|release|cancel|set|unset)", status=~"5.."}[5m]))
          / sum by (stack, shadow) (rate(annal_http_request_seconds_count{route!~"/(health|ready|fresh)z|/v1/entries|.*/(redactions|holds|release|cancel|set|unset)"}[5m]))
          > 0.05
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "Stack {{ $labels.stack }} fails {{ $value | humanizePercentage }} of reads."
          runbook: docs/monitoring.md#annalreaderrors

      - alert: AnnalWriteErrors
        expr: |
          sum by (stack) (rate(annal_http_request_seconds_count{route=~"/v1/entries|.*/(redactions|holds|release|cancel|set|unset)", status=~"5.."}[5m]))
          / sum by (stack) (rate(annal_http_request_seconds_count{route=~"/v1/entries|.*/(redactions|holds|release|cancel|set|unset)"}[5m]))
          > 0.01
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The gateways of {{ $labels.stack }} fail {{ $value | humanizePercentage }} of writes."
          runbook: docs/monitoring.md#annalwriteerrors

      - alert: AnnalReadsRefused
        expr: sum by (stack, shadow, limit) (rate(annal_reads_refused_total[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Stack {{ $labels.stack }} repeatedly refuses reads at the limit {{ $labels.limit }}."
          runbook: docs/monitoring.md#annalreadsrefused

  - name: annal-access-log
    rules:
      - alert: AnnalAccessLogDisabled
        expr: min by (stack, shadow) (annal_access_log_enabled) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "A querier of {{ $labels.stack }} records no reads or exports."
          runbook: docs/monitoring.md#annalaccesslogdisabled

      - alert: AnnalAccessLogFailing
        expr: max by (stack, shadow) (annal_access_log_failing) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A querier of {{ $labels.stack }} cannot publish its access records."
          runbook: docs/monitoring.md#annalaccesslogfailing

      - alert: AnnalAccessRecordsDropped
        expr: sum by (stack, shadow) (increase(annal_access_records_dropped_total[15m])) > 0
        labels: {severity: critical}
        annotations:
          summary: "The queriers of {{ $labels.stack }} have lost access records."
          runbook: docs/monitoring.md#annalaccessrecordsdropped

  - name: annal-capture
    rules:
      - alert: AnnalCaptureLagging
        expr: max by (stack) (annal_relay_lag_seconds or annal_bridge_lag_seconds) > 60
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The relay or bridge {{ $labels.stack }} is {{ $value | humanizeDuration }} behind its source."
          runbook: docs/monitoring.md#annalcapturelagging

      - alert: AnnalCaptureGone
        expr: |
          count by (stack) (last_over_time(annal_relay_lag_seconds[6h]) or last_over_time(annal_bridge_lag_seconds[6h]))
          unless count by (stack) (annal_relay_lag_seconds or annal_bridge_lag_seconds)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The relay or bridge {{ $labels.stack }} has stopped."
          runbook: docs/monitoring.md#annalcapturegone

      - alert: AnnalCaptureFaults
        expr: max by (stack) (annal_relay_fault_rows or increase(annal_bridge_faults_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "The relay or bridge {{ $labels.stack }} could not convert some of its input to entries."
          runbook: docs/monitoring.md#annalcapturefaults

  - name: annal-destinations
    rules:
      - alert: AnnalDestinationSuspended
        expr: sum by (stack) (annal_destinations{state="suspended"}) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "The forwarders of {{ $labels.stack }} have suspended a destination."
          runbook: docs/monitoring.md#annaldestinationsuspended

      - alert: AnnalDestinationLagging
        expr: max by (stack) (annal_destination_lag_seconds) > 3600
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "A destination of {{ $labels.stack }} is {{ $value | humanizeDuration }} behind the log."
          runbook: docs/monitoring.md#annaldestinationlagging

      - alert: AnnalDestinationsUnowned
        expr: max by (stack) (annal_destinations_unowned) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The forwarders of {{ $labels.stack }} report that no stack can deliver to destinations."
          runbook: docs/monitoring.md#annaldestinationsunowned

      - alert: AnnalForwarderGone
        expr: count by (stack) (last_over_time(annal_forwarder_eligible[6h])) unless count by (stack) (annal_forwarder_eligible)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Every forwarder of {{ $labels.stack }} has stopped."
          runbook: docs/monitoring.md#annalforwardergone

      - alert: AnnalDestinationLosses
        expr: sum by (stack) (increase(annal_destination_losses_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "A destination of {{ $labels.stack }} has missed entries."
          runbook: docs/monitoring.md#annaldestinationlosses
