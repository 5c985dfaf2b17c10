# shellcheck shell=bash
# With --full: downloads the jars of the system that the `annal-loadtest race` benchmark compares with Annal.
# shellcheck disable=SC2154 # `is_full_run` comes from scripts/test.

run_step shellcheck loadtest/peer/fetch-jars
if $is_full_run; then
    require_commands mvn:maven
    run_step loadtest/peer/fetch-jars loadtest/peer/pom.xml
fi
