# shellcheck shell=bash
# Apache Kafka in KRaft mode. Each node is both broker and controller, with its files in $state_directory/kafka/N.
# shellcheck disable=SC2154 # `state_directory` comes from scripts/services and `cache_directory` from tools.sh.

KAFKA_VERSION=4.4.0
LOG4J_VERSION=2.26.1
kafka_jar_directory=$cache_directory/kafka-$KAFKA_VERSION-log4j-$LOG4J_VERSION
# The optimising compiler and a concurrent collector only slow the start on a small machine.
kafka_java_command=(java -XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:-UsePerfData -Xms256m -Xmx1g
    -cp "$kafka_jar_directory/*" "-Dlog4j2.configurationFile=$state_directory/kafka/log4j2.properties")

# print_maven_dependency GROUP_ID ARTIFACT_ID VERSION
print_maven_dependency() {
    echo "<dependency><groupId>$1</groupId><artifactId>$2</artifactId><version>$3</version></dependency>"
}

install_kafka() {
    require_java java
    [[ ! -d $kafka_jar_directory ]] || return 0
    require_commands mvn:maven
    log_message "fetching Kafka $KAFKA_VERSION into $kafka_jar_directory"
    mkdir -p "$cache_directory"
    local temporary_directory
    temporary_directory=$(mktemp -d "$cache_directory/fetch.XXXXXX")
    cat >"$temporary_directory/pom.xml" <<EOF
<project>
<modelVersion>4.0.0</modelVersion><groupId>annal</groupId><artifactId>kafka</artifactId><version>1</version>
<dependencies>
$(print_maven_dependency org.apache.kafka kafka_2.13 $KAFKA_VERSION)
$(print_maven_dependency org.apache.logging.log4j log4j-core $LOG4J_VERSION)
$(print_maven_dependency org.apache.logging.log4j log4j-slf4j-impl $LOG4J_VERSION)
</dependencies>
</project>
EOF
    local fetch_command=(mvn -B -q -U -f "$temporary_directory/pom.xml" -DincludeScope=runtime "-DoutputDirectory=${kafka_jar_directory##*/}"
        org.apache.maven.plugins:maven-dependency-plugin:3.11.0:copy-dependencies)
    { "${fetch_command[@]}" || "${fetch_command[@]}"; } >"$temporary_directory/log" 2>&1 || exit_with_log "Maven could not fetch Kafka" "$temporary_directory/log"
    # The rename is atomic, so that an interrupted download is never mistaken for a complete one.
    mv "$temporary_directory/${kafka_jar_directory##*/}" "$cache_directory/" 2>/dev/null || [[ -d $kafka_jar_directory ]]
    rm -rf "$temporary_directory"
}

# print_kafka_properties NODE_ID REPLICATION_FACTOR
print_kafka_properties() {
    local min_in_sync_replicas=$(($2 > 1 ? 2 : 1))
    cat <<EOF
process.roles=broker,controller
node.id=$1
log.dirs=$state_directory/kafka/$1/data
controller.listener.names=CONTROLLER
inter.broker.listener.name=PLAINTEXT
auto.create.topics.enable=false
default.replication.factor=$2
min.insync.replicas=$min_in_sync_replicas
offsets.topic.replication.factor=$2
offsets.topic.num.partitions=1
transaction.state.log.replication.factor=$2
transaction.state.log.min.isr=$min_in_sync_replicas
transaction.state.log.num.partitions=1
share.coordinator.state.topic.replication.factor=$2
share.coordinator.state.topic.min.isr=$min_in_sync_replicas
group.initial.rebalance.delay.ms=0
num.network.threads=2
num.io.threads=4
log.cleaner.dedupe.buffer.size=16777216
log.segment.delete.delay.ms=1000
broker.heartbeat.interval.ms=500
broker.session.timeout.ms=6000
transaction.abort.timed.out.transaction.cleanup.interval.ms=1000
EOF
}

