# shellcheck shell=bash
# With --full: installs ClickHouse for `annal-loadtest clickhouse`, and lints the program that measures it.
# shellcheck disable=SC2154 # `is_full_run` comes from scripts/test.

# Also exports the interpreter that the tests run the program with.
check_clickhouse_program() {
    local venv
    venv=$(ensure_python_environment loadtest/clickhouse/requirements.txt)
    "$venv/bin/ruff" check --no-cache loadtest/clickhouse
    "$venv/bin/ruff" format --no-cache --check loadtest/clickhouse
    "$venv/bin/mypy" --strict --untyped-calls-exclude chdb --cache-dir "$venv/mypy" loadtest/clickhouse
    export CLICKHOUSE_PYTHON=$venv/bin/python
}

if $is_full_run; then
    run_step check_clickhouse_program
fi
