# shellcheck shell=bash
# The example's clients. Each request is sent to HAProxy once, with no retry, and its status and route are logged.
# shellcheck disable=SC2154 # `temporary_directory` and `pids` come from servers.sh.

HISTORY_ENTRY_COUNT=5000
READS_PER_SAMPLE=400
MAX_UNLOGGED_READS=25
# The permitted difference between the measured and the configured share, in percentage points.
TOLERANCE_PERCENT=15
# Limits how long the clients continue if the example is killed.
MAX_TRAFFIC_SECONDS=900

# generate_notes FIRST_NUMBER LAST_NUMBER: prints one entry for each number in the range, as NDJSON.
generate_notes() {
    jq -nc --argjson first "$1" --argjson last "$2" 'range($first; $last + 1) | {
        account: "acme", type: "note", summary: "Note \(.)", subject: {type: "incident", id: "P\(. % 20)"},
        actor: {type: "user", id: "U\(. % 7)"}, related: [{type: "service", id: "checkout"}]}'
}

publish_history() { generate_notes 1 "$HISTORY_ENTRY_COUNT" | annal publish -; }

send_request() {
    curl --silent --max-time 30 --header "Authorization: Bearer $ANNAL_TOKEN" \
        --write-out '%{http_code} %header{annal-route}\n' "$@" || true
}

is_traffic_running() { [[ ! -e $temporary_directory/stop ]] && ((SECONDS < MAX_TRAFFIC_SECONDS)); }

# Writes an entry and reads it back, from the stack that HAProxy selects.
run_writer() {
    local note_number=$HISTORY_ENTRY_COUNT receipt_path=$temporary_directory/receipt.json entry_path
    while is_traffic_running; do
        ((note_number += 1))
        generate_notes "$note_number" "$note_number" | send_request --data-binary @- --output "$receipt_path" "$LISTEN/v1/entries" >>"$temporary_directory/writes"
        entry_path=$(jq -r '"entries/\(.ids[0])?at_least=\(.at_least)"' "$receipt_path") || continue
        send_request --output /dev/null "$LISTEN/v1/accounts/acme/$entry_path" >>"$temporary_directory/reads"
    done
}

run_reader() {
    while is_traffic_running; do
        send_request --rate 100/s --output /dev/null "$LISTEN/v1/accounts/acme/timelines/incident/P[0-19]" >>"$temporary_directory/reads"
    done
}

start_traffic() {
    touch "$temporary_directory/reads"
    start_process writer run_writer
    start_process reader run_reader
}

stop_traffic() {
    is_traffic_running || exit_with_error "the traffic ended before the procedure finished; it is limited to $MAX_TRAFFIC_SECONDS seconds"
    touch "$temporary_directory/stop"
    wait "${pids[writer]}" "${pids[reader]}"
}

count_reads() { wc -l <"$temporary_directory/reads"; }

# has_reads MIN_COUNT: succeeds if at least MIN_COUNT reads are logged.
has_reads() { (($(count_reads) >= $1)); }

# count_shadow_reads SKIPPED_COUNT SAMPLE_SIZE: prints how many of the next SAMPLE_SIZE reads the shadow served.
count_shadow_reads() {
    wait_until 120 has_reads $(($1 + $2)) || exit_with_error "fewer than $(($1 + $2)) reads completed within 120 seconds"
    awk -v skipped_count="$1" -v sample_size="$2" '
        NR > skipped_count && NR <= skipped_count + sample_size && /shadow/ { shadow_count++ }
        END { print shadow_count + 0 }' "$temporary_directory/reads"
}

# shift_reads PERCENT: routes PERCENT of the reads to the shadow, and checks the share that it serves.
shift_reads() {
    local percent=$1 sample_size=$READS_PER_SAMPLE skipped_count shadow_count
    "$temporary_directory/haproxy/shift-reads" "$percent"
    # Skips reads that were in flight or not yet logged.
    skipped_count=$(($(count_reads) + MAX_UNLOGGED_READS))
    shadow_count=$(count_shadow_reads "$skipped_count" "$sample_size")
    # At a low percentage, one sample may contain no shadow read. Extend it to at most 10 samples.
    while ((percent > 0 && shadow_count == 0 && sample_size < 10 * READS_PER_SAMPLE)); do
        ((sample_size += READS_PER_SAMPLE))
        shadow_count=$(count_shadow_reads "$skipped_count" "$sample_size")
    done
    echo "At $percent%, the shadow served $shadow_count of $sample_size reads."
    case $percent in
    0 | 100) ((shadow_count * 100 == sample_size * percent)) ;;
    *) ((shadow_count > 0 && (shadow_count * 100 / sample_size - percent) ** 2 <= TOLERANCE_PERCENT ** 2)) ;;
    esac || exit_with_error "the shadow served $shadow_count of $sample_size reads, expected $percent%"
}

report_traffic() {
    local write_count failure_count stored_count
    write_count=$(wc -l <"$temporary_directory/writes")
    failure_count=$(awk '$1 !~ /^20[02]$/ { failure_count++ } END { print failure_count + 0 }' "$temporary_directory/reads" "$temporary_directory/writes")
    echo "$write_count writes and $(count_reads) reads: $failure_count failed requests."
    ((failure_count == 0)) || exit_with_error "requests failed: $(grep -hv '^20[02]' "$temporary_directory/reads" "$temporary_directory/writes" | sort | uniq -c)"
    stored_count=$(annal timeline service:checkout --account acme --url "http://$LISTEN" --limit 1000000 | wc -l)
    echo "The new stack serves $stored_count entries, of $((HISTORY_ENTRY_COUNT + write_count)) that were published."
    ((stored_count == HISTORY_ENTRY_COUNT + write_count)) || exit_with_error "the new stack has $stored_count entries, expected $((HISTORY_ENTRY_COUNT + write_count))"
}