# The plaintext listeners are unauthenticated and have superuser access, which tests use to create ACLs.
# OAUTHBEARER accepts unsigned JWTs, and ends each session when its token expires.
print_kafka_secure_properties() {
    cat <<EOF
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
super.users=User:ANONYMOUS
listener.name.secure.ssl.keystore.type=PEM
listener.name.secure.ssl.keystore.location=$state_directory/kafka/keystore.pem
listener.name.secure.sasl.enabled.mechanisms=SCRAM-SHA-512,OAUTHBEARER
listener.name.secure.oauthbearer.sasl.jaas.config=org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker";
listener.name.secure.oauthbearer.connections.max.reauth.ms=3600000
listener.name.secure.scram-sha-512.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;
EOF
}

# Writes each node's configuration, formats its storage, and writes the `exports` file. It starts no broker.
create_kafka() {
    local broker_count=${ANNAL_SERVICES_BROKERS:-1} directory=$state_directory/kafka
    [[ $broker_count =~ ^[1-9]$ ]] || exit_with_error "ANNAL_SERVICES_BROKERS is \"$broker_count\"; it must be 1 to 9"
    local proxy_port_lists proxy_index
    read -ra proxy_port_lists <<<"${ANNAL_SERVICES_PROXY_PORTS:-}"
    for proxy_index in "${!proxy_port_lists[@]}"; do
        [[ ${proxy_port_lists[proxy_index]} =~ ^[0-9]+(,[0-9]+){$((broker_count - 1))}$ ]] ||
            exit_with_error "ANNAL_SERVICES_PROXY_PORTS has \"${proxy_port_lists[proxy_index]}\"; each item must be $broker_count port(s), separated by commas"
    done
    local keystore=${ANNAL_SERVICES_KEYSTORE:-} users user_index scram_arguments=() secure_brokers=""
    [[ -z $keystore || -r $keystore ]] || exit_with_error "ANNAL_SERVICES_KEYSTORE is \"$keystore\", which cannot be read"
    read -ra users <<<"${ANNAL_SERVICES_USERS:-}"
    for user_index in "${!users[@]}"; do
        [[ ${users[user_index]} =~ ^([[:alnum:]_-]+):([[:alnum:]_-]+)$ ]] ||
            exit_with_error "each item of ANNAL_SERVICES_USERS must be NAME:PASSWORD, in letters, digits, - and _"
        scram_arguments+=(--add-scram "SCRAM-SHA-512=[name=${BASH_REMATCH[1]},password=${BASH_REMATCH[2]}]")
    done
    remove_kafka
    mkdir -p "$directory"
    [[ -z $keystore ]] || install -m 600 "$keystore" "$directory/keystore.pem"
    cat >"$directory/log4j2.properties" <<'EOF'
appender.out.type=Console
appender.out.name=out
appender.out.layout.type=PatternLayout
appender.out.layout.pattern=%d %p %m (%c)%n
rootLogger.level=WARN
rootLogger.appenderRef.out.ref=out
logger.start.name=kafka.server.KafkaRaftServer
logger.start.level=INFO
EOF
    local node port ports listeners advertised_listeners protocols voters="" brokers="" targets=()
    for ((node = 1; node <= broker_count; node++)); do
        port=$(reserve_port "$directory")
        brokers+=,127.0.0.1:$port
        listeners=PLAINTEXT://127.0.0.1:$port advertised_listeners=PLAINTEXT://127.0.0.1:$port protocols=PLAINTEXT:PLAINTEXT
        # A client connects to the advertised address, so each proxy needs a listener that advertises its port.
        for proxy_index in "${!proxy_port_lists[@]}"; do
            IFS=, read -ra ports <<<"${proxy_port_lists[proxy_index]}"
            port=$(reserve_port "$directory")
            targets[proxy_index]+=${targets[proxy_index]:+,}127.0.0.1:$port
            listeners+=,PROXY$proxy_index://127.0.0.1:$port
            advertised_listeners+=,PROXY$proxy_index://127.0.0.1:${ports[node - 1]}
            protocols+=,PROXY$proxy_index:PLAINTEXT
        done
        if [[ -n $keystore ]]; then
            port=$(reserve_port "$directory")
            secure_brokers+=,127.0.0.1:$port
            listeners+=,SECURE://127.0.0.1:$port advertised_listeners+=,SECURE://127.0.0.1:$port protocols+=,SECURE:SASL_SSL
        fi
        port=$(reserve_port "$directory")
        voters+=,$node@127.0.0.1:$port
        mkdir "$directory/$node"
        {
            print_kafka_properties "$node" $((broker_count < 3 ? broker_count : 3))
            [[ -z $keystore ]] || print_kafka_secure_properties
            echo "listeners=$listeners,CONTROLLER://127.0.0.1:$port"
            echo "advertised.listeners=$advertised_listeners"
            echo "listener.security.protocol.map=$protocols,CONTROLLER:PLAINTEXT"
        } >"$directory/$node/server.properties"
    done
    local cluster_id
    # A cluster ID is 16 bytes, as 22 characters of URL-safe base64.
    cluster_id=$(head -c 16 /dev/urandom | base64 | tr '+/' 'AB' | cut -c 1-22)
    for ((node = 1; node <= broker_count; node++)); do
        echo "controller.quorum.voters=${voters#,}" >>"$directory/$node/server.properties"
        "${kafka_java_command[@]}" kafka.tools.StorageTool format -t "$cluster_id" -c "$directory/$node/server.properties" \
            ${scram_arguments[@]+"${scram_arguments[@]}"} >"$directory/$node/log" 2>&1 ||
            exit_with_log "could not format Kafka's storage" "$directory/$node/log"
    done
    {
        echo "export ANNAL_KAFKA_BROKERS=${brokers#,}"
        [[ -z $secure_brokers ]] || echo "export ANNAL_SERVICES_SECURE_BROKERS=${secure_brokers#,}"
        ((${#proxy_port_lists[@]} == 0)) || echo "export ANNAL_SERVICES_PROXY_TARGETS='${targets[*]}'"
    } >"$directory/exports"
}

# select_kafka_nodes [N]: sets `node_directories` to that node's directory, or to every node's.
select_kafka_nodes() {
    node_directories=("$state_directory"/kafka/[1-9])
    [[ -z ${1:-} ]] || node_directories=("$state_directory/kafka/$1")
    [[ -f ${node_directories[0]}/server.properties ]] || exit_with_error "there is no broker ${1:-} in $state_directory"
}

# The argument of each of the next three functions is a node's directory.
get_kafka_pid() { get_running_pid "$1/pid" "$1/server.properties"; }

has_kafka_started() { grep -q "Kafka Server started" "$1/log"; }

has_kafka_started_or_exited() { has_kafka_started "$1" || have_all_exited "$(<"$1/pid")"; }

# start_kafka [N]: starts broker N, or every broker, and waits up to 180 seconds for each.
start_kafka() {
    local node_directories node_directory
    select_kafka_nodes "$@"
    # Launch every node before waiting for any, because start-up requires a quorum.
    for node_directory in "${node_directories[@]}"; do
        ! get_kafka_pid "$node_directory" >/dev/null || continue
        cat "$node_directory/log" >>"$node_directory/log.previous"
        : >"$node_directory/log"
        (
            # The broker runs in its own process group, so that Ctrl-C in the caller's terminal does not reach it.
            set -m
            nohup "${kafka_java_command[@]}" kafka.Kafka "$node_directory/server.properties" </dev/null >>"$node_directory/log" 2>&1 &
            echo $! >"$node_directory/pid"
        )
    done
    for node_directory in "${node_directories[@]}"; do
        wait_until 180 has_kafka_started_or_exited "$node_directory" || true
        has_kafka_started "$node_directory" || exit_with_log "Kafka did not start" "$node_directory/log"
    done
}

# signal_kafka ACTION [N]: applies `signal_server` to broker N, or to every running broker.
signal_kafka() {
    local node_directories node_directory pid
    select_kafka_nodes "${2:-}"
    for node_directory in "${node_directories[@]}"; do
        if pid=$(get_kafka_pid "$node_directory"); then signal_server "$1" TERM "$pid"; fi
    done
}

remove_kafka() {
    [[ ! -f $state_directory/kafka/1/server.properties ]] || signal_kafka kill
    release_ports "$state_directory/kafka"
    rm -rf "$state_directory/kafka"
}
