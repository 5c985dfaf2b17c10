# shellcheck shell=bash
# Installs DuckDB's command-line client, with which the tests read Parquet exports and run examples/duckdb.

install_duckdb() {
    local venv
    venv=$(ensure_python_environment examples/duckdb/requirements.txt)
    export DUCKDB_CLI=$venv/bin/duckdb
}

run_step install_duckdb
