# shellcheck shell=bash
# The example's servers: all on loopback, with their files and logs in one temporary directory.
# shellcheck disable=SC2154 # `checkout` comes from `run`.

# shellcheck source=scripts/lib/tools.sh
source "$checkout/scripts/lib/tools.sh"
# shellcheck source=scripts/lib/process.sh
source "$checkout/scripts/lib/process.sh"

# The user's own settings could direct the example at a production log.
unset "${!ANNAL_@}" {LOCAL,SHADOW,REMOTE}_QUERIERS {LOCAL,REMOTE}_GATEWAYS
export NO_PROXY='*' no_proxy='*' PATH=$PATH:/usr/sbin
for program in annal annal-loadtest; do
    has_command $program || exit_with_error "$program is not on PATH; run \`cargo build --release\`, and add target/release to it"
done
require_commands curl:curl jq:jq haproxy:haproxy dnsmasq:dnsmasq-base socat:socat

temporary_directory=$(mktemp -d /var/tmp/annal-shadow.XXXXXX)
# PostgreSQL may run as another user.
chmod 711 "$temporary_directory"
declare -A pids

print_heading() { printf '\n== %s\n' "$*"; }

allocate_port() { reserve_port "$temporary_directory"; }

# start_process NAME COMMAND...
start_process() {
    "${@:2}" >>"$temporary_directory/$1.log" 2>&1 &
    pids[$1]=$!
}

stop_process() {
    kill "${pids[$1]}"
    wait "${pids[$1]}" || exit_with_log "$1 did not stop cleanly" "$temporary_directory/$1.log"
    unset "pids[$1]"
}

clean_up() {
    local exit_status=$? server_set
    ((exit_status == 0)) || tail -n 5 "$temporary_directory"/*.log >&2 || true
    # Kills only this shell's running jobs, because an unrelated process may have reused a recorded PID.
    { jobs -pr | xargs -r kill -KILL || true; wait; } 2>/dev/null
    for server_set in new old log; do run_services "$server_set" down; done
    release_ports "$temporary_directory"
    rm -rf "$temporary_directory"
}
trap clean_up EXIT

run_services() { ANNAL_SERVICES_DIR=$temporary_directory/$1 "$checkout/scripts/services" "${@:2}"; }

start_kafka() {
    local exports
    exports=$(run_services log up kafka)
    eval "$exports"
}

# start_postgres NAME MAJOR_VERSION: starts a server, and prints its URL.
start_postgres() {
    local exports
    exports=$(ANNAL_SERVICES_POSTGRES=$2 run_services "$1" up postgres) || exit
    eval "$exports"
    log_message "The $1 database is on PostgreSQL $(psql -XAtc 'SHOW server_version' "$ANNAL_DATABASE_URL")."
    echo "$ANNAL_DATABASE_URL"
}

wait_until_healthy() {
    wait_until 120 curl --silent --fail --max-time 5 --output /dev/null "$1" || exit_with_error "$1 did not return 200 within 120 seconds"
}

# set_dns_records GROUP=PORT...: restarts the DNS server with these SRV records.
set_dns_records() {
    [[ -z ${pids[dns]:-} ]] || stop_process dns
    start_process dns "$temporary_directory/haproxy/resolver" "${DNS_SERVER#*:}" "$@"
}

# is_routed BACKEND PORT: succeeds if HAProxy has discovered a server on PORT, and its health check has passed.
is_routed() {
    local server_states
    # Field 19 is the port, field 6 the operational state (2: running), and field 12 the check result (3: passed).
    server_states=$(socat stdio "unix-connect:$HAPROXY_SOCKET" 2>/dev/null <<<"show servers state $1") &&
        awk -v port="$2" '$19 == port && $6 == 2 && $12 == 3 { is_healthy = 1 } END { exit !is_healthy }' <<<"$server_states"
}

# wait_for_route BACKEND PORT
wait_for_route() { wait_until 60 is_routed "$@" || exit_with_error "HAProxy has no healthy server on port $2 in \`$1\`"; }

# start_haproxy GROUP=PORT...
start_haproxy() {
    local server group
    # HAProxy runs from a copy of the directory, because `shift-reads` modifies weights.map.
    cp -R "$checkout/examples/haproxy" "$temporary_directory/haproxy"
    LISTEN=127.0.0.1:$(allocate_port) DNS_SERVER=127.0.0.1:$(allocate_port)
    export LISTEN DNS_SERVER HAPROXY_SOCKET=$temporary_directory/haproxy.sock
    set_dns_records "$@"
    start_process haproxy haproxy -f "$temporary_directory/haproxy/haproxy.cfg"
    for server in "$@"; do
        group=${server%%=*}
        wait_for_route "${group/-/_}" "${server#*=}"
    done
}
