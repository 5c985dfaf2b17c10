# shellcheck shell=bash
# Installs the webhook verifier and the OCSF schema. With --full, builds an OpenTelemetry Collector.
# shellcheck disable=SC2154 # `cache_directory` and `is_full_run` come from scripts/test.

destination_tools_directory=tests/destinations/tools

# Lints the Python programs, and exports the interpreter that the tests run them with.
check_destination_python() {
    local venv
    venv=$(ensure_python_environment $destination_tools_directory/requirements.txt)
    "$venv/bin/ruff" check --no-cache --target-version py315 $destination_tools_directory/*.py
    "$venv/bin/ruff" format --no-cache --check $destination_tools_directory/*.py
    export DESTINATION_PYTHON=$venv/bin/python
}

# The first build takes several minutes, so the program is cached by the checksum of its sources.
build_collector() {
    local source_directory=$destination_tools_directory/collector
    OTLP_COLLECTOR=$cache_directory/collector-$(cat $source_directory/{main.go,go.mod,go.sum} | compute_checksum)
    export OTLP_COLLECTOR
    [[ ! -x $OTLP_COLLECTOR ]] || return 0
    require_go
    [[ -z $(gofmt -l $source_directory) ]] || exit_with_error "run \`gofmt -w $source_directory\`"
    # Optimization, inlining and debug information only lengthen the build.
    CGO_ENABLED=0 go -C $source_directory build -buildvcs=false -gcflags 'all=-N -l -dwarf=false' -ldflags '-s -w' \
        -o "$OTLP_COLLECTOR" .
}

run_step check_destination_python
if $is_full_run; then
    run_step build_collector
fi
