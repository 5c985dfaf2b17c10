# shellcheck shell=bash
# With --full: installs Annal as users do, and builds an external project that depends on its crates.
# shellcheck disable=SC2154 # `is_full_run` comes from scripts/test.

if $is_full_run; then
    require_commands git:git
    run_step scripts/checks/packaging/run
fi
run_step shellcheck --external-sources scripts/checks/packaging/run
run_step rustfmt --check --edition 2024 scripts/checks/packaging/downstream.rs
