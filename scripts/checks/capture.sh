# shellcheck shell=bash
# Installs Debezium and the libraries of the Python and Java producers, and lints the producers.
# shellcheck disable=SC2154 # `cache_directory` and `is_full_run` come from scripts/test.

check_python_producer() {
    local venv
    venv=$(ensure_python_environment examples/producers/requirements.txt ruff==0.17.9 mypy==2.5.0)
    "$venv/bin/ruff" check --no-cache examples/producers
    "$venv/bin/ruff" format --no-cache --check examples/producers/producer.py
    "$venv/bin/mypy" --strict --cache-dir "$venv/mypy" examples/producers/producer.py
    export PRODUCER_PYTHON=$venv/bin/python
}

check_java_producer() {
    require_java javac
    require_commands mvn:maven
    local build_directory
    build_directory=$cache_directory/producer-java-$(compute_checksum <examples/producers/pom.xml)
    if [[ ! -f $build_directory/complete ]]; then
        mvn -B -q -f examples/producers/pom.xml "-DoutputDirectory=$build_directory" \
            org.apache.maven.plugins:maven-dependency-plugin:3.11.0:copy-dependencies
        touch "$build_directory/complete"
    fi
    javac --release 25 -Xlint:all -Werror -cp "$build_directory/*" -d "$build_directory/classes" \
        examples/producers/Producer.java
    export PRODUCER_CLASSPATH="$build_directory/*:$build_directory/classes"
}

check_outbox_excludes_kafka() {
    local dependency_tree
    dependency_tree=$(cargo tree --locked -p annal-publisher --no-default-features --features outbox -e normal --prefix none)
    ! grep -q '^rdkafka' <<<"$dependency_tree" || exit_with_error "the publisher's \`outbox\` feature depends on rdkafka"
}

run_step shellcheck --external-sources examples/debezium/connect
run_step check_python_producer
run_step check_java_producer
run_step examples/debezium/connect --fetch
run_step check_outbox_excludes_kafka
if $is_full_run; then
    run_step cargo clippy --locked -p annal-publisher --no-default-features --features outbox -- -D warnings
    run_step cargo clippy --locked -p annal-publisher --no-default-features --features kafka -- -D warnings
fi
