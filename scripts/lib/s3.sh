# shellcheck shell=bash
# One S3 server, SeaweedFS, in $state_directory/s3.
# shellcheck disable=SC2154 # `state_directory` comes from scripts/services.

SEAWEEDFS_PACKAGE=seaweedfs=4.18
S3_BUCKET=annal-test
S3_REGION=us-east-1

can_install_s3() { has_command micromamba || has_command weed; }

# Sets `weed_executable` to conda-forge's build or, without micromamba, to the one on PATH.
install_s3() {
    require_commands curl:curl
    if ! has_command micromamba && has_command weed; then
        weed_executable=$(command -v weed)
    else
        weed_executable=$(ensure_conda_environment "$SEAWEEDFS_PACKAGE")/bin/weed
    fi
}

# print_seaweedfs_options DIRECTORY: reserves the server's ports, and prints its options, one on each line.
print_seaweedfs_options() {
    local component port
    for component in master volume filer s3; do
        port=$(reserve_port "$1") && echo "-$component.port=$port" || return
        port=$(reserve_port "$1") && echo "-$component.port.grpc=$port" || return
    done
    # The capacity is 80 volumes of 256 MB. A volume occupies only the space that it uses.
    cat <<OPTIONS
-dir=$1/data
-ip=127.0.0.1
-ip.bind=127.0.0.1
-master.telemetry=false
-master.raftHashicorp
-master.electionTimeout=500ms
-master.volumeSizeLimitMB=256
-volume.max=80
-volume.preStopSeconds=0
-s3
-s3.config=$1/identities.json
-s3.iam=false
-s3.port.iceberg=0
OPTIONS
}

# Writes the server's options, its credentials and the `exports` file. It does not start the server.
create_s3() {
    local directory=$state_directory/s3 secret_key
    remove_s3
    mkdir -p "$directory/data"
    chmod 700 "$directory"
    ln -s "$weed_executable" "$directory/weed"
    print_seaweedfs_options "$directory" >"$directory/options"
    secret_key=$(od -An -N16 -tx1 /dev/urandom | tr -d ' \n')
    cat >"$directory/identities.json" <<JSON
{"identities": [{"name": "annal", "actions": ["Admin"], "credentials": [{"accessKey": "annal", "secretKey": "$secret_key"}]}]}
JSON
    cat >"$directory/exports" <<EXPORTS
export AWS_ENDPOINT=http://127.0.0.1:$(sed -n 's/^-s3\.port=//p' "$directory/options")
export AWS_ALLOW_HTTP=true
export AWS_ACCESS_KEY_ID=annal
export AWS_SECRET_ACCESS_KEY=$secret_key
export AWS_REGION=$S3_REGION
export ANNAL_TEST_BUCKET=$S3_BUCKET
EXPORTS
}

get_s3_pid() { get_running_pid "$state_directory/s3/pid" "$state_directory/s3/data"; }

# send_s3_request METHOD PATH: sends a signed request with an empty body. Returns nonzero unless it succeeds.
send_s3_request() (
    # shellcheck source=/dev/null
    source "$state_directory/s3/exports"
    curl --disable --silent --fail --output /dev/null --noproxy '*' --max-time 10 --request "$1" \
        --aws-sigv4 "aws:amz:$AWS_REGION:s3" --user "$AWS_ACCESS_KEY_ID:$AWS_SECRET_ACCESS_KEY" \
        --header 'x-amz-content-sha256: UNSIGNED-PAYLOAD' "${@:3}" "$AWS_ENDPOINT/$2"
)

# Creates the bucket if it does not exist. The S3 port opens before the server can store data, so this writes an object.
is_s3_writable() {
    send_s3_request PUT "$S3_BUCKET" || true
    send_s3_request PUT "$S3_BUCKET/readiness-probe" --data probe && send_s3_request DELETE "$S3_BUCKET/readiness-probe"
}

is_s3_writable_or_exited() { is_s3_writable || have_all_exited "$(<"$state_directory/s3/pid")"; }

start_s3() {
    ! get_s3_pid >/dev/null || return 0
    local directory=$state_directory/s3 options
    mapfile -t options <"$directory/options"
    (
        # SeaweedFS reads configuration files from the current directory and HOME, and credentials from AWS_*.
        cd "$directory" || exit
        # The server runs in its own process group, so that Ctrl-C in the caller's terminal does not reach it.
        set -m
        # By default, a bucket's first write would create 7 volumes.
        nohup env -i HOME="$directory" WEED_MASTER_VOLUME_GROWTH_COPY_1=1 ./weed -logtostderr server "${options[@]}" </dev/null >>log 2>&1 &
        echo $! >pid
    )
    if ! wait_until 180 is_s3_writable_or_exited || ! get_s3_pid >/dev/null; then
        exit_with_log "SeaweedFS did not start" "$directory/log"
    fi
}

# signal_s3 ACTION: applies `signal_server` to the server.
signal_s3() {
    local pid
    if pid=$(get_s3_pid); then signal_server "$1" TERM "$pid"; fi
}

remove_s3() {
    local options_file=$state_directory/s3/options port
    signal_s3 kill
    # SeaweedFS also listens on Unix sockets that are named after its ports, and does not delete them.
    if [[ -f $options_file ]]; then
        while read -r port; do rm -f /tmp/seaweedfs-*-"$port".sock; done < <(sed -nE 's/.*\.port(\.grpc)?=//p' "$options_file")
    fi
    release_ports "$state_directory/s3"
    rm -rf "$state_directory/s3"
}
