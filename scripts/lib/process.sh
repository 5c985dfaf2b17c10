# shellcheck shell=bash
# Loopback ports, and the processes that listen on them.
# shellcheck disable=SC2154 # `cache_directory` comes from tools.sh.

is_port_in_use() {
    if [[ -r /proc/net/tcp ]]; then
        grep -qsE "^ *[0-9]+: [0-9A-F]+:$(printf %04X "$1") " /proc/net/tcp /proc/net/tcp6
    else
        netstat -an | grep -E "[.:]$1 " >/dev/null
    fi
}

# reserve_port OWNER_DIRECTORY: prints a free port, which stays reserved for as long as OWNER_DIRECTORY exists.
# Without the reservation, another server set could bind the port of a server that a fault test has stopped.
reserve_port() {
    local port link
    mkdir -p "$cache_directory/ports"
    for _ in {1..200}; do
        # The port is below the ephemeral range, so that no outgoing connection binds it between restarts.
        port=$((15000 + RANDOM % 15000))
        link=$cache_directory/ports/$port
        [[ -e $link || ! -L $link ]] || rm -f "$link"
        if ! is_port_in_use "$port" && ln -sn "$1" "$link" 2>/dev/null; then
            echo "$port"
            return
        fi
    done
    exit_with_error "found no free port between 15000 and 30000"
}

# release_ports OWNER_DIRECTORY: deletes the port reservations of OWNER_DIRECTORY.
release_ports() {
    local link
    for link in "$cache_directory"/ports/*; do
        [[ ! $link -ef $1 ]] || rm -f "$link"
    done
}

# get_running_pid PID_FILE SUBSTRING: prints the process ID if that process runs with SUBSTRING in its command line.
# Without that check, a stale PID file could direct signals at an unrelated process.
get_running_pid() {
    local pid
    pid=$(head -n 1 "$1" 2>/dev/null) && [[ $pid =~ ^[0-9]+$ ]] || return 1
    [[ $(ps -ww -o args= -p "$pid") == *"$2"* ]] && echo "$pid"
}

# have_all_exited PID...
# A zombie counts as exited, because a container may have no init process to reap it. A zombie that still has
# threads does not, because those threads still own the server's ports and file locks.
have_all_exited() {
    local pid threads
    for pid in "$@"; do
        threads=(/proc/"$pid"/task/*)
        ((${#threads[@]} == 1)) || return 1
        [[ $(ps -o stat= -p "$pid") =~ ^\ *(Z|$) ]] || return 1
    done
}

# wait_until TIMEOUT_SECONDS COMMAND...: repeats COMMAND until it succeeds. Returns 1 on timeout.
wait_until() {
    local deadline=$((SECONDS + $1))
    shift
    until "$@"; do
        ((SECONDS < deadline)) || return 1
        sleep 0.1
    done
}

# signal_server ACTION SHUTDOWN_SIGNAL PID: stops, kills, pauses or resumes a process and its children.
# The action `stop` sends SHUTDOWN_SIGNAL, and then SIGKILL if any of them is still running after 60 seconds.
signal_server() {
    local action=$1 shutdown_signal=$2 pid=$3 process_ids
    # SIGSTOP comes first, so that the process forks no child after `pgrep` has listed them.
    [[ $action == resume ]] || kill -STOP "$pid"
    read -ra process_ids <<<"$(pgrep -P "$pid" | tr '\n' ' ') $pid"
    # A child may exit at any time, so a failed `kill` is not an error.
    case $action in
    pause) kill -STOP "${process_ids[@]}" 2>/dev/null || true ;;
    resume) kill -CONT "${process_ids[@]}" 2>/dev/null || true ;;
    stop)
        kill "-$shutdown_signal" "$pid"
        kill -CONT "${process_ids[@]}" 2>/dev/null || true
        wait_until 60 have_all_exited "${process_ids[@]}" || signal_server kill "$shutdown_signal" "$pid"
        ;;
    kill)
        kill -KILL "${process_ids[@]}" 2>/dev/null || true
        wait_until 60 have_all_exited "${process_ids[@]}" || exit_with_error "process $pid is still running 60 seconds after SIGKILL"
        ;;
    esac
}

# exit_with_log MESSAGE LOG_FILE
exit_with_log() {
    tail -n 30 "$2" >&2
    exit_with_error "$1; the last 30 lines of $2 are above"
}
