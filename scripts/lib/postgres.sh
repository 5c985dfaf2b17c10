# shellcheck shell=bash
# One PostgreSQL server, in $state_directory/postgres.
# shellcheck disable=SC2154 # `state_directory` comes from scripts/services, and `cache_directory` from tools.sh.

POSTGRES_MINIMUM_VERSION=15

# PostgreSQL refuses to run as root.
get_postgres_user() { if id postgres >/dev/null 2>&1; then echo postgres; else echo nobody; fi; }

run_as_postgres() (
    # The PostgreSQL user may not be able to enter the current directory.
    cd /
    if ((EUID == 0)); then
        local user
        user=$(get_postgres_user)
        exec setpriv --reuid "$user" --regid "$(id -g "$user")" --clear-groups "$@"
    fi
    exec "$@"
)

# Prints the `bin` directory for a new server: that of major version ANNAL_SERVICES_POSTGRES if the variable is set,
# and otherwise that of the newest supported version that is installed.
find_postgres_bin_directory() {
    local requested_major_version=${ANNAL_SERVICES_POSTGRES:-} server_executable major_version selected_directory="" selected_major_version=$((POSTGRES_MINIMUM_VERSION - 1))
    for server_executable in /usr/lib/postgresql/*/bin/postgres /usr/pgsql-*/bin/postgres \
        /opt/homebrew/opt/postgresql*/bin/postgres "$(command -v postgres)" \
        "$(readlink "$cache_directory/postgres-$requested_major_version")/bin/postgres"; do
        [[ -x $server_executable && $(run_as_postgres "$server_executable" --version 2>/dev/null) =~ \)\ ([0-9]+) ]] || continue
        major_version=${BASH_REMATCH[1]}
        if ((major_version > selected_major_version && major_version == ${requested_major_version:-$major_version})); then
            selected_directory=${server_executable%/*} selected_major_version=$major_version
        fi
    done
    [[ -n $selected_directory ]] && echo "$selected_directory"
}

# install_postgres_from_conda MAJOR_VERSION
# conda-forge supplies a requested version, because a distribution packages only one major version.
install_postgres_from_conda() {
    local directory=$cache_directory
    has_command micromamba || exit_with_error "install PostgreSQL $1, or micromamba, then run this again"
    mkdir -p "$cache_directory"
    # Under root, the server's user may not be able to access the cache.
    run_as_postgres test -x "$directory" || directory=/var/tmp
    directory=$(mktemp -d "$directory/annal-postgres-$1.XXXXXX")
    chmod 755 "$directory"
    log_message "installing PostgreSQL $1"
    micromamba create -q -y -p "$directory/env" --override-channels -c conda-forge "postgresql=$1" >&2 ||
        { rm -rf "$directory" && exit_with_error "could not install PostgreSQL $1"; }
    # `up` adds this directory to PATH. The environment's own `bin` would also shadow programs such as `openssl`.
    mkdir "$directory/bin"
    ln -s "$directory"/env/bin/{postgres,initdb,psql,pgbench,createdb,dropdb,pg_*} "$directory/bin/"
    ln -sfn "$directory" "$cache_directory/postgres-$1"
}

install_postgres() {
    local requested_major_version=${ANNAL_SERVICES_POSTGRES:-}
    [[ -z $requested_major_version || ($requested_major_version =~ ^[1-9][0-9]$ && $requested_major_version -ge $POSTGRES_MINIMUM_VERSION) ]] ||
        exit_with_error "ANNAL_SERVICES_POSTGRES is \`$requested_major_version\`; it must be a major version, $POSTGRES_MINIMUM_VERSION or later"
    ((EUID != 0)) || require_commands setpriv:util-linux
    find_postgres_bin_directory >/dev/null && return
    if [[ -n $requested_major_version ]]; then install_postgres_from_conda "$requested_major_version"; else install_packages postgresql; fi
    find_postgres_bin_directory >/dev/null || exit_with_error "install PostgreSQL ${requested_major_version:-$POSTGRES_MINIMUM_VERSION or later}, and put \`postgres\` on PATH"
}

# Prints the directory of the server's files. `home` is a symlink if the PostgreSQL user cannot access the state directory.
get_postgres_home() { (cd "$state_directory/postgres/home" && pwd -P); }

get_postgres_bin_directory() { readlink "$state_directory/postgres/bin"; }

# Initializes a cluster with the database `annal`, and writes the `exports` file. It does not start the server.
create_postgres() {
    local directory=$state_directory/postgres bin_directory home port
    remove_postgres
    mkdir -p "$directory"
    if run_as_postgres test -x "$directory"; then
        mkdir "$directory/home"
    else
        ln -s "$(mktemp -d /var/tmp/annal-postgres.XXXXXX)" "$directory/home"
    fi
    home=$(get_postgres_home)
    ((EUID != 0)) || chown "$(get_postgres_user)" "$home"
    bin_directory=$(find_postgres_bin_directory)
    ln -s "$bin_directory" "$directory/bin"
    port=$(reserve_port "$directory")
    run_as_postgres "$bin_directory/initdb" -D "$home/data" -U postgres -A trust -E UTF8 --no-locale --no-sync \
        >"$directory/initdb.log" 2>&1 || exit_with_log "initdb failed" "$directory/initdb.log"
    cat >>"$home/data/postgresql.conf" <<EOF
listen_addresses = '127.0.0.1'
port = $port
# No socket file: its path is limited to about 100 bytes.
unix_socket_directories = ''
fsync = on
max_connections = 400
shared_buffers = 512MB
max_wal_size = 4GB
# A new server has no WAL files to reuse, and would write each one twice.
wal_init_zero = off
EOF
    echo "CREATE DATABASE annal" | run_as_postgres "$bin_directory/postgres" --single -F -D "$home/data" -c exit_on_error=on postgres \
        >>"$directory/initdb.log" 2>&1 || exit_with_log "could not create the database" "$directory/initdb.log"
    {
        echo "export ANNAL_DATABASE_URL=postgres://postgres@127.0.0.1:$port/annal"
        # shellcheck disable=SC2016 # The caller's shell expands $PATH.
        printf 'export PATH=%q:"$PATH"\n' "$bin_directory"
    } >"$directory/exports"
}

get_postgres_pid() {
    local home
    home=$(get_postgres_home) && get_running_pid "$home/data/postmaster.pid" "$home/data"
}

start_postgres() {
    ! get_postgres_pid >/dev/null || return 0
    local home
    home=$(get_postgres_home)
    # PostgreSQL would mistake the zombie of a killed server for a running server.
    rm -f "$home/data/postmaster.pid"
    run_as_postgres "$(get_postgres_bin_directory)/pg_ctl" start -D "$home/data" -l "$home/log" -w -t 300 \
        </dev/null >/dev/null || exit_with_log "PostgreSQL did not start" "$home/log"
}

# signal_postgres ACTION: applies `signal_server` to the server. SIGINT is PostgreSQL's fast shutdown.
signal_postgres() {
    local pid
    if pid=$(get_postgres_pid); then signal_server "$1" INT "$pid"; fi
}

# Stops a server whose data is about to be deleted. Unlike SIGKILL, SIGQUIT frees its shared memory.
quit_postgres() {
    local pid
    if pid=$(get_postgres_pid); then signal_server stop QUIT "$pid"; fi
}

backup_postgres() {
    local home
    home=$(get_postgres_home)
    get_postgres_pid >/dev/null || exit_with_error "PostgreSQL is not running; run \`scripts/services start postgres\`"
    rm -rf "$home/backup.partial"
    # Line 4 of postmaster.pid is the port.
    run_as_postgres "$(get_postgres_bin_directory)/pg_basebackup" -h 127.0.0.1 -p "$(sed -n 4p "$home/data/postmaster.pid")" \
        -U postgres -D "$home/backup.partial" --checkpoint=fast --no-sync --no-manifest
    rm -rf "$home/backup"
    mv "$home/backup.partial" "$home/backup"
}

restore_postgres() {
    local home
    home=$(get_postgres_home)
    [[ -d $home/backup ]] || exit_with_error "there is no backup; run \`scripts/services backup postgres\` first"
    quit_postgres
    rm -rf "$home/data"
    cp -Rp "$home/backup" "$home/data"
    start_postgres
}

# Converts this server to a hot standby of ANNAL_SERVICES_PRIMARY_URL. It retains its own port and settings.
replicate_postgres() {
    local primary_url=${ANNAL_SERVICES_PRIMARY_URL:-} home slot_name
    [[ -n $primary_url ]] || exit_with_error "ANNAL_SERVICES_PRIMARY_URL is not set; set it to the URL of the server to replicate"
    home=$(get_postgres_home)
    slot_name=standby_$(sed -n 's/^port = //p' "$home/data/postgresql.conf")
    quit_postgres
    # Without a slot, the primary could delete WAL that a stopped or paused standby has not received.
    run_as_postgres "$(get_postgres_bin_directory)/psql" --no-psqlrc --dbname "$primary_url" --command "
        SELECT pg_create_physical_replication_slot('$slot_name', true)
        WHERE NOT EXISTS (SELECT FROM pg_replication_slots WHERE slot_name = '$slot_name')" >/dev/null
    rm -rf "$home/data.partial"
    run_as_postgres "$(get_postgres_bin_directory)/pg_basebackup" --dbname "$primary_url" -D "$home/data.partial" --slot "$slot_name" \
        --write-recovery-conf --checkpoint=fast --no-sync --no-manifest
    {
        grep -vE '^(max_standby_streaming_delay|wal_retrieve_retry_interval) ' "$home/data/postgresql.conf"
        # Replay waits for a conflicting query, so that no query is cancelled unless a test configures that.
        echo "max_standby_streaming_delay = -1"
        echo "wal_retrieve_retry_interval = 200ms"
    } >"$home/data.partial/postgresql.conf"
    rm -rf "$home/data"
    mv "$home/data.partial" "$home/data"
    start_postgres
}

remove_postgres() {
    if [[ -d $state_directory/postgres/home ]]; then
        quit_postgres
        rm -rf "$(get_postgres_home)"
    fi
    release_ports "$state_directory/postgres"
    rm -rf "$state_directory/postgres"
}
