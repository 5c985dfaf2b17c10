# shellcheck shell=bash
# Checks the viewer: lints, types, that the committed bundle is up to date, and the tests in Chromium.

require_node
[[ -n ${CHROMIUM:-} ]] || require_commands chromium:chromium

run_step npm --prefix querier/viewer ci
run_step npm --prefix querier/viewer run check
run_step npm --prefix querier/viewer test

# The subshell confines the trap and the servers' variables to these tests.
test_viewer_on_real_stack() (
    ANNAL_SERVICES_DIR=$(mktemp -d /var/tmp/annal-viewer.XXXXXX)
    # shellcheck disable=SC2154 # `postgres_version` comes from scripts/test.
    export ANNAL_SERVICES_DIR ANNAL_SERVICES_POSTGRES=$postgres_version
    trap 'scripts/services down' EXIT
    service_exports=$(scripts/services up)
    eval "$service_exports"
    npm --prefix querier/viewer run test:full
)

# shellcheck disable=SC2154 # `is_full_run` comes from scripts/test.
if $is_full_run; then
    # `deleteRecordsBefore` runs a Java source file.
    require_java javac
    run_step test_viewer_on_real_stack
fi
